"""A stats model applied to events tables with pybids' transformations, and what was then fitted."""

import json
import re
import warnings
from typing import Any

import pandas as pd
from bids.modeling.transformations import TransformerManager
from bids.variables import BIDSRunVariableCollection, SparseRunVariable
from bids.variables.entities import RunInfo

from behaviour.problems import refuse
from behaviour.tables import column_name
from bids_app.dataset.names import check_labels
from bids_app.glm.settings import GlmSettings
from bids_app.stats_model import StatsModel, matches

Regressors = dict[str, pd.DataFrame]
Contrasts = dict[str, dict[str, float]]


def run_regressors(model: StatsModel, events: pd.DataFrame, run_s: float) -> Regressors:
    """The events (onset, duration, weight) of each convolved column of X that this run has."""
    variables = _transformed(model, events, run_s)
    regressors = {}
    for name in sorted(name for name in variables if matches(name, model.columns)):
        variable = variables[name]
        if not matches(name, model.convolved):
            raise refuse(f"Not supported: `{name}` is in X without an HRF.", "Convolve it.")
        if not isinstance(variable, SparseRunVariable):
            cause = f"Not supported: `{name}` is made from variables on different events."
            raise refuse(
                cause, "Fill the n/a cells of its inputs, or compute it in the events files."
            )
        weights = pd.to_numeric(variable.values, errors="coerce")
        if (weights.isna() & variable.values.notna()).any():
            raise refuse(f"`{name}` is in X, but holds text.", "Apply Factor to it first.")
        table = pd.DataFrame({"onset": variable.onset, "duration": variable.duration})
        table["weight"] = weights.to_numpy(float)
        if (kept := table[table["weight"].fillna(0) != 0]).size:
            regressors[name] = kept.reset_index(drop=True)
    return regressors


def check_regressors(model: StatsModel, regressors: set[str]) -> None:
    """`regressors` are those that any run has."""
    asked = [column for column in model.columns if column not in model.confounds]
    absent = [c for c in asked if not any(matches(name, [c]) for name in regressors)]
    absent += [
        name for weights in model.contrasts.values() for name in weights if name not in regressors
    ]
    if absent or not regressors:
        cause = (
            "No run has the convolved regressor "
            f"{', '.join(dict.fromkeys(absent)) or 'that a GLM needs'}."
        )
        raise refuse(
            cause,
            f"Check X and Convolve. The runs have: {', '.join(sorted(regressors)) or 'none'}.",
        )
    check_labels(model_contrasts(model, sorted(regressors)), "contrast")


def model_contrasts(model: StatsModel, regressors: list[str]) -> Contrasts:
    dummies = {name: {name: 1.0} for name in regressors if matches(name, model.dummies)}
    return dummies | model.contrasts


def as_fitted(
    model: StatsModel, regressors: list[str], contrasts: Contrasts, glm: GlmSettings
) -> dict[str, Any]:
    """What was fitted, as a stats model: wildcards expanded, and our defaults written in."""
    listed = [
        {"Name": name, "ConditionList": list(w), "Weights": list(w.values()), "Test": "t"}
        for name, w in contrasts.items()
    ]
    own = glm.model_dump(
        mode="json", exclude={"candidates", "contrasts", "task_confounds", "confounds"}
    )
    run = {
        "Level": "Run",
        "Name": "run",
        "GroupBy": ["run", "subject"],
        "Transformations": {
            "Transformer": "pybids-transforms-v1",
            "Instructions": list(model.transformations),
        },
        "Model": {
            "Type": "glm",
            "Description": (
                "Also fitted: physiology or CSF components, and a spike for each outlying volume."
            ),
            "X": [1, *regressors, *glm.confounds],
            "HRF": {"Variables": regressors, "Model": "spm"},
            "Options": {"HighPassFilterCutoffHz": 1 / glm.high_pass_s},
            "Software": {"voi7t": own},
        },
        "Contrasts": listed,
    }
    upper = [
        {
            "Level": level,
            "Name": level.lower(),
            "GroupBy": [*by, "contrast"],
            "Model": {"Type": "meta", "Description": how, "X": [1, *columns]},
            "DummyContrasts": {"Test": "t"},
        }
        for level, by, how, columns in (
            ("Subject", ["subject"], "Fixed effects.", ()),
            ("Dataset", [], "Mixed effects, with centred covariates.", model.covariates),
        )
    ]
    return {"Name": model.name, "BIDSModelVersion": "1.0.0", "Nodes": [run, *upper]}


def _transformed(model: StatsModel, events: pd.DataFrame, run_s: float) -> dict[str, Any]:
    # Our reader folds the case of column names; the model's own spelling is put back.
    words = re.findall(
        r"\w+", json.dumps([model.transformations, model.columns], ensure_ascii=False)
    )
    inputs = [str(step.get("Input")) for step in model.transformations]
    spelled = {column_name(w): w for w in reversed([*re.findall(r"\w+", " ".join(inputs)), *words])}
    ordered = events.sort_values("onset", kind="stable").fillna({"duration": 0})
    run = RunInfo({}, run_s, 1.0, None, int(run_s))
    variables = [
        SparseRunVariable(spelled.get(name, name), rows.copy(), run, "events")
        for name in ordered.columns.drop(["onset", "duration"])
        if (rows := ordered[["onset", "duration"]].assign(amplitude=ordered[name]).dropna()).size
    ]
    if not variables:
        return {}
    collection, manager = (
        BIDSRunVariableCollection(variables),
        TransformerManager(keep_history=False),
    )
    for step in model.transformations:
        try:
            with warnings.catch_warnings(action="ignore"):
                manager.transform(collection, [step])
        except Exception as error:  # pybids raises whatever pandas does.
            cause = (
                f"The stats model's {step['Name']} of {step.get('Input')} failed here: {error!r}."
            )
            raise refuse(
                cause, f"Check it against the variables: {', '.join(collection.variables)}."
            ) from None
    return collection.variables
