"""The Adam update (Kingma and Ba, 2015) on one flat array."""

import math

import numpy as np


class Adam:
    def __init__(self, position: np.ndarray) -> None:
        self.position = position
        self._mean = np.zeros_like(position)
        self._square = np.zeros_like(position)
        self._steps = 0

    def step(self, gradient: np.ndarray, rate: float) -> None:
        """Move `position` in place."""
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient - self._square)
        unbiased = rate * math.sqrt(1 - 0.99**self._steps) / (1 - 0.9**self._steps)
        self.position -= unbiased * self._mean / (np.sqrt(self._square) + 1e-8)


def cosine_decay(steps: int) -> list[float]:
    return [(1 + math.cos(math.pi * step / steps)) / 2 for step in range(steps)]
