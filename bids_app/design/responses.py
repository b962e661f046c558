"""Haemodynamic responses, and the BOLD signal that they make of activity.

Method: docs/methods/first-level.md#the-flexible-response-ours
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import fft, special

RESPONSE_S, SPM_PEAK_S = 32.0, 5.0
# An event of no duration has the area of this much sustained activity, as in SPM.
IMPULSE_AREA_S = 1.0

_STEP_S = 0.04
_START_S = -RESPONSE_S - 1
_UNDERSHOOT = 0.167
# The ratio of their spectra. At 7T, a nucleus has about five times the power at 0.03 Hz as at 0.25.
_NOISE_TO_ACTIVITY = 0.3


def step_response(time_s: np.ndarray) -> np.ndarray:
    """The response to activity that starts at time 0 and stays at 1. It settles at 1."""
    both = np.append(np.clip(time_s, 0, RESPONSE_S), RESPONSE_S)
    area = special.gammainc(6, both) - _UNDERSHOOT * special.gammainc(16, both)
    return (area[:-1] / area[-1]).reshape(np.shape(time_s))


@dataclass(frozen=True, eq=False)
class Basis:
    """Response shapes whose weighted sum is a regressor's response. Contrasts test the first.

    Attributes
    ----------
    kernels : (n_shapes, n_lags)
        Each shape's response to activity of 1 for one step of the time grid.
    labels
        What each shape after the first adds to its regressor's name.
    words
        The basis as a methods text names it.
    simpler
        The one with a shape less, for a run that is too short for this.
    spanned_s
        The earliest and the latest peak of the responses that the shapes together can fit.
    peak_s, delay_s
        When the first shape peaks, and how much later than its kernel each shape comes.
    """

    kernels: np.ndarray
    labels: tuple[str, ...]
    words: str
    simpler: Basis | None = None
    spanned_s: tuple[float, float] = (SPM_PEAK_S, SPM_PEAK_S)
    peak_s: float = SPM_PEAK_S
    delay_s: float = 0.0

    def peaking_at(self, peak_s: float) -> Basis:
        """This basis of SPM's response, with that response moved in time. It keeps its size.

        Shapes that span the new peak stay where they are, and the first becomes their closest sum.
        Moved too, they would fit an early and narrow response worse, and it would leak.
        """
        within_s, kernels = float(np.clip(peak_s, *self.spanned_s)), self.kernels.copy()
        if within_s != SPM_PEAK_S:
            moved = np.diff(step_response(_LAG_EDGES_S + SPM_PEAK_S - within_s))
            kernels[0] = moved @ np.linalg.pinv(kernels) @ kernels
        simpler = self.simpler and self.simpler.peaking_at(peak_s)
        return replace(
            self, kernels=kernels, simpler=simpler, peak_s=peak_s, delay_s=peak_s - within_s
        )


_LAG_EDGES_S = np.arange(-0.5, RESPONSE_S / _STEP_S + 1) * _STEP_S
CANONICAL = Basis(np.diff(step_response(_LAG_EDGES_S))[None], (), "SPM's double-gamma response")


def _kernel(peak_s: float, shape: float, undershoot: float, trough_s: float) -> np.ndarray:
    """A double-gamma response of area 1. A larger `shape` is narrower; SPM's is 6, at 5 s."""
    lags = np.clip(_LAG_EDGES_S, 0, None)
    rise = special.gammainc(shape, lags * (shape - 1) / peak_s)
    kernel = np.diff(rise - undershoot * special.gammainc(16, lags * 15 / trough_s))
    return kernel / kernel.sum()


def _derivative() -> np.ndarray:
    """It is out of phase at every frequency, so it takes little from the response itself."""
    return np.gradient(CANONICAL.kernels[0], _STEP_S)


def _third_shape() -> np.ndarray:
    """The main way in which plausible responses depart from SPM's and its derivative.

    It is much like SPM's dispersion derivative, but holds for peaks 2 s away from the usual one.
    """
    family = np.array(
        [
            _kernel(peak_s, shape, undershoot, trough_s)
            for peak_s in np.arange(3, 7.1, 0.5)
            for shape in (4, 6, 9)
            for undershoot in (0, _UNDERSHOOT, 0.3)
            for trough_s in (peak_s + 10, 3 * peak_s)  # Shifted in time, or stretched.
        ]
    )
    family /= np.linalg.norm(family, axis=1, keepdims=True)
    known = WITH_DERIVATIVE.kernels
    left = family - family @ np.linalg.pinv(known) @ known
    shape = np.linalg.svd(left, full_matrices=False)[2][0]
    # The sign is fixed, as it is otherwise the linear algebra library's choice.
    return shape * np.sign(shape[np.abs(shape).argmax()]) * np.linalg.norm(known[0])


WITH_DERIVATIVE = Basis(
    np.vstack([CANONICAL.kernels, _derivative()]),
    ("derivative",),
    "SPM's double-gamma response and its temporal derivative",
    CANONICAL,
)
FLEXIBLE = Basis(
    np.vstack([WITH_DERIVATIVE.kernels, _third_shape()]),
    ("derivative", "width"),
    "SPM's double-gamma response, its temporal derivative and a third shape, which together span "
    "responses that peak from 3 to 7 s",
    WITH_DERIVATIVE,
    (3.0, 7.0),
)


def _bumps() -> np.ndarray:
    lags_s = _LAG_EDGES_S[1:] - _STEP_S / 2
    peaks_s, widths_s = np.array([[1.5, 8, 11, 15, 20], [1, 1.5, 2, 2.5, 3]])[..., None]
    bumps = np.exp(-0.5 * ((lags_s - peaks_s) / widths_s) ** 2)
    return bumps / bumps.sum(axis=1, keepdims=True)


#: For a fit that must leave nothing of a response, and does not ask for its size.
FREE = Basis(
    np.vstack([FLEXIBLE.kernels, _bumps()]),
    (*FLEXIBLE.labels, *(f"shape {number}" for number in range(4, 9))),
    "eight shapes that span any smooth response of up to 25 s",
    FLEXIBLE,
)


def activity_grid_s(times_s: np.ndarray) -> np.ndarray:
    """The even times on which activity is laid out, to find its response at `times_s`."""
    return _START_S + _STEP_S * np.arange(int((np.max(times_s) - _START_S) / _STEP_S) + 3)


def respond(activity: np.ndarray, basis: Basis, times_s: np.ndarray) -> np.ndarray:
    """The response (..., n_shapes) at `times_s` (...) to activity on `activity_grid_s`."""
    return read_response(convolved(activity, basis), basis, times_s)


def convolved(activity: np.ndarray, basis: Basis) -> np.ndarray:
    """Shapes x steps: the response to activity on `activity_grid_s`, which it outlasts."""
    length = fft.next_fast_len(len(activity) + basis.kernels.shape[1], real=True)
    response = fft.irfft(fft.rfft(activity, length) * _gains(basis, length), length)
    # Rounding error must not pass for the response to events after the last volume.
    response[np.abs(response) <= 1e-12 * np.abs(activity).max()] = 0
    return response


@lru_cache(maxsize=4)
def _gains(basis: Basis, length: int) -> np.ndarray:
    """The shapes' spectra, which all regressors of a run share."""
    return fft.rfft(basis.kernels, length)


def read_response(response: np.ndarray, basis: Basis, times_s: np.ndarray) -> np.ndarray:
    """A `convolved` response (..., n_shapes) at `times_s` (...).

    Time is the last axis of `times_s`. Each further shape is made orthogonal to the first along it.
    That leaves their span as it is, and the first one's coefficient as it would be without them.
    """
    position = (times_s - basis.delay_s - _START_S) / _STEP_S
    below = position.astype(int)
    low, high = (response.take(below + step, axis=1) for step in (0, 1))
    values = np.moveaxis(low + (position - below) * (high - low), 0, -1)
    if basis.labels:
        first = values[..., :1] - values[..., :1].mean(axis=-2, keepdims=True)
        power = np.maximum(np.square(first).sum(axis=-2, keepdims=True), np.finfo(float).tiny)
        values[..., 1:] -= values[..., :1] * (first.mT @ values[..., 1:] / power)
    return values


def deconvolve(bold: np.ndarray) -> np.ndarray:
    """The most likely activity behind a signal on `activity_grid_s`, by a Wiener filter.

    The filter is the same for everyone, so that people's effects have the same units.
    """
    length = fft.next_fast_len(len(bold) + 2 * CANONICAL.kernels.shape[1], real=True)
    gain = fft.rfft(CANONICAL.kernels[0], length)
    inverse = gain.conj() / (np.abs(gain) ** 2 + _NOISE_TO_ACTIVITY)
    return fft.irfft(fft.rfft(bold, length) * inverse, length)[: len(bold)]


#: The times to peak that `hrf = "auto"` chooses among.
REGIONAL_PEAKS_S = tuple(np.arange(3.0, 7.1, 0.5).tolist())
#: Times to peak, for a fit that chooses one response. SPM's is 5 s.
PEAKS_S = np.arange(3.0, 8.1, 0.5)


def each_response(events: pd.DataFrame, times_s: np.ndarray, peak_s: float = 5.0) -> np.ndarray:
    """The response (n_times, n_events) to each event: SPM's, stretched to peak at `peak_s`."""
    onset_s, duration_s = (events[name].to_numpy(float) for name in ("onset", "duration"))
    lasting_s = np.where(duration_s > 0, duration_s, _STEP_S / 100)
    height = np.where(duration_s > 0, 1, IMPULSE_AREA_S / lasting_s)
    lags_s = times_s[:, None] - onset_s
    rows, columns = np.nonzero((lags_s > 0) & (lags_s < lasting_s + RESPONSE_S * peak_s / 5))
    since_s = lags_s[rows, columns]
    rise, fall = (step_response(5 / peak_s * t) for t in (since_s, since_s - lasting_s[columns]))
    responses = np.zeros(lags_s.shape)
    responses[rows, columns] = (rise - fall) * height[columns]
    return responses


def convolve_events(event_sets: Sequence[pd.DataFrame], times_s: np.ndarray) -> np.ndarray:
    """SPM's response to each table of events.

    Each event keeps its exact area and timing, however brief, so a set's regressor is the sum of
    its events' regressors.

    Parameters
    ----------
    event_sets : sequence of DataFrame
        Tables of `onset` and `duration` in seconds, and `weight`.
    times_s : ndarray, shape (...)
        When the signal is read, on the events' clock.

    Returns
    -------
    ndarray, shape (..., n_tables)
        In units of the response to sustained activity of weight 1.
    """
    columns = np.empty((*np.shape(times_s), len(event_sets)))
    n_steps = len(activity_grid_s(times_s))
    for index, events in enumerate(event_sets):
        columns[..., index] = respond(event_activity(events, n_steps), CANONICAL, times_s)[..., 0]
    return columns


def event_activity(events: pd.DataFrame, n_steps: int) -> np.ndarray:
    """The mean activity round each grid point, under a triangular window of one step each way."""
    onset, duration, weight = (events[n].to_numpy(float) for n in ("onset", "duration", "weight"))
    height = np.where(duration > 0, weight, weight * IMPULSE_AREA_S / (_STEP_S / 100))
    first = (onset - _START_S) / _STEP_S
    last = first + np.where(duration > 0, duration / _STEP_S, 1 / 100)
    edges = np.concatenate([first, last]).clip(0, n_steps)
    jumps = np.concatenate([height, -height])
    below, beyond = edges.astype(int), edges % 1
    shares = ((1 - beyond) ** 2 / 2, 0.5 + beyond * (1 - beyond), beyond**2 / 2)
    changes = sum(
        np.bincount(below + shift, jumps * share, n_steps + 3) for shift, share in enumerate(shares)
    )
    return np.cumsum(changes)[:n_steps]
