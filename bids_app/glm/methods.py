"""How a run's GLMs were fitted, in a paper's words."""

from fnmatch import fnmatchcase

import pandas as pd

from bids_app.design.description import listed, responses_text
from bids_app.design.regressors import RunDesign
from bids_app.glm.settings import GlmSettings
from bids_app.glm.surround import GAP_MM, REACH_MM
from bids_app.physio.clocks import Timing
from bids_app.series import MOTION

_MOST_NAMED = 24
_NOISE = {
    "auto": "a noise spectrum pooled over {pool} and adapted to each {unit} by empirical Bayes",
    "ar1": "a first-order autoregressive noise model",
    "ols": "no correction for autocorrelation",
}
_TRIAL_NOISE = (
    "Principal components of voxels with no mean response were fitted beside single trials."
)
_OWN_SERIES = (
    "Regional effects came from a fit to each region's mean, in which voxels counted by the "
    "region's share of them."
)
_UNMIXED = "The means of touching nuclei were unmixed by their masks' overlap in the voxels."
_OWN_PEAK = (
    "For regional effects, the responses were moved in time to peak at 3 to 7 s, and the "
    "estimates were averaged by how well each peak fitted that region in the other participants."
)
_SURROUND = (
    f"From each nucleus's mean, the noise was subtracted that the residuals {GAP_MM:g} "
    f"to {REACH_MM:g} mm away predicted, with weights that cancel an even response there."
)


def describe_fit(
    task: RunDesign,
    timing: Timing,
    confounds: pd.DataFrame,
    settings: GlmSettings,
    regional: bool = False,
) -> str:
    """`confounds` is the run's table, with the columns that the first level added."""
    chosen = [
        n for n in confounds if any(fnmatchcase(n, pattern) for pattern in settings.confounds)
    ]
    nuisance = ["the six motion parameters"] if set(chosen) == set(MOTION) else chosen
    if len(nuisance) > _MOST_NAMED:
        nuisance = [f"{len(chosen)} confounds ({chosen[0]} to {chosen[-1]})"]
    if any(name.startswith("c_comp_cor_") and name not in chosen for name in confounds):
        nuisance.append("principal components of the CSF")
    outlying = "outlying or unusable" if settings.motion_outliers else "unusable"
    nuisance.append(f"a spike for any {outlying} volume")
    nuisance.append(f"cosine drifts with periods of {settings.high_pass_s:g} s or more")
    if task.low_pass_hz:
        nuisance.append(f"cosines faster than {task.low_pass_hz:g} Hz")
    has_regressors = any(task.regressors.values())
    pool, unit = ("the regions", "region") if regional else ("each slice", "voxel")
    sentences = [
        f"{responses_text(task)} They were sampled {_when(timing)}." if has_regressors else "",
        f"Nuisance regressors were {listed(nuisance)}.",
        "" if regional else _smoothing(settings.fwhm_mm),
        f"Models were fitted with {_NOISE[settings.noise].format(pool=pool, unit=unit)}, estimated "
        f"once from the residuals{' of their union' if len(task.models) > 1 else ''}.",
        _TRIAL_NOISE if task.estimates_trials and not regional else "",
        "" if regional else _OWN_SERIES,
        _UNMIXED if settings.unmix and not regional else "",
        _SURROUND if settings.surround_noise and not regional else "",
        _OWN_PEAK if settings.hrf == "auto" and has_regressors else "",
    ]
    return " ".join(filter(None, sentences))


def _when(timing: Timing) -> str:
    if timing.slice_times_s is None:
        return "in the middle of each volume, since slice times were not given"
    if len(set(timing.slice_times_s)) == 1:
        return "once in each volume, at the time that its values stand for"
    return "at each slice's acquisition time"


def _smoothing(fwhm_mm: float) -> str:
    if not fwhm_mm:
        return "Data were not smoothed."
    return (
        f"For maps, data were smoothed by {fwhm_mm:g} mm FWHM; regions of interest were also "
        "fitted unsmoothed."
    )
