"""The one pass over a run: estimate motion, resample once, and keep the voxels in the mask."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour.problems import refuse
from bids_app.preproc.geometry import RunGeometry
from bids_app.preproc.interpolation import cubic_coefficients
from bids_app.preproc.linear import HEAD_RADIUS_MM
from bids_app.preproc.motion import (
    PARAMETERS,
    MotionEstimator,
    Probes,
    motion_table,
    read_volumes,
    stored_order,
)
from bids_app.preproc.volume import Image
from bids_app.series import Series, pack

CONFOUND_COLUMNS = {
    **{
        f"trans_{axis}": f"The head's shift from the reference along the RAS axis {axis}, in mm."
        for axis in "xyz"
    },
    **{
        f"rot_{axis}": f"Its rotation about {axis}, through the centre of the grid, in radians."
        for axis in "xyz"
    },
    "framewise_displacement": "Summed changes of the six parameters on a 50 mm sphere, in mm.",
    "dvars": "RMS change from the volume before, with the reference's median scaled to 1000.",
    "refrms": "RMS difference from the reference, on the same scale.",
    "global_signal": "The mean signal in the mask.",
}


@dataclass(frozen=True)
class RunCorrection:
    """`inside`, `mean` and `tsnr` are packed like a row of the series."""

    confounds: pd.DataFrame
    inside: np.ndarray  # whether a voxel was within the slab in every volume
    mean: np.ndarray
    tsnr: np.ndarray  # mean over the standard deviation about a linear trend
    motion: np.ndarray  # (T, 4, 4) world matrices from the reference to each volume
    notes: tuple[str, ...]


class _Moments:
    """Running sums of each voxel's difference from the reference."""

    def __init__(self, n_voxels: int, n_volumes: int) -> None:
        ramp = np.arange(n_volumes) - (n_volumes - 1) / 2
        self._ramp = ramp / max(np.linalg.norm(ramp), 1e-30)
        self._sum, self._squares, self._trend = np.zeros((3, n_voxels))

    def add(self, index: int, difference: np.ndarray) -> None:
        self._sum += difference
        self._squares += difference * difference
        self._trend += float(self._ramp[index]) * difference

    def mean_and_deviation(self) -> tuple[np.ndarray, np.ndarray]:
        count = len(self._ramp)
        residual = np.maximum(self._squares - self._sum**2 / count - self._trend**2, 0)
        return self._sum / count, np.sqrt(residual / max(count - 2, 1))


def correct_run(bold: Image, geometry: RunGeometry, out: Series) -> RunCorrection:
    """Write each volume's in-mask voxels to `out`, corrected for motion and distortion.

    The field moves with the head, while its shift stays along the scanner's phase axis.
    """
    if bold.shape[:3] != geometry.mask.shape or not np.allclose(bold.affine, geometry.affine):
        raise refuse("The run is not on its reference's grid.", "Take the reference from the run.")
    reference = stored_order(geometry.scan.volume.data, geometry.affine)
    probes, stretch = _probes(geometry, reference.points(geometry.mask.T))
    estimator = MotionEstimator(reference, probes)
    to_voxels = np.linalg.inv(reference.affine)
    baseline = probes.read(cubic_coefficients(reference.data), to_voxels)[0] * stretch

    n_volumes = bold.shape[3]
    motion, traces = np.empty((n_volumes, 4, 4)), np.full((n_volumes, 3), np.nan)
    moments, inside = _Moments(len(baseline), n_volumes), np.ones(len(baseline), bool)
    # A voxel that leaves the slab would put a step into these summaries.
    previous, was_seen = baseline, inside
    for index, volume in enumerate(read_volumes(bold)):
        coefficients = cubic_coefficients(volume.data)
        motion[index] = estimator.follow(coefficients)
        values, seen = probes.read(coefficients, to_voxels @ motion[index])
        values *= stretch
        out[index] = values
        difference = values - baseline
        moments.add(index, difference)
        dvars = _rms(values - previous, seen & was_seen) if index else np.nan
        traces[index] = dvars, _rms(difference, seen), values.mean()
        inside = inside & seen
        previous, was_seen = values, seen

    offset, deviation = moments.mean_and_deviation()
    mean = (baseline + offset).astype(np.float32)
    tsnr = np.divide(
        mean, deviation, out=np.full_like(mean, np.nan), where=inside & (deviation > 0)
    )
    traces[:, :2] *= 1000 / np.median(baseline)
    confounds = _confounds(motion_table(motion, reference.centre_mm), traces)
    return RunCorrection(confounds, inside, mean, tsnr, motion, _notes(inside))


def _probes(geometry: RunGeometry, points: np.ndarray) -> tuple[Probes, np.ndarray]:
    scan, direction = geometry.scan, np.zeros(3, np.float32)
    if scan.encoding is not None:
        direction[2 - scan.encoding.axis] = 1
    probes = Probes(points, pack(geometry.shift_voxels, geometry.mask), direction)
    return probes, scan.stretch(geometry.t1w_points(points), geometry.t1w_to_run)


def _rms(values: np.ndarray, where: np.ndarray) -> float:
    kept = values * where
    return float(np.sqrt(kept @ kept / max(np.count_nonzero(where), 1)))


def _confounds(motion: pd.DataFrame, traces: np.ndarray) -> pd.DataFrame:
    steps = motion[list(PARAMETERS)].diff().abs().to_numpy()
    return motion.assign(
        framewise_displacement=steps[:, :3].sum(axis=1) + HEAD_RADIUS_MM * steps[:, 3:].sum(axis=1),
        dvars=traces[:, 0],
        refrms=traces[:, 1],
        global_signal=traces[:, 2],
    )


def _notes(inside: np.ndarray) -> tuple[str, ...]:
    lost = 1 - inside.mean()
    if lost < 0.1:
        return ()
    return (f"Motion took {lost:.0%} of the run's voxels out of the slab in at least one volume.",)
