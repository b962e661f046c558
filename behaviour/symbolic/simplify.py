"""Refitting an engine's formulas, and removing the constants that they do not need."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import sympy
from scipy.optimize import leastsq

from behaviour.problems import InputError
from behaviour.symbolic.equation import Equation

_STEP = 1e-7
_TRIES = 2
#: A simplification that multiplies the error by more than this is kept, but taken no further.
_GIVE_UP_RATIO = 3.0


@dataclass
class Pool:
    """The best fit so far of every form, on one weighted data set whose weights sum to one."""

    columns: Mapping[str, np.ndarray]
    y: np.ndarray
    weights: np.ndarray
    variables: tuple[sympy.Symbol, ...]
    best: dict[sympy.Expr, Equation] = field(default_factory=dict)

    @property
    def mse_floor(self) -> float:
        """Errors below this are rounding, and must not rank equations."""
        return 1e-12 * float(self.weights @ (self.y - self.weights @ self.y) ** 2) + 1e-300

    def add(self, expression: sympy.Expr) -> Equation | None:
        """Fit `expression`; None if it is undefined here, or its form was fitted as well before."""
        if expression.has(sympy.I, sympy.zoo, sympy.nan, sympy.oo, -sympy.oo):
            return None
        try:
            equation = self._refit(Equation.of(expression, self.variables))
        except InputError:  # sympy rewrote it with a function that formulas do not have
            return None
        known = self.best.get(equation.form)
        if not equation.mse < (0.99 * known.mse if known else np.inf):
            return None
        self.best[equation.form] = equation
        return equation

    def simplify(self, equation: Equation) -> None:
        """Set constants to 0, 1 or -1 one at a time, cheapest first, and add each result."""
        while len(equation.constants) > 1:
            found = (self.add(each) for each in self._simpler(equation))
            limit = _GIVE_UP_RATIO * equation.mse
            simpler = next((each for each in found if each and each.mse < limit), None)
            if simpler is None:
                return
            equation = simpler

    def _simpler(self, equation: Equation) -> Iterator[sympy.Expr]:
        constants = equation.constants
        slopes = self._slopes(constants, equation)
        scale = np.linalg.norm(slopes, axis=1) + 1e-100
        unit = slopes / scale[:, None]
        spread = np.diag(np.linalg.inv(unit @ unit.T + 1e-10 * np.eye(len(unit)))) / scale**2
        # A constant that merely repeats another can go to ±1 at no cost, but not to 0.
        moves = [(i, int(np.sign(value)), 1.0) for i, value in enumerate(constants)]
        moves += [(i, 0, 100.0 if spread[i] * scale[i] ** 2 > 1e8 else 1.0) for i, _, _ in moves]
        moves.sort(key=lambda move: move[2] * (constants[move[0]] - move[1]) ** 2 / spread[move[0]])
        return (equation.filled({index: value}) for index, value, _ in moves[:_TRIES])

    def _residuals(self, constants: np.ndarray, equation: Equation) -> np.ndarray:
        errors = (equation.evaluate(self.columns, constants) - self.y) * np.sqrt(self.weights)
        return np.where(np.abs(errors) < 1e50, errors, 1e50)

    def _slopes(self, constants: np.ndarray, equation: Equation) -> np.ndarray:
        steps = _STEP * (np.abs(constants) + 1e-8)
        nudged = constants + steps * np.eye(len(constants) + 1, len(constants), k=-1)
        errors = self._residuals(nudged.T[..., None], equation)
        return (errors[1:] - errors[0]) / steps[:, None]

    def _refit(self, equation: Equation) -> Equation:
        constants = equation.constants
        if 0 < len(constants) <= len(self.y):
            constants = leastsq(
                self._residuals,
                constants,
                (equation,),
                self._slopes,
                full_output=True,  # which also keeps it from warning when it stops at maxfev
                col_deriv=True,
                ftol=1e-5,
                maxfev=60,
            )[0]
        mse = float(np.sum(self._residuals(constants, equation) ** 2))
        return equation.with_fit(constants, max(mse, self.mse_floor) if mse < 1e90 else np.inf)
