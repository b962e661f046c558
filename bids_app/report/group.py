"""The group report's imaging sections, with the answers first."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from behaviour.page import Block, Notice, Plot, Section, Table
from bids_app.atlas import Atlas
from bids_app.group.comparison import holm
from bids_app.group.design import MEAN
from bids_app.group.families import BRAIN
from bids_app.group.settings import GroupSettings
from bids_app.group.study import RegionResults
from bids_app.group.summary import RunSummary
from bids_app.report import group_figures as figures
from bids_app.report.group_figures import MOST_CONTRASTS_SHOWN
from bids_app.report.viewer import viewer

_ALPHA = 0.05
_MOST_CLUSTERS_LISTED = 40
_EFFECT_COLUMNS = ["roi", "contrast", "estimate", "se", "df", "p", "p_bonferroni"]


@dataclass(frozen=True)
class Featured:
    """The model whose effects the report shows. The tables on disk have every model's."""

    model: str
    reason: str


@dataclass(frozen=True)
class Imaging:
    reports: dict[str, str]  # participant label -> the address of their report
    quality: pd.DataFrame
    choices: Mapping[str, pd.DataFrame]  # the behavioural tables, if any
    featured: Featured
    results: RegionResults
    clusters: pd.DataFrame
    views: dict[str, figures.MapView]
    excluded: pd.DataFrame
    example: RunSummary
    notes: tuple[str, ...]

    def of_featured(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table.model == self.featured.model]


def feature_model(ranking: pd.DataFrame, choices: pd.DataFrame | None) -> Featured:
    """Behaviour decides where it can, so that no BOLD effect is selected for being large."""
    brain = ranking[ranking.region == BRAIN].sort_values("mean_rank", kind="stable")
    if len(brain) == 1:
        return Featured(brain.model.iloc[0], "the only candidate")
    if choices is not None:
        losses = choices[choices.model.isin(brain.model)].set_index("model").cv_loss.dropna()
        if len(losses) == len(brain):
            return Featured(str(losses.idxmin()), "which best predicts held-out choices")
    return Featured(brain.model.iloc[0], "which fits the brain's BOLD best")


def imaging_sections(imaging: Imaging, atlas: Atlas, settings: GroupSettings) -> list[Section]:
    sections = {
        "Findings": _findings(imaging),
        "Regions of interest": _rois(imaging, atlas),
        "Maps": _maps(imaging, atlas, settings),
        "Models of BOLD": _models(imaging.results, settings),
        "Patterns": _patterns(imaging),
        "Time courses": _timecourses(imaging),
        "Participants": _participants(imaging),
    }
    return [Section(title, list(blocks)) for title, blocks in sections.items()]


def _findings(imaging: Imaging) -> Iterator[Block]:
    results, featured = imaging.results, imaging.featured
    if "pairs" in imaging.choices and imaging.choices["behaviour"].cv_loss.notna().any():
        yield choices_sentence(imaging.choices["behaviour"], imaging.choices["pairs"])
    if results.ranking.model.nunique() > 1:
        yield _verdict_sentence(results)
    yield (
        f"Effects below are those of the model {featured.model}, {featured.reason}. They rest on "
        f"{imaging.quality.included.sum()} of {len(imaging.quality)} finished participants."
    )
    rows = imaging.of_featured(results.rois)
    encodes = [
        (roi, own.n_subjects.max(), _encodes(own)) for roi, own in rows.groupby("roi", sort=False)
    ]
    if encodes:
        yield Table(
            pd.DataFrame(encodes, columns=["region", "people", "encodes"]),
            "Effects in percent signal change. p is corrected for the regions of a family, but not "
            "for the number of contrasts. No detected effect is not evidence of none.",
        )
    yield from map(Notice, (*imaging.notes, *_warnings(imaging)))


def _encodes(rows: pd.DataFrame) -> str:
    if rows.estimate.isna().all():
        return "not covered"
    if rows.p.isna().all():
        return "not tested: " + "; ".join(
            f"{r.contrast} {r.estimate:+.2g}%" for r in rows.itertuples()
        )
    found = rows[rows.p_bonferroni < _ALPHA].itertuples()
    effects = [f"{r.contrast} {r.estimate:+.2g}% (p = {r.p_bonferroni:.2g})" for r in found]
    return "; ".join(effects) or "no effect detected"


def _warnings(imaging: Imaging) -> Iterator[str]:
    whole = imaging.excluded[imaging.excluded.region.isna()].subject.unique()
    if len(whole):
        yield f"Left out of the imaging results: {', '.join(whole)}. See Participants."
    if regions := list(imaging.results.uncovered.region.unique()):
        yield f"Some runs cover too little of: {', '.join(regions)}. See Participants."
    controls = imaging.of_featured(imaging.results.control_rois)
    controls = controls.astype({"roi": str})
    own = controls[~controls.roi.str.contains("-")]
    for row in own[own.p * len(own) < _ALPHA].itertuples():
        yield (
            f"{row.contrast} has an effect in the fourth ventricle (p = {row.p:.2g}), which has no "
            "neurons. Suspect physiological noise or motion in nearby nuclei too."
        )
    rois = imaging.of_featured(imaging.results.rois)
    for row in rois[rois.p_bonferroni < _ALPHA].itertuples():
        versus = controls[controls.roi.str.startswith(f"{row.roi}-")]
        if (versus.p[versus.contrast == row.contrast] >= _ALPHA).any():
            yield f"{row.contrast} in {row.roi} does not differ from that in the fourth ventricle."


def _standing(results: RegionResults, region: str) -> tuple[str, dict[str, float]]:
    """The model with the best mean rank, and its corrected p against each rival that it leads."""
    ranks = results.ranking[results.ranking.region == region]
    best = ranks.sort_values("mean_rank", kind="stable").model.iloc[0]
    pairs = results.comparison.table
    leads = {}
    for row in pairs[(pairs.region == region) & (pairs.unit == "participant")].to_dict("records"):
        order = (row["model_a"], row["model_b"])
        ahead, behind = order[::-1] if row["cohens_d"] > 0 else order
        if ahead == best:
            leads[behind] = row["p_holm"]
    return best, leads


def _verdict_sentence(results: RegionResults) -> str:
    best, leads = _standing(results, BRAIN)
    ranks = results.ranking[results.ranking.region == BRAIN].set_index("model")
    sentence = (
        f"Across the brain, {best} ranks first in fitting BOLD, and is the best model in "
        f"{ranks.n_best[best]:g} of {ranks.n[best]} people."
    )
    return sentence + _whom_it_beats(leads, ranks.index.drop(best))


def choices_sentence(models: pd.DataFrame, pairs: pd.DataFrame) -> str:
    """From the behavioural comparison, and its tests of every pair of models."""
    best = models.set_index("model").cv_loss.idxmin()
    leads = {}
    for row in pairs.assign(p=holm(pairs.p_wilcoxon)).to_dict("records"):
        order = (row["model"], row["baseline"])
        ahead, behind = order[::-1] if row["median_difference"] > 0 else order
        if ahead == best:
            leads[behind] = row["p"]
    sentence = f"In behaviour, {best} predicts held-out choices best."
    return sentence + _whom_it_beats(leads, models.model[models.model != best])


def _whom_it_beats(leads: Mapping[str, float], rivals: Iterable[str]) -> str:
    if np.isnan(list(leads.values())).all():
        return ""
    beaten = [f"{model} (p = {p:.2g})" for model, p in leads.items() if p < _ALPHA]
    others = [model for model in rivals if not leads.get(model, 1) < _ALPHA]
    wins = f" It fits better than {_listed(beaten, 'and')}, corrected for all pairs."
    ties = f" It is not shown to be better than {_listed(others, 'or')}."
    return wins * bool(beaten) + ties * bool(others)


def _listed(items: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _drawn(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.contrast.isin(table.contrast.unique()[:MOST_CONTRASTS_SHOWN])]


def _rois(imaging: Imaging, atlas: Atlas) -> Iterator[Block]:
    results = imaging.results
    rows = imaging.of_featured(results.rois)
    if rows.empty:
        return
    yield Plot(
        "rois",
        figures.roi_figure(_drawn(rows), imaging.of_featured(results.roi_people), atlas),
        "As the paper's Fig. 6c, from unsmoothed data. Lines are group effects, bars their 95% "
        "intervals, and dots people's estimates, which the model shrinks towards the group. Stars "
        f"mark corrected p < 0.05, 0.01, 0.001. Up to {MOST_CONTRASTS_SHOWN} contrasts are shown.",
    )
    smoothed = imaging.of_featured(results.smoothed_rois).set_index(["roi", "contrast"])
    paper = smoothed[["estimate", "p_wald"]].add_prefix("paper_")
    yield Table(
        rows[[*_EFFECT_COLUMNS, "n_subjects"]].join(paper, on=["roi", "contrast"]),
        "The last two columns follow the paper: smoothed data, which mix neighbouring nuclei, and "
        "an uncorrected Wald test, which is too liberal.",
    )
    if len(terms := imaging.of_featured(results.covariate_rois)):
        yield Table(terms[["term", *_EFFECT_COLUMNS]], "Groups and covariates.")
    if len(controls := imaging.of_featured(results.control_rois)):
        yield Table(
            controls[_EFFECT_COLUMNS[:-1]],
            "V4 is the fourth ventricle, which should show nothing. An effect in the LC or DRN, "
            "which line it, is more convincing if it differs from V4's. p is not corrected.",
        )


def _maps(imaging: Imaging, atlas: Atlas, settings: GroupSettings) -> Iterator[Block]:
    if not imaging.views:
        return
    yield Plot(
        "maps",
        figures.maps_figure(imaging.views, settings.cluster_z),
        "As the paper's Fig. 6a and b, cut through each map's largest cluster, if any. Colour "
        f"fades below |z| = {settings.cluster_z:g}. Only outlined clusters survive correction at "
        f"p ≤ {settings.cluster_p:g}. Pale tissue was not tested. Left is on the left.",
    )
    yield viewer({contrast: view.image for contrast, view in imaging.views.items()}, atlas)
    clusters = imaging.of_featured(imaging.clusters).drop(columns=["model", "n_voxels", "sign"])
    if clusters.empty:
        yield "No cluster is reported for this model."
        return
    shown = clusters.nlargest(_MOST_CLUSTERS_LISTED, "volume_mm3").sort_index()
    yield Table(
        shown.drop(columns="term") if (shown.term == MEAN).all() else shown,
        f"The {len(shown)} largest of {len(clusters)} surviving clusters. Names that are not the "
        "study's own ROIs come from the AAL3 atlas (Rolls et al., 2020), and are a guide only.",
    )


def _models(results: RegionResults, settings: GroupSettings) -> Iterator[Block]:
    pairs = results.comparison.table
    if pairs.empty:
        return
    standings = []
    for region, rows in results.ranking.groupby("region", sort=False):
        best, leads = _standing(results, str(region))
        own = rows.set_index("model").loc[best]
        beaten = ", ".join(model for model, p in leads.items() if p < _ALPHA) or "none"
        held_out = rows.dropna(subset="held_out_r2").nlargest(1, "held_out_r2").model
        share = f"{own.n_best:g} of {own.n}"
        standings.append(
            (region, best, share, own.protected_exceedance, beaten, ", ".join(held_out))
        )
    names = ["region", "ranks first", "best in", "protected exceedance", "beats", "best held out"]
    yield Table(
        pd.DataFrame(standings, columns=names),
        "A model beats another at p < 0.05, corrected for regions and pairs, which takes at least "
        "11 people in a family of five nuclei with four models. The last column is the model that "
        "best predicts the ROI's time series in a run left out.",
    )
    brain = pairs[pairs.region == BRAIN]
    if draws := results.comparison.draws.get(BRAIN):
        yield Plot(
            "comparison",
            figures.comparison_figure(brain, draws),
            f"As the paper's Extended Data Fig. 7: {settings.n_bootstrap:,} bootstrap samples of "
            "the effect size across the brain. Grey: by participant, with its 95% interval. Red: "
            "the paper's variant, with runs as independent and no correction for bias.",
        )
    keys = ["region", "model_a", "model_b"]
    paper = pairs[pairs.unit == "run"].set_index(keys)[["cohens_d", "p"]].add_prefix("paper_")
    ours = pairs[pairs.unit == "participant"][
        [*keys, "cohens_d", "ci_low", "ci_high", "p", "p_holm"]
    ]
    yield Table(ours.join(paper, on=keys), "A negative d means that model_a fits better.")


def _patterns(imaging: Imaging) -> Iterator[Block]:
    rsa, example = imaging.results.rsa, imaging.example
    if rsa.empty:
        return
    found = ", ".join(rsa.roi[(rsa.p_bonferroni < _ALPHA) & (rsa.tau > 0)]) or "none of the ROIs"
    if rsa.p.notna().any():
        yield f"Patterns covary with sampling duration in {found}."
    patterns = max(example.patterns, key=lambda p: np.isfinite(p).sum(), default=np.empty((0, 0)))
    yield Plot(
        "rsa",
        figures.rsa_figure(
            rsa,
            imaging.results.rsa_runs,
            patterns[:, np.isfinite(patterns).all(axis=0)],
            example.trial_samples,
        ),
        "As the paper's Extended Data Fig. 8. Left: one run's distances between trials. Right: "
        "their rank correlation in each run (small dots) and its mean, in masks of one size. "
        "Without the control, noise alone can give a τ.",
    )
    yield Table(rsa, "Wilcoxon tests across people.")


def _timecourses(imaging: Imaging) -> Iterator[Block]:
    curves = imaging.of_featured(imaging.results.timecourses).dropna(subset="effect")
    if len(curves):
        yield Plot(
            "timecourses",
            figures.timecourse_figure(_drawn(curves)),
            "Each contrast around its events, with overlapping responses separated and no assumed "
            "shape: mean and standard error over people. A true response is flat before 0 s and "
            "peaks near 5 s. These curves describe the data above again; they are not a new test.",
        )


def _participants(imaging: Imaging) -> Iterator[Block]:
    links = imaging.reports
    if imaging.excluded.empty:
        yield "No participant and no run was left out."
    else:
        caption = "Who was left out, and why. Rows with no run apply to all of a person's runs."
        yield Table(imaging.excluded, caption, links)
    yield Table(
        imaging.quality.rename(columns=lambda name: name.removeprefix("coverage_")).round(3),
        "Each person's quality, with a link to their report. registration_ratio is their worst "
        "step's score over the group's median. Each ROI has the share that their worst run covers.",
        links,
    )
