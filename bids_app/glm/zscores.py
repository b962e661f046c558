"""From t to z."""

import numpy as np
from scipy import special

_SERIES_MIN_DOF = 15


def t_to_z(t: np.ndarray, dof: float) -> np.ndarray:
    """The normal deviate with the same tail probability. It stays finite for any finite t."""
    t = np.asarray(t, float)
    # Hill's series (Algorithm 395, 1970) is far quicker than the distribution function.
    a = dof - 0.5
    b, y = 48 * a * a, a * np.log1p(t * t / dof)
    series = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b)
    z = ((series + y + 3) / b + 1) * np.sqrt(y)
    if dof < _SERIES_MIN_DOF:
        tail = special.stdtr(dof, -np.abs(t))
        z = np.where(tail > 0, -special.ndtri(tail), z)
    return np.copysign(z, t)
