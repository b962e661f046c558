"""A methods text, written from the records of what was really run."""

from collections.abc import Sequence

from behaviour.page import Section
from bids_app import group
from bids_app.dataset.record import Record, RunRecord, TaskRecord
from bids_app.report.notes import gathered_notes
from bids_app.settings import Study

_FIELDMAPS = {
    "phasediff": "a phase-difference fieldmap",
    "phases": "a fieldmap from two phase images",
    "hz": "a directly measured fieldmap",
    "reversed": "a field estimated from EPIs with reversed phase encoding",
}
_NOISE = {
    "auto": "a spatially regularised autoregressive model",
    "ar1": "a first-order autoregressive model",
}


def methods_section(
    records: Sequence[Record], group_settings: "group.GroupSettings | None"
) -> Section:
    first = records[0]
    study = Study.model_validate(first.study)
    tasks = {name: task for record in records for name, task in record.tasks.items()}
    runs = [run for record in records for task in record.tasks.values() for run in task.runs]
    paragraphs = [
        f"Data were analysed with voi7t {first.versions['voi7t']}, which builds on Nipype (Gorgolewski "
        "et al., 2011) and PyBIDS (Yarkoni et al., 2019), and follows D'Ambrogio et al. "
        "(doi:10.1038/s41593-026-02342-9).",
        *(_behaviour(name, task) for name, task in tasks.items() if task.behaviour_models),
        _preprocessing(runs, first.space),
        _first_level(runs, study),
        group.methods_text(group_settings) if group_settings else "",
        " ".join(gathered_notes(records)),
    ]
    return Section("Methods", [paragraph for paragraph in paragraphs if paragraph])


def _share(count: int, runs: Sequence[RunRecord]) -> str:
    return "" if count == len(runs) else f" (in {count} of {len(runs)} runs)"


def _behaviour(name: str, task: TaskRecord) -> str:
    return (
        f"For task-{name}, these models were fitted to each person's choices and scored by "
        f"cross-validation: {', '.join(task.behaviour_models)}. Their trial-wise values became "
        "parametric modulators, centred and scaled over the person's runs, and not orthogonalised."
    )


def _preprocessing(runs: Sequence[RunRecord], space: str) -> str:
    sentences = [
        "The T1w was corrected for intensity bias, masked to the brain and registered nonlinearly "
        f"to {space}, with a refinement weighted to the brainstem."
    ]
    if through := sum(run.whole_brain for run in runs):
        sentences.append(
            f"Runs were registered rigidly to a whole-brain EPI{_share(through, runs)}, and through it to the T1w."
        )
    if direct := len(runs) - through:
        sentences.append(f"Runs were registered rigidly straight to the T1w{_share(direct, runs)}.")
    sentences += [
        f"Distortion was corrected with {words}{_share(count, runs)}."
        for kind, words in _FIELDMAPS.items()
        if (count := sum(run.fieldmap == kind for run in runs))
    ]
    sentences.append(
        "Each volume was realigned and resampled once, on the run's own grid, without slice-timing "
        "interpolation."
    )
    return " ".join(sentences)


def _first_level(runs: Sequence[RunRecord], study: Study) -> str:
    glm = study.glm
    sentences = [
        "Regressors were convolved with a double-gamma response. The GLMs also held cosine drifts down "
        f"to a period of {glm.high_pass_s:g} s and six motion parameters"
        f"{', and a regressor for each motion outlier' * glm.motion_outliers}."
    ]
    if counts := [run.physio_regressors for run in runs if run.physio_regressors]:
        sentences.append(
            f"Up to {max(counts)} regressors for physiological noise (Glover et al., 2000; Brooks et "
            f"al., 2008) were fitted jointly with the design{_share(len(counts), runs)}, before any smoothing."
        )
    sentences.append(
        f"All candidates shared one whitening, by {_NOISE[glm.noise]}."
        if glm.noise in _NOISE
        else "Temporal autocorrelation was not modelled."
    )
    smoothing = f"smoothed by {glm.fwhm_mm:g} mm (FWHM)" if glm.fwhm_mm else "not smoothed"
    sentences.append(
        f"Data for the maps were {smoothing}, and regions of interest were fitted unsmoothed. Effects "
        "and variances were then taken to the template, and runs were combined by fixed effects."
    )
    return " ".join(sentences)
