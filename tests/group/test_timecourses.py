"""Time courses from the joint fit."""

import numpy as np
import pandas as pd

from bids_app.design.responses import convolve_events
from bids_app.group.regions.timecourses import CurveDesign, canonical_curve, curve, lags_for
from tests.support.series import bold

TIMES_S, LAGS_S = np.arange(900) * 1.378, lags_for(1.378)


def bursts(rng, duration_s, n_trials=100):
    """Trains of reveals 150 ms apart, with a value that drifts within each."""
    starts = np.cumsum(rng.uniform(6, 16, n_trials))
    onsets = (starts[:, None] + 0.15 * np.arange(20)).ravel()
    weights = rng.normal(size=(n_trials, 1)) + 0.2 * rng.normal(size=(n_trials, 20)).cumsum(axis=1)
    return np.column_stack([onsets, np.full(len(onsets), duration_s), weights.ravel()])


def response(events, times_s=TIMES_S):
    table = pd.DataFrame(events, columns=["onset", "duration", "weight"])
    return convolve_events([table], times_s)[:, 0]


def curves(events, contrasts, signal, times_s=TIMES_S):
    design = CurveDesign(
        {("m", name): own for name, own in events.items()},
        {("m", name): own for name, own in contrasts.items()},
        LAGS_S,
        times_s.max(),
    )
    return {name: curve([own], LAGS_S)[0] for (_, name), own in design.fit(times_s, signal).items()}


def test_overlapping_responses_are_separated_in_time_and_in_size():
    rng = np.random.default_rng(0)
    events = {"a": bursts(rng, 0.15), "b": bursts(rng, 0)}
    signal = 2 * response(events["a"]) - 0.3 * response(events["b"]) + rng.normal(7, 0.05, 900)
    signal[::17] = np.nan
    contrasts = {"a": {"a": 1}, "b": {"b": 1}, "a - b": {"b": -1, "a": 1}, "pupil": {"pupil": 1}}
    found = np.array(list(curves(events, contrasts, signal).values()))
    np.testing.assert_allclose(found, np.outer([2, -0.3, 2.3], canonical_curve(LAGS_S)), atol=0.04)
    np.testing.assert_allclose(found.sum(axis=1) * 2, [2, -0.3, 2.3], rtol=0.06)


def test_a_late_response_is_seen_where_it_is():
    rng = np.random.default_rng(1)
    events = bursts(rng, 0)[::20]
    signal = bold(events[:, 0] + 3, 0, 0.3 * events[:, 2], TIMES_S) + rng.normal(0, 0.3, 900)
    (found,) = curves({"a": events}, {"a": {"a": 1}}, signal).values()
    assert LAGS_S[found.argmax()] == 8 and 0.22 < found.max() < 0.38


def test_a_short_run_with_many_regressors_keeps_the_effects_scale():
    """With free curves for all twelve, there would be more unknowns than volumes."""
    times_s, peaks = TIMES_S[:130], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        events = {str(k): bursts(rng, 0.15, 15) for k in range(12)}
        signal = sum(1.1 * response(own, times_s) for own in events.values())
        (found,) = curves(
            events, {"c": {"0": 1}}, signal + rng.normal(0, 0.3, 130), times_s
        ).values()
        peaks.append(found[LAGS_S == 6][0] / canonical_curve(LAGS_S)[LAGS_S == 6][0])
    assert abs(np.mean(peaks) - 1.1) < 0.15 and np.std(peaks) < 0.5
