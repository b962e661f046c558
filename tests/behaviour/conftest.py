import numpy as np
import pandas as pd
import pytest

import behaviour
from behaviour.dots.agents import draw_agent


@pytest.fixture(scope="session")
def agent():
    return draw_agent("symbolic", np.random.default_rng(3))


@pytest.fixture(scope="session")
def dots_person():
    return behaviour.dots.simulate_runs("symbolic", seed=1, n_runs=2, duration_s=400)


@pytest.fixture(scope="session")
def dots_group(agent):
    tables = [behaviour.dots.simulate_choices(*agent, 1200, seed) for seed in range(4)]
    table = pd.concat(each.assign(subject=f"s{n}") for n, each in enumerate(tables))
    return behaviour.fit(table)


@pytest.fixture
def one_trial():
    """The manual's example, indexed by line as a file's rows are."""
    n = np.nan
    rows = [
        (8.00, "sample", 1, "right", 17, n, 26, 21, 12),
        (8.15, "sample", 1, "right", 17, n, 27, 22, 12),
        (10.30, "sample", 1, "left", 17, 6, 27, 22, 12),
        (10.45, "sample", 1, "left", 20, 7, 27, 22, 12),
        (10.60, "select", 1, "right", n, n, n, n, n),
        (11.95, "outcome", 1, n, n, n, n, n, n),
    ]
    names = [
        "onset",
        "trial_type",
        "trial",
        "patch",
        "n_left",
        "red_left",
        "n_right",
        "red_right",
        "n_blocked",
    ]
    return pd.DataFrame(rows, range(2, 8), names).astype(dict.fromkeys(names[4:], float))
