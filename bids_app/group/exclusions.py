"""Who is left out of the group analysis, and why."""

from collections.abc import Iterator

import pandas as pd

from behaviour.problems import ExitCode, refuse
from bids_app.group.columns import EXCLUSIONS
from bids_app.group.design import modelled_columns
from bids_app.group.settings import GroupSettings


def excluded_people(
    quality: pd.DataFrame, participants: pd.DataFrame, settings: GroupSettings
) -> pd.DataFrame:
    """A row for each reason to leave a person out of every imaging result.

    Both tables are indexed by participant label. `quality` has mean_fd_mm, outlier_fraction and
    registration_ratio; a figure that was not measured is NaN and excludes no one.
    """
    rows = [*_on_request(quality.index, settings), *_by_quality(quality, settings)]
    for name, values in modelled_columns(participants, settings).reindex(quality.index).items():
        lacking = values.index[values.isna()]
        rows += [{"subject": s, "reason": "missing covariate", "measure": name} for s in lacking]
    table = pd.DataFrame(rows, columns=list(EXCLUSIONS)).sort_values("subject", kind="stable")
    if table.subject.nunique() == len(quality):
        raise refuse(
            f"Everyone is excluded: {', '.join(table.reason.unique())}.",
            "Look at the participants' reports, and at the limits in the [group] settings.",
            code=ExitCode.NOTHING_SELECTED,
        )
    return table


def registration_ratios(stages: pd.DataFrame) -> pd.Series:
    """Each person's worst `score_after`, over the median of that `stage` across people.

    Scores depend on the scanner and sequence, so no absolute limit would suit every study.
    """
    scores = stages.groupby(["stage", "subject"]).score_after.min()
    medians = scores.groupby("stage").transform("median")
    return (scores / medians.where(medians > 0)).groupby("subject").min()


def uncovered_runs(coverage: pd.DataFrame, settings: GroupSettings) -> pd.DataFrame:
    """A row for each run that is left out of one region's results."""
    rows = coverage[~coverage.used].rename(columns={"coverage": "value"})
    limit = settings.min_roi_coverage
    return rows.assign(reason="coverage", measure="coverage", limit=limit)[list(EXCLUSIONS)]


def _on_request(subjects: pd.Index, settings: GroupSettings) -> Iterator[dict]:
    labels = dict.fromkeys(label.removeprefix("sub-") for label in settings.exclude)
    if unknown := [label for label in labels if label not in subjects]:
        raise refuse(
            f"[group] exclude names people who are not in the analysis: {', '.join(unknown)}.",
            f"Choose among: {', '.join(subjects)}.",
        )
    return ({"subject": label, "reason": "excluded in the study file"} for label in labels)


def _by_quality(quality: pd.DataFrame, settings: GroupSettings) -> Iterator[dict]:
    # The sign turns a lower limit into an upper one.
    limits = (
        ("motion", "mean_fd_mm", settings.max_mean_fd_mm, 1),
        ("motion", "outlier_fraction", settings.max_outlier_fraction, 1),
        ("registration", "registration_ratio", settings.min_registration_ratio, -1),
    )
    for reason, measure, limit, sign in limits:
        values = quality[measure]
        for subject, value in values[sign * values > sign * limit].items():
            row = {"subject": subject, "reason": reason}
            yield row | {"measure": measure, "value": value, "limit": limit}
