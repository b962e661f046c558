"""A simulated person: who they are, what they did, and what they privately computed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour.parameters import Parameter


@dataclass(frozen=True)
class Simulation:
    """`events` are BIDS events tables; `values` are the same rows with the agent's true values."""

    parameters: dict[str, float]
    events: list[pd.DataFrame]
    values: list[pd.DataFrame]

    def table(self, with_values: bool = False) -> pd.DataFrame:
        """All runs in one table with a `run` column, as `behaviour.fit` takes it."""
        runs = self.values if with_values else self.events
        numbered = [run.assign(run=number) for number, run in enumerate(runs, start=1)]
        return pd.concat(numbered, ignore_index=True)


def draw_person(population: Sequence[Parameter], rng: np.random.Generator) -> dict[str, float]:
    """Parameter values within two standard deviations of the population's centre."""
    deviations = np.clip(rng.standard_normal(len(population)), -2, 2)
    return {
        each.name: float(each.natural(each.unbounded(each.centre) + each.sd * deviation))
        for each, deviation in zip(population, deviations, strict=True)
    }
