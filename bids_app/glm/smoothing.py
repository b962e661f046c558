"""Gaussian smoothing of packed series inside a mask, one slice at a time."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from numba import njit
from scipy import ndimage, sparse

from bids_app.glm.noise.shrinkage import Neighbourhood

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
_TRUNCATE_SIGMAS = 3.0


def gaussian_taps(fwhm_mm: float, voxel_mm: float) -> np.ndarray:
    sigma = fwhm_mm / FWHM_PER_SIGMA / voxel_mm
    reach = int(_TRUNCATE_SIGMAS * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2) if reach else np.ones(1)
    return taps / taps.sum()


def row_numbers(plane: np.ndarray) -> np.ndarray:
    """Each voxel's place among a slice's packed voxels, or -1 outside the mask."""
    return np.where(plane.T, np.cumsum(plane.T).reshape(plane.T.shape) - 1, -1).T


class SliceSmoother:
    """Holds the few slices that the kernel spans, and smooths the one in their middle.

    Only voxels in the mask contribute, and the weights are renormalised, so that the brain's edge
    is not darkened.
    """

    def __init__(
        self, mask: np.ndarray, voxel_size_mm: Sequence[float], fwhm_mm: float, width: int
    ) -> None:
        self._mask = mask.copy()
        self._taps = [gaussian_taps(fwhm_mm, size) for size in voxel_size_mm]
        self.reach = len(self._taps[2]) // 2
        self._n_slots = min(2 * self.reach + 1, mask.shape[2])
        self._slot_rows = int(mask.sum(axis=(0, 1)).max())
        self._ring = np.empty((self._n_slots * self._slot_rows, width), np.float32)
        # Fresh memory for each slice would cost as much as the sums. Only what is used is resident.
        self._scratch = np.empty((2, mask[:, :, 0].size, width), np.float32)

    def slot(self, index: int, plane: np.ndarray) -> np.ndarray:
        """Where to write slice `index` (voxels x width), whose usable voxels are `plane`."""
        self._mask[:, :, index] = plane
        start = index % self._n_slots * self._slot_rows
        return self._ring[start : start + plane.sum()]

    def neighbours(self, index: int) -> dict[int, float]:
        """The weight of each slice in the smoothed slice `index`."""
        nearby = range(index - self.reach, index + self.reach + 1)
        weights = {
            other: tap
            for other, tap in zip(nearby, self._taps[2], strict=True)
            if 0 <= other < self._mask.shape[2] and self._mask[:, :, other].any()
        }
        return {other: float(tap / sum(weights.values())) for other, tap in weights.items()}

    def smooth(self, index: int) -> np.ndarray:
        """Slice `index`, as voxels x width, until the next call. Its neighbours must be held."""
        weights = self.neighbours(index)
        footprint = self._mask[:, :, list(weights)].max(axis=2)
        sources = np.stack([self._ring_rows(other).T[footprint.T] for other in weights], axis=1)
        steps = [_weighted_rows(sources, np.array(list(weights.values())), len(self._ring))]
        target = self._mask[:, :, index]
        feeding = ndimage.maximum_filter1d(target, len(self._taps[1]), axis=1)
        steps += [
            _along(footprint, feeding, self._taps[0], 0),
            _along(feeding, target, self._taps[1], 1),
        ]
        total = steps[2] @ (steps[1] @ steps[0].sum(axis=1))
        steps[2] = sparse.diags_array(1 / total) @ steps[2]
        values = self._ring
        for step, scratch in zip(steps, cycle(self._scratch)):
            out = scratch[: step.shape[0]]
            _sparse_product(
                step.indptr.astype(int), step.indices.astype(int), step.data, values, out
            )
            values = out
        return values

    def _ring_rows(self, index: int) -> np.ndarray:
        rows = row_numbers(self._mask[:, :, index])
        return np.where(rows < 0, -1, rows + index % self._n_slots * self._slot_rows)


@njit(cache=True, fastmath=True, nogil=True)
def _sparse_product(
    starts: np.ndarray, sources: np.ndarray, taps: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """A matrix in compressed rows times `values`. scipy's is not vectorised, and has no `out`."""
    for number in range(len(out)):  # numba would not know that the rows of a loop are contiguous.
        total, first, stop = out[number], starts[number], starts[number + 1]
        total.fill(0)
        for k in range(first, stop - 2, 3):  # Three rows at a time keep the memory busy.
            a, b, c = values[sources[k]], values[sources[k + 1]], values[sources[k + 2]]
            of_a, of_b, of_c = taps[k], taps[k + 1], taps[k + 2]
            for t in range(len(total)):
                total[t] += of_a * a[t] + of_b * b[t] + of_c * c[t]
        for k in range(stop - (stop - first) % 3, stop):
            row, tap = values[sources[k]], taps[k]
            for t in range(len(total)):
                total[t] += tap * row[t]


def _weighted_rows(sources: np.ndarray, taps: np.ndarray, n_sources: int) -> sparse.csr_array:
    """The matrix whose row i is the sum of `taps` times the rows `sources[i]`; -1 is none."""
    present = sources >= 0
    starts = np.concatenate([[0], np.cumsum(present.sum(axis=1))])
    values = np.broadcast_to(taps.astype(np.float32), sources.shape)[present]
    return sparse.csr_array((values, sources[present], starts), shape=(len(sources), n_sources))


def _along(source: np.ndarray, target: np.ndarray, taps: np.ndarray, axis: int) -> sparse.csr_array:
    reach = len(taps) // 2
    padding = [(reach, reach) if axis == padded else (0, 0) for padded in (0, 1)]
    rows = np.pad(row_numbers(source), padding, constant_values=-1)
    windows = np.lib.stride_tricks.sliding_window_view(rows, len(taps), axis=axis)
    return _weighted_rows(windows.swapaxes(0, 1)[target.T], taps, int(source.sum()))


def in_plane_mean(
    plane: np.ndarray, voxel_size_mm: Sequence[float], fwhm_mm: float
) -> Neighbourhood:
    """A function that smooths a slice's packed voxels x features within the slice."""
    taps = [gaussian_taps(fwhm_mm, size) for size in voxel_size_mm[:2]]
    feeding = ndimage.maximum_filter1d(plane, len(taps[1]), axis=1)
    first, second = _along(plane, feeding, taps[0], 0), _along(feeding, plane, taps[1], 1)
    total = (second @ first.sum(axis=1))[:, None]
    return lambda values: second @ (first @ values) / total
