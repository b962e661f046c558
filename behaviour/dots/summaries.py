"""Whole trials in a few numbers, for people, fitted models and the optimal agent alike."""

import numpy as np
import pandas as pd

from behaviour.dots.beliefs import SELECT_ATTENDED, SELECT_UNATTENDED, SWITCH, TIMED_OUT, DotTask
from behaviour.dots.play import Policy, Trials, draw_trials, play

_REPLAYS = 10


def steps_of(task: DotTask) -> pd.DataFrame:
    """A person's reveals, laid out as `play` returns an agent's."""
    action = np.where(task.scored, task.chosen, TIMED_OUT)
    return pd.DataFrame({"trial": task.episode, "action": action, **task.seen._asdict()})


def summarise_trials(steps: pd.DataFrame) -> pd.DataFrame:
    """One row for each trial. Events do not hold the true shares of red, so `gap` is as seen."""
    trials = steps.assign(switched=steps.action == SWITCH).groupby("trial")
    first, last = trials.first(), trials.last()
    lead = (1 + last.red_attended) / (2 + last.n_attended)
    lead -= (1 + last.red_unattended) / (2 + last.n_unattended)
    side = last.action.map({SELECT_ATTENDED: 1, SELECT_UNATTENDED: -1})
    return pd.DataFrame(
        {
            "samples": trials.size(),
            "switches": trials.switched.sum(),
            "first_visit_samples": trials.first_visit.sum(),
            "green": first.n_attended + first.n_unattended,
            "gap": lead.abs().where(last.first_visit == 0),
            "chose_redder": (side * lead > 0)
            .astype(float)
            .where(side.notna() & (last.first_visit == 0)),
        }
    )


def summarise_visits(steps: pd.DataFrame) -> pd.DataFrame:
    """One row for each visit to a patch, with the green counts that its trial began with."""
    start = steps.groupby("trial")[["n_attended", "n_unattended"]].transform("first")
    number = (steps.steps_since_switch == 0).groupby(steps.trial).cumsum()
    on_first_patch = number % 2 == 1
    visits = steps.assign(
        green_attended=start.n_attended.where(on_first_patch, start.n_unattended),
        green_unattended=start.n_unattended.where(on_first_patch, start.n_attended),
        green_blocked=steps.n_blocked,
    ).groupby([steps.trial, number.rename("visit")])
    columns = ["green_attended", "green_unattended", "green_blocked", "first_visit"]
    return visits[columns].first().assign(samples=visits.size())


def replay(task: DotTask, policy: Policy, rng: np.random.Generator) -> pd.DataFrame:
    """Trial summaries of `policy` on a person's own trials, each played several times over.

    The green counts are the person's. The shares of red are drawn from the task's design, given
    the dots that the person saw.
    """
    trials = steps_of(task).groupby("trial")
    first, last = trials.first(), trials.last()
    n = last[["n_attended", "n_unattended"]].to_numpy(copy=True)
    red = last[["red_attended", "red_unattended"]].to_numpy(copy=True)
    n[:, 1] *= last.first_visit.to_numpy() == 0
    ended_away = (trials.steps_since_switch.agg(lambda t: (t == 0).sum()) % 2 == 0).to_numpy()
    n[ended_away], red[ended_away] = n[ended_away, ::-1], red[ended_away, ::-1]
    pairs, prior = np.unique(draw_trials(20_000, rng).red_share[:, :2], axis=0, return_counts=True)
    support = np.log(prior) + red @ np.log(pairs).T + (n - red) @ np.log1p(-pairs).T
    drawn = np.argmax(support + rng.gumbel(size=(_REPLAYS, *support.shape)), axis=-1).ravel()
    green = np.tile(first[["n_attended", "n_unattended", "n_blocked"]].to_numpy(int), (_REPLAYS, 1))
    return summarise_trials(play(policy, Trials(pairs[drawn], green, 0 * drawn), rng))


def score(policy: Policy, n_trials: int, rng: np.random.Generator) -> pd.DataFrame:
    """Trial summaries of `policy` on fresh trials, with `reward` and the sampling time."""
    trials = draw_trials(n_trials, rng)
    steps = play(policy, trials, rng)
    last = steps.groupby("trial").last()
    choice = np.where(last.action == SELECT_UNATTENDED, 1 - last.patch, last.patch)
    correct = (choice == trials.red_share[:, :2].argmax(axis=1)) & (last.action != TIMED_OUT)
    return summarise_trials(steps).assign(reward=correct.astype(float), time_s=last.time_s)
