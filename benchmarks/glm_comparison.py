"""The bias of the error by which candidates are compared, before and after its adjustment.

    python -m benchmarks.glm_comparison [--people N] [--seed S]

Candidates are the four models fitted to a simulated agent's choices. The noise is built to have
exactly its expected covariance, so each person's result is the mean over infinitely many voxels.
It is in units of one voxel's noise variance, in which a regressor absorbs 1 on average.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import linalg, stats

from benchmarks import first_level_data as data
from benchmarks.first_level_data import MODELS, TR_S
from bids_app import glm, physio
from bids_app.simulate.body import make_physiology

SLICE_TIMES_S = (0.1, 0.75, 0.2)
# The paper's brain comparison: four runs of 600,000 voxels, of which one in 60 is independent.
INDEPENDENT_VOXELS = 40_000


def exact_noise(n_volumes: int, rng: np.random.Generator) -> np.ndarray:
    """Time x voxels over three slices: white noise, and slow noise that the slices partly share."""
    n_slices = len(SLICE_TIMES_S)
    size = n_volumes * n_slices
    slow = np.kron(*(linalg.toeplitz(0.8 ** np.arange(n)) for n in (n_slices, n_volumes)))
    rotation = np.linalg.qr(rng.normal(size=(size, size)))[0]
    noise = np.linalg.cholesky(np.eye(size) + 4 * slow) @ rotation * np.sqrt(size)
    by_time = noise.reshape(n_slices, n_volumes, size).swapaxes(0, 1)
    return (100 + by_time.reshape(n_volumes, -1)).astype(np.float32)


def advantages(
    series: np.ndarray, task: glm.Task, rng: np.random.Generator, noise: str = "auto"
) -> pd.DataFrame:
    """Each model's mse and mse_adjusted, less the first model's."""
    n_volumes, n_slices = len(series), len(SLICE_TIMES_S)
    timing = physio.Timing(TR_S, n_volumes, SLICE_TIMES_S)
    recording = data.recording_of(make_physiology(n_volumes, rng), n_volumes, rng)
    fit = glm.fit_run(
        series,
        np.ones((series.shape[1] // n_slices, 1, n_slices), bool),
        (100, 100, 1),  # so that smoothing mixes only the slices
        timing,
        task,
        data.motion_table(n_volumes, rng),
        physio=physio.build_physio([recording], timing),
        settings=glm.GlmSettings(noise=noise),
    )
    errors = fit.mse.set_index("model")[["mse", "mse_adjusted"]]
    return ((errors - errors.iloc[0]) / errors.mean() * fit.dof).iloc[1:]


def rejection_rate(biases: np.ndarray, rng: np.random.Generator) -> float:
    """Of Wilcoxon's test at 5%, in studies of 20 of these people with a slab's sampling error.

    Two models that differ in two regressors have a difference of variance 8 at most in a voxel. A
    quarter of that is taken here, which makes a bias easier to detect.
    """
    studies = rng.choice(biases, (4000, 20)) + rng.normal(
        0, np.sqrt(2 / INDEPENDENT_VOXELS), (4000, 20)
    )
    return float(np.mean(stats.wilcoxon(studies, axis=1).pvalue < 0.05))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=20)
    parser.add_argument("--seed", type=int, default=2024)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print(f"| volumes | error | minus {MODELS[0]}: mean ± s.e. (rejections) |")
    for n_volumes in (130, 440, 1088):
        series, people = exact_noise(n_volumes, rng), {}
        for seed in rng.integers(2**31, size=options.people).tolist():
            events = data.dot_events(seed, 4, n_volumes * TR_S, MODELS)
            tasks = glm.build_tasks("dots", events, glm.GlmSettings())[:2]
            table = sum(advantages(series, task, rng) for task in tasks) / len(tasks)
            people[seed] = table.assign(ar1=advantages(series, tasks[0], rng, "ar1")["mse"])
        results = pd.concat(people)
        for error in ("ar1", "mse", "mse_adjusted"):
            cells = [
                f"{model} {bias.mean():.4f} ± {bias.sem():.4f} ({rejection_rate(bias, rng):.1%})"
                for model, bias in results[error].groupby(level="model", sort=False)
            ]
            print(f"| {n_volumes} | {error} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
