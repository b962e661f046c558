import pytest

from benchmarks.first_level_data import TR_S, dot_events


@pytest.fixture(scope="session")
def people():
    """Each simulated person's two runs of 200 volumes, with three fitted models' values."""
    return [dot_events(seed, 2, 200 * TR_S, ["linear", "ucb", "symbolic"]) for seed in range(6)]
