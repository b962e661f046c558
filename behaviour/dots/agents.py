"""Populations of plausible agents: tens of samples and one or two switches in a trial."""

import numpy as np

from behaviour.parameters import Parameter
from behaviour.problems import refuse
from behaviour.settings import FormulaSettings
from behaviour.simulation import draw_person
from behaviour.voi.formula import BUILT_IN, Formula

#: Two functions unlike any built-in one, for testing that the network learns what it is shown.
_OTHERS = {
    "threshold": FormulaSettings(
        stay="0.25 + 0.4 * sigmoid((36 - n_attended) / 7)",
        switch="-0.05 + 0.35 * sigmoid((28 - n_unattended) / 7)",
    ),
    "product": FormulaSettings(
        stay="0.2 + 0.6 * exp(-n_attended * n_unattended / 900)",
        switch="-0.15 + 0.6 * tanh(n_attended / 30) * exp(-n_unattended / 60)",
    ),
}
GENERATING_FUNCTIONS = ("symbolic", "ucb", *_OTHERS)

COGNITION = (
    Parameter("omega", 0.6, 0.4, "unit"),
    Parameter("lambda0", 0.99, 0.5, "unit"),
    Parameter("lambda2", 0.01, 0.3, "unit"),
    Parameter("tau", 0.08, 0.1, "unit"),
)
NO_SWITCH_COST = Parameter("kappa", 0.0, 0.0)

POPULATIONS = {
    "linear": (
        *COGNITION,
        Parameter("kappa", 0.3, 0.1, "unit"),
        Parameter("b1", 0.62, 0.02),
        Parameter("b2", -0.007, 0.0006),
    ),
    "ucb": (
        *COGNITION,
        Parameter("kappa", 0.27, 0.1, "unit"),
        Parameter("beta", 1.15, 0.05, "positive"),
    ),
    "symbolic": (
        *COGNITION,
        NO_SWITCH_COST,
        Parameter("b1_first", -0.12, 0.02),
        Parameter("b2_first", 0.4, 0.12, "positive"),
        Parameter("b3_first", -0.49, 0.02),
        Parameter("b4_first", 3.0, 0.12, "positive"),
        Parameter("b1_later", 0.04, 0.02),
        Parameter("b2_later", 1.2, 0.12, "positive"),
        Parameter("b3_later", -0.63, 0.02),
        Parameter("b4_later", 3.0, 0.12, "positive"),
    ),
} | dict.fromkeys(_OTHERS, (*COGNITION, NO_SWITCH_COST))


def draw_agent(model: str, rng: np.random.Generator) -> tuple[Formula, dict[str, float]]:
    if model not in POPULATIONS:
        raise refuse(
            f"No dot-task agent is called {model!r}.", f"Choose one of: {', '.join(POPULATIONS)}."
        )
    return Formula(model, (BUILT_IN | _OTHERS)[model]), draw_person(POPULATIONS[model], rng)
