"""What the rows of an events table mean in each paradigm."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from behaviour.dots.beliefs import SWITCH
from behaviour.dots.trials import read_moves

#: The paradigm of plain conditions, and the name of its one model.
CONDITIONS = "conditions"


@dataclass(frozen=True)
class Paradigm:
    """`modulators` come from a behavioural model, and those in one of `pairs` share a scale.

    `own_regressors` are derived from the rows. `default_type` is that of a row with no trial_type.
    """

    modulators: tuple[str, ...] = ()
    pairs: tuple[tuple[str, str], ...] = ()
    contrasts: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    own_regressors: tuple[str, ...] = ()
    default_type: str = "event"


PARADIGMS = {
    "dots": Paradigm(
        modulators=("voi_stay", "voi_switch", "mu_attended", "mu_unattended"),
        pairs=(("voi_stay", "voi_switch"), ("mu_attended", "mu_unattended")),
        contrasts={
            "voiSum": {"voi_stay": 1, "voi_switch": 1},
            "voiDiff": {"voi_stay": 1, "voi_switch": -1},
            "vosSum": {"mu_attended": 1, "mu_unattended": 1},
            "vosDiff": {"mu_attended": 1, "mu_unattended": -1},
            "outcome": {"outcome": 1},
        },
        own_regressors=("outcome", "first_visit", "switch", "arrival", "missed"),
    ),
    "bandit": Paradigm(
        modulators=("voi", "value", "rpe"),
        contrasts={name: {name: 1} for name in ("voi", "value", "rpe")},
        default_type="choice",
    ),
    CONDITIONS: Paradigm(),
}
# The dot task's unmodulated regressors, which the paper lacks.
DOTS_CONFOUNDS = ("sample", "three_option", "select", "feedback", "switch", "arrival", "missed")


def trial_types(paradigm: str, events: pd.DataFrame) -> pd.Series:
    """Each row's type as text. Only a study of plain conditions keeps its letter case."""
    given = events.get("trial_type", pd.Series(np.nan, events.index))
    text = given.map(_as_text, na_action="ignore").astype(object)
    text = text.fillna(PARADIGMS[paradigm].default_type).astype(str)
    return text if paradigm == CONDITIONS else text.str.lower()


def _as_text(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def row_regressors(paradigm: str, events: pd.DataFrame) -> pd.Series:
    """The unmodulated regressor that each row belongs to."""
    names = trial_types(paradigm, events)
    if paradigm == "dots":
        names = names.mask(names == "outcome", "feedback")
        if "n_blocked" in events:
            names = names.mask((names == "sample") & events["n_blocked"].isna(), "three_option")
    return names


def dot_marks(events: pd.DataFrame) -> pd.DataFrame:
    """Flags for the sample rows of one run of the dot task.

    `switch` is the last sample before a change of patch and `arrival` the first one after it: the
    movement lies between them. `missed` marks the samples of a trial with no selection.
    """
    moves = read_moves(events)
    marks = {
        "switch": moves.move == SWITCH,
        "arrival": (moves.steps_since_switch == 0) & ~moves.is_first_visit,
        "missed": moves.is_sample.groupby(moves.episode_id.to_numpy()).transform("all"),
        "first_visit": moves.is_first_visit,
    }
    samples = pd.DataFrame(marks)[moves.is_sample]
    return samples.reindex(events.index, fill_value=False).astype(bool)


def dot_trials(events: pd.DataFrame) -> pd.DataFrame:
    """The sampling period of each two-option trial: trial, onset, duration and n_samples."""
    samples = events[row_regressors("dots", events) == "sample"]
    by_trial = samples.assign(end=samples["onset"] + samples["duration"]).groupby("trial")
    table = by_trial.agg(onset=("onset", "min"), end=("end", "max"), n_samples=("onset", "size"))
    table.insert(1, "duration", table.pop("end") - table["onset"])
    return table.reset_index().sort_values("onset", ignore_index=True)
