"""Choosing among a search's equations by people's choices.

The mean network is a little too smooth, so the form that fits it best is not always the one that
fits the choices best. The search proposes; the choices decide, and may edit a constant in or out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import attrgetter

import numpy as np
import pandas as pd
import sympy

from behaviour.symbolic.equation import Equation
from behaviour.symbolic.scoring import Trial
from behaviour.symbolic.simplify import Pool

_OF_EACH_SIZE = 6
_EDITED = 5
_ROUNDS = 2
#: The cost of naming one of about eight symbols.
_NATS_PER_NODE = 2.0
_NATS_PER_CONSTANT = 0.5
#: A form whose fit to the networks is this much worse is not worth fitting to choices.
_HOPELESS_NATS = 40.0
_TIE_NATS = 2.0


@dataclass
class Contest:
    """`pool` holds the mean network; a unit of mse there costs `nats_per_mse` on the choices."""

    pool: Pool
    trials: Sequence[Trial]
    nats_per_mse: float
    max_nodes: int
    entries: list[tuple[Equation, np.ndarray]] = field(default_factory=list)

    def run(self, candidates: Sequence[Equation]) -> tuple[Equation, pd.DataFrame]:
        """The winner, and a table of every equation that was fitted to the choices."""
        allowed = sorted(filter(self._allowed, candidates), key=self._promise)
        distinct = {_fingerprint(each): each for each in reversed(allowed)}.values()
        hopeless = self._promise(allowed[0]) + _HOPELESS_NATS
        parents = []
        for _, equals in groupby(sorted(distinct, key=_rank), key=attrgetter("size")):
            best, *others = islice(equals, _OF_EACH_SIZE)
            for equation in best, *(each for each in others if self._promise(each) < hopeless):
                self._enter(equation)
                parents.append(equation)
        for _ in range(_ROUNDS):
            # A short form may be far behind only for want of an offset or a factor.
            leaders = [each for each, _ in sorted(self.entries, key=_score)[:_EDITED]]
            for parent in leaders + [each for each in parents if each.size <= leaders[0].size]:
                for edited in map(self.pool.add, _edits(parent)):
                    if edited and self._allowed(edited) and self._promise(edited) < hopeless:
                        self._enter(edited)
            parents = []
        self.entries.sort(key=lambda entry: _rank(entry[0]))
        winner = int(np.argmin([_score(entry) for entry in self.entries]))
        return self.entries[winner][0], self._table(winner)

    def _allowed(self, equation: Equation) -> bool:
        return equation.size <= self.max_nodes and len(equation.constants) > 0

    def _promise(self, equation: Equation) -> float:
        """A guess at `_score` from the networks alone."""
        constants = _NATS_PER_CONSTANT * len(equation.constants) * len(self.trials)
        return self.nats_per_mse * equation.mse + constants + _NATS_PER_NODE * equation.size

    def _enter(self, equation: Equation) -> None:
        twins = (each for each, _ in self.entries if _fingerprint(each) == _fingerprint(equation))
        if all(self._promise(equation) < self._promise(twin) - 0.1 for twin in twins):
            losses = [trial.expected_loss(equation) for trial in self.trials]
            self.entries.append((equation, np.array(losses)))

    def _table(self, best: int) -> pd.DataFrame:
        equations, losses = zip(*self.entries, strict=True)
        mse = np.array([each.mse for each in equations])
        with np.errstate(invalid="ignore"):
            excess = np.array(losses) - losses[best]
            margin = np.fmax(2 * np.sqrt(len(self.trials)) * excess.std(axis=1), _TIE_NATS)
        return pd.DataFrame(
            {
                "equation": [each.text for each in equations],
                "nodes": [each.size for each in equations],
                "r_squared": 1 - mse / self.pool.variance,
                "on_front": np.minimum.accumulate(mse) == mse,
                "excess_nats": excess.sum(axis=1),
                "tied": excess.sum(axis=1) <= margin,
                "chosen": np.arange(len(mse)) == best,
            }
        )


def _rank(equation: Equation) -> tuple[int, float]:
    return equation.size, equation.mse


def _score(entry: tuple[Equation, np.ndarray]) -> float:
    return float(entry[1].sum() + _NATS_PER_NODE * entry[0].size)


def _fingerprint(equation: Equation) -> str:
    """Forms that fit equally well are one function, written in different ways."""
    return f"{equation.mse:.4g}"


def _edits(equation: Equation) -> Iterator[sympy.Expr]:
    """The equation with an offset, with a factor, and without each of its constants."""
    yield equation.filled() + 1e-3
    yield equation.filled() * 1.001
    for index, value in enumerate(equation.constants):
        yield equation.filled({index: 0})
        yield equation.filled({index: int(np.sign(value))})
