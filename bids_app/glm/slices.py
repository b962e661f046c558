"""Reading slices, and removing from each the physiological noise of its own acquisition times.

Slice k has data yₖ, regressors Xₖ, and an orthonormal basis Qₖ of its physiology, with Pₖ = QₖQₖ'.
Fitting (I - Pₖ)yₖ with (I - Pₖ)Xₖ gives the same effects as fitting Xₖ and Qₖ together (the
Frisch-Waugh-Lovell theorem). So each slice is cleaned first, and only then smoothed. A smoothed
slice is Σ wₖ (I - Pₖ)yₖ, and its regressors are Σ wₖ (I - Pₖ)Xₖ.

Cleaning also takes noise. If slices have independent noise, that of the smoothed one has a
covariance in proportion to I - Σ sₖPₖ, where sₖ = wₖ² / Σ w². Once the middle slice's own Q is in
the nuisance, this is I - FF', where F holds the columns √sₖ (I - P)Qₖ. Each eigenvalue of F'F is
the share of the noise that is missing in one direction. Directions that miss much join the
nuisance, and the other eigenvalues are summed as lost degrees of freedom.

Method: docs/methods/first-level.md#the-fit
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
from numba import njit

from bids_app.design.regressors import RunDesign
from bids_app.glm.joint import (
    Candidates,
    JointDesign,
    join_designs,
    orthonormal,
    project_out,
    unit_columns,
)
from bids_app.glm.noise.residuals import row_products
from bids_app.glm.smoothing import SliceSmoother
from bids_app.physio.clocks import Timing
from bids_app.physio.regressors import Physio
from bids_app.series import Series, slice_spans, unpack

#: The name, which no candidate can have, of the regressors that all candidates share.
SHARED = ""
_BLOCK_VOXELS = 128
_VOLUMES_IN_CACHE = 32
_NEGLIGIBLE_LOSS = 0.03


class SliceDesigns:
    """The regressors of each slice. `nuisance` is the orthonormal basis that all slices share."""

    def __init__(
        self,
        task: RunDesign,
        timing: Timing,
        n_slices: int,
        nuisance: np.ndarray,
        physio: Physio | None,
    ) -> None:
        self.nuisance = nuisance
        self.times_s = np.stack([timing.times_s(timing.offset_s(k)) for k in range(n_slices)])
        self.raw, members = task.affordable(timing.n_volumes).columns(self.times_s)
        self.candidates = Candidates(self.raw.mean(axis=0), members)
        #: Each slice's physiology, orthonormal. The rates' responses are so slow that they take
        #: more of any noise than chance would, so they come last, after `n_judged` others.
        self.physio, self.n_judged = [nuisance[:, :0]] * n_slices, [0] * n_slices
        if physio:
            last = physio.is_response
            for k in range(n_slices):
                columns = physio.for_slice(k)
                judged = orthonormal(columns[:, ~last], beyond=nuisance)
                responses = orthonormal(columns[:, last], beyond=np.hstack([nuisance, judged]))
                self.physio[k], self.n_judged[k] = np.hstack([judged, responses]), judged.shape[1]

    def of(self, task: RunDesign) -> SliceDesigns:
        """Another design's regressors, with the same times and nuisance."""
        other = copy(self)
        other.raw, members = task.columns(self.times_s)
        other.candidates = Candidates(other.raw.mean(axis=0), members)
        return other

    def with_shared(self) -> SliceDesigns:
        """The same, with one more candidate, `SHARED`, that has only what all the others have."""
        other, members = copy(self), self.candidates.members
        in_all = set.intersection(*(set(own.values()) for own in members.values()))
        shared = {str(column): column for column in sorted(in_all)}
        other.candidates = Candidates(self.candidates.columns, {**members, SHARED: shared})
        return other

    def nuisance_of(self, index: int) -> np.ndarray:
        return np.hstack([self.nuisance, self.physio[index]])

    def mixed(self, weights: Mapping[int, float]) -> Candidates:
        """The regressors as they appear in a weighted mean of cleaned slices.

        Taking the physiology out of data and regressors alike is the same as fitting it jointly.
        """
        parts = [w * project_out(self.physio[k], self.raw[k]) for k, w in weights.items()]
        return self.candidates.with_columns(np.sum(parts, axis=0))

    def without_nuisance(self, y: np.ndarray, weights: Mapping[int, float]) -> np.ndarray:
        """Series (time x voxels) of a mean of slices, less the nuisance as fitted beside the task.

        A spiked volume holds the task's fitted response.
        """
        scaled, lengths = unit_columns(project_out(self.nuisance, self.mixed(weights).columns))
        raw = np.average(self.raw[list(weights)], axis=0, weights=list(weights.values()))
        left = project_out(self.nuisance.astype(y.dtype), y)
        effects = np.linalg.pinv(scaled, 1e-6).astype(y.dtype) @ left
        # Put back the part of the task's response that went with the nuisance.
        return left + (raw / lengths - scaled).astype(y.dtype) @ effects

    def joint(self, index: int, weights: Mapping[int, float]) -> tuple[JointDesign, float]:
        """The design for a mean of slices round `index`, and the degrees of freedom lost besides.

        The neighbours have lost their own physiological directions, which leaves the mean's noise
        uneven there. The main such directions join the nuisance, and the rest are counted as lost.
        """
        nuisance, foreign = self.nuisance_of(index), self._foreign(index, weights)
        losses, directions = np.linalg.eigh(foreign.T @ foreign)
        # A third of the volumes stay as residual degrees of freedom.
        n_spare = len(nuisance) * 2 // 3 - nuisance.shape[1] - self.raw.shape[2]
        rank_from_largest = np.arange(len(losses))[::-1]
        main = (losses > _NEGLIGIBLE_LOSS) & (rank_from_largest < n_spare)
        nuisance = np.hstack([nuisance, foreign @ directions[:, main] / np.sqrt(losses[main])])
        design = join_designs(self.mixed(weights), nuisance)
        return design, float(losses[~main].sum()) * design.dof / (design.dof + design.n_task)

    def of_region(self, weights: Mapping[int, float]) -> tuple[JointDesign, float]:
        """The same for a mean over many slices, in which no one of them has much say.

        All of the other slices' physiological directions are counted as lost.
        """
        index = max(weights, key=weights.__getitem__)
        design = join_designs(self.mixed(weights), self.nuisance_of(index))
        lost = float(np.square(self._foreign(index, weights)).sum())
        return design, lost * design.dof / (design.dof + design.n_task)

    def _foreign(self, index: int, weights: Mapping[int, float]) -> np.ndarray:
        """The slices' physiology beyond that of `index`, scaled by their share of the noise."""
        shares = np.square(list(weights.values()))
        return np.hstack(
            [
                project_out(self.physio[index], self.physio[other]) * np.sqrt(share)
                for other, share in zip(weights, shares / shares.sum(), strict=True)
            ]
        )


@dataclass(frozen=True)
class Slice:
    """The voxels of `plane`, packed: changes round their `mean`, as voxels x time.

    `removed` is the sum of squares that went with the judged physiology, before any smoothing.
    """

    index: int
    plane: np.ndarray
    changes: np.ndarray
    mean: np.ndarray
    removed: np.ndarray

    def within(self, volume: np.ndarray) -> np.ndarray:
        """Which of the packed voxels lie in a boolean volume."""
        return volume[:, :, self.index].T[self.plane.T]

    def part(self, wanted: np.ndarray) -> Slice:
        """The voxels that lie in a boolean plane."""
        rows, plane = wanted.T[self.plane.T], self.plane & wanted
        return Slice(self.index, plane, self.changes[rows], self.mean[rows], self.removed[rows])


def read_voxels(series: Series, mask: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The series (time x voxels) where the packed flags `chosen` are set."""
    parts = [series[:, span][:, chosen[span]] for span in slice_spans(mask) if chosen[span].any()]
    values = np.hstack([np.empty((series.shape[0], 0), np.float32), *parts])
    return values[:, np.isfinite(values).all(axis=0)]


def clean_slices(
    series: Series,
    mask: np.ndarray,
    valid: np.ndarray,
    designs: SliceDesigns,
    voxel_size_mm: Sequence[float],
    fwhm_mm: float,
) -> Iterator[tuple[Slice, Slice, dict[int, float]]]:
    """Each slice unsmoothed and smoothed, with the weights of the slices in the smoothed one.

    Every slice is read once. Its arrays are valid until the next one is asked for.
    """
    # The last column carries each voxel's mean through the smoothing.
    smoother = SliceSmoother(
        unpack(valid, mask, False), voxel_size_mm, fwhm_mm, series.shape[0] + 1
    )
    spans, waiting = slice_spans(mask), {}
    for ahead in range(len(spans) + smoother.reach):
        if ahead < len(spans) and valid[spans[ahead]].any():
            raw = np.ascontiguousarray(series[:, spans[ahead]], np.float32)
            waiting[ahead] = _clean(ahead, raw, mask, valid[spans[ahead]], designs, smoother)
        plain = waiting.pop(ahead - smoother.reach, None)
        if plain and plain.plane.any():
            values = smoother.smooth(plain.index)
            smoothed = Slice(plain.index, plain.plane, values[:, :-1], values[:, -1], plain.removed)
            yield plain, smoothed, smoother.neighbours(plain.index)


def _clean(
    index: int,
    raw: np.ndarray,
    mask: np.ndarray,
    valid: np.ndarray,
    designs: SliceDesigns,
    smoother: SliceSmoother,
) -> Slice:
    mean, spread = _mean_and_range(raw)
    # Percent signal change means nothing without a baseline well above zero.
    usable = valid & (spread > 0) & (mean > spread / 5) & np.isfinite(spread)
    plane = mask[:, :, index].copy()
    plane.T[mask[:, :, index].T] = usable
    values = smoother.slot(index, plane)
    values[:, -1] = mean[usable]
    physio, sources = designs.physio[index].astype(np.float32), np.flatnonzero(usable)
    removed = np.empty(len(sources))
    for start in range(0, len(sources), _BLOCK_VOXELS):
        rows = slice(start, start + _BLOCK_VOXELS)
        block = values[rows, :-1]
        _changes(raw, sources[rows], mean, values[rows])
        coefficients = block @ physio
        block -= coefficients @ physio.T
        judged = coefficients[:, : designs.n_judged[index]]
        removed[rows] = row_products(judged, judged)
    return Slice(index, plane, values[:, :-1], values[:, -1], removed)


@njit(cache=True, nogil=True)
def _mean_and_range(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column, in one pass. The mean is NaN where a value is."""
    total, low, high = np.zeros(raw.shape[1], np.float32), raw[0].copy(), raw[0].copy()
    for t in range(len(raw)):
        for voxel in range(raw.shape[1]):
            value = raw[t, voxel]
            total[voxel] += value
            low[voxel] = value if value < low[voxel] else low[voxel]
            high[voxel] = value if value > high[voxel] else high[voxel]
    return total / np.float32(len(raw)), high - low


@njit(cache=True, nogil=True)
def _changes(raw: np.ndarray, voxels: np.ndarray, mean: np.ndarray, out: np.ndarray) -> None:
    """Write these columns of `raw`, less their means, as the rows of `out`."""
    for start in range(0, len(raw), _VOLUMES_IN_CACHE):
        stretch = raw[start : start + _VOLUMES_IN_CACHE]
        for number, voxel in enumerate(voxels):
            own, level, column = out[number, start:], mean[voxel], np.uint64(voxel)
            for t in range(len(stretch)):
                own[t] = stretch[t, column] - level
