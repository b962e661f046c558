"""How well an equation's form predicts choices, with its constants refitted for each person."""

import numpy as np

from behaviour.likelihood import Likelihood
from behaviour.optimise import descend
from behaviour.parameters import Parameter, Space, Values
from behaviour.symbolic.equation import Equation
from behaviour.symbolic.target import COUNTS, Part, Person

#: How far people are expected to differ from the group's constants.
_RELATIVE_SD = 0.5
_OFFSET_SD = 0.2
_STEPS = 8


def as_parameters(equation: Equation, voi_scale: float) -> list[Parameter]:
    """The constants, with priors centred on the group's values."""
    offsets = equation.tree.offsets()
    return [
        Parameter(
            name,
            value,
            _RELATIVE_SD * abs(value) + _OFFSET_SD * voi_scale * (name in offsets) + 1e-9,
        )
        for name, value in zip(map(str, equation.symbols), equation.constants.tolist(), strict=True)
    ]


class Trial:
    """One person's hybrid model, with one part of the network swapped for an equation."""

    def __init__(self, person: Person, part: Part) -> None:
        rows, state = person.rows(part), person.state(part)
        self.columns = {name: getattr(state, name) for name in COUNTS}
        self.gain, self.voi_scale = person.task.voi_gain(person.values), person.task.voi_scale
        self.chosen = person.task.chosen[rows]
        self.options = slice(part.options.start, part.options.start + len(state.first_visit))
        self.others = person.logits[:, rows]
        self.others[self.options] -= self.gain * person.value(part, state)

    def expected_loss(self, equation: Equation) -> float:
        """Nats on as many new choices: the fitted loss plus the effective number of parameters."""
        if not len(self.chosen):
            return 0.0
        space = Space(as_parameters(equation, self.voi_scale))

        def logits(values: Values) -> np.ndarray:
            voi = self.gain * equation.evaluate(self.columns, values.values())
            result = self.others + np.zeros((*np.shape(voi)[:-2], 1, 1))
            result[..., self.options, :] += voi
            return result

        likelihood, every = (
            Likelihood(logits, self.chosen, space),
            np.ones((1, len(self.chosen)), bool),
        )
        point, cost, _ = descend(likelihood, space.centre[None], every, _STEPS)
        information = likelihood.derivatives(point, every)[1][0] * np.outer(space.sd, space.sd)
        if not np.isfinite(cost[0]) or not np.isfinite(information).all():
            return np.inf
        strengths = np.maximum(np.linalg.eigvalsh(information), 0)
        return float(cost[0] - likelihood.penalty(point[0]) + np.sum(strengths / (1 + strengths)))
