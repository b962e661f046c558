"""Played trials written as events: the rows that an experiment's log would hold."""

import numpy as np
import pandas as pd

from behaviour.dots.beliefs import SELECT_UNATTENDED, TIMED_OUT
from behaviour.dots.play import HOVER_S, REVEAL_S, Trials, count_reds

SELECT_S = 0.2
DUEL_S = 1.3
OUTCOME_S = 1.5
#: From one outcome's end to the next trial's sampling: a pause, and the look at the green dots.
PREVIEW_S = (4.5, 7.5)
THIRD_PATCH_REVEALS = 12

PATCHES = np.array(["left", "right", "middle"])
COUNTS = ["n_left", "red_left", "n_right", "red_right", "n_blocked"]
COLUMNS = ["onset", "duration", "trial_type", "trial", "patch", *COUNTS, "reward"]


def write_events(
    steps: pd.DataFrame, trials: Trials, three_options: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Events in order of time. On a three-option trial, the agent ends by checking the third."""
    samples = _samples(steps, three_options)
    last = steps.groupby("trial").last()
    choice = np.where(last.action == SELECT_UNATTENDED, 1 - last.patch, last.patch)
    decided = (last.action != TIMED_OUT).to_numpy()
    checked = np.flatnonzero(three_options & decided)
    choice[checked[_third_looks_best(last.iloc[checked], trials, rng)]] = 2
    samples = pd.concat([samples, _third_patch_samples(samples, checked)])
    end_s = samples.groupby("trial").onset.max().to_numpy() + REVEAL_S
    selections = pd.DataFrame(
        {"onset": end_s, "duration": SELECT_S, "trial_type": "select", "patch": PATCHES[choice]}
    )
    reward = _rewards(trials, choice, three_options, rng) * decided
    outcome_s = end_s + SELECT_S + DUEL_S
    outcomes = pd.DataFrame(
        {"onset": outcome_s, "duration": OUTCOME_S, "trial_type": "outcome", "reward": reward}
    )
    endings = pd.concat([selections[decided], outcomes]).reset_index(names="trial")
    events = pd.concat([samples, endings], ignore_index=True)
    length_s = outcome_s + OUTCOME_S
    start_s = np.cumsum(rng.uniform(*PREVIEW_S, len(last)) + length_s) - length_s
    events["onset"] = (events.onset + start_s[events.trial].round(2)).round(2)
    events["trial"] += 1
    events = events.astype(dict.fromkeys([*COUNTS, "reward"], float))
    return events.sort_values("onset", ignore_index=True)[COLUMNS]


def _samples(steps: pd.DataFrame, three_options: np.ndarray) -> pd.DataFrame:
    on_left = steps.patch == 0
    red_unattended = steps.red_unattended.where(steps.first_visit == 0)
    return pd.DataFrame(
        {
            "onset": steps.time_s,
            "duration": REVEAL_S,
            "trial_type": "sample",
            "trial": steps.trial,
            "patch": PATCHES[steps.patch],
            "n_left": steps.n_attended.where(on_left, steps.n_unattended),
            "red_left": steps.red_attended.where(on_left, red_unattended),
            "n_right": steps.n_unattended.where(on_left, steps.n_attended),
            "red_right": red_unattended.where(on_left, steps.red_attended),
            "n_blocked": steps.n_blocked.where(~three_options[steps.trial]),
        }
    )


def _third_patch_samples(samples: pd.DataFrame, checked: np.ndarray) -> pd.DataFrame:
    last = samples.drop_duplicates("trial", keep="last").iloc[checked.repeat(THIRD_PATCH_REVEALS)]
    delay_s = HOVER_S + REVEAL_S * np.tile(np.arange(THIRD_PATCH_REVEALS) + 1, len(checked))
    return last.assign(onset=last.onset + delay_s, patch=PATCHES[2])


def _third_looks_best(last: pd.DataFrame, trials: Trials, rng: np.random.Generator) -> np.ndarray:
    shown = trials.green[last.index, 2] + THIRD_PATCH_REVEALS - 1
    red = count_reds(trials.red_share[last.index, 2], rng)[np.arange(len(last)), shown]
    rivals = np.maximum(
        last.red_attended / last.n_attended, last.red_unattended / last.n_unattended
    )
    return red / shown > rivals.to_numpy()


def _rewards(
    trials: Trials, choice: np.ndarray, three_options: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The best patch always wins and the worst never; the middle of three wins half the time."""
    beaten = trials.red_share < trials.red_share[np.arange(len(choice)), choice, None]
    chance = np.where(three_options, beaten.sum(axis=1) / 2, beaten[:, :2].sum(axis=1))
    return rng.random(len(choice)) < chance
