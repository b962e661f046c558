"""What a model would absorb from noise alone.

No whitening is perfect, and what is left favours the candidate with the slowest regressors in every
voxel of every person. The expected advantage is estimated here as a weighted sum of a voxel's
squared residuals. It is linear in them, so it stays unbiased however voxels differ and however many
are averaged.
"""

import numpy as np

from bids_app.glm.spectrum import Frequencies


def chance_weights(
    profiles: np.ndarray, spectrum: np.ndarray, frequencies: Frequencies
) -> np.ndarray:
    """Weights w (frequency x profiles) with E[Σ w r²] = Σ profile × the voxel's true spectrum.

    This holds for any true spectrum that is `spectrum` times a piecewise linear function.
    """
    dof = frequencies.dof
    tents = frequencies.tents(max(2, round(np.sqrt(dof.sum()))))
    probes, shapes = tents / spectrum[:, None], tents * spectrum[:, None]
    probe_grams, shape_grams = (
        np.stack([frequencies.gram(column).ravel() for column in columns.T])
        for columns in (probes, shapes)
    )
    response = (shapes.T * (2 * dof - 1)) @ probes + shape_grams @ probe_grams.T
    return probes @ np.linalg.lstsq(response, shapes.T @ profiles, rcond=1e-6)[0]
