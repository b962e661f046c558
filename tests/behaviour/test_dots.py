from math import exp

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from behaviour.dots import simulate_runs
from behaviour.dots.checks import check
from behaviour.dots.events import write_events
from behaviour.dots.play import draw_trials, play, softmax_policy
from behaviour.dots.summaries import replay, steps_of, summarise_trials, summarise_visits
from behaviour.dots.trials import read_task
from behaviour.voi.formula import built_in

COGNITION = {"omega": 0.6, "lambda0": 0.9, "lambda2": 0.1, "tau": 0.5, "kappa": 0.25}


def test_actions_are_read_from_the_next_row(one_trial):
    task = read_task(one_trial)
    assert task.chosen.tolist() == [0, 1, 0, 3]
    assert task.seen.first_visit.tolist() == [1, 1, 0, 0]
    assert task.seen.steps_since_switch[2:].tolist() == [0, 1]


def test_beliefs_and_logits_match_a_calculation_by_hand(one_trial):
    logits = built_in("linear").logits(COGNITION | {"b1": 1, "b2": -0.01}, read_task(one_trial))
    lead = 22 / 28 - (0.5 + 0.9 * (22 / 28 - 0.5))
    first = [1 - 0.28, 1 - 0.01 * (2 + 0.6 * 17 + 0.4 * 12) - 0.25, lead, -lead]
    n_other = 2 + 27 * exp(-0.1)
    lead = 8 / 22 - (1 + 22 * exp(-0.1)) / n_other
    later = [1 - 0.22, 1 - 0.01 * n_other - 0.25, lead, -lead]
    assert_allclose(logits[:, [0, 3]].T, np.array([first, later]) / 0.5)


def test_the_last_sample_before_a_time_out_is_not_scored(one_trial):
    assert read_task(one_trial.drop(6)).scored.tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("line", "column", "value", "fault"),
    [
        (3, "red_right", 28, "is more than n_right"),
        (5, "n_left", 16, "is less than before"),
        (5, "red_left", 11, "rises by more"),
        (4, "patch", "middle", "third patch"),
        (6, "patch", "up", "third patch"),
        (5, "n_left", 101, "whole number"),
        (5, "n_left", 20.5, "whole number"),
        (4, "red_left", np.nan, "unknown"),
        (3, "n_blocked", np.nan, "unknown"),
        (3, "trial", np.nan, "unknown"),
        (3, "n_left", "many", "not a number"),
        (3, "onset", 8.0, "shared by two"),
        (5, "n_right", 30, "other patch is attended"),
    ],
)
def test_impossible_events_are_named_by_line_and_column(one_trial, line, column, value, fault):
    assert check(one_trial) == []
    table = one_trial.astype({column: object})
    table.loc[line, column] = value
    causes = [problem.cause for problem in check(table)]
    assert any(c.startswith(f"Line {line}, column {column}") and fault in c for c in causes), causes


def test_runs_that_are_not_told_apart_are_refused(one_trial):
    again = one_trial.assign(onset=one_trial.onset + 100)
    assert "goes on after" in check(pd.concat([one_trial, again]))[0].cause


def test_events_hold_exactly_the_states_that_the_agent_was_in(agent):
    rng = np.random.default_rng(0)
    trials = draw_trials(200, rng)
    steps = play(softmax_policy(*agent), trials, rng)
    read = steps_of(read_task(write_events(steps, trials, np.zeros(200, bool), rng)))
    pd.testing.assert_frame_equal(read, steps[read.columns], check_dtype=False)
    assert (steps.action == -1).any() and steps.time_s.max() <= 24


@pytest.mark.parametrize("model", ["linear", "ucb", "symbolic"])
def test_simulated_runs_are_valid_and_like_the_papers(model):
    person = simulate_runs(model, seed=2, n_runs=1, duration_s=1500)
    events, values = person.events[0], person.values[0]
    assert check(events) == []
    assert events.onset.is_monotonic_increasing and (events.onset + events.duration).max() < 1500
    samples = events[events.trial_type == "sample"]
    assert 0.08 < samples.groupby("trial").n_blocked.first().isna().mean() < 0.35
    assert 1200 < values.voi_stay.count() < 3200
    assert values.voi_stay.notna().equals(events.n_blocked.notna())
    assert events.reward.mean() > 0.7


def test_trials_follow_the_design():
    shares = draw_trials(5000, np.random.default_rng(0)).red_share
    assert set(np.abs(shares[:, 0] - shares[:, 1]).round(2)) == {0.1, 0.2, 0.3}
    assert (shares.min(), shares.max()) == (0.1, 0.9)


def test_visits_know_their_own_green_counts(one_trial):
    visits = summarise_visits(steps_of(read_task(one_trial)))
    assert visits[["green_attended", "green_unattended", "samples"]].to_numpy().tolist() == [
        [26, 17, 2],
        [17, 26, 2],
    ]


def test_replays_agree_with_the_true_model_and_expose_a_wrong_one(agent):
    from behaviour.dots import simulate_choices

    model, values = agent
    task, rng = read_task(simulate_choices(model, values, 10_000, 0)), np.random.default_rng(0)
    observed = summarise_trials(steps_of(task))[["samples", "switches"]]
    for change, agrees in ({}, True), ({"b1_later": values["b1_later"] + 0.1}, False):
        replayed = replay(task, softmax_policy(model, values | change), rng)[observed.columns]
        assert ((replayed.mean() - observed.mean()).abs() < 3 * observed.sem()).all() == agrees
