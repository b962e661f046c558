"""From a person's events tables to the regressors and contrasts of every candidate model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour.problems import InputError
from bids_app.glm.checks import check_modulator_names
from bids_app.glm.contrasts import parse_contrast
from bids_app.glm.paradigms import (
    CONDITIONS,
    DOTS_CONFOUNDS,
    PARADIGMS,
    dot_trials,
    row_regressors,
)
from bids_app.glm.settings import GlmSettings
from bids_app.glm.weights import read_modulators, shared_weights, standardise

# FEAT needs a duration, so an impulse is written as a brief event of the same area.
_FSL_IMPULSE_S = 0.05

Contrasts = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Task:
    """One run. `events[model][regressor]` is a table of onset, duration and weight.

    `trials` holds the dot task's sampling periods, and `beside_trials` the events that
    are fitted beside them.
    """

    events: dict[str, dict[str, pd.DataFrame]]
    contrasts: dict[str, Contrasts]
    trials: pd.DataFrame | None = None
    beside_trials: tuple[pd.DataFrame, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self.events)

    def fsl_tables(self, model: str) -> dict[str, pd.DataFrame]:
        """FSL's three-column timing tables, by regressor."""
        return {
            name: table.assign(
                duration=table["duration"].mask(table["duration"] == 0, _FSL_IMPULSE_S),
                weight=table["weight"].mask(
                    table["duration"] == 0, table["weight"] / _FSL_IMPULSE_S
                ),
            )
            for name, table in self.events[model].items()
        }


def build_tasks(
    paradigm: str, events: Mapping[str, Sequence[pd.DataFrame]], settings: GlmSettings
) -> list[Task]:
    """A task for each of a person's runs. Modulators are centred and scaled over all of them.

    `events` has each model's tables, with its modulators as columns. Rows are matched between
    models by their index. The key "conditions" holds tables with no model's values.
    """
    if problems := check_modulator_names(paradigm, settings):
        raise InputError(*problems)
    runs = [table.sort_values("onset", kind="stable") for table in next(iter(events.values()))]
    rows = pd.concat(runs, keys=range(len(runs)))
    raw = read_modulators(paradigm, rows, events, settings)
    modulators = {model: standardise(values, paradigm) for model, values in raw.items()}
    shared = shared_weights(paradigm, runs, raw)
    kept = shared
    if paradigm == "dots" and not settings.task_confounds:
        kept = shared.drop(columns=[*DOTS_CONFOUNDS, "first_visit"], errors="ignore")
    weights = {
        model: pd.concat([values, kept.drop(columns=values.columns, errors="ignore")], axis=1)
        for model, values in modulators.items()
    }
    contrasts = _contrasts(paradigm, weights, kept.columns, settings)
    notes = _notes(paradigm, rows, modulators, contrasts, settings)
    in_run = [rows.index.get_level_values(0) == index for index in range(len(runs))]
    return [
        Task(
            events={model: _tables(run, table[here]) for model, table in weights.items()},
            contrasts=contrasts,
            trials=dot_trials(run.fillna({"duration": 0})) if paradigm == "dots" else None,
            beside_trials=_beside_trials(run, shared[here]),
            notes=notes,
        )
        for run, here in zip(runs, in_run, strict=True)
    ]


def _beside_trials(run: pd.DataFrame, shared: pd.DataFrame) -> tuple[pd.DataFrame, ...]:
    """Switches stay in: long trials have more of them, so their patterns would look alike."""
    spanned = ["sample", "missed"]
    if "first_visit" in shared and shared["first_visit"].nunique() < 2:
        spanned.append("first_visit")
    return tuple(_tables(run, shared.drop(columns=spanned, errors="ignore")).values())


def _tables(run: pd.DataFrame, weights: pd.DataFrame) -> dict[str, pd.DataFrame]:
    onset, duration = run["onset"].to_numpy(float), run["duration"].fillna(0).to_numpy(float)
    tables = {}
    for name, weight in zip(weights, weights.to_numpy(float).T, strict=True):
        if (rows := ~np.isnan(weight)).any():
            columns = {"onset": onset[rows], "duration": duration[rows], "weight": weight[rows]}
            tables[str(name)] = pd.DataFrame(columns)
    return tables


def _contrasts(
    paradigm: str, weights: Mapping[str, pd.DataFrame], shared: pd.Index, settings: GlmSettings
) -> dict[str, Contrasts]:
    names = {str(name) for table in weights.values() for name in table}
    own = {name: _weights(text, names) for name, text in settings.contrasts.items()}
    contrasts = {}
    for model, table in weights.items():
        single = [*settings.candidates.get(model, ()), *(shared if paradigm == CONDITIONS else ())]
        offered = {name: dict(w) for name, w in PARADIGMS[paradigm].contrasts.items()}
        offered |= {name: {name: 1.0} for name in single} | own
        # A contrast of another model's modulators is not this model's. One of a condition that the
        # person lacks stays, to be reported as not estimable.
        foreign = (names | set(PARADIGMS[paradigm].modulators)) - set(table)
        contrasts[model] = {name: w for name, w in offered.items() if not foreign & set(w)}
    return contrasts


def _weights(expression: str, names: set[str]) -> dict[str, float]:
    try:
        return parse_contrast(expression, names)
    except InputError:
        return parse_contrast(expression)


def _notes(
    paradigm: str,
    rows: pd.DataFrame,
    modulators: Mapping[str, pd.DataFrame],
    contrasts: Mapping[str, Contrasts],
    settings: GlmSettings,
) -> tuple[str, ...]:
    notes = [
        f"The modulator {name} of {model} never varies, so its effect is not estimable."
        for model, values in modulators.items()
        for name in values.columns[~values.fillna(0).any()]
    ]
    notes += [
        f"The contrast {name} mixes regressors of different models, and was left out."
        for name in settings.contrasts
        if not any(name in offered for offered in contrasts.values())
    ]
    if n_unknown := int(rows["duration"].isna().sum()):
        notes.append(f"Events with no duration were modelled as impulses: {n_unknown}.")
    impulses = (rows["duration"].fillna(0) == 0).groupby(row_regressors(paradigm, rows)).mean()
    notes += [
        f"Only some events of {name} have no duration. Each of those counts as much as 1 s."
        for name in impulses.index[(impulses > 0) & (impulses < 1)]
    ]
    return tuple(notes)
