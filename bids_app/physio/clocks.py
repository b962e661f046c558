"""When slices and physiological samples were taken, in seconds from the first volume's start."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Timing:
    """`slice_times_s` follow the array's last axis. Without them, slices count as mid-volume."""

    tr_s: float
    n_volumes: int
    slice_times_s: tuple[float, ...] | None = None

    @property
    def duration_s(self) -> float:
        return self.tr_s * self.n_volumes

    def offset_s(self, slice_index: int) -> float:
        if self.slice_times_s is None:
            return self.tr_s / 2
        return float(self.slice_times_s[slice_index])

    def times_s(self, offset_s: float) -> np.ndarray:
        return np.arange(self.n_volumes) * self.tr_s + offset_s


@dataclass(frozen=True)
class Recording:
    """One file: "cardiac", "respiratory" and "trigger" samples on one clock, NaN where missing."""

    channels: Mapping[str, np.ndarray]
    hz: float
    start_s: float

    @property
    def duration_s(self) -> float:
        return max(map(len, self.channels.values()), default=0) / self.hz
