"""From events to regressors, through SPM's double-gamma haemodynamic response."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import fft, special

RESPONSE_S = 32.0
# An event of no duration has the area of this much sustained activity, as in SPM.
IMPULSE_AREA_S = 1.0

_STEP_S = 0.04
_UNDERSHOOT = 0.167


def step_response(time_s: np.ndarray) -> np.ndarray:
    """The response to activity that starts at time 0 and stays at 1. It settles at 1."""
    both = np.append(np.clip(time_s, 0, RESPONSE_S), RESPONSE_S)
    area = special.gammainc(6, both) - _UNDERSHOOT * special.gammainc(16, both)
    return (area[:-1] / area[-1]).reshape(np.shape(time_s))


def convolve_events(event_sets: Sequence[pd.DataFrame], times_s: np.ndarray) -> np.ndarray:
    """The response to each table of (onset, duration, weight): an array of times x tables.

    Each event keeps its exact area and timing, however brief, so a set's regressor is the sum of
    its events' regressors.
    """
    start_s = -RESPONSE_S - 1
    n_steps = int((np.max(times_s) - start_s) / _STEP_S) + 3
    kernel = np.diff(step_response(np.arange(-0.5, RESPONSE_S / _STEP_S + 1) * _STEP_S))
    length = fft.next_fast_len(n_steps + len(kernel), real=True)
    transfer = fft.rfft(kernel, length)
    position = (times_s - start_s) / _STEP_S
    below = position.astype(int)
    columns = np.empty((*np.shape(times_s), len(event_sets)))
    for index, events in enumerate(event_sets):
        activity = _activity(events, start_s, n_steps)
        response = fft.irfft(fft.rfft(activity, length) * transfer, length)
        values = response[below] + (position - below) * (response[below + 1] - response[below])
        # Rounding error must not pass for the response to events after the last volume.
        columns[..., index] = np.where(np.abs(values) > 1e-12 * np.abs(activity).max(), values, 0)
    return columns


def _activity(events: pd.DataFrame, start_s: float, n_steps: int) -> np.ndarray:
    """The mean activity round each grid point, under a triangular window of one step each way."""
    onset, duration, weight = (events[n].to_numpy(float) for n in ("onset", "duration", "weight"))
    height = np.where(duration > 0, weight, weight * IMPULSE_AREA_S / (_STEP_S / 100))
    first = (onset - start_s) / _STEP_S
    last = first + np.where(duration > 0, duration / _STEP_S, 1 / 100)
    edges = np.concatenate([first, last]).clip(0, n_steps)
    jumps = np.concatenate([height, -height])
    below, beyond = edges.astype(int), edges % 1
    shares = ((1 - beyond) ** 2 / 2, 0.5 + beyond * (1 - beyond), beyond**2 / 2)
    changes = sum(
        np.bincount(below + shift, jumps * share, n_steps + 3) for shift, share in enumerate(shares)
    )
    return np.cumsum(changes)[:n_steps]
