"""Free parameters: their ranges, their priors, and the unbounded scale they are fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy.special import expit, logit

# Each value is a number, or an array of shape (candidates, 1, 1) that broadcasts over choices.
Values = Mapping[str, Any]

_TO_NATURAL = {"real": np.positive, "positive": np.exp, "unit": expit}
_TO_UNBOUNDED = {"real": np.positive, "positive": np.log, "unit": logit}


@dataclass(frozen=True)
class Parameter:
    """A parameter with a normal prior on its unbounded scale (itself, its log or its logit).

    `centre` is on the natural scale and `sd` on the unbounded one. A parameter with a `neutral`
    value is held there in any model whose earlier parameters already do its job.
    """

    name: str
    centre: float = 0.0
    sd: float = 3.0
    support: Literal["real", "positive", "unit"] = "real"
    neutral: float | None = None

    def natural(self, unbounded: Any) -> Any:
        return _TO_NATURAL[self.support](unbounded)

    def unbounded(self, natural: float) -> float:
        return float(_TO_UNBOUNDED[self.support](natural))

    def slope(self, unbounded: float) -> float:
        """The derivative of the natural value, which carries standard errors between scales."""
        value = self.natural(unbounded)
        return {"real": 1.0, "positive": value, "unit": value * (1 - value)}[self.support]


@dataclass(frozen=True)
class Space:
    """The parameters that are searched, and the values of those that are held."""

    free: Sequence[Parameter]
    held: Values = field(default_factory=dict)

    @property
    def centre(self) -> np.ndarray:
        return np.array([each.unbounded(each.centre) for each in self.free])

    @property
    def sd(self) -> np.ndarray:
        return np.array([each.sd for each in self.free])

    def batch(self, points: np.ndarray) -> Values:
        """Values for `points` (candidates, parameters) on the unbounded scale."""
        columns = points.T[:, :, None, None]
        free = {each.name: each.natural(x) for each, x in zip(self.free, columns, strict=True)}
        return {**self.held, **free}

    def values(self, point: np.ndarray) -> dict[str, float]:
        free = {each.name: float(each.natural(x)) for each, x in zip(self.free, point, strict=True)}
        return {**self.held, **free}

    def holding(self, values: Values) -> "Space":
        free = [each for each in self.free if each.name not in values]
        return Space(free, {**self.held, **values})
