"""The first level in a paper's words."""

from bids_app.glm.settings import GlmSettings
from bids_app.series import MOTION

_NOISE = {
    "auto": "a noise spectrum pooled over each slice and adapted to each voxel by empirical Bayes",
    "ar1": "a first-order autoregressive noise model",
    "ols": "no correction for autocorrelation",
}


def methods_text(settings: GlmSettings) -> str:
    smoothing = "Data were not smoothed."
    if settings.fwhm_mm:
        smoothing = (
            f"For maps, data were smoothed by {settings.fwhm_mm:g} mm FWHM after physiological "
            "correction; regions of interest were also fitted unsmoothed."
        )
    chosen = ["the six motion parameters"] if settings.confounds == MOTION else settings.confounds
    nuisance = [
        *chosen,
        *["motion outliers"] * settings.motion_outliers,
        "non-steady-state volumes",
    ]
    return (
        "Events were convolved with SPM's double-gamma response and sampled at each slice's "
        "acquisition time where it was known. Modulators were centred and scaled over each "
        "participant's runs, and were not orthogonalised. Nuisance regressors were "
        f"{', '.join(nuisance)} and cosine drifts with periods of "
        f"{settings.high_pass_s:g} s or more. {smoothing} All candidate models were fitted with "
        f"{_NOISE[settings.noise]}, estimated once from the residuals of their union."
    )
