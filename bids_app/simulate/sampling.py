"""Trilinear sampling of whole grids, zero outside the source."""

import numba
import numpy as np


@numba.njit(cache=True, inline="always", fastmath=True)
def _at(volume: np.ndarray, x: float, y: float, z: float) -> float:
    nx, ny, nz = volume.shape
    if not (0 <= x < nx - 1 and 0 <= y < ny - 1 and 0 <= z < nz - 1):
        return 0.0
    i, j, k = int(x), int(y), int(z)
    u, v, w = x - i, y - j, z - k
    total = 0.0
    for a, wa in ((0, 1 - u), (1, u)):
        for b, wb in ((0, 1 - v), (1, v)):
            total += wa * wb * ((1 - w) * volume[i + a, j + b, k] + w * volume[i + a, j + b, k + 1])
    return total


@numba.njit(cache=True, nogil=True, fastmath=True)
def through_affine(volume: np.ndarray, to_source: np.ndarray, shape: tuple) -> np.ndarray:
    """`to_source` maps the output's voxels to the volume's."""
    out = np.empty(shape, np.float32)
    m = to_source
    for i in range(shape[0]):
        for j in range(shape[1]):
            x = m[0, 0] * i + m[0, 1] * j + m[0, 3]
            y = m[1, 0] * i + m[1, 1] * j + m[1, 3]
            z = m[2, 0] * i + m[2, 1] * j + m[2, 3]
            for k in range(shape[2]):
                out[i, j, k] = _at(volume, x + m[0, 2] * k, y + m[1, 2] * k, z + m[2, 2] * k)
    return out


@numba.njit(cache=True, nogil=True, fastmath=True)
def at_points(volume: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Sample at flat arrays of voxel coordinates."""
    out = np.empty(x.size, np.float32)
    for n in range(x.size):
        out[n] = _at(volume, x[n], y[n], z[n])
    return out
