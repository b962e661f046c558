"""Compiled interpolation. Points are (N, 3) float32; a 4 x 4 matrix takes them to voxels.

Beyond the grid, every kernel repeats the nearest edge.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, prange
from numba.core import cgutils
from numba.extending import intrinsic

F = np.float32
_ONE, _TWO, _THREE = np.arange(1, 4, dtype=np.uint64)
_BLOCK = 512  # points whose weights fit in the first-level cache
_PAD = 2  # coefficients beyond each edge, so that the cubic kernel needs no bounds checks
_POLE = F(np.sqrt(3) - 2)
_TINY = F(1e-20)  # keeps a blank background from decaying into slow subnormal numbers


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


@njit(fastmath=True)
def _prefilter(rows: np.ndarray) -> None:
    """Samples to cubic coefficients down each column, in place, with padding rows to fill.

    The signal stays level beyond its ends, so both recursions start from a geometric sum.
    """
    z, gain = _POLE, (F(1) - _POLE) ** 2
    count, width = rows.shape
    level = rows[count - _PAD - 1] / (F(1) - z)
    for pad in range(_PAD):
        for j in range(width):
            rows[pad, j] = rows[_PAD, j] / (F(1) - z)
            rows[count - 1 - pad, j] = rows[count - 1 - _PAD, j]
    for i in range(_PAD, count):
        row, before = rows[i], rows[i - 1]
        for j in range(width):
            row[j] += z * before[j]
    for j in range(width):
        beyond = (rows[count - 1, j] - level[j]) / (F(1) - z * z)
        rows[count - 1, j] = gain * (level[j] / (F(1) - z) + beyond)
    for i in range(count - 2, -1, -1):
        row, after = rows[i], rows[i + 1]
        for j in range(width):
            row[j] = gain * row[j] + z * after[j]


@njit(cache=True, fastmath=True)
def cubic_coefficients(data: np.ndarray) -> np.ndarray:
    """What `cubic` needs in order to pass through every sample of a volume."""
    nx, ny, nz = data.shape
    padded = np.empty((nx + 2 * _PAD, ny + 2 * _PAD, nz + 2 * _PAD), F)
    turned = np.empty((nz + 2 * _PAD, ny), F)  # Recursions vectorise only across rows.
    for x in range(nx):
        plane = padded[x + _PAD]
        for y in range(ny):
            for z in range(nz):
                turned[z + _PAD, y] = data[x, y, z] + _TINY
        _prefilter(turned)
        for y in range(ny):
            for z in range(nz + 2 * _PAD):
                plane[y + _PAD, z] = turned[z, y]
        _prefilter(plane)
    _prefilter(padded.reshape(len(padded), -1))
    return padded


@njit(fastmath=True)
def _cubic_taps(
    shape: tuple,
    to_voxels: np.ndarray,
    points: np.ndarray,
    shifts: np.ndarray,
    direction: np.ndarray,
    inside: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's first coefficient and (3, 4) weights, in loops simple enough to vectorise."""
    first, weights = np.zeros(len(points), np.int32), np.empty((3, 4, _BLOCK), F)
    x, y, z = np.empty(len(points), F), np.empty(len(points), F), np.empty(len(points), F)
    for n in range(len(points)):
        x[n], y[n], z[n], inside[n] = points[n, 0], points[n, 1], points[n, 2], True
    for axis in range(3):
        a, b, c, d = to_voxels[axis]
        size, along = shape[axis], direction[axis]
        w0, w1, w2, w3 = weights[axis, 0], weights[axis, 1], weights[axis, 2], weights[axis, 3]
        for n in range(len(points)):
            position = a * x[n] + b * y[n] + c * z[n] + d + shifts[n] * along
            clamped = min(max(position, F(-0.5)), F(size - 2 * _PAD - 0.5))
            index = np.int32(clamped + F(_PAD - 1))
            t = clamped + F(_PAD - 1) - F(index)
            u = F(1) - t
            w0[n], w1[n] = u * u * u * F(1 / 6), F(2 / 3) - t * t * (F(1) - F(0.5) * t)
            w3[n], w2[n] = t * t * t * F(1 / 6), F(2 / 3) - u * u * (F(1) - F(0.5) * u)
            first[n] = first[n] * size + index
            inside[n] &= clamped == position
    return first, weights


def _vector_add_scaled(_: Any, total: Any, weight: Any, row: Any) -> tuple:
    """total + weight * row for tuples of four, in one instruction: numba would use four."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def vector(items: list) -> Any:
            packed = ir.Constant(ir.VectorType(ir.FloatType(), 4), None)
            for lane, item in enumerate(items):
                packed = builder.insert_element(packed, item, ir.IntType(32)(lane))
            return packed

        sums, values = (vector(cgutils.unpack_tuple(builder, arguments[i])) for i in (0, 2))
        scaled = builder.fmul(vector([arguments[1]] * 4), values, flags=["fast"])
        result = builder.fadd(sums, scaled, flags=["fast"])
        lanes = [builder.extract_element(result, ir.IntType(32)(lane)) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, lanes)

    return total(total, weight, row), generate


_add_scaled: Any = intrinsic(_vector_add_scaled)


@njit(fastmath=True)
def _cubic_sums(
    coefficients: np.ndarray, first: np.ndarray, w: np.ndarray, out: np.ndarray
) -> None:
    flat, (_, ny, nz) = coefficients.ravel(), coefficients.shape
    for n in range(len(out)):
        sums = F(0), F(0), F(0), F(0)
        for a in range(4):
            plane = F(0), F(0), F(0), F(0)
            for b in range(4):
                # Unsigned indices spare numba its test for negative ones.
                at = np.uint64(first[n] + (a * ny + b) * nz)
                row = flat[at], flat[at + _ONE], flat[at + _TWO], flat[at + _THREE]
                plane = _add_scaled(plane, w[1, b, n], row)
            sums = _add_scaled(sums, w[0, a, n], plane)
        out[n] = (
            w[2, 0, n] * sums[0]
            + w[2, 1, n] * sums[1]
            + w[2, 2, n] * sums[2]
            + w[2, 3, n] * sums[3]
        )


@njit(cache=True, fastmath=True, parallel=True)
def cubic(
    coefficients: np.ndarray,
    to_voxels: np.ndarray,
    points: np.ndarray,
    shifts: np.ndarray,
    direction: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Cubic B-spline values at `to_voxels(points) + shifts * direction`, and which are inside."""
    values = np.empty(len(points), F)
    inside = np.empty(len(points), np.bool_)
    for block in prange((len(points) + _BLOCK - 1) // _BLOCK):
        span = slice(block * _BLOCK, (block + 1) * _BLOCK)
        first, weights = _cubic_taps(
            coefficients.shape, to_voxels, points[span], shifts[span], direction, inside[span]
        )
        _cubic_sums(coefficients, first, weights, values[span])
    return values, inside
