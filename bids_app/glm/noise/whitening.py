"""Weighting the data by their noise spectra.

Voxels are whitened in a few classes. What a class misses of a voxel's spectrum corrects the
variance of each contrast, and what cannot be known of it lowers the degrees of freedom.

Method: docs/methods/first-level.md#noise-model-ours
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bids_app.glm.joint import JointDesign, orthonormal
from bids_app.glm.noise.chance import chance_weights
from bids_app.glm.noise.residuals import Weighted, by_block, row_products, sample_of
from bids_app.glm.noise.shrinkage import Neighbourhood
from bids_app.glm.noise.spectrum import Frequencies, precision
from bids_app.glm.noise.voxel_spectra import Spectra, estimate_spectra, spectral_residuals


@dataclass(frozen=True)
class CommonWhitening:
    """The task space under the precision of the common spectrum.

    `basis` (frequency x task) is orthonormal once whitened, with the nuisance removed. `factor`
    maps the design's task coordinates to it.
    """

    precision: np.ndarray
    basis: np.ndarray
    factor: np.ndarray

    @classmethod
    def of(cls, spectrum: np.ndarray, frequencies: Frequencies, n_task: int) -> CommonWhitening:
        weights = precision(np.log(spectrum), frequencies)
        lower = np.linalg.cholesky(frequencies.gram(weights))
        whitened = solve_triangular(lower, frequencies.basis.T * np.sqrt(weights), lower=True)
        task = slice(len(lower) - n_task, None)
        return cls(weights, whitened[task].T, lower[task, task].T)


@dataclass(frozen=True)
class Calibration:
    """What the noise model adds to a weighted fit.

    `band_shares` are those of the residual degrees of freedom. `excess` is each model's lack of fit
    beyond chance, by voxel.
    """

    spectra: Spectra
    common: CommonWhitening
    band_shares: np.ndarray
    excess: dict[str, np.ndarray]

    def estimators(self, basis: np.ndarray) -> np.ndarray:
        """Frequency x columns: how a model's coefficients weigh the whitened data."""
        whitened = self.common.factor @ basis
        return self.common.basis @ np.linalg.solve(whitened.T @ whitened, whitened.T).T

    def correct(self, estimator: np.ndarray) -> tuple[np.ndarray, float]:
        """A contrast's variance factor by voxel, and the variance of that factor's logarithm.

        `estimator` is the contrast of the model's `estimators`.
        """
        shares = estimator**2 @ self.spectra.bands
        shares /= shares.sum()
        remainder, tilt = self.spectra.remainder, shares - self.band_shares
        factor = (remainder @ shares) / (remainder @ self.band_shares)
        return factor, float(tilt @ self.spectra.uncertainty @ tilt)


def weigh_spectra(
    y: np.ndarray, design: JointDesign, neighbourhood: Neighbourhood | None, lost_dof: float
) -> tuple[Weighted, Calibration]:
    frequencies = Frequencies.of(design)
    residuals, ordinary = spectral_residuals(y, design, frequencies)
    spectra = estimate_spectra(residuals, frequencies, neighbourhood)
    basis, weights = frequencies.basis.astype(y.dtype), spectra.weights.astype(y.dtype)
    parts = []
    for block, labels in zip(residuals, by_block(spectra.labels, residuals), strict=True):
        weighted = weights[labels]
        weighted *= block
        parts.append((weighted @ basis, row_products(weighted, block), sample_of(block)))
    score, power, sample = map(np.concatenate, zip(*parts, strict=True))
    grams = np.stack([frequencies.gram(row) for row in spectra.weights])

    common = CommonWhitening.of(spectra.common, frequencies, design.n_task)
    excess = _excess(residuals, ordinary, design, common, frequencies, lost_dof)
    band_shares = frequencies.dof @ spectra.bands / frequencies.dof.sum()
    return (
        Weighted(spectra.labels, grams, ordinary, score, power, sample),
        Calibration(spectra, common, band_shares, excess),
    )


def _excess(
    residuals: list[np.ndarray],
    ordinary: np.ndarray,
    design: JointDesign,
    common: CommonWhitening,
    frequencies: Frequencies,
    lost_dof: float,
) -> dict[str, np.ndarray]:
    """Each model's lack of fit relative to the union, less its expectation under noise alone.

    It uses the common whitening: classes are chosen from the residuals, and would bias it.
    """
    # Identical models are computed once, so that they tie to the last digit.
    keys = {name: model.basis.tobytes() for name, model in design.models.items()}
    outside = {
        keys[name]: np.linalg.qr(common.factor @ model.basis, mode="complete")[0][:, model.rank :]
        for name, model in design.models.items()
    }
    # Models share most regressors, so the data are read along the few in which they differ.
    differing = orthonormal(np.hstack(list(outside.values())))
    if not differing.size:
        return {name: np.zeros(len(ordinary)) for name in keys}
    outside = {key: differing.T @ own for key, own in outside.items()}
    to_coordinates = common.basis @ differing * np.sqrt(common.precision)[:, None]
    chance = chance_weights(
        [to_coordinates @ own for own in outside.values()], common.precision, frequencies
    )
    chance = (chance / (1 - lost_dof / design.dof)).astype(ordinary.dtype)
    to_coordinates = to_coordinates.astype(ordinary.dtype)
    parts = [(block @ to_coordinates, np.square(block) @ chance) for block in residuals]
    update, expected = map(np.concatenate, zip(*parts, strict=True))
    coordinates = ordinary @ (common.factor.T @ differing) + update
    excess = {
        key: np.sum((coordinates @ own) ** 2, axis=1) - by_chance
        for (key, own), by_chance in zip(outside.items(), expected.T, strict=True)
    }
    return {name: excess[key] for name, key in keys.items()}
