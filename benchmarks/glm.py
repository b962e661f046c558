"""CPU time of four candidate GLMs against four nilearn fits: python -m benchmarks.glm"""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from nilearn.glm import compute_contrast
from nilearn.glm.first_level import run_glm
from threadpoolctl import threadpool_limits

from benchmarks.first_level_data import TR_S, drift_table, made_up_design, mixed_tissue
from bids_app import glm, physio

# Volumes, voxels, columns in each model, and precision.
CASES = (
    (1088, 60_000, 91, np.float32),
    (1088, 60_000, 91, np.float64),
    (1088, 100, 91, np.float32),
    (120, 60_000, 20, np.float32),
    (120, 500, 20, np.float32),
    (120, 20, 20, np.float32),
)


def make_case(
    n_volumes: int, n_voxels: int, n_columns: int, dtype: type
) -> tuple[np.ndarray, dict[str, pd.DataFrame], pd.DataFrame]:
    """Four candidates, each with four regressors of its own."""
    rng, timing = np.random.default_rng(0), physio.Timing(TR_S, n_volumes)
    y = np.ascontiguousarray(1000 + 10 * mixed_tissue(n_volumes, n_voxels, rng), dtype)
    designs = {
        model: made_up_design(timing, rng).join(made_up_design(timing, rng).add_prefix("other_"))
        for model in "abcd"
    }
    drifts = drift_table(timing)
    others = rng.normal(size=(n_volumes, n_columns - 4 - drifts.shape[1]))
    return y, designs, drifts.join(pd.DataFrame(others).add_prefix("confound"))


def with_nilearn(y: np.ndarray, designs: dict[str, pd.DataFrame], confounds: pd.DataFrame) -> None:
    for design in designs.values():
        matrix = design.join(confounds)
        labels, results = run_glm(y, matrix.to_numpy(), "ar1")
        compute_contrast(labels, results, 1.0 * (matrix.columns == "modulator")).z_score()


def with_ours(
    y: np.ndarray, designs: dict[str, pd.DataFrame], confounds: pd.DataFrame, noise: str
) -> None:
    for fit in glm.fit_candidates(y, designs, confounds, noise).values():
        fit.contrast("modulator")


def best_cpu_s(work: Callable[..., None], *arguments: object, repeats: int = 3) -> float:
    times_s = []
    for _ in range(repeats):
        start_s = time.process_time()
        work(*arguments)
        times_s.append(time.process_time() - start_s)
    return min(times_s)


def main() -> None:
    print("volumes voxels columns type | nilearn s | ar1 s (ratio) | auto s (ratio)")
    for shape in CASES:
        case = make_case(*shape)
        peer_s = best_cpu_s(with_nilearn, *case, repeats=2)
        ours_s = [best_cpu_s(with_ours, *case, noise) for noise in ("ar1", "auto")]
        cells = " | ".join(f"{cpu_s:.3f} ({peer_s / cpu_s:.1f}x)" for cpu_s in ours_s)
        print(*shape[:3], shape[3].__name__, f"| {peer_s:.3f} | {cells}", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
