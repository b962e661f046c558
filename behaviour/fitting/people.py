"""Every model fitted to every person in a table."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from behaviour.catalogue import ModelChoice, choose_models
from behaviour.fitting.crossvalidation import Fit, fit_person, held_out_masks
from behaviour.fitting.modulators import (
    Shared,
    check_tasks,
    placed,
    require_enough_to_pool,
    shared_values,
    with_modulators,
)
from behaviour.fitting.pooling.design import design_of
from behaviour.fitting.pooling.results import with_population
from behaviour.fitting.pooling.study import modelled_people, pool_models, units_to_pool
from behaviour.fitting.results import Results, with_subject
from behaviour.model import Model
from behaviour.paradigm import CONDITIONS, Paradigm, recognise
from behaviour.problems import InputError, collecting, refuse
from behaviour.settings import FEWEST_FOR_A_TEST, BehaviourSettings
from behaviour.task import Task
from behaviour.translation import translate
from behaviour.voi.hybrid import Hybrid
from behaviour.voi.network import Network

Fits = Mapping[str, Mapping[str, Fit]]  # subject -> model -> fit


def fit(
    table: pd.DataFrame,
    models: ModelChoice = None,
    *,
    settings: BehaviourSettings | None = None,
    seed: int = 0,
    n_jobs: int = 1,
    on_person: Callable[[], None] = lambda: None,
    hierarchical: bool = False,
    participants: pd.DataFrame | None = None,
    pooled: Shared | None = None,
) -> Results:
    """Fit and cross-validate models of choice, for each person in a table.

    Parameters
    ----------
    table : DataFrame
        A row for each event, with the task's columns, and `subject`, `session` and `run` where
        there are several. Onsets are in seconds.
    models : sequence of str or Model, optional
        Names or instances. By default, the task's usual models and those of `settings`.
    settings : BehaviourSettings, optional
        The ``[behaviour]`` table of a study file.
    seed : int
        It decides the optimiser's starts and the networks' first weights.
    n_jobs : int
        How many people are fitted at once. The results do not depend on it.
    on_person : callable, optional
        It is called, with no argument, as each person is finished.
    hierarchical : bool
        Whether to fit the population too, if there are three people or more. It is fitted in any
        case when `settings.pooling` takes the modulators from it.
    participants : DataFrame, optional
        participants.tsv, for the `groups` and `covariates` of the settings.
    pooled : mapping, optional
        The parameters behind the modulators, if they come from a fit to more people than these.

    Returns
    -------
    Results
        Losses, parameters and trial-wise values.

    Raises
    ------
    InputError
        If the table cannot be read in one way alone, or a model does not suit it.
    """
    settings = settings or BehaviourSettings()
    table, settings = translate(table, settings), settings.after_renaming()
    paradigm = require_paradigm(table, settings)
    problems = paradigm.check(table)
    if problems:
        with collecting(problems):
            choose_models(paradigm, table, models, settings)
        raise InputError(*problems)
    settings = paradigm.understand(table, settings).settings
    chosen = choose_models(paradigm, table, models, settings)
    tasks, notes = usable_tasks(paradigm, table, settings)
    check_tasks(paradigm, table, tasks, chosen, settings)
    if must_pool := settings.pooling != "none" and pooled is None:
        require_enough_to_pool(tasks)
    if not (must_pool or (hierarchical and len(tasks) >= FEWEST_FOR_A_TEST)):
        results = fit_tasks(paradigm, table, tasks, chosen, settings, seed, n_jobs, on_person)
        results = with_modulators(results, paradigm, table, chosen, settings, pooled or {})
        return replace(results, notes=(*notes, *results.notes))
    units = units_to_pool(paradigm, table, tasks, settings)
    if settings.groups or settings.covariates:  # A fault there is found before the long part.
        design_of(
            modelled_people(units.people, participants, settings),
            units.levels,
            len(settings.groups),
        )
    results = fit_tasks(paradigm, table, tasks, chosen, settings, seed, n_jobs, on_person)
    fits = pool_models(chosen, units, results, n_jobs=n_jobs)
    if must_pool:
        results = with_modulators(
            results, paradigm, table, chosen, settings, shared_values(fits, settings)
        )
    results = replace(results, notes=(*notes, *results.notes))
    return with_population(results, chosen, units, settings, participants, n_jobs, fits)


def fit_tasks(
    paradigm: Paradigm,
    table: pd.DataFrame,
    tasks: Mapping[str, Task],
    chosen: Sequence[Model],
    settings: BehaviourSettings,
    seed: int = 0,
    n_jobs: int = 1,
    on_person: Callable[[], None] = lambda: None,
    without_folds: Collection[str] = (),
) -> Results:
    """Each person's own fits, for the `tasks` that were read from `table`.

    The people in `without_folds` get no held-out loss.
    """
    work = (
        delayed(_fit_all)(chosen, task, seed, who not in without_folds)
        for who, task in tasks.items()
    )
    fits = {}
    for subject, fitted in zip(tasks, Parallel(n_jobs, return_as="generator")(work), strict=True):
        fits[subject] = fitted
        on_person()
    unnamed = [] if "subject" in table else ["subject"]
    modulators = {m.name: _modulators(paradigm, table, tasks, fits, m, settings) for m in chosen}
    return Results(
        paradigm.name,
        pd.DataFrame(_fit_rows(fits, tasks)).drop(columns=unnamed),
        pd.DataFrame(_parameter_rows(fits), columns=_PARAMETER_COLUMNS).drop(columns=unnamed),
        {name: paradigm.trialwise(table, own) for name, own in modulators.items()},
        {
            subject: model.network
            for subject, own in fits.items()
            for model in (each.estimate.model for each in own.values())
            if isinstance(model, Hybrid) and isinstance(model.network, Network)
        },
        tuple(_fit_notes(fits, tasks)),
        {m.name: own for m in chosen if m.yields_modulators and (own := modulators[m.name]).size},
        models={
            m.name: {who: own[m.name].estimate.model for who, own in fits.items()} for m in chosen
        },
    )


def require_paradigm(table: pd.DataFrame, settings: BehaviourSettings) -> Paradigm:
    paradigm = recognise(table, settings)
    if paradigm.name == CONDITIONS:
        raise refuse(
            f"These columns are those of no known task: {', '.join(table)}.",
            "A bandit needs choice and reward; the two-step task choice1, state2, choice2 and "
            "reward; a gamble choice, gain and loss; the dot task trial_type, trial, patch and the "
            "dot counts. Map other names under [behaviour.columns], or name the `paradigm`.",
        )
    return paradigm


def read_tasks(table: pd.DataFrame, settings: BehaviourSettings) -> dict[str, Any]:
    """Each person's task, from a renamed and checked table such as a model's trial-wise one."""
    paradigm = require_paradigm(table, settings.after_renaming())
    return usable_tasks(paradigm, table, settings)[0]


def usable_tasks(
    paradigm: Paradigm, table: pd.DataFrame, settings: BehaviourSettings
) -> tuple[dict[str, Task], list[str]]:
    """The tasks of the people who have a choice to fit, and notes on how they were read."""
    named = with_subject(table)
    tasks, notes = paradigm.read(named, settings)
    usable = {subject: task for subject, task in tasks.items() if task.scored.any()}
    if not usable:
        raise refuse(
            "There is no choice to fit.",
            "The dot task needs two-option trials (n_blocked given) with an action after a sample; "
            "a bandit needs blocks of two or more choices.",
        )
    if empty := [each for each in named.subject.dropna().unique() if each not in usable]:
        notes.append(f"Left out, with no choice to fit: {', '.join(empty)}.")
    return usable, notes


def _fit_all(models: Sequence[Model], task: Task, seed: int, folds: bool) -> dict[str, Fit]:
    return {model.name: fit_person(model, task, seed, folds) for model in models}


def _fit_rows(fits: Fits, tasks: Mapping[str, Task]) -> Iterator[dict[str, object]]:
    for subject, own in fits.items():
        for name, each in own.items():
            n_weights = each.estimate.model.n_weights
            yield {
                "subject": subject,
                "model": name,
                "n_choices": int(tasks[subject].scored.sum()),
                "n_parameters": len(each.estimate.point) + n_weights,
                "loss": each.loss,
                "cv_loss": each.cv_loss,
                # The Laplace approximation does not integrate over a network's weights.
                "free_energy": np.nan if n_weights else each.posterior.free_energy,
                "converged": each.converged,
                "identified": bool(each.posterior.identified.all()) and not tasks[subject].notes(),
            }


_PARAMETER_COLUMNS = ["subject", "model", "parameter", "estimate", "se", "status"]


def _parameter_rows(fits: Fits) -> Iterator[tuple[object, ...]]:
    for subject, own in fits.items():
        for name, each in own.items():
            space, values, posterior = each.estimate.space, each.estimate.values, each.posterior
            for free, se, known in zip(space.free, posterior.se, posterior.identified, strict=True):
                status = "estimated" if known else "unidentified"
                yield subject, name, free.name, values[free.name], se, status
            for held, value in space.held.items():
                yield subject, name, held, value, np.nan, "held"


def _modulators(
    paradigm: Paradigm,
    table: pd.DataFrame,
    tasks: Mapping[str, Task],
    fits: Fits,
    model: Model,
    settings: BehaviourSettings,
) -> pd.DataFrame:
    estimates = ((own[model.name].estimate, tasks[subject]) for subject, own in fits.items())
    parts = [(task, each.model.columns(each.values, task)) for each, task in estimates]
    return placed(paradigm, table, parts, model, settings)


def _fit_notes(fits: Fits, tasks: Mapping[str, Task]) -> Iterator[str]:
    for subject, own in fits.items():
        notes = list(tasks[subject].notes())
        if stuck := [name for name, each in own.items() if not each.converged]:
            notes.append(f"These fits did not converge: {', '.join(stuck)}.")
        if not len(held_out_masks(tasks[subject])):
            notes.append("There are too few choices for any to be held out.")
        yield from (f"{subject}: {note}" if subject else note for note in notes)
