"""A participant's report, and the record of what was done."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import behaviour
from behaviour.common.page import Section, answers_first, write_page
from behaviour.common.tables import read_table
from behaviour.glossary import every_column
from behaviour.paradigm import find_paradigm
from bids_app import physio, preproc
from bids_app.atlas import Atlas
from bids_app.dataset.outputs import names
from bids_app.dataset.outputs.record import Record, RunRecord, TaskRecord
from bids_app.dataset.participants import Participant
from bids_app.dataset.runs import Run
from bids_app.design import RunDesign, wholes
from bids_app.design.weights import GAP_NAME
from bids_app.nifti import load_image
from bids_app.physio import Timing
from bids_app.report import participant as sections
from bids_app.report.first_level import first_level_sections
from bids_app.report.methods.text import person_methods
from bids_app.report.own_masks import masks_section
from bids_app.report.preproc import anatomy_section, run_section
from bids_app.report.series import series_section
from bids_app.report.trials import person_trials_section
from bids_app.settings import Study
from bids_app.workflows.atlases import PersonalAtlas, identity
from bids_app.workflows.cache import Stored
from bids_app.workflows.graph import MaskResults, RunResults, TaskResults
from bids_app.workflows.software import versions
from bids_app.workflows.step import staged
from bids_app.workflows.steps.fitting import FittedScan
from bids_app.workflows.steps.regional import FittedSeries


class _Images(NamedTuple):
    head: preproc.Anatomy
    atlas: Atlas


class _TaskPart(NamedTuple):
    """One task's share of the record and of the page."""

    record: TaskRecord
    notes: tuple[str, ...]
    answer: Section
    evidence: list[Section]
    runs: list[Section]


def write_report(
    out: Path,
    person: Participant,
    anatomy: Stored[preproc.Anatomy] | None,
    tasks: dict[str, TaskResults],
    atlas: PersonalAtlas | None,
    masks: MaskResults | None,
    study: Study,
) -> Record:
    """Regional series have no `anatomy` and no `atlas`."""
    images = _Images(anatomy.load(), atlas.load()) if anatomy and atlas else None
    parts = {name: _task_part(name, task, images, study) for name, task in tasks.items()}
    notes = [*person.notes, *(images.head.notes if images else ())]
    settings: dict[str, object] = {"atlas": identity(atlas.study.load()) if atlas else ""}
    own_sections, own_regions = [], ()
    if masks and atlas and person.masks:
        own, found = masks.regions.load(), [image.load() for image in masks.images]
        notes += [*own.notes, *(note for image in found for note in image.notes)]
        settings["own_regions"], own_regions = list(own.names), tuple(own.masks)
        drawn_on = {path.name: each for path, each in zip(person.masks.images, found, strict=True)}
        head, shared = masks.anatomy.load(), atlas.study.load()
        own_sections.append(masks_section(own.table, own.masks, drawn_on, head, shared))
    record = Record(
        status="finished",
        versions=versions(),
        study=study.model_dump(mode="json"),
        space=images.atlas.space if images else "",
        tasks={name: part.record for name, part in parts.items()},
        notes=(*notes, *(note for part in parts.values() for note in part.notes)),
        settings=settings,
        own_regions=own_regions,
    )
    answers = [*(part.answer for part in parts.values()), sections.notes_section(record)]
    evidence = [
        *(section for part in parts.values() for section in part.evidence),
        *([anatomy_section(*images)] if images else []),
        *own_sections,
        *(section for part in parts.values() for section in part.runs),
        sections.inputs_section(person),
        *([person_methods(record).section()] if tasks else []),
    ]
    page, figures = out / names.report(person.label), out / names.figures(person.label)
    write_page(
        page, f"sub-{person.label}", answers_first(answers, evidence), figures, every_column()
    )
    return record


def _task_part(name: str, task: TaskResults, images: _Images | None, study: Study) -> _TaskPart:
    choices = task.choices.load()
    results = choices.results
    fits, records, run_sections = [], [], []
    for run in task.runs:
        fit = run.fit.load()
        if isinstance(run, RunResults) and images:
            record, shown = _scan_part(run, fit, images)
        else:
            record, shown = _series_part(run.run.stem, run.run.timing, fit)
        fits.append(fit.glms)
        records.append(record)
        run_sections += shown
    mse = pd.concat([fit.mse for fit in fits])
    contrasts: dict[str, tuple[str, ...]] = {}
    for model, contrast in wholes(key for fit in fits for key in fit.dof):
        contrasts[model] = (*contrasts.get(model, ()), contrast)
    evidence = []
    if task.combined and images:
        best = sections.best_in_bold(mse)
        folder, files = staged(task.combined), task.combined.load()
        shown_maps = [key for key in files if key[0] == best][: sections.MOST_MAPS]
        z_maps = {key[1]: load_image(folder / files[key]) for key in shown_maps}
        evidence.append(sections.maps_section(name, best, z_maps, images.atlas))
    evidence.append(person_trials_section(name, _trials(task)))
    if results:
        report = behaviour.person_report(results, task.analysis.behaviour)
        evidence += [each.within(f"task-{name}") for each in report.sections]
    designs = list(task.designs.load().values())
    task_record = TaskRecord(
        paradigm=task.analysis.paradigm,
        behaviour_models=task.analysis.models,
        trialwise_models=tuple(results.trialwise) if results else (),
        contrasts=contrasts,
        runs=tuple(records),
        design=designs[0].description,
        meanings=_meanings(task.analysis.paradigm, choices.events.tables, designs, study),
    )
    answer = sections.answers_section(name, results.fits if results else None, mse)
    return _TaskPart(task_record, results.notes if results else (), answer, evidence, run_sections)


def _meanings(
    name: str, events: Sequence[pd.DataFrame], designs: Sequence[RunDesign], study: Study
) -> dict[str, str]:
    """Of the regressors that were fitted, but for any name that the user has given a meaning."""
    paradigm, glm = find_paradigm(name), study.glm
    fitted = dict.fromkeys(n for run in designs for own in run.regressors.values() for n in own)
    taken = {*glm.modulators, *glm.signals}.union(
        *glm.candidates.values(),
        *(each.modulators for each in study.behaviour.learners.values()),
        *(paradigm.event_types(table) for table in events if len(table)),
    )
    gaps = {
        regressor: f"whether an event of type {match[1]} lacked a modulator's value"
        for regressor in fitted
        if regressor not in taken and (match := GAP_NAME.fullmatch(regressor))
    }
    if not paradigm.regressor_meanings:
        return gaps
    meanings = {
        regressor: meaning
        for regressor in fitted
        if regressor not in taken
        and (meaning := paradigm.regressor_meanings.get(regressor.removesuffix("_derived")))
    }
    # A study file can move a modulator, so its event is read off the design.
    types = paradigm.event_types(events[0]) if len(events[0]) else pd.Series()
    placed = {n: rows for own in designs[0].events.values() for n, rows in own.items()}
    for regressor in meanings.keys() & set(paradigm.modulators) & placed.keys():
        at = types[events[0]["onset"].isin(placed[regressor]["onset"])].unique()
        if len(at) == 1:
            meanings[regressor] += f", at the {at[0]}"
    return meanings | gaps


def _trials(task: TaskResults) -> list[pd.DataFrame]:
    paths = (
        staged(each.fit) / names.of_run(each.run.stem).file("rois.tsv", desc="trials")
        for each in task.runs
    )
    return [read_table(path, ("trial_type",), spell=str) for path in paths if path.is_file()]


def _scan_part(
    results: RunResults, fit: FittedScan, images: _Images
) -> tuple[RunRecord, list[Section]]:
    run, session, geometry = results.run, results.session(), results.geometry.load()
    stages = dict.fromkeys(
        [*images.head.stages, *(session.stages if session else ()), *geometry.stages]
    )
    record = RunRecord(
        stem=run.stem,
        n_volumes=run.timing.n_volumes,
        fieldmap=run.fieldmap.kind if run.fieldmap else None,
        preprocessing="fMRIPrep" if run.fmriprep else "voi7t",
        whole_brain=run.whole_brain is not None,
        echo_times_s=run.echoes.times_s if run.echoes and not run.fmriprep else (),
        physio_regressors=len(fit.physiology.names) if fit.physiology else 0,
        mean_fd_mm=fit.correction.confounds["framewise_displacement"].mean(),
        outlier_fraction=fit.glms.outlier_fraction,
        registration=preproc.stage_table(stages).to_dict("records"),
        notes=tuple(dict.fromkeys([*(session.notes if session else ()), *fit.glms.notes])),
        fitting=fit.glms.description,
        physiology=_physiology(fit.physiology),
        acquisition=_acquisition(run),
    )
    label = run.stem.partition("_")[2]
    return record, [
        run_section(label, geometry, fit.correction, images.head, images.atlas, session),
        *first_level_sections(
            label, fit.glms.diagnostics, fit.physiology, fit.glms.physio_variance
        ),
    ]


def _physiology(fitted: physio.Physio | None) -> str:
    if not (fitted and fitted.names):
        return ""
    return physio.methods_text(fitted.settings, fitted.uncovered_volumes.keys())


def _acquisition(run: Run) -> dict[str, object]:
    known = dict(run.protocol)
    if run.timing.onsets_s is None:
        known["RepetitionTime"] = run.timing.tr_s
    if run.echoes:
        known["EchoTime"] = list(run.echoes.times_s)
    if not run.fmriprep:  # fMRIPrep's grid need not be the scanner's.
        known |= {"AcquisitionVoxelSize": list(run.bold.voxel_mm), "Matrix": list(run.bold.shape)}
    return known


def _series_part(stem: str, timing: Timing, fit: FittedSeries) -> tuple[RunRecord, list[Section]]:
    record = RunRecord(
        stem=stem,
        n_volumes=timing.n_volumes,
        fieldmap=None,
        preprocessing="regional series",
        whole_brain=False,
        physio_regressors=0,
        mean_fd_mm=float("nan"),
        outlier_fraction=fit.glms.outlier_fraction,
        registration=[],
        notes=fit.glms.notes,
        fitting=fit.glms.description,
        acquisition={"RepetitionTime": timing.tr_s},
    )
    label = stem.partition("_")[2]
    return record, [
        series_section(label, fit.cleaned, fit.effects),
        *first_level_sections(label, fit.glms.diagnostics, None, fit.glms.physio_variance),
    ]
