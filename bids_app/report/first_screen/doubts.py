"""What a reader should check before believing the findings."""

from collections.abc import Iterator

import pandas as pd

from behaviour.common.page import Concern, Notice, p_text
from behaviour.common.paired import ALPHA
from bids_app.design.description import listed
from bids_app.group.design import MEAN
from bids_app.report.imaging import Imaging

#: A point of a time course counts only with this t.
_CLEAR_T = 4
#: A curve is early if it has this share of its largest size by its event, and late if it has that
#: size so long after it.
_EARLY_SHARE, _LATE_S = 0.5, 10


def doubts(imaging: Imaging, found: pd.DataFrame) -> Iterator[Notice]:
    """`found` are the findings, with any `source` of a spill."""
    if imaging.outdated:
        yield Notice(imaging.outdated, concern=Concern.RESULT)
    curves = imaging.of_featured(imaging.results.timecourses)
    of_interest = [name for name, each in imaging.contrasts.items() if each.of_interest]
    timing = mistimed(curves, found[found.contrast.isin(of_interest)])
    for text in (*_in_the_ventricle(imaging, found), *_spills(found), *timing):
        yield Notice(text, concern=Concern.RESULT)
    yield from (Notice(note) for note in imaging.notes if note != imaging.outdated)
    whole = imaging.excluded[imaging.excluded.region.isna()].subject.unique()
    if len(whole):
        yield Notice(f"Left out of the imaging results: {', '.join(whole)}. See Participants.")
    if regions := list(imaging.results.uncovered.region.unique()):
        yield Notice(f"Some runs cover too little of: {', '.join(regions)}. See Participants.")


def named(contrast: str, term: str) -> str:
    return contrast if term == MEAN else f"{contrast} [{term}]"


def _spills(found: pd.DataFrame) -> Iterator[str]:
    for (roi, source), rows in found.groupby(["roi", "source"], sort=False):
        yield (
            f"The effect of {listed(map(named, rows.contrast, rows.term, strict=True))} in the "
            f"{roi} is under a third of that in the {source}, which it touches. Voxels that "
            "straddle the two can explain it."
        )


def mistimed(curves: pd.DataFrame, found: pd.DataFrame) -> Iterator[str]:
    """Findings whose time course suits another event better than their own."""
    if curves.empty:  # As for a run at rest, which has no events.
        return
    means = found[found.term == MEAN][["roi", "contrast"]]
    early: dict[str, list[str]] = {}
    late: dict[str, list[str]] = {}
    for (roi, contrast), curve in means.merge(curves).groupby(["roi", "contrast"], sort=False):
        size = curve.effect.abs()
        is_clear = size >= _CLEAR_T * curve.se
        if (is_clear & (size >= _EARLY_SHARE * size.max()) & (curve.lag_s <= 0)).any():
            early.setdefault(str(contrast), []).append(str(roi))
        elif (is_clear & (size == size.max()) & (curve.lag_s >= _LATE_S)).any():
            late.setdefault(str(contrast), []).append(str(roi))
    for contrast, rois in early.items():
        yield (
            f"The time course of {contrast} in the {listed(rois)} is already large when its event "
            "starts. The response may belong to an earlier event, which can even reverse the "
            "effect's sign. See Time courses."
        )
    for contrast, rois in late.items():
        yield (
            f"The time course of {contrast} in the {listed(rois)} is largest {_LATE_S} s or more "
            "after its event, which is too late for a response to it. Part of the effect may "
            "belong to a later event, such as a key press or an outcome, so model it there too. "
            "See Time courses."
        )


def _in_the_ventricle(imaging: Imaging, found: pd.DataFrame) -> Iterator[str]:
    controls = imaging.of_featured(imaging.results.control_rois).astype({"roi": str})
    own = controls[~controls.roi.str.contains("-")]
    if len(active := own[own.p * len(own) < ALPHA]):
        effects = (f"{row.contrast} (p = {p_text(row.p)})" for row in active.itertuples())
        yield (
            f"The fourth ventricle, which has no neurons, shows an effect of {listed(effects)}. "
            "Suspect physiological noise or motion in nearby nuclei too."
        )
    for roi, rows in found[found.term == MEAN].groupby("roi", sort=False):
        versus = controls[controls.roi.str.startswith(f"{roi}-") & (controls.p >= ALPHA)]
        if len(alike := rows.contrast[rows.contrast.isin(versus.contrast)]):
            yield (
                f"The effect of {listed(alike)} in the {roi} is not shown to differ from that in "
                "the fourth ventricle."
            )
