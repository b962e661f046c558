"""The default noise model: a finely resolved common spectrum, and each voxel's departure from it.

Voxels are whitened in a few classes. What a class misses of a voxel's spectrum corrects the
variance of each contrast, and what cannot be known of it lowers the degrees of freedom.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bids_app.glm.chance import chance_weights
from bids_app.glm.design import JointDesign, orthonormal, project_out
from bids_app.glm.residuals import Weighted, regress, row_products, sample_of, voxel_blocks
from bids_app.glm.shrinkage import Neighbourhood, shrink_deviations
from bids_app.glm.spectrum import (
    Frequencies,
    cosine_transform,
    fit_spectrum,
    independent_voxels,
    precision,
)

_MAX_BANDS = 6
_MAX_CLASSES = 10
# Classes this far apart in log power lose under 1% of efficiency.
_CLASS_STEP = 0.5


@dataclass(frozen=True)
class Spectra:
    """The noise of a set of voxels.

    `common` is the pooled spectrum and `weights` (classes x frequency) the precision of each class.
    `remainder` (voxels x bands) is a voxel's band power relative to its class's, and `uncertainty`
    the covariance of the error in its logarithm.
    """

    common: np.ndarray
    weights: np.ndarray
    labels: np.ndarray
    bands: np.ndarray
    remainder: np.ndarray
    uncertainty: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """What the noise model adds to a weighted fit.

    `precision` is the common one, `influence` (frequency x task) the task basis whitened by it,
    and `factor` maps task coordinates to that basis.
    `excess` is each model's lack of fit beyond chance, by voxel.
    """

    spectra: Spectra
    precision: np.ndarray
    band_shares: np.ndarray
    influence: np.ndarray
    factor: np.ndarray
    excess: dict[str, np.ndarray]

    def correct(self, basis: np.ndarray, functional: np.ndarray) -> tuple[np.ndarray, float]:
        """A contrast's variance factor by voxel, and the variance of that factor's logarithm."""
        direction = functional @ np.linalg.pinv(self.factor @ basis)
        shares = (self.influence @ direction) ** 2 @ self.spectra.bands
        shares /= shares.sum()
        remainder, tilt = self.spectra.remainder, shares - self.band_shares
        factor = (remainder @ shares) / (remainder @ self.band_shares)
        return factor, float(tilt @ self.spectra.uncertainty @ tilt)


def weigh_spectra(
    y: np.ndarray, design: JointDesign, neighbourhood: Neighbourhood | None, lost_dof: float
) -> tuple[Weighted, Calibration]:
    frequencies = Frequencies.of(design)
    task = slice(frequencies.basis.shape[1] - design.n_task, None)
    residuals, ordinary = spectral_residuals(y, design, frequencies)
    spectra = estimate_spectra(residuals, frequencies, neighbourhood)

    # Classes are chosen from the residuals, which would bias a comparison of models under them.
    common = precision(np.log(spectra.common), frequencies)
    lower = np.linalg.cholesky(frequencies.gram(common))
    whitened = solve_triangular(lower, frequencies.basis.T * np.sqrt(common), lower=True)
    influence, factor = whitened[task].T, lower[task, task].T
    outside = [
        project_out(orthonormal(factor @ model.basis), np.eye(design.n_task))
        for model in design.models.values()
    ]
    to_coordinates = influence * np.sqrt(common)[:, None]
    chance = chance_weights([to_coordinates @ o for o in outside], spectra.common, frequencies)
    chance /= 1 - lost_dof / design.dof

    basis, weights, to_chance, to_update = (
        array.astype(y.dtype)
        for array in (
            frequencies.basis,
            spectra.weights,
            chance,
            to_coordinates,
        )
    )
    parts = []
    for block, labels in zip(residuals, _by_block(spectra.labels, residuals), strict=True):
        weighted = weights[labels]
        weighted *= block
        score, power = weighted @ basis, row_products(weighted, block)
        expected = np.square(block, out=weighted) @ to_chance
        parts.append((score, power, sample_of(block), block @ to_update, expected))
    score, power, sample, update, expected = map(np.concatenate, zip(*parts, strict=True))

    coordinates = ordinary @ factor.T + update
    excess = {}
    for model, projector, by_chance in zip(design.models, outside, expected.T, strict=True):
        missed = coordinates @ projector
        excess[model] = row_products(missed, missed) - by_chance
    grams = np.stack([frequencies.gram(row) for row in spectra.weights])
    band_shares = frequencies.dof @ spectra.bands / frequencies.dof.sum()
    return (
        Weighted(spectra.labels, grams, ordinary, score, power, sample),
        Calibration(spectra, common, band_shares, influence, factor, excess),
    )


def spectral_residuals(
    y: np.ndarray, design: JointDesign, frequencies: Frequencies
) -> tuple[list[np.ndarray], np.ndarray]:
    """Blocks of ordinary residuals (voxels x frequency), and the task columns' coefficients."""
    basis = frequencies.basis.astype(y.dtype)
    residuals, ordinary = [], []
    for block in voxel_blocks(y, design.basis):
        residuals.append(cosine_transform(block, axis=1))
        residuals[-1][:, ~frequencies.live] = 0
        ordinary.append(regress(residuals[-1], basis)[:, basis.shape[1] - design.n_task :])
    return residuals, np.concatenate(ordinary)


def estimate_spectra(
    residuals: list[np.ndarray], frequencies: Frequencies, neighbourhood: Neighbourhood | None
) -> Spectra:
    dof = frequencies.dof
    n_bands = int(np.clip(round(np.sqrt(dof.sum() / 12)), 1, _MAX_BANDS))
    bands = frequencies.bands(n_bands)
    band_dof = dof @ bands
    halves = _half_band_powers(residuals, bands)
    noisy = (halves > 0).all(axis=(0, 2))
    deviations, uncertainty = np.zeros(halves.shape[1:]), np.zeros((n_bands, n_bands))
    scale = np.zeros(len(noisy))
    if noisy.any() and n_bands > 1:
        around = neighbourhood if noisy.all() else None
        deviations[noisy], uncertainty = shrink_deviations(
            np.log(halves[:, noisy]), band_dof, around
        )
    scale[noisy] = np.exp(-np.log(halves[:, noisy].sum(axis=0) / band_dof) @ band_dof / dof.sum())

    labels = _classify(deviations)
    members = labels == np.arange(labels.max() + 1)[:, None]
    centres = members @ deviations / members.sum(axis=1, keepdims=True)
    middles = (dof * frequencies.position) @ bands / band_dof
    tilts = np.stack([np.interp(frequencies.position, middles, centre) for centre in centres])

    common, n_independent = np.ones(len(dof)), 1.0
    if noisy.any():
        by_class = sum(
            part.T.astype(block.dtype) @ np.square(block)
            for block, part in zip(
                residuals, _by_block((members * scale).T, residuals), strict=True
            )
        )
        power = np.sum(by_class * np.exp(-tilts), axis=0) / noisy.sum()
        n_independent = min(independent_voxels(power, frequencies), noisy.sum())
        n_knots = np.sqrt(dof.sum() * min(n_independent / 16, 1))
        common = fit_spectrum(power, frequencies, max(2, round(n_knots)))
    return Spectra(
        common=common,
        weights=precision(np.log(common) + tilts, frequencies),
        labels=labels,
        bands=bands,
        remainder=np.exp(deviations - centres[labels]),
        uncertainty=uncertainty + np.diag(2 / band_dof / n_independent),
    )


def _half_band_powers(residuals: list[np.ndarray], bands: np.ndarray) -> np.ndarray:
    """2 x voxels x bands: the power in the even, and in the odd, cosines of each band."""
    odd = np.arange(len(bands))[:, None] % 2
    split = np.hstack([bands * (1 - odd), bands * odd]).astype(residuals[0].dtype)
    powers = np.concatenate([np.square(block) @ split for block in residuals], dtype=float)
    return np.stack(np.hsplit(powers, 2))


def _classify(deviations: np.ndarray) -> np.ndarray:
    """Even steps along the direction in which the voxels' spectra differ most."""
    direction = np.linalg.eigh(deviations.T @ deviations)[1][:, -1]
    along = deviations @ direction
    step = max(_CLASS_STEP, np.ptp(along) / _MAX_CLASSES)
    return np.unique(np.rint(along / step), return_inverse=True)[1]


def _by_block(values: np.ndarray, blocks: list[np.ndarray]) -> list[np.ndarray]:
    return np.split(values, np.cumsum([len(block) for block in blocks])[:-1])
