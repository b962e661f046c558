"""Does a recording's StartTime agree with its triggers and with the run?"""

import numpy as np

from behaviour.problems import Problem
from bids_app.physio.clocks import Recording

# Scanner and recorder clocks differ by up to about this fraction.
_CLOCK_DRIFT = 1e-4
_MIN_MATCHED = 0.9
_MAX_STARTS_TRIED = 2000
_MIN_HZ = {"cardiac": 10, "respiratory": 2}


def trigger_times_s(recording: Recording) -> np.ndarray:
    """When the trigger channel leaves its resting level, from the recording's first sample."""
    trace = np.asarray(recording.channels.get("trigger", []), float)
    known = trace[np.isfinite(trace)]
    if known.size == 0 or np.ptp(known) == 0:
        return np.empty(0)
    middle = (known.min() + known.max()) / 2
    active = trace > middle
    # A line that rests high pulses downwards. One long pulse is a gate that spans the run.
    if active.mean() > 0.5 and active[0] and active[-1]:
        active = trace < middle
    return np.flatnonzero(np.diff(active, prepend=False) & active) / recording.hz


def check_alignment(recording: Recording, tr_s: float, n_volumes: int) -> list[Problem]:
    """Problems that would put the regressors at the wrong times."""
    lowest = max((hz for name, hz in _MIN_HZ.items() if name in recording.channels), default=0)
    if not recording.hz > 0 or recording.hz < lowest:
        cause = f"SamplingFrequency is {recording.hz:g} Hz, too low to follow the signal."
        return [Problem(cause, "Give the number of samples per second, not their spacing.")]
    triggers_s = trigger_times_s(recording)
    if problem := _against_triggers(recording, triggers_s, tr_s, n_volumes):
        return [problem]
    stop_s, run_s = recording.start_s + recording.duration_s, tr_s * n_volumes
    if recording.start_s >= run_s or stop_s <= 0:
        return [
            Problem(
                f"The recording spans {recording.start_s:g} to {stop_s:g} s, and so misses the "
                f"run (0 to {run_s:g} s).",
                "StartTime is in seconds from the first volume, and is negative if the recording "
                "began earlier. Correct it, or use --ignore physio.",
            )
        ]
    return []


def _against_triggers(
    recording: Recording, triggers_s: np.ndarray, tr_s: float, n_volumes: int
) -> Problem | None:
    if triggers_s.size == 0:
        return None
    # A lone trigger marks the start of the run.
    volumes_s = np.arange(n_volumes if triggers_s.size > 1 else 1) * tr_s
    tolerance_s = max(0.05, 1.5 / recording.hz) + _CLOCK_DRIFT * volumes_s

    def matched(first_volume_s: float) -> int:
        expected = first_volume_s + volumes_s
        before = np.searchsorted(triggers_s, expected - tolerance_s)
        return int(np.sum(np.searchsorted(triggers_s, expected + tolerance_s) > before))

    inside = (volumes_s >= recording.start_s) & (
        volumes_s < recording.start_s + recording.duration_s
    )
    declared = matched(-recording.start_s)
    starts_s = triggers_s[:_MAX_STARTS_TRIED]
    counts = np.array([matched(start_s) for start_s in starts_s])
    better = counts.max() == len(volumes_s) > declared
    if declared >= max(1, _MIN_MATCHED * inside.sum()) and not better:
        return None
    if counts.max() < _MIN_MATCHED * min(len(volumes_s), triggers_s.size):
        return Problem(
            f"The {triggers_s.size} triggers, typically {np.median(np.diff(triggers_s)):.4g} s "
            f"apart, do not fit {n_volumes} volumes with a repetition time of {tr_s:g} s.",
            "Check SamplingFrequency, the order of Columns, and that the file belongs to this run.",
        )
    # Surplus triggers at the right spacing are usually dummy scans, which come first.
    implied_s = -starts_s[counts == counts.max()][[-1, 0]] + 0.0
    implied = " or, at the latest, ".join(dict.fromkeys(f"{value:.3f}" for value in implied_s))
    return Problem(
        f"With StartTime {recording.start_s:g}, {declared} of {n_volumes} volumes start on a "
        f"trigger. The triggers imply StartTime {implied}.",
        "Correct StartTime in the sidecar: it is negative if the recording began before the run.",
    )
