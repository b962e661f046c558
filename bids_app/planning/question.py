"""The study that someone has in mind."""

from dataclasses import dataclass

from bids_app.simulate.protocol import Protocol

#: By task, the contrasts whose response the simulator can plant. The first is the default.
CONTRASTS = {"dots": ("voiSum", "voiDiff", "vosSum"), "bandit": ("voi", "value", "rpe")}


@dataclass(frozen=True)
class Question:
    """`effect` is in percent signal change, and `between` is its spread as a share of that.

    The candidates are the true model and `models`, which default to the task's.
    """

    protocol: Protocol
    task: str
    true_model: str
    models: tuple[str, ...]
    contrast: str
    effect: float
    between: float
    regions: tuple[str, ...]
    sample_sizes: tuple[int, ...]
    n_agents: int
    seed: int

    def __str__(self) -> str:
        protocol = self.protocol
        return (
            f"Simulated people follow the {self.true_model} model, in {protocol.n_runs} runs of "
            f"{protocol.n_volumes} volumes with {protocol.epi_mm:g} mm voxels and a thermal SNR of "
            f"{protocol.thermal_snr:g}. In each region, {self.contrast} is {self.effect:g}% per "
            f"standard deviation, and varies between people by {self.between:.0%} of that."
        )
