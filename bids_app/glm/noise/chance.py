"""What a model would absorb from noise alone.

No whitening is perfect, and what is left favours the same candidate in every voxel of every person.
The expected advantage is estimated here as a weighted sum of a voxel's squared residuals. It is
linear in them, so it stays unbiased however voxels differ and however many are averaged.

Write the noise spectrum as Σₖ aₖ sₖ. The shapes sₖ are tents times the fitted spectrum, and the aₖ
are unknown. Every expected square is then linear in a:

    E |D'y|² = Σₖ aₖ absorbedₖ           what a model's directions D take from the noise y
    E qⱼ     = Σₖ aₖ responseₖⱼ          qⱼ = Σ probeⱼ r², a band of the whitened squared residuals

Both matrices are sums over unit waves, each of which is passed through D, or through the fit that
leaves r. If c solves response · c = absorbed, then Σⱼ cⱼ qⱼ has the expectation of |D'y|² whatever
a is. The weights on r² are therefore probes · c.

Method: docs/methods/first-level.md#comparing-candidates
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft

from bids_app.glm.noise.spectrum import Frequencies, cosine_transform

_WAVES_PER_BLOCK = 256


def chance_weights(
    directions: Sequence[np.ndarray], precision: np.ndarray, frequencies: Frequencies
) -> np.ndarray:
    """Weights w (frequency x directions) such that Σ w r² has the expectation of |D'y|².

    Each D is frequency x columns. This holds for any stationary noise y whose spectrum is
    a piecewise linear function over `precision`, and for its residuals r.
    """
    tents = frequencies.tents(max(2, round(1.5 * np.sqrt(frequencies.dof.sum()))))
    spectrum = 1 / np.where(frequencies.live, precision, precision[frequencies.live][0])
    basis = frequencies.basis.astype(np.float32)
    probes = (tents * precision[:, None]).astype(np.float32)
    shapes = (tents * spectrum[:, None]).astype(np.float32)
    stacked = np.hstack(directions).astype(np.float32)
    response = np.zeros((tents.shape[1], tents.shape[1]))
    absorbed = np.zeros((tents.shape[1], stacked.shape[1]))
    both, n = np.hstack([basis, stacked]), len(spectrum)
    for start in range(0, n, _WAVES_PER_BLOCK):
        at = np.arange(start, min(start + _WAVES_PER_BLOCK, n))
        cosines, sines = _waves(n, start)
        # Stationary noise has both in equal measure. Cosines alone would overstate the run's ends.
        for waves, products, own in (
            (sines, sines @ both, shapes[np.minimum(at + 1, n - 1)]),
            (cosines, both[at], shapes[at]),
        ):
            along_basis, along_directions = np.hsplit(products, [basis.shape[1]])
            absorbed += own.T @ np.square(along_directions)
            residuals = along_basis @ basis.T
            residuals -= waves
            response += own.T @ (np.square(residuals, out=residuals) @ probes)
    ends = np.cumsum([each.shape[1] for each in directions])[:-1]
    totals = np.column_stack([each.sum(axis=1) for each in np.hsplit(absorbed, ends)])
    return probes @ np.linalg.lstsq(response, totals, rcond=1e-5)[0]


@lru_cache(maxsize=8)
def _waves(n: int, start: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows in the cosine basis: cosines from frequency `start` on, and sines from the next.

    Every slice of a run asks for the same ones.
    """
    cosines = np.eye(min(_WAVES_PER_BLOCK, n - start), n, start, np.float32)
    return cosines, cosine_transform(fft.idst(cosines, norm="ortho"), axis=1)
