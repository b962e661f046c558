"""Student's t as a standard normal score with the same tail probability."""

from functools import lru_cache

import numpy as np
from scipy import special

_KNOTS = np.linspace(0, 37, 7401)


def t_to_z(t: np.ndarray, df: float | np.ndarray) -> np.ndarray:
    """Accurate to 1e-6, and finite however large t is. `df` has one or a few distinct values."""
    if isinstance(df, np.ndarray):
        z = np.full(t.shape, np.nan)
        for value in np.unique(df):
            z[df == value] = t_to_z(t[df == value], float(value))
        return z
    if np.isinf(df):
        return t
    # This transform is within a few percent of z, so a table of the ratio interpolates well.
    near_z = np.sqrt(df * np.log1p(np.square(t, dtype=float) / df))
    return np.copysign(near_z * np.interp(near_z, *_ratios(df)), t)


@lru_cache(maxsize=256)
def _ratios(df: float) -> tuple[np.ndarray, np.ndarray]:
    near_z = _KNOTS[(_KNOTS > 0) & (600 * df > _KNOTS**2)]
    t = np.sqrt(df * np.expm1(near_z**2 / df))
    return near_z, -special.ndtri(special.stdtr(df, -t)) / near_z
