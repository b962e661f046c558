from functools import cache
from math import comb

import numpy as np
import pytest
from scipy.special import beta

from behaviour.dots.beliefs import Seen
from behaviour.dots.optimal import REWARD_PER_S, Costs, solve, state_index
from behaviour.dots.summaries import score

DOTS, GREENS, COSTS = 7, (1, 2, 4), Costs(stay=0.004, switch=0.02)


def reds_among(count, n, red):
    """The chance of each number of red dots among `count` more."""
    weights = (
        comb(count, k) * beta(1 + red + k, 1 + n - red + count - k) for k in range(count + 1)
    )
    return [weight / beta(1 + red, 1 + n - red) for weight in weights]


@cache
def action_values(here, there, green):
    """By plain recursion. `green` is the unvisited patch's count, or 0 once it has been visited."""
    wins = sum(
        p * q * (np.sign(here[1] + i - there[1] - j) + 1) / 2
        for i, p in enumerate(reds_among(DOTS - here[0], *here))
        for j, q in enumerate(reds_among(DOTS - there[0], *there))
    )

    def reveal(patch, count, other, green):
        if patch[0] + count > DOTS:
            return -np.inf
        outcomes = enumerate(reds_among(count, *patch))
        return sum(
            p * max(action_values((patch[0] + count, patch[1] + k), other, green))
            for k, p in outcomes
        )

    stay, switch = reveal(here, 1, there, green), reveal(there, green or 1, here, 0)
    return stay - COSTS.stay, switch - COSTS.switch, wins, 1 - wins


def test_the_policy_equals_brute_force_in_every_state():
    policy, taken = solve(COSTS, DOTS, GREENS), set()
    patches = [(n, red) for n in range(1, DOTS + 1) for red in range(n + 1)]
    others = [(each, 0) for each in patches] + [((0, 0), green) for green in GREENS]
    for here in patches:
        for there, green in others:
            values = action_values(here, there, green)
            seen = Seen(*np.array([[*here, green or there[0], there[1], 0, green > 0, 0]]).T)
            (action,) = policy(seen, None)
            taken.add(action)
            assert values[action] == pytest.approx(max(values), abs=1e-10)
            if green:
                assert policy.first_value[state_index(*here), green] == pytest.approx(max(values))
    assert taken == {0, 1, 2, 3}


def test_the_default_cost_of_time_is_the_rate_that_the_optimal_agent_earns():
    trials = score(solve(Costs.of_time(REWARD_PER_S)), 5000, np.random.default_rng(0)).mean()
    between_trials_s = 0.15 + 0.2 + 1.3 + 1.5 + 6
    assert trials.reward / (trials.time_s + between_trials_s) == pytest.approx(
        REWARD_PER_S, rel=0.03
    )
