"""Do effects stay where they belong? python -m benchmarks.glm_specificity [--people N] [--seed S]

Simulated agents are scanned for one run, in a 1 mm box round the built-in atlas's SN and VTA. First
every voxel responds to the movement of a switch, and to no value. Then only the SN follows a value.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import ndimage, stats

from benchmarks import first_level_data as data
from benchmarks.first_level_data import MODELS, TR_S, Box
from bids_app import glm
from bids_app.atlas import builtin_atlas

N_VOLUMES, SIDE, N_SLICES = 440, 36, 16
TIMING = data.interleaved(N_VOLUMES, N_SLICES)


def nuclei() -> dict[str, np.ndarray]:
    atlas = builtin_atlas()
    masks = {name: np.asarray(atlas.roi_image(name).dataobj) > 0 for name in ("SN", "VTA")}
    centre = np.round(ndimage.center_of_mass(masks["SN"] | masks["VTA"])).astype(int)
    box = tuple(
        slice(c - n // 2, c + n // 2) for c, n in zip(centre, (SIDE, SIDE, N_SLICES), strict=True)
    )
    return {name: mask[box] for name, mask in masks.items()}


def motor_response(
    events: dict[str, list[pd.DataFrame]], rng: np.random.Generator
) -> dict[str, float]:
    """voiSum with and without the task's confounds. The movement starts after the last sample."""
    run, tasks = Box.of_noise(TIMING, 8, rng), {}
    for name, confounds in (("ours", True), ("Eq. 18 alone", False)):
        tasks[name] = glm.build_tasks("dots", events, glm.GlmSettings(task_confounds=confounds))[0]
    switches = tasks["ours"].events["symbolic"]["switch"]
    run.add(10 * run.response(switches.assign(onset=switches.onset + 0.15, duration=0.3)))
    return {
        name: float(run.fit(task).smoothed.contrasts["symbolic", "voiSum"].effect.mean())
        for name, task in tasks.items()
    }


def leakage(
    events: dict[str, list[pd.DataFrame]], rois: dict[str, np.ndarray], rng: np.random.Generator
) -> dict[str, float]:
    """voiSum in each nucleus, where it is 1 in the SN and 0 elsewhere."""
    run, task = (
        Box.of_noise(TIMING, SIDE, rng),
        glm.build_tasks("dots", events, glm.GlmSettings())[0],
    )
    run.add(run.response(task.events["symbolic"]["voi_stay"]), rois["SN"])
    fit = run.fit(task, rois=rois)
    return {
        f"{name}, {kind}": maps.region_mean(maps.contrasts["symbolic", "voiSum"].effect, roi)[0]
        for kind, maps in (("unsmoothed", fit.unsmoothed), ("smoothed", fit.smoothed))
        for name, roi in rois.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=20)
    parser.add_argument("--seed", type=int, default=2024)
    options = parser.parse_args()
    rng, rois, rows = np.random.default_rng(options.seed), nuclei(), []
    for seed in rng.integers(2**31, size=options.people).tolist():
        events = data.dot_events(seed, 4, N_VOLUMES * TR_S, MODELS[-1:])
        rows.append(motor_response(events, rng) | leakage(events, rois, rng))
    table = pd.DataFrame(rows)
    t = stats.ttest_1samp(table, 0).statistic
    print(pd.DataFrame({"voiSum (%)": table.mean(), "s.e.": table.sem(), "t": t}).round(3))


if __name__ == "__main__":
    main()
