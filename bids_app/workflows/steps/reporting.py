"""A participant's report, and the record of what was done."""

from pathlib import Path

import pandas as pd

import behaviour
from behaviour.page import Section, write_page
from bids_app import preproc
from bids_app.atlas import Atlas
from bids_app.dataset import names
from bids_app.dataset.participants import Participant
from bids_app.dataset.record import InputRecord, Record, RunRecord, TaskRecord
from bids_app.nifti import load_image
from bids_app.report import participant as sections
from bids_app.report.first_level import first_level_sections
from bids_app.report.methods import methods_section
from bids_app.report.preproc import anatomy_section, run_section
from bids_app.settings import Study
from bids_app.workflows.cache import Stored, versions
from bids_app.workflows.graph import RunResults, TaskResults
from bids_app.workflows.steps.choices import Choices
from bids_app.workflows.steps.fitting import FittedRun


def write_report(
    out: Path,
    person: Participant,
    anatomy: "Stored[preproc.Anatomy]",
    tasks: dict[str, TaskResults],
    checksums: Stored[dict[Path, InputRecord]],
    bids_dir: str,
    atlas: Stored[Atlas],
    study: Study,
) -> Record:
    head, template = anatomy.load(), atlas.load()
    fitted = [task.choices.load().results for task in tasks.values()]
    record = Record(
        status="finished",
        versions=versions(),
        study=study.model_dump(mode="json"),
        space=template.space,
        inputs={
            names.input_name(path, Path(bids_dir)): entry
            for path, entry in checksums.load().items()
        },
        tasks={name: _task_record(task, head) for name, task in tasks.items()},
        notes=(*person.notes, *head.notes, *(n for r in fitted if r for n in r.notes)),
    )
    page = [
        *(_answers(name, task) for name, task in tasks.items()),
        sections.notes_section(record),
        *(s for name, task in tasks.items() for s in _task_sections(name, task, template, study)),
        anatomy_section(head, template),
        *(
            s
            for task in tasks.values()
            for run in task.runs
            for s in _run_sections(run, head, template)
        ),
        sections.inputs_section(person),
        methods_section([record], None),
    ]
    title = f"sub-{person.label}"
    write_page(out / names.report(person.label), title, page, out / names.figures(person.label))
    return record


def _task_record(task: TaskResults, anatomy: "preproc.Anatomy") -> TaskRecord:
    choices: Choices = task.choices.load()
    contrasts: dict[str, tuple[str, ...]] = {}
    for model, contrast in task.combined.load():
        contrasts[model] = (*contrasts.get(model, ()), contrast)
    return TaskRecord(
        paradigm=task.analysis.paradigm,
        behaviour_models=task.analysis.models,
        trialwise_models=tuple(choices.results.trialwise) if choices.results else (),
        contrasts=contrasts,
        runs=tuple(_run_record(run, anatomy) for run in task.runs),
    )


def _run_record(results: RunResults, anatomy: "preproc.Anatomy") -> RunRecord:
    fit: FittedRun = results.fit.load()
    run, session = results.run, results.session()
    stages = dict.fromkeys(
        [*anatomy.stages, *(session.stages if session else ()), *results.geometry.load().stages]
    )
    return RunRecord(
        stem=run.stem,
        n_volumes=run.timing.n_volumes,
        fieldmap=run.fieldmap.kind if run.fieldmap else None,
        preprocessing="fMRIPrep" if run.adopted else "voi7t",
        whole_brain=run.whole_brain is not None,
        physio_regressors=len(fit.physiology.names) if fit.physiology else 0,
        mean_fd_mm=fit.correction.confounds["framewise_displacement"].mean(),
        outlier_fraction=fit.outlier_fraction,
        registration=preproc.stage_table(stages).to_dict("records"),
        notes=tuple(dict.fromkeys([*(session.notes if session else ()), *fit.notes])),
    )


def _answers(name: str, task: TaskResults) -> Section:
    results = task.choices.load().results
    mse = pd.concat([run.fit.load().mse for run in task.runs])
    return sections.answers_section(name, results.fits if results else None, mse)


def _task_sections(name: str, task: TaskResults, atlas: Atlas, study: Study) -> list[Section]:
    results, z_maps = task.choices.load().results, task.combined.load()
    best = sections.best_in_bold(pd.concat([run.fit.load().mse for run in task.runs]))
    shown = {
        contrast: load_image(path) for (model, contrast), path in z_maps.items() if model == best
    }
    choices = behaviour.person_report(results, study.behaviour).sections if results else []
    return [
        sections.maps_section(name, best, shown, atlas),
        *(s.within(f"task-{name}") for s in choices),
    ]


def _run_sections(results: RunResults, anatomy: "preproc.Anatomy", atlas: Atlas) -> list[Section]:
    fit: FittedRun = results.fit.load()
    label, session = results.run.stem.partition("_")[2], results.session()
    return [
        run_section(label, results.geometry.load(), fit.correction, anatomy, atlas, session),
        *first_level_sections(label, fit.diagnostics, fit.physiology, fit.physio_variance),
    ]
