"""A simulated person's play in the scanner, and the responses that it evokes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import behaviour.bandit
import behaviour.dots
from behaviour.problems import ExitCode, refuse
from behaviour.simulation import Simulation
from bids_app.simulate import responses
from bids_app.simulate.protocol import TR_S, Protocol

_PARADIGMS = {
    "dots": (behaviour.dots, responses.dot_responses),
    "bandit": (behaviour.bandit, responses.bandit_responses),
}
_REST_AT_END_S = 8


def play(task: str, model: str, protocol: Protocol, seeds: Sequence[int]) -> Simulation:
    seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
    duration_s = protocol.n_volumes * TR_S - _REST_AT_END_S
    agent = _PARADIGMS[task][0].simulate_runs(model, seed, protocol.n_runs, duration_s)
    if not {"voi", "voi_stay"} & set(agent.values[0]):
        cause = f"The model {model} has no value of information to plant in BOLD."
        raise refuse(cause, "Choose another --true-model.", code=ExitCode.USAGE)
    return agent


def evoked(task: str, agent: Simulation) -> list[dict[str, responses.Events]]:
    """For each run, the events behind each response that can be planted."""
    all_runs = pd.concat(agent.values)
    return [_PARADIGMS[task][1](run, all_runs) for run in agent.values]
