"""The hierarchical fits' part of a group's report."""

import pandas as pd

from behaviour.common.page import Block, Section, Table
from behaviour.fitting.pooling.results import with_population
from behaviour.fitting.pooling.study import units_to_pool
from behaviour.fitting.results import Results
from behaviour.report.fitted import Fitted
from behaviour.report.report import Report
from behaviour.settings import FEWEST_FOR_A_TEST


def population_report(fitted: Fitted, participants: pd.DataFrame | None, n_jobs: int) -> Report:
    """The population is fitted here if the results have none, as when people were fitted apart."""
    results, tables = fitted.results, {}
    if results.population is None and len(fitted.tasks) >= FEWEST_FOR_A_TEST:
        results = _pooled(fitted, participants, n_jobs)
        tables["parameters"] = results.parameters
    if results.population is None:
        return Report()
    tables["population"] = table = results.population
    if results.by_level is not None:
        tables["sessionParameters"] = results.by_level
    shown = table.drop(columns=["n_subjects", "converged", "df"])
    if table.model.nunique() == 1:
        shown = shown.drop(columns="model")
    is_mean, is_spread = (table.term.str.match(f"{word}( |$)") for word in ("mean", "spread"))
    blocks: list[Block] = [
        "Each parametric model was also fitted to everyone at once, with people's parameters drawn "
        "from a population. Their pooled estimates lean on each other, so do not test those: name "
        "groups and covariates under [behaviour], and read the terms here."
    ]
    if len(differences := shown[~is_mean & ~is_spread]):
        caption = "Differences and slopes, with 95% intervals. p is not corrected for their number."
        blocks.append(Table(differences, caption))
    typical = shown[is_mean].drop(columns="scale").dropna(axis=1, how="all")
    blocks.append(Table(typical, "The typical person's parameters."))
    blocks.append(Table(shown[is_spread].drop(columns="p"), "Standard deviations between people."))
    notes = results.notes[len(fitted.results.notes) :]
    return Report([Section("The population", [*notes, *blocks])], tables, notes)


def _pooled(fitted: Fitted, participants: pd.DataFrame | None, n_jobs: int) -> Results:
    who, task = next(iter(fitted.tasks.items()))
    # Fits of an earlier release may lack a parameter that the model of that name has now.
    models = [
        people[who]
        for name, people in fitted.models.items()
        if {each.name for each in people[who].all_parameters(task)}
        == fitted.values[name][who].keys()
    ]
    units = units_to_pool(fitted.paradigm, fitted.events, fitted.tasks, fitted.settings)
    return with_population(fitted.results, models, units, fitted.settings, participants, n_jobs)
