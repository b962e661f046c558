"""What was done to each participant's scans: preprocessing, regions and the first level."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from bids_app import physio, preproc
from bids_app.atlas.atlas import ADDED, BUILTIN_SPACE, CREDITS, PUBLISHED_SPACE, full_names
from bids_app.dataset.outputs.record import Record, RunRecord
from bids_app.design.description import listed
from bids_app.report.imaging import Imaging
from bids_app.settings import Study

_FIELDMAPS = {
    "phasediff": "a phase-difference fieldmap",
    "phases": "a fieldmap from two phase images",
    "hz": "a directly measured fieldmap",
    "reversed": "a field estimated from EPIs with reversed phase encoding",
}


_ADDED = " Further regions were the study's own masks on that template."
_HEMISPHERES = (
    " Each paired region was also measured on either side, and the sides were compared within "
    "participants."
)
_OWN_MASKS = (
    " For {}, each participant's own mask was used instead. It was carried to their runs through "
    "their T1w, to which any other image that it was drawn on was registered rigidly."
)
_REGIONAL = "The data were each region's mean signal, which voi7t did not preprocess."
_FONOV = (BUILTIN_SPACE, PUBLISHED_SPACE)
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")


def regions(record: Record, study: Study, tasks: Iterable[Imaging]) -> str:
    """`tasks` are the group's results, which know the regions' names."""
    names = dict.fromkeys(name for task in tasks for name in task.results.least_coverage)
    full = {} if record.is_regional else full_names(_atlas_name(record))
    spelt = (f"the {full[name]} ({name})" if name in full else name for name in names)
    named = f"The regions were {listed(spelt)}. " if names else ""
    return f"{named}{'' if record.is_regional else _masks(record, study)}".strip()


def _atlas_name(record: Record) -> str:
    return record.settings.get("atlas", "").partition(" ")[0]


def _masks(record: Record, study: Study) -> str:
    name = _atlas_name(record)
    text = CREDITS.get(name.removesuffix(ADDED), "")
    if name.endswith(ADDED):
        text += _ADDED
    if own := record.settings.get("own_regions"):
        text += _OWN_MASKS.format(", ".join(own))
    if study.regions.hemispheres:
        text += _HEMISPHERES
    return text.strip()


def dataset_nodes(record: Record) -> str:
    if not (model := record.stats_model):
        return ""
    from bids_app.group.stats_model import dataset_nodes_text  # It imports nilearn, which is slow.

    return dataset_nodes_text(model)


def _share(count: int, runs: Sequence[RunRecord]) -> str:
    return "" if count == len(runs) else f" (in {count} of {len(runs)} runs)"


def preprocessing(runs: Sequence[RunRecord], record: Record, study: Study) -> str:
    if record.is_regional:
        return _REGIONAL
    template = f"{record.space} (Fonov et al., 2011)" if record.space in _FONOV else record.space
    if runs[0].preprocessing == "fMRIPrep":
        return (
            f"Preprocessed runs, masks, confounds and the transform to {template} came from "
            "fMRIPrep (Esteban et al., 2019), whose own methods text describes them."
        )
    used = {"a whole-brain EPI": sum(run.whole_brain for run in runs)}
    used |= {words: sum(run.fieldmap == kind for run in runs) for kind, words in _FIELDMAPS.items()}
    had = " and ".join(f"{words}{_share(count, runs)}" for words, count in used.items() if count)
    return (
        f"{preproc.methods_text(study.preproc)} The template was {template}, and the runs had "
        f"{had or 'neither a whole-brain EPI nor a fieldmap'}.{_echoes(runs)}"
    )


def _echoes(runs: Sequence[RunRecord]) -> str:
    counts = Counter(run.echo_times_s for run in runs if run.echo_times_s)
    if not counts:
        return ""
    times = " or ".join(
        f"{', '.join(f'{1000 * time_s:g}' for time_s in times_s)} ms{_share(count, runs)}"
        for times_s, count in counts.items()
    )
    return (
        f" Echoes at {times} all took the first echo's registration and motion. They were then "
        "combined with weights of TE exp(-TE/T2*) (Posse et al., 1999), from a log-linear fit to "
        "the run's early volumes over each voxel's good echoes (DuPre et al., 2021)."
    )


def design(task: str, records: Sequence[Record]) -> str:
    """The fullest of the people's designs: some may lack a kind of event."""
    own = [record.tasks[task] for record in records if task in record.tasks]
    designs = {each.design for each in own}
    if not any(designs):
        return "The design is in the FSL timing files; the release that fitted it kept no account."
    sentences = [max(sorted(designs), key=len)]
    if len(designs) > 1:
        sentences.append("A regressor was absent for participants who had none of its events.")
    if model := records[0].stats_model:
        sentences += model.departures
    return " ".join(sentences)


def meanings(task: str, records: Sequence[Record]) -> str:
    """A stats model's regressors are its author's, whatever they are called."""
    own = (record.tasks[task].meanings for record in records if task in record.tasks)
    merged = {name: meaning for each in own for name, meaning in each.items()}
    if not merged or records[0].stats_model:
        return ""
    defined = "; ".join(f"{name}, {meaning}" for name, meaning in merged.items())
    return f"The derived regressors were: {defined}."


def fitting(task: str, records: Sequence[Record], study: Study) -> str:
    """Each sentence that describes one task's fits, with its share of the runs if not all."""
    by_person = [record.tasks[task].runs for record in records if task in record.tasks]
    runs = [run for own in by_person for run in own]
    counts: Counter[str] = Counter()
    for run in runs:
        # The first release recorded only how many physiological regressors there were.
        as_then = study.physio.model_copy(update={"responses": False})
        assumed = physio.methods_text(as_then) if run.physio_regressors else ""
        said = _SENTENCE_END.split(f"{run.fitting} {run.physiology or assumed}".strip())
        counts.update(each.removesuffix(".") for each in dict.fromkeys(said) if each)
    sentences = [f"{sentence}{_share(count, runs)}." for sentence, count in counts.items()]
    if not records[0].is_regional:
        sentences.append("Effects and variances were taken to the template.")
    if len(runs) > len(by_person):
        sentences.append("A participant's runs were combined by fixed effects.")
    return " ".join(sentences)
