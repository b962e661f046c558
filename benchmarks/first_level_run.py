"""One paper-sized run, from its .nii.gz to four sets of maps, against niimath and nilearn.

    python -m benchmarks.first_level_run FOLDER [--peer-volumes N] [--peer-voxels N]

The run is simulated into FOLDER (about 2 GB, and 3 GB of scratch) unless it is already there. Times
are CPU seconds; set OMP_NUM_THREADS, OPENBLAS_NUM_THREADS and NUMBA_NUM_THREADS to 1. The peer
needs tens of GB for a whole run, so each of its stages is timed on a part and scaled up.
"""

import argparse
import pickle
import resource
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage

from benchmarks.first_level_data import MODELS, dot_events, recording_of
from benchmarks.motion import child_seconds
from bids_app import glm, physio, preproc
from bids_app.atlas import builtin_atlas
from bids_app.glm.confounds import nuisance_basis
from bids_app.nifti import open_series, save_image, save_series
from bids_app.series import unpack
from bids_app.simulate import body, bold, head, phantom, protocol, stills, visit
from bids_app.workflows.steps.series_file import SeriesFile

PLAN = protocol.SIZES["paper"]
TIMING = physio.Timing(protocol.TR_S, PLAN.n_volumes, tuple(PLAN.slice_times_s))


@dataclass(frozen=True)
class Inputs:
    geometry: preproc.RunGeometry
    recording: physio.Recording
    events: dict[str, list[pd.DataFrame]]


def simulate(folder: Path) -> None:
    atlas, rng, n = builtin_atlas(), np.random.default_rng(0), PLAN.n_volumes
    scans = visit.plan_visit(head.make_head(phantom.make_phantom(atlas), rng), PLAN, 1, rng)
    slab, physiology = scans.slabs[0], body.make_physiology(n, rng)
    times_s, motion = TIMING.times_s(0)[:, None] + PLAN.slice_times_s, body.make_motion(n, rng)
    volumes = bold.bold_volumes(slab, times_s, motion, physiology, {}, PLAN.thermal_snr, rng)
    save_series(folder / "bold.nii.gz", volumes, (*slab.shape, n), slab.affine, protocol.TR_S)
    anatomy = preproc.prepare_anatomy([stills.acquire_t1w(scans.t1w, rng)], atlas)
    maps, delta_te_s = (
        stills.acquire_fieldmap(scans.fieldmap, rng),
        np.ptp(protocol.FIELDMAP_ECHOES_S),
    )
    field = preproc.field_from_phasediff(maps["phasediff"], maps["magnitude1"], delta_te_s)
    with open_series(folder / "bold.nii.gz") as image:
        reference = preproc.choose_reference(image)
    encoding = preproc.Encoding(slab.direction, slab.readout_s)
    inputs = Inputs(
        preproc.register_run(reference, encoding, anatomy, atlas, field=field),
        recording_of(physiology, n, rng),
        dot_events(0, 1, TIMING.duration_s, MODELS),
    )
    (folder / "inputs.pickle").write_bytes(pickle.dumps(inputs))


def ours(folder: Path) -> tuple[dict[str, float], float, pd.DataFrame]:
    """CPU seconds by stage, peak resident GB, and the confounds. To be run in a fresh process."""
    inputs: Inputs = pickle.loads((folder / "inputs.pickle").read_bytes())
    grid, clock = inputs.geometry, [time.process_time()]
    with (folder / "series").open("w+b", 0) as stream, open_series(folder / "bold.nii.gz") as image:
        series = SeriesFile(stream, (PLAN.n_volumes, int(grid.mask.sum())))
        correction = preproc.correct_run(image, grid, series)
        clock.append(time.process_time())
        fit = glm.fit_run(
            series,
            grid.mask,
            (PLAN.epi_mm,) * 3,
            TIMING,
            glm.build_tasks("dots", inputs.events, glm.GlmSettings())[0],
            correction.confounds,
            physio=physio.build_physio([inputs.recording], TIMING),
            rois=grid.rois,
            unsmoothed=ndimage.maximum_filter(np.logical_or.reduce(list(grid.rois.values())), 5),
            valid=correction.inside,
        )
    clock.append(time.process_time())
    for estimate in fit.smoothed.contrasts.values():
        for values in (estimate.effect, estimate.variance, estimate.z):
            save_image(
                folder / "map.nii.gz", nib.Nifti1Image(unpack(values, grid.mask), grid.affine)
            )
    (folder / "series").unlink()
    clock.append(time.process_time())
    stages = dict(zip(("correction", "first level", "writing"), np.diff(clock), strict=True))
    return stages, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, fit.confounds


def peer(folder: Path, confounds: pd.DataFrame, n_volumes: int, n_voxels: int) -> dict[str, float]:
    """It does no physiological or distortion correction, and writes no maps."""
    from nilearn.glm import compute_contrast
    from nilearn.glm.first_level import run_glm
    from nilearn.masking import apply_mask

    inputs: Inputs = pickle.loads((folder / "inputs.pickle").read_bytes())
    mask, part, moved = inputs.geometry.mask, folder / "part.nii.gz", folder / "moved.nii"
    with open_series(folder / "bold.nii.gz") as image:
        volumes = (image.dataobj[..., t] for t in range(n_volumes))
        save_series(part, volumes, (*mask.shape, n_volumes), image.affine, protocol.TR_S)
        mask_image = nib.Nifti1Image(mask.astype(np.uint8), image.affine)
        chosen = np.flatnonzero(mask.T)[:: mask.sum() // n_voxels]
        y = np.array([image.dataobj[..., t].T.ravel()[chosen] for t in range(PLAN.n_volumes)], "f4")
    motion_s = child_seconds(["niimath", str(part), "-moco", "-gz", "0", str(moved)])
    start_s = time.process_time()
    apply_mask(moved, mask_image, smoothing_fwhm=3)
    smoothing_s = time.process_time() - start_s

    task = glm.build_tasks("dots", inputs.events, glm.GlmSettings())[0]
    nuisance, glm_s = nuisance_basis(confounds, TIMING, glm.GlmSettings()), 0.0
    for model, events in task.events.items():
        columns = glm.convolve_events(list(events.values()), TIMING.times_s(protocol.TR_S / 2))
        start_s = time.process_time()
        labels, results = run_glm(y, np.hstack([columns, nuisance]), "ar1")
        for weights in task.contrasts[model].values():
            vector = np.pad([weights.get(name, 0.0) for name in events], (0, nuisance.shape[1]))
            compute_contrast(labels, results, vector).z_score()
        glm_s += time.process_time() - start_s
    return {
        "niimath -moco": motion_s * PLAN.n_volumes / n_volumes,
        "smoothing": smoothing_s * PLAN.n_volumes / n_volumes,
        "four GLMs": glm_s * mask.sum() / len(chosen),
    }


def show(name: str, stages: dict[str, float]) -> None:
    parts = ", ".join(f"{stage} {cpu_s:.1f}" for stage, cpu_s in stages.items())
    print(f"{name}: {sum(stages.values()):.1f} s ({parts})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-volumes", type=int, default=100)
    parser.add_argument("--peer-voxels", type=int, default=60_000)
    options = parser.parse_args()
    # Fresh processes, so that the peak memory is that of our chain alone.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        if not (options.folder / "inputs.pickle").exists():
            options.folder.mkdir(parents=True, exist_ok=True)
            pool.submit(simulate, options.folder).result()
        stages, peak_gb, confounds = pool.submit(ours, options.folder).result()
    show(f"ours, peak {peak_gb:.2f} GB", stages)
    if not shutil.which("niimath"):
        print("peer: skipped, niimath is not on PATH")
        return
    theirs = peer(options.folder, confounds, options.peer_volumes, options.peer_voxels)
    show("peer, scaled up", theirs)
    print(f"ratio: {sum(theirs.values()) / sum(stages.values()):.1f}x")


if __name__ == "__main__":
    main()
