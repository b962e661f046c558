"""A methods text, written from the records of what was really run."""

from collections.abc import Sequence

from behaviour.page import Section
from bids_app import glm, group, physio, preproc
from bids_app.dataset.record import Record, RunRecord, TaskRecord
from bids_app.report.notes import gathered_notes
from bids_app.settings import Study

_FIELDMAPS = {
    "phasediff": "a phase-difference fieldmap",
    "phases": "a fieldmap from two phase images",
    "hz": "a directly measured fieldmap",
    "reversed": "a field estimated from EPIs with reversed phase encoding",
}


def methods_section(
    records: Sequence[Record], group_settings: "group.GroupSettings | None"
) -> Section:
    first = records[0]
    study = Study.model_validate(first.study)
    tasks = {name: task for record in records for name, task in record.tasks.items()}
    runs = [run for record in records for task in record.tasks.values() for run in task.runs]
    paragraphs = [
        f"Data were analysed with voi7t {first.versions['voi7t']}, which builds on Nipype "
        "(Gorgolewski "
        "et al., 2011) and PyBIDS (Yarkoni et al., 2019), and follows D'Ambrogio et al. "
        "(doi:10.1038/s41593-026-02342-9).",
        *(_behaviour(name, task) for name, task in tasks.items() if task.behaviour_models),
        _preprocessing(runs, first.space, study),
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
        "parametric modulators."
    )


def _preprocessing(runs: Sequence[RunRecord], space: str, study: Study) -> str:
    if runs[0].preprocessing == "fMRIPrep":
        return (
            f"Preprocessed runs, masks, confounds and the transform to {space} came from fMRIPrep "
            "(Esteban et al., 2019), whose own methods text describes them."
        )
    used = {"a whole-brain EPI": sum(run.whole_brain for run in runs)}
    used |= {words: sum(run.fieldmap == kind for run in runs) for kind, words in _FIELDMAPS.items()}
    listed = " and ".join(f"{words}{_share(count, runs)}" for words, count in used.items() if count)
    return (
        f"{preproc.methods_text(study.preproc)} The template was {space}, and the runs had "
        f"{listed or 'neither a whole-brain EPI nor a fieldmap'}."
    )


def _first_level(runs: Sequence[RunRecord], study: Study) -> str:
    sentences = [glm.methods_text(study.glm)]
    if count := sum(run.physio_regressors > 0 for run in runs):
        sentences.append(
            f"{physio.methods_text(study.physio).removesuffix('.')}{_share(count, runs)}."
        )
    sentences.append(
        "Effects and variances were taken to the template, and runs were combined by fixed effects."
    )
    return " ".join(sentences)
