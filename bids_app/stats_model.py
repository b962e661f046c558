"""A BIDS Stats Model, reduced to what voi7t can fit. Anything else is refused by name."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import Any

from bsmschema import models as schema
from pydantic import BaseModel, ConfigDict, ValidationError

from behaviour.problems import ExitCode, InputError, Problem

_SPARSE_TRANSFORMATIONS = (
    "And", "Assign", "Convolve", "Copy", "Delete", "Demean", "DropNA", "Factor", "Filter", "Not",
    "Or", "Orthogonalize", "Product", "Rename", "Replace", "Scale", "Select", "Split", "Sum",
    "Threshold",
)  # fmt: skip
_GROUP_BY = {
    "Run": ({"run", "subject"}, {"session", "task"}),
    "Subject": ({"subject", "contrast"}, {"task"}),
    "Dataset": ({"contrast"}, {"task"}),
}
# pybids hands a Filter's query to pandas, which would run it: only comparisons get through.
_OPERAND = r"""(?:[A-Za-z][A-Za-z0-9_]*|-?\d+(?:\.\d+)?|'[\w .-]*'|"[\w .-]*")"""
_COMPARISON = rf"{_OPERAND} *(?:[<>=!]=|[<>]) *{_OPERAND}"
_QUERY = re.compile(rf" *{_COMPARISON}(?: +(?:and|or|&|\|) +{_COMPARISON})* *")


class StatsModel(BaseModel):
    """`columns` is the run node's X without the intercept; it may hold wildcards."""

    model_config = ConfigDict(frozen=True)

    name: str
    inputs: dict[str, tuple[str, ...]]
    transformations: tuple[dict[str, Any], ...]
    convolved: tuple[str, ...]
    columns: tuple[str, ...]
    contrasts: dict[str, dict[str, float]]
    #: Patterns of the regressors that are contrasts by themselves.
    dummies: tuple[str, ...]
    high_pass_s: float | None
    covariates: tuple[str, ...]
    #: Whether a node asks for several tasks to be taken together.
    pools_tasks: bool

    @property
    def confounds(self) -> tuple[str, ...]:
        """The columns that name no convolved variable, with a wildcard on either side."""
        return tuple(
            column
            for column in self.columns
            if not any(
                matches(column, [name]) or matches(name, [column]) for name in self.convolved
            )
        )


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def parse_stats_model(content: dict[str, Any]) -> StatsModel:
    content = _with_lists(content)
    try:
        model = schema.BIDSStatsModel.model_validate(content, extra="forbid")
    except ValidationError as error:
        causes = (f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}." for e in error.errors())
        remedy = "Correct it by the BIDS Stats Models specification."
        raise InputError(*(Problem(c, remedy, code=ExitCode.USAGE) for c in causes)) from None
    if features := list(_unsupported(model)):
        remedy = "Take it out. The manual's page on your own study lists what is supported."
        raise InputError(
            *(Problem(f"Not supported: {f}.", remedy, code=ExitCode.USAGE) for f in features)
        )
    run, last = model.Nodes[0], model.Nodes[-1]
    cutoff_hz = run.Model.Options and run.Model.Options.HighPassFilterCutoffHz
    dummies = (run.DummyContrasts.Contrasts or ["*"]) if run.DummyContrasts else []
    return StatsModel(
        name=model.Name,
        inputs={key: tuple(map(str, values)) for key, values in (model.Input or {}).items()},
        transformations=tuple(t for t in _instructions(run) if t["Name"] != "Convolve"),
        convolved=_convolved(run),
        columns=_named(run.Model.X),
        contrasts={c.Name: _weights(c) for c in run.Contrasts or ()},
        dummies=_named(dummies),
        high_pass_s=1 / cutoff_hz if cutoff_hz else None,
        covariates=_named(last.Model.X) if last.Level == "Dataset" else (),
        pools_tasks=any("task" not in node.GroupBy for node in model.Nodes[1:]),
    )


def _with_lists(content: dict[str, Any]) -> dict[str, Any]:
    """The specification's own examples write `"task": "a"` for `["a"]`."""
    given = content.get("Input")
    if not isinstance(given, dict):
        return content
    return content | {"Input": {key: listed(value) for key, value in given.items()}}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _named(variables: Sequence[Any]) -> tuple[str, ...]:
    return tuple(name for name in variables if name not in (1, "intercept"))


def _instructions(node: schema.Node) -> list[Any]:
    return node.Transformations.Instructions if node.Transformations else []


def _convolved(node: schema.Node) -> tuple[str, ...]:
    steps = [step for step in _instructions(node) if step["Name"] == "Convolve"]
    by_step = [str(name) for step in steps for name in listed(step.get("Input", []))]
    return (*by_step, *(node.Model.HRF.Variables if node.Model.HRF else ()))


def _weights(contrast: schema.Contrast) -> dict[str, float]:
    pairs = zip(contrast.ConditionList, contrast.Weights, strict=True)
    return {str(name): float(Fraction(str(weight))) for name, weight in pairs}


def _unsupported(model: schema.BIDSStatsModel) -> Iterator[str]:
    yield from (
        f"Input `{key}`" for key in model.Input or () if key not in ("subject", "session", "task")
    )
    levels = [node.Level for node in model.Nodes]
    if levels not in (["Run"], ["Run", "Subject"], ["Run", "Dataset"], list(_GROUP_BY)):
        yield f"nodes {', '.join(levels)} (one each of Run, Subject and Dataset, in that order, is)"
        return
    chain = [(a.Name, b.Name) for a, b in zip(model.Nodes, model.Nodes[1:], strict=False)]
    if model.Edges and [(edge.Source, edge.Destination) for edge in model.Edges] != chain:
        yield "Edges other than from each node to the next"
    yield from ("a Filter on an edge" for edge in model.Edges or () if edge.Filter)
    for node in model.Nodes:
        specific = _in_run_node(node) if node.Level == "Run" else _in_upper_node(node)
        yield from (
            f"{feature}, in the node `{node.Name}`" for feature in (*_in_any_node(node), *specific)
        )


def _in_any_node(node: schema.Node) -> Iterator[str]:
    required, optional = _GROUP_BY[node.Level]
    if not required <= set(node.GroupBy) <= required | optional:
        yield f"GroupBy other than {' and '.join(sorted(required))}"
    if node.Model.Formula:
        yield "Formula"
    if len(_named(node.Model.X)) == len(node.Model.X):
        yield "an X without the intercept, 1"
    options = node.Model.Options.model_dump(exclude_none=True) if node.Model.Options else {}
    allowed = {"Description", *(["HighPassFilterCutoffHz"] if node.Level == "Run" else [])}
    yield from (f"the option {name}" for name in options if name not in allowed)
    if not 0 < options.get("HighPassFilterCutoffHz", 0.01) <= 0.1:
        yield "a HighPassFilterCutoffHz outside 0 to 0.1"
    tests = [c.Test for c in (*(node.Contrasts or ()), node.DummyContrasts) if c]
    yield from ("F tests" for _ in {"F"} & set(tests))
    if not all(isinstance(step, dict) and "Name" in step for step in _instructions(node)):
        yield "a transformation without a Name"


def _in_run_node(node: schema.Node) -> Iterator[str]:
    if node.Model.Type != "glm":
        yield f"the Type {node.Model.Type}"
    if (hrf := node.Model.HRF) and (hrf.Model.lower() != "spm" or hrf.Parameters):
        yield f"the HRF `{hrf.Model}`, or its Parameters (spm is)"
    if not (node.Contrasts or node.DummyContrasts):
        yield "a model with no contrast"
    for contrast in node.Contrasts or ():
        try:
            _weights(contrast)
        except (TypeError, ValueError, ZeroDivisionError):
            yield f"Weights of `{contrast.Name}` other than one number for each condition"
    convolving = False
    for step in (s for s in _instructions(node) if isinstance(s, dict) and "Name" in s):
        yield from _in_transformation(step, convolving)
        convolving |= step["Name"] == "Convolve"


def _in_transformation(step: dict[str, Any], after_convolving: bool) -> Iterator[str]:
    name, keys = step["Name"], {key.lower(): value for key, value in step.items()}
    if name not in _SPARSE_TRANSFORMATIONS or keys.get("dense"):
        yield f"the transformation {name}{' on dense variables' * bool(keys.get('dense'))}"
    elif name == "Convolve":
        if str(keys.get("model", "spm")).lower() != "spm":
            yield f"Convolve with the model `{keys['model']}` (spm is)"
        plain = ("name", "input", "model", "description")
        yield from (
            f"Convolve with {key}" for key in step if key.lower() not in plain and step[key]
        )
    elif after_convolving:
        yield f"{name} after Convolve"
    elif name == "Factor" and (keys.get("constraint", "none") != "none" or "reflevel" in keys):
        yield "Factor with a Constraint or RefLevel"
    elif name == "Filter" and not _QUERY.fullmatch(str(keys.get("query"))):
        yield "a Filter Query other than comparisons joined by `and` or `or`"
    elif name == "Split" and not all(
        re.fullmatch(r"[A-Za-z][\w.]*", str(by)) for by in listed(keys.get("by"))
    ):
        yield "Split By other than plain column names"


def _in_upper_node(node: schema.Node) -> Iterator[str]:
    names = [step.get("Name") for step in _instructions(node) if isinstance(step, dict)]
    # Covariates are always centred.
    yield from (f"the transformation {name}" for name in names if name != "Demean")
    if node.Level == "Subject" and (node.Model.Type != "meta" or _named(node.Model.X)):
        yield "a model other than the Type meta with X = [1]"
    if node.DummyContrasts and {*(node.DummyContrasts.Contrasts or node.Model.X)} != {
        *node.Model.X
    }:
        yield "DummyContrasts of only some columns"
    yield from ("an HRF" for _ in filter(None, [node.Model.HRF]))
    for contrast in node.Contrasts or ():
        if contrast.Weights != [1]:
            yield f"the contrast `{contrast.Name}`, which is not of one column with the weight 1"
