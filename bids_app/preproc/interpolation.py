"""Compiled interpolation. Points are (N, 3) float32; a 4 x 4 matrix takes them to voxels.

Beyond the grid, every kernel repeats the nearest edge.
"""

from functools import cache

import numpy as np
from numba import njit, prange

from bids_app.preproc.separable import NEGLIGIBLE, along_axes

F = np.float32
_PAD = 2  # coefficients beyond each edge, so that the cubic kernel needs no bounds checks


@njit(forceinline=True, fastmath=True)
def _coordinate(matrix: np.ndarray, axis: int, points: np.ndarray, n: int) -> np.float32:
    return (
        matrix[axis, 0] * points[n, 0]
        + matrix[axis, 1] * points[n, 1]
        + matrix[axis, 2] * points[n, 2]
        + matrix[axis, 3]
    )


@njit(forceinline=True, fastmath=True)
def _linear_taps(position: np.float32, size: int) -> tuple:
    position = min(max(position, F(0)), F(size - 1))
    low = int(position)
    above = position - F(low)
    return (low, min(low + 1, size - 1)), (F(1) - above, above)


@njit(cache=True, fastmath=True, parallel=True)
def linear(data: np.ndarray, to_voxels: np.ndarray, points: np.ndarray) -> np.ndarray:
    values = np.empty(len(points), F)
    for n in prange(len(points)):
        xs, wx = _linear_taps(_coordinate(to_voxels, 0, points, n), data.shape[0])
        ys, wy = _linear_taps(_coordinate(to_voxels, 1, points, n), data.shape[1])
        zs, wz = _linear_taps(_coordinate(to_voxels, 2, points, n), data.shape[2])
        total = F(0)
        for a in range(2):
            for b in range(2):
                row = wz[0] * data[xs[a], ys[b], zs[0]] + wz[1] * data[xs[a], ys[b], zs[1]]
                total += wx[a] * wy[b] * row
        values[n] = total
    return values


@njit(forceinline=True, fastmath=True)
def _quadratic_taps(position: np.float32, size: int) -> tuple:
    position = min(max(position, F(-0.5)), F(size - 0.5))
    mid = min(int(position + F(0.5)), size - 1)
    t = position - F(mid)
    low, high = F(0.5) - t, F(0.5) + t
    indices = np.uint64(max(mid - 1, 0)), np.uint64(mid), np.uint64(min(mid + 1, size - 1))
    weights = F(0.5) * low * low, F(0.75) - t * t, F(0.5) * high * high
    return indices, weights, (-low, F(-2) * t, high)


@njit(cache=True, fastmath=True, parallel=True)
def quadratic(
    data: np.ndarray, to_voxels: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Values, and gradients by point, of the quadratic B-spline with the data as coefficients.

    It blurs by half a voxel wherever the point falls. Linear interpolation blurs only between
    voxels, which pulls a registration towards or away from whole-voxel shifts.
    """
    values = np.empty(len(points), F)
    gradients = np.empty((len(points), 3), F)
    for n in prange(len(points)):
        xs, wx, sx = _quadratic_taps(_coordinate(to_voxels, 0, points, n), data.shape[0])
        ys, wy, sy = _quadratic_taps(_coordinate(to_voxels, 1, points, n), data.shape[1])
        zs, wz, sz = _quadratic_taps(_coordinate(to_voxels, 2, points, n), data.shape[2])
        total = dx = dy = dz = F(0)
        for a in range(3):
            plane = plane_dy = plane_dz = F(0)
            for b in range(3):
                x, y = xs[a], ys[b]
                low, mid, high = data[x, y, zs[0]], data[x, y, zs[1]], data[x, y, zs[2]]
                row = wz[0] * low + wz[1] * mid + wz[2] * high
                plane += wy[b] * row
                plane_dy += sy[b] * row
                plane_dz += wy[b] * (sz[0] * low + sz[1] * mid + sz[2] * high)
            total += wx[a] * plane
            dx += sx[a] * plane
            dy += wx[a] * plane_dy
            dz += wx[a] * plane_dz
        values[n] = total
        for axis in range(3):
            gradients[n, axis] = (
                dx * to_voxels[0, axis] + dy * to_voxels[1, axis] + dz * to_voxels[2, axis]
            )
    return values, gradients


@cache
def _prefilter(size: int) -> np.ndarray:
    """Samples to padded cubic coefficients, for a signal that stays level beyond its ends."""
    margin = 12
    length = size + 2 * margin
    spline = (4 * np.eye(length) + np.eye(length, k=1) + np.eye(length, k=-1)) / 6
    extension = np.eye(size)[np.clip(np.arange(length) - margin, 0, size - 1)]
    matrix = np.linalg.solve(spline, extension)[margin - _PAD : _PAD - margin]
    return np.where(np.abs(matrix) > NEGLIGIBLE, matrix, 0).astype(F)


def cubic_coefficients(data: np.ndarray) -> np.ndarray:
    """What `cubic` needs in order to pass through every sample of a volume."""
    return along_axes(data, [_prefilter(size) for size in data.shape])


@njit(forceinline=True, fastmath=True)
def _cubic_taps(position: np.float32, padded_size: int) -> tuple:
    clamped = min(max(position, F(-0.5)), F(padded_size - 2 * _PAD - 0.5))
    shifted = clamped + F(_PAD - 1)
    first = np.int32(shifted)
    t = shifted - F(first)
    u = F(1) - t
    weights = (
        u * u * u * F(1 / 6),
        F(2 / 3) - t * t * (F(1) - F(0.5) * t),
        F(2 / 3) - u * u * (F(1) - F(0.5) * u),
        t * t * t * F(1 / 6),
    )
    return first, weights, clamped == position


@njit(cache=True, fastmath=True, parallel=True)
def cubic(
    coefficients: np.ndarray,
    to_voxels: np.ndarray,
    points: np.ndarray,
    shifts: np.ndarray,
    direction: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Cubic B-spline values at `to_voxels(points) + shifts * direction`, and which are inside."""
    nx, ny, nz = coefficients.shape
    flat = coefficients.ravel()
    values = np.empty(len(points), F)
    inside = np.empty(len(points), np.bool_)
    for n in prange(len(points)):
        shift = shifts[n]
        x, wx, in_x = _cubic_taps(_coordinate(to_voxels, 0, points, n) + shift * direction[0], nx)
        y, wy, in_y = _cubic_taps(_coordinate(to_voxels, 1, points, n) + shift * direction[1], ny)
        z, wz, in_z = _cubic_taps(_coordinate(to_voxels, 2, points, n) + shift * direction[2], nz)
        s0 = s1 = s2 = s3 = F(0)
        for a in range(4):
            for b in range(4):
                # Unsigned indices spare numba its test for negative ones.
                at = np.uint64(((x + a) * ny + y + b) * nz + z)
                weight = wx[a] * wy[b]
                s0 += weight * flat[at]
                s1 += weight * flat[at + np.uint64(1)]
                s2 += weight * flat[at + np.uint64(2)]
                s3 += weight * flat[at + np.uint64(3)]
        values[n] = wz[0] * s0 + wz[1] * s1 + wz[2] * s2 + wz[3] * s3
        inside[n] = in_x & in_y & in_z
    return values, inside
