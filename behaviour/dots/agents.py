"""Populations of plausible agents: tens of samples and one or two switches in a trial."""

from behaviour.parameters import Parameter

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
}
