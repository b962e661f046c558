"""Each event's weight in each regressor, over all of a person's runs.

Tables here are indexed by run and row, and have `onset`, `duration` and `weight`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour.common.columns import labels
from behaviour.events import Events
from bids_app.design.responses import IMPULSE_AREA_S

_TIMING = ["onset", "duration"]
#: The names that `gap_regressors` gives. The first group is the type of event.
GAP_NAME = re.compile(r"(.+) missing(?: \d+)?")


@dataclass(frozen=True)
class Shared:
    """A regressor that all candidates have. `confound` is as in `Events`.

    `sd` is that of a modulator's values before they were scaled.
    """

    table: pd.DataFrame
    modulated: bool
    confound: bool
    sd: float = 1.0


def prepared(events: pd.DataFrame) -> pd.DataFrame:
    """One run's events as a paradigm gets them: in time order, and each with a duration."""
    ordered = events.sort_values("onset", kind="stable")
    return ordered.assign(duration=durations_s(ordered))


def durations_s(events: pd.DataFrame) -> pd.Series:
    """One run's durations, with 0 for an impulse.

    An impulse counts as much as 1 s, which would outweigh brief events of its type and vanish among
    long ones. So where most have a duration, n/a takes their median, and so does 0 if that is less.
    """
    given, kinds = events["duration"].astype(float), labels(events, "trial_type", "").to_numpy()
    lasting = given > 0
    usual = given.where(lasting).groupby(kinds).transform("median")
    usual = usual.where(lasting.groupby(kinds).transform("mean") > 0.5, 0.0)
    return given.mask(given.isna() | ((given == 0) & (usual < IMPULSE_AREA_S)), usual)


def over_runs(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, keys=range(len(tables)))


def weighted(rows: pd.DataFrame, weights: pd.Series | float) -> pd.DataFrame:
    """The events of `rows` that have a weight."""
    if isinstance(weights, pd.Series):
        weights = weights.reindex(rows.index)
    return rows[_TIMING].astype(float).assign(weight=weights).dropna(subset="weight")


def standardise(values: pd.DataFrame, together: Iterable[Sequence[str]] = ()) -> pd.DataFrame:
    """Centre and scale each column. A constant becomes zero, which no contrast can estimate.

    The columns in each of `together` share the root of their mean variance.
    """
    centred = values - values.mean()
    variances = values.var(ddof=0)
    constant = ~(variances > 1e-20 * values.mean() ** 2)
    for names in map(list, together):
        if set(names) <= set(values):
            variances[names] = variances[names].mean()
    return centred / np.sqrt(variances).mask(constant, np.inf)


def shared_regressors(runs: Sequence[Mapping[str, Events]]) -> dict[str, Shared]:
    """A paradigm's regressors of each run, joined, with their values scaled over all runs."""
    shared = {}
    for name in _names_in_order(runs):
        parts = {number: run[name] for number, run in enumerate(runs) if name in run}
        table = pd.concat(
            {
                number: weighted(
                    part.rows, 1.0 if part.values is None else part.values.astype(float)
                )
                for number, part in parts.items()
            }
        )
        first = next(iter(parts.values()))
        sd = float(table["weight"].std(ddof=0))
        if first.values is not None:
            table["weight"] = standardise(table[["weight"]])["weight"]
        shared[name] = Shared(table, first.values is not None, first.confound, sd)
    return shared


def _names_in_order(runs: Sequence[Mapping[str, Events]]) -> list[str]:
    """The order of the run that has most, so that one which lacks a condition does not set it."""
    return list(dict.fromkeys(name for run in sorted(runs, key=len, reverse=True) for name in run))


def gap_regressors(
    rows: pd.DataFrame, types: pd.Series, modulators: Iterable[pd.DataFrame]
) -> dict[str, Shared]:
    """Marks on the events that lack a value which others of their type have, as when missed.

    A mark is centred within its type and run, so the type's own regressor still stands for all of
    its events. Only a gap that every candidate has is marked: otherwise one candidate would alter
    the others' designs, or win by a regressor that they lack.
    """
    missing = [values.isna().to_numpy() for values in modulators]
    marks = {}
    for name, positions in types.groupby(types.to_numpy()).indices.items():
        gaps = [
            {gap.tobytes() for gap in each[positions].T if 0 < gap.sum() < len(gap)}
            for each in missing
        ]
        own = rows.iloc[positions]
        for number, gap in enumerate(sorted(set.intersection(*gaps)), start=1):
            mark = pd.Series(np.frombuffer(gap, bool), own.index, float)
            table = weighted(own, mark - mark.groupby(level=0).transform("mean"))
            label = f"{name} missing" if number == 1 else f"{name} missing {number}"
            marks[label] = Shared(table, modulated=True, confound=True)
    return marks


def combination(
    target: pd.DataFrame, tables: Mapping[str, pd.DataFrame]
) -> dict[str, float] | None:
    """The weights with which those `tables` that have the target's events add up to it, if any."""
    timing = target[_TIMING].to_numpy()
    alike = {
        name: table["weight"]
        for name, table in tables.items()
        if len(table) == len(timing) and np.array_equal(table[_TIMING], timing)
    }
    wanted = target["weight"].to_numpy()
    # With as many columns as events, anything is a combination.
    if not alike or len(wanted) <= len(alike) + 1 or not wanted.any():
        return None
    columns = np.column_stack(list(alike.values()))
    weights = np.linalg.lstsq(columns, wanted)[0]
    if np.linalg.norm(wanted - columns @ weights) > 1e-3 * np.linalg.norm(wanted):
        return None
    return dict(zip(alike, weights.tolist(), strict=True))
