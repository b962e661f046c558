"""Effects as functions of time from their events, with no assumed response shape.

Events overlap, so an average of epochs would mostly show the neighbouring ones. A contrast's
regressors instead get a piecewise-linear response each, in a joint fit with the model's other
regressors. Those keep their three smooth shapes: with free curves for all of them, a short run
would have more unknowns than volumes.

Method: docs/methods/group.md#time-courses-ours
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bids_app.design.responses import (
    FLEXIBLE,
    activity_grid_s,
    convolved,
    event_activity,
    read_response,
    step_response,
)

_FIRST_LAG_S, _LAST_LAG_S = -4, 20
_FINEST_STEP_S = 2
_GRID_S = 0.05
# The cost grows with the cube of their number, and so many curves would be mostly noise.
MOST_REGRESSORS = 100
#: A curve's departures from SPM's response have a prior this many times as wide as that response's
#: own peak, or its standard error. It acts only where the events hardly resolve the curve.
_DEPARTURE = 3.0
_LEAST_DOF = 5
_EVENT = ["onset", "duration", "weight"]


def lags_for(tr_s: float) -> np.ndarray:
    """Lags no closer than the volumes, so that events locked to the scanner can resolve them."""
    step = max(_FINEST_STEP_S, np.ceil(round(tr_s, 3)))
    return step * np.arange(_FIRST_LAG_S // step, _LAST_LAG_S // step + 1)


class Stimulus:
    """One regressor's events (onset, duration, weight), blurred by a triangle one lag wide."""

    def __init__(self, events: np.ndarray, lags_s: np.ndarray) -> None:
        self.lags_s = lags_s
        step_s = lags_s[1] - lags_s[0]
        onset, duration, weight = events.T
        # As in the first level, an impulse has the area of one second.
        impulse = duration == 0
        height = np.where(impulse, weight / _GRID_S, weight)
        stop = onset + np.where(impulse, _GRID_S, duration)
        margin_s = step_s + 2 * _GRID_S
        first_s, last_s = onset.min(initial=0) - margin_s, stop.max(initial=0) + margin_s
        self.first_s, n = first_s, int((last_s - first_s) / _GRID_S) + 2
        self.shifts = np.rint((lags_s - lags_s[0]) / _GRID_S).astype(int)

        place = (np.concatenate([onset, stop]) - first_s) / _GRID_S + 0.5
        whole, jumps = place.astype(int), np.concatenate([height, -height])
        late = jumps * (place - whole)
        boxcars = np.cumsum(np.bincount(whole, jumps - late, n) + np.bincount(whole + 1, late, n))
        triangle = np.bartlett(2 * round(step_s / _GRID_S) + 1) * _GRID_S
        self.blurred = np.convolve(boxcars, triangle, "same")

    def columns(self, times_s: np.ndarray) -> np.ndarray:
        """Volumes x lags."""
        # The grid is even and the lags are whole steps of it, so no search is needed.
        place = (times_s - self.lags_s[0] - self.first_s) / _GRID_S
        below = np.floor(place)
        index = below.astype(int)[:, None] - self.shifts
        low, high = (self.blurred.take(index + step, mode="clip") for step in (0, 1))
        return low + (place - below)[:, None] * (high - low)


class Evidence(NamedTuple):
    """One run's normal equations for the curves of a contrast's regressors, in whitened units.

    The unknowns are regressors × lags, and `weights` has the contrast's weight on each regressor.
    """

    information: np.ndarray
    score: np.ndarray
    weights: np.ndarray


class CurveDesign:
    """One run's regressors, for any of its regions.

    Parameters
    ----------
    events
        By model and regressor: events × (onset, duration, weight).
    contrasts
        By model and contrast: each regressor's weight. One with no events has no curve.
    lags_s
        Those of the curves.
    end_s
        The latest time of any region's series.
    """

    def __init__(
        self,
        events: Mapping[tuple[str, str], np.ndarray],
        contrasts: Mapping[tuple[str, str], Mapping[str, float]],
        lags_s: np.ndarray,
        end_s: float,
    ) -> None:
        # Models share most of their regressors, which are told by their events.
        distinct = {own.tobytes(): own for own in events.values()}
        self._of_models: dict[str, dict[str, bytes]] = {}
        for (model, name), own in events.items():
            self._of_models.setdefault(model, {})[name] = own.tobytes()
        self._contrasts = {
            (model, contrast): dict(sorted(weights.items()))
            for (model, contrast), weights in contrasts.items()
            if weights.keys() <= (own_events := self._of_models.get(model, {})).keys()
            if len(own_events) <= MOST_REGRESSORS
        }
        tested = {self._of_models[m][n] for (m, _), own in self._contrasts.items() for n in own}
        self._stimuli = {key: Stimulus(distinct[key], lags_s) for key in sorted(tested)}
        n_steps = len(activity_grid_s(np.array(end_s)))
        self._responses = {
            key: convolved(event_activity(pd.DataFrame(own, columns=_EVENT), n_steps), FLEXIBLE)
            for key, own in distinct.items()
            if self._contrasts
        }
        self._n_lags = len(lags_s)

    def fit(self, times_s: np.ndarray, signal: np.ndarray) -> dict[tuple[str, str], Evidence]:
        """By model and contrast, from a region's cleaned series, in which outliers are NaN."""
        if not self._contrasts:
            return {}
        smooth = {
            key: read_response(own, FLEXIBLE, times_s) for key, own in self._responses.items()
        }
        free = {key: stimulus.columns(times_s) for key, stimulus in self._stimuli.items()}
        found = {}
        for model, regressors in self._of_models.items():
            contrasts = {name: own for name, own in self._contrasts.items() if name[0] == model}
            tested = sorted({name for own in contrasts.values() for name in own})
            parts = [*(smooth[key] for key in regressors.values()), np.ones((len(times_s), 1))]
            n_smooth = sum(part.shape[1] for part in parts)
            parts += [free[regressors[name]] for name in tested]
            if not tested or (fitted := _products(np.hstack(parts), signal, n_smooth)) is None:
                continue
            owner = np.append(np.repeat(list(regressors), len(FLEXIBLE.kernels)), "")
            of_lags = np.repeat(tested, self._n_lags)
            for name, weights in contrasts.items():
                others = np.flatnonzero(~np.isin(owner, list(weights)))
                own = np.append(n_smooth + np.flatnonzero(np.isin(of_lags, list(weights))), -1)
                left = _beyond(fitted, own, others)
                found[name] = Evidence(left[:-1, :-1], left[:-1, -1], np.array([*weights.values()]))
        return found


def _products(columns: np.ndarray, signal: np.ndarray, n_smooth: int) -> np.ndarray | None:
    """The products of the columns and then the signal, whitened for AR(1) noise of variance 1.

    The noise is what the first `n_smooth` columns leave. None if too few volumes remain.
    """
    both, usable = np.column_stack([columns, signal]), np.isfinite(signal)
    followed = usable[1:] & usable[:-1]
    smooth = np.arange(n_smooth)
    if (dof := followed.sum() - n_smooth) < _LEAST_DOF:
        return None
    plain = both[usable][:, np.append(smooth, -1)]
    products = plain.T @ plain
    residuals = signal - columns[:, smooth] @ _solved(products[:-1, :-1], products[:-1, -1:])[:, 0]
    now, before = residuals[1:][followed], residuals[:-1][followed]
    whitened = (
        both[1:] - np.clip(now @ before / max(before @ before, 1e-300), 0, 0.9) * both[:-1]
    )[followed]
    products = whitened.T @ whitened
    noise = _beyond(products, np.array([-1]), smooth).item() / dof
    return products / max(noise, 1e-12 * products[-1, -1], 1e-300)


def _beyond(products: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The products of the columns `own`, once the `others` are regressed out of them."""
    shared = products[np.ix_(others, own)]
    return products[np.ix_(own, own)] - shared.T @ _solved(products[np.ix_(others, others)], shared)


def _solved(products: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A vanishing ridge lets columns repeat each other."""
    ridge = np.diag(1e-10 * np.diag(products) + 1e-300)
    return np.linalg.solve(products + ridge, targets)


def canonical_curve(lags_s: np.ndarray) -> np.ndarray:
    """The curve of an effect of 1 that has SPM's response."""
    return (step_response(lags_s + 0.01) - step_response(lags_s - 0.01)) / 0.02


def curve(runs: Sequence[Evidence], lags_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A contrast's value and variance at each lag, from a person's runs.

    Values are percent signal change per second of event: a curve's area is the sustained effect.
    Negating the data negates the curve, so sign flips of people's curves are valid.
    """
    information, score = (np.sum([run[k] for run in runs], axis=0) for k in (0, 1))
    weights, shape = runs[0].weights, canonical_curve(lags_s)
    shapes = np.kron(np.eye(len(weights)), shape[:, None])
    of_sizes = np.linalg.pinv(shapes.T @ information @ shapes, hermitian=True)
    sizes = of_sizes @ shapes.T @ score
    widths = _DEPARTURE * shape.max() * np.sqrt(sizes**2 + np.diag(of_sizes))
    departing = np.eye(len(shape)) - np.outer(shape, shape) / (shape @ shape)
    prior = np.kron(np.diag(1 / np.maximum(widths, 1e-12) ** 2), departing)
    wanted = np.kron(weights, np.eye(len(shape)))
    solved = _solved(information + prior, wanted.T).T
    return solved @ score, np.einsum("li,li->l", solved, wanted)
