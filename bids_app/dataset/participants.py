"""Which files make up each participant's analysis."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from behaviour.problems import ExitCode, InputError, Problem, collecting, refuse
from bids_app.dataset.epi import Epi, describe_epi, describe_timing
from bids_app.dataset.fieldmaps import Fieldmap, Linked, fieldmap_for, find_fieldmaps
from bids_app.dataset.index import File, Index
from bids_app.dataset.recordings import RecordingFile, find_recordings
from bids_app.dataset.references import find_sbref, find_whole_brain
from bids_app.nifti import inspect_image, orientation_note
from bids_app.physio import Timing
from bids_app.settings import Selection


@dataclass(frozen=True)
class Run:
    stem: str
    task: str
    bold: Epi
    timing: Timing
    events: Path
    sbref: Epi | None
    whole_brain: Epi | None
    fieldmap: Fieldmap | None
    recordings: tuple[RecordingFile, ...]
    notes: tuple[str, ...]

    @property
    def images(self) -> list[Path]:
        epis = [epi.path for epi in (self.bold, self.sbref, self.whole_brain) if epi]
        return [*epis, *(self.fieldmap.paths if self.fieldmap else ())]

    @property
    def files_by_role(self) -> dict[str, list[Path]]:
        return {
            "BOLD": [self.bold.path],
            "events": [self.events],
            "physio": [recording.path for recording in self.recordings],
            "sbref": [self.sbref.path] if self.sbref else [],
            "whole-brain EPI": [self.whole_brain.path] if self.whole_brain else [],
            "fieldmap": list(self.fieldmap.paths) if self.fieldmap else [],
        }

    @property
    def paths(self) -> list[Path]:
        return [*self.images, self.events, *(recording.path for recording in self.recordings)]


@dataclass(frozen=True)
class Structurals:
    t1ws: tuple[Path, ...]
    inv2: tuple[Path, ...] = ()
    brain_mask: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [*self.t1ws, *self.inv2, *filter(None, [self.brain_mask])]


@dataclass(frozen=True)
class Participant:
    """`inputs` are all the files that are read, sidecars included."""

    label: str
    structurals: Structurals
    runs: tuple[Run, ...]
    inputs: tuple[Path, ...]
    notes: tuple[str, ...]

    @property
    def tasks(self) -> dict[str, tuple[Run, ...]]:
        names = dict.fromkeys(run.task for run in self.runs)
        return {name: tuple(run for run in self.runs if run.task == name) for name in names}


def select_runs(index: Index, selection: Selection) -> tuple[dict[str, list[File]], list[str]]:
    """Each participant's BOLD files, and a note for whatever was passed over."""
    runs = {label: _selected(index, label, selection) for label in index.labels}
    every = [run for files in runs.values() for run in files]
    tasks = {run.entities.get("task") for run in every}
    sessions = {run.entities.get("ses") for run in every}
    absent = [f"task-{task}" for task in selection.tasks if task not in tasks]
    absent += [f"ses-{session}" for session in selection.sessions if session not in sessions]
    absent += [f"sub-{label}" for label in selection.participants if not runs[label]]
    if absent or not every:
        cause = f"No BOLD run is selected{' for ' * bool(absent)}{', '.join(absent)}."
        remedy = "Check --participant-label, --session-label, --task-id and the filter file."
        raise refuse(cause, remedy, index.root, ExitCode.NOTHING_SELECTED)
    with_events = {run.entities.get("task") for run in every if _events(index, run)}
    resting = tasks - with_events if with_events and not selection.tasks else set()
    notes = [
        f"task-{task} has no events files, and was skipped." for task in sorted(map(str, resting))
    ]
    kept = {
        k: [r for r in files if r.entities.get("task") not in resting] for k, files in runs.items()
    }
    notes += [f"sub-{label} has no run to analyse." for label, files in kept.items() if not files]
    return {label: files for label, files in kept.items() if files}, notes


def describe_participant(
    index: Index, label: str, bolds: list[File], selection: Selection, problems: list[Problem]
) -> Participant:
    """Gather a participant's files. Whatever is wrong is added to `problems`, and left out."""
    structurals, runs = Structurals(()), []
    fieldmaps = None  # Stays so if they are faulty, which spares each run a second complaint.
    with collecting(problems):
        structurals = _structurals(index, label, selection.brain_masks)
    if "fieldmaps" not in selection.ignore:
        with collecting(problems):
            fieldmaps = find_fieldmaps(index, label)
    with collecting(problems):
        _refuse_repeats(bolds)
    for bold in bolds:
        with collecting(problems, bold.path):
            runs.append(_run(index, bold, fieldmaps, selection))
    images = dict.fromkeys([*structurals.paths, *(path for run in runs for path in run.images)])
    notes = tuple(
        f"In {path.name}, {note}."
        for path in images
        if (note := orientation_note(inspect_image(path)[0]))
    )
    data = {*images, *(path for run in runs for path in run.paths)}
    inputs = data | {sidecar for path in data for sidecar in index.sidecars(File(path))}
    return Participant(label, structurals, tuple(runs), tuple(sorted(inputs)), notes)


def _selected(index: Index, label: str, selection: Selection) -> list[File]:
    references = index.files("wholebrain", label)
    return [
        file
        for file in index.files("bold", label)
        if file not in references
        and (not selection.tasks or file.entities.get("task") in selection.tasks)
        and (not selection.sessions or file.entities.get("ses") in selection.sessions)
    ]


def _refuse_repeats(bolds: list[File]) -> None:
    """Two files of one acquisition would count the same data twice."""
    acquisitions = defaultdict(list)
    for file in bolds:
        entities = {k: v for k, v in file.entities.items() if k not in ("echo", "part", "rec")}
        acquisitions[frozenset(entities.items())].append(file)
    for files in (files for files in acquisitions.values() if len(files) > 1):
        kind = "echoes" if len({f.entities.get("echo") for f in files}) > 1 else "versions"
        cause = f"One run has several {kind}: {', '.join(file.path.name for file in files)}."
        remedy = (
            'Choose one with --bids-filter-file, as in {"bold": {"echo": 2}}, or combine them '
            "into one file first."
        )
        raise refuse(cause, remedy, files[0].path.parent)


def _structurals(index: Index, label: str, brain_masks: Path | None) -> Structurals:
    found = index.files("t1w", label)
    t1ws = [file for file in found if file.suffix == "T1w"] or found
    if not t1ws:
        remedy = "Add anat/*_T1w.nii.gz, or an MP2RAGE's UNIT1 and inv-2 images."
        raise refuse(
            "There is no T1w.", remedy, index.root / f"sub-{label}", ExitCode.MISSING_INPUT
        )
    inv2 = tuple(_second_inversion(index, file) for file in t1ws if file.suffix == "UNIT1")
    masks = sorted(brain_masks.rglob(f"sub-{label}_*mask.nii*")) if brain_masks else []
    if len(masks) > 1:
        cause = f"sub-{label} has several masks: {', '.join(mask.name for mask in masks)}."
        raise refuse(cause, "Keep just the brain mask of the T1w in this folder.", brain_masks)
    structurals = Structurals(tuple(file.path for file in t1ws), inv2, *masks)
    for path in structurals.paths:
        inspect_image(path, dimensions=3)
    return structurals


def _second_inversion(index: Index, uniform: File) -> Path:
    for file in index.files("inv2", uniform.entities["sub"]):
        if file.applies_to(uniform, ignoring=("inv", "part", "flip", "echo")):
            return file.path
    cause = "A UNIT1 image needs its second inversion, to tell the head from background noise."
    raise refuse(cause, "Add its *_inv-2_MP2RAGE image.", uniform.path, ExitCode.MISSING_INPUT)


def _events(index: Index, bold: File) -> list[File]:
    """The nearest events files: more than one is ambiguous."""
    found = index.inherited(bold, "events", ".tsv")
    ranks = [(file.path.parent, len(file.entities)) for file in found]
    return [file for file, rank in zip(found, ranks, strict=True) if rank == ranks[-1]]


def _one_events_file(index: Index, bold: File) -> Path:
    found = _events(index, bold)
    if not found:
        remedy = f"Add {bold.stem}_events.tsv, or leave the run out with --bids-filter-file."
        raise refuse("The run has no events file.", remedy, code=ExitCode.MISSING_INPUT)
    if len(found) > 1:
        cause = f"Several events files match the run: {', '.join(f.path.name for f in found)}."
        raise refuse(cause, "Keep one.")
    return found[0].path


def _run(index: Index, file: File, fieldmaps: list[Linked] | None, selection: Selection) -> Run:
    if not file.entities.get("task", "").isalnum():
        raise refuse("The name has no valid `task-` entity.", "Name the file as BIDS asks.")
    problems: list[Problem] = []
    notes = []
    sbref = whole_brain = fieldmap = None
    recordings: list[RecordingFile] = []
    bold = describe_epi(index, file)
    with collecting(problems):
        timing = describe_timing(index, file)
    with collecting(problems):
        events = _one_events_file(index, file)
    with collecting(problems):
        if "sbref" not in selection.ignore:
            sbref = find_sbref(index, file, bold)
        if "wholebrain" not in selection.ignore:
            whole_brain = find_whole_brain(index, file, bold)
    with collecting(problems):
        if "fieldmaps" in selection.ignore:
            notes.append("Fieldmaps were ignored as asked.")
        elif fieldmaps is not None:
            epis = [epi for epi in (bold, sbref, whole_brain) if epi]
            fieldmap, note = fieldmap_for(index, file, epis, fieldmaps)
            notes += filter(None, [note])
    with collecting(problems):
        if "physio" in selection.ignore:
            notes.append("Physiological recordings were ignored as asked.")
        else:
            recordings, skipped = find_recordings(index, file)
            notes += skipped
    if problems:
        raise InputError(*problems)
    task, found = file.entities["task"], (sbref, whole_brain, fieldmap, tuple(recordings))
    return Run(file.stem, task, bold, timing, events, *found, tuple(notes))
