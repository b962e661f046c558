"""The evidence behind the group's imaging findings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from behaviour.common.page import Block, Plot, Section, Table
from behaviour.common.paired import ALPHA
from bids_app.atlas import Atlas
from bids_app.design.description import listed
from bids_app.design.trials import SAMPLES
from bids_app.group import columns
from bids_app.group.design import MEAN
from bids_app.group.regions.families import BRAIN
from bids_app.group.settings import GroupSettings
from bids_app.report import group_figures as figures
from bids_app.report.group_figures import MOST_CONTRASTS_SHOWN
from bids_app.report.imaging import Imaging
from bids_app.report.viewer import viewer

_MOST_CLUSTERS_LISTED = 40
_EFFECT_COLUMNS = ["roi", "contrast", "peak_percent", "estimate", "se", "df", "p", "p_fwe"]
#: The task whose original analyses stand beside ours, for those who replicate them.
_REPLICATED = "dots"
_ORIGINAL = "D'Ambrogio et al. (2026)"


def imaging_sections(
    imaging: Imaging, atlas: Atlas | None, settings: GroupSettings
) -> list[Section]:
    sections = {
        "Regions of interest": _rois(imaging, atlas),
        "Maps": _maps(imaging, atlas, settings),
        "Models of BOLD": _models(imaging, settings),
        "Patterns": _patterns(imaging),
        "Time courses": _timecourses(imaging),
        "Participants": _participants(imaging),
    }
    return [Section(title, list(blocks)) for title, blocks in sections.items()]


def _units(imaging: Imaging, table: pd.DataFrame) -> dict[str, str]:
    """By contrast, for as many of the table's as a figure can hold."""
    names = [name for name in imaging.contrasts if name in set(table.contrast)]
    return {name: imaging.contrasts[name].units for name in names[:MOST_CONTRASTS_SHOWN]}


def _rois(imaging: Imaging, atlas: Atlas | None) -> Iterator[Block]:
    results = imaging.results
    rows = imaging.of_featured(results.rois)
    if rows.empty:
        return
    units = _units(imaging, rows)
    drawn = rows[rows.contrast.isin(units)]
    caption = (
        f"Effects{' in unsmoothed data' if atlas else ''}, each contrast on its own axis. Lines "
        "are group effects, bars their 95% intervals, and dots people's own estimates. Stars mark "
        "a corrected p < 0.05, 0.01 and 0.001."
    )
    if len(drawn) < len(rows):
        caption += f" Only {len(units)} contrasts are drawn."
    figure = figures.roi_figure(drawn, imaging.of_featured(results.roi_people), units, atlas)
    yield Plot("rois", figure, caption, drawn, columns.ROIS)
    shown = rows[[*_EFFECT_COLUMNS, "n_subjects"]]
    caption = (
        "Every effect, in percent signal change. The peak is that of the response to one typical "
        "event, and the estimate is for sustained activity."
    )
    if imaging.glm.signals:
        caption += " A signal's is for one SD of it."
    if imaging.glm.couplings:
        caption += " A coupling's is for 1% in its seed."
    if atlas and imaging.paradigm.name == _REPLICATED:
        smoothed = imaging.of_featured(results.smoothed_rois).set_index(["roi", "contrast"])
        shown = shown.join(smoothed[["estimate_paper", "p_wald"]], on=["roi", "contrast"])
        caption += (
            f" The last two columns follow {_ORIGINAL}: smoothed data, which mix neighbouring "
            "nuclei, weights that favour bright voxels, and an uncorrected test that is too "
            "liberal."
        )
    yield Table(shown, caption, headings={"estimate_paper": "Voxel-wise estimate"})
    if len(terms := imaging.of_featured(results.covariate_rois)):
        caption = "Groups, covariates and sessions."
        if terms.f.notna().any():
            caption += " An F test has no estimate."
        yield Table(terms[["term", *_EFFECT_COLUMNS, "n_subjects"]], caption)
    if len(sessions := imaging.of_featured(results.session_rois)):
        units = _units(imaging, sessions)
        drawn = sessions[sessions.contrast.isin(units)]
        level = f"each level of {imaging.within.name}"
        caption = f"The effects at {level}, with their 95% intervals between people."
        yield Plot("sessions", figures.sessions_figure(drawn, units), caption, drawn, columns.ROIS)
        shown = sessions[["term", *_EFFECT_COLUMNS[:-1], "n_subjects"]]
        yield Table(shown, f"The tests of {level} by itself. p is not corrected.")
    if len(controls := imaging.of_featured(results.control_rois)):
        yield Table(
            controls[_EFFECT_COLUMNS[:-1]],
            "V4 is the fourth ventricle, which should show nothing. An effect in a region beside "
            "it is more convincing if it differs from V4's. p is not corrected.",
        )


def _maps(imaging: Imaging, atlas: Atlas | None, settings: GroupSettings) -> Iterator[Block]:
    if not (atlas and imaging.views):
        return
    yield Plot(
        "maps",
        figures.maps_figure(imaging.views, settings.cluster_z),
        "The group's z maps, each cut through its largest cluster, if it has any. Colour "
        f"fades below |z| = {settings.cluster_z:g}. Only outlined clusters survive correction. "
        "Pale tissue was not tested. Left is on the left.",
        imaging.of_featured(imaging.clusters),
        columns.CLUSTERS,
    )
    yield viewer({contrast: view.image for contrast, view in imaging.views.items()}, atlas)
    clusters = imaging.of_featured(imaging.clusters).drop(columns=["model", "n_voxels", "sign"])
    if clusters.empty:
        yield "No cluster is reported for this model."
        return
    shown = clusters.nlargest(_MOST_CLUSTERS_LISTED, "volume_mm3").sort_index()
    which = f"The {len(shown)} largest of {len(clusters)}" if len(shown) < len(clusters) else "The"
    yield Table(
        shown.drop(columns="term") if (shown.term == MEAN).all() else shown,
        f"{which} surviving clusters. Names that are not the study's own regions come from the "
        "AAL3 atlas (Rolls et al., 2020), and are a guide only.",
        headings={"rois": "Overlaps"},
    )


def _models(imaging: Imaging, settings: GroupSettings) -> Iterator[Block]:
    results, replicates = imaging.results, imaging.paradigm.name == _REPLICATED
    pairs = results.comparison.table
    if pairs.empty:
        return
    standings = []
    for region, rows in results.ranking.groupby("region", sort=False):
        standing = results.standings[str(region)]
        best = standing.best
        own = rows.set_index("model").loc[best]
        beaten = ", ".join(standing.beaten) or "none"
        held_out = rows.dropna(subset="held_out_r2").nlargest(1, "held_out_r2").model
        share = f"{own.n_best:g} of {own.n}"
        standings.append(
            (region, best, share, own.protected_exceedance, beaten, ", ".join(held_out))
        )
    names = ["region", "Leads", "Best in", "pxp", "Beats", "Best held out"]
    yield Table(
        pd.DataFrame(standings, columns=names),
        "The leader does best against its strongest rival, and need not be best in most people. It "
        "beats another at p < 0.05, corrected for regions and pairs of models. In the row brain, "
        f"all that was measured counts alike. The row {results.overall} has the findings' "
        "correction. The last column is the model that best predicts a run that was left out.",
    )
    brain = pairs[(pairs.region == BRAIN) & (replicates | (pairs.unit == "participant"))]
    if draws := results.comparison.draws.get(BRAIN):
        caption = (
            f"Each pair of models over all that was measured: {settings.n_bootstrap:,} bootstrap "
            "samples of the effect size across participants, with its 95% interval darker."
        )
        if replicates:
            caption += (
                f" Red follows {_ORIGINAL}: runs as independent, with no correction for bias."
            )
        figure = figures.comparison_figure(brain, draws)
        yield Plot("comparison", figure, caption, brain, columns.COMPARISON)
    keys = ["region", "model_a", "model_b"]
    shown = pairs[pairs.unit == "participant"][
        [*keys, "cohens_d", "ci_low", "ci_high", "p", "p_holm", "p_fwe"]
    ]
    caption = "Every pair in every region. A negative d means that model a fits better."
    if replicates:
        by_run = pairs[pairs.unit == "run"].set_index(keys)[["cohens_d", "p"]]
        shown = shown.join(by_run.add_suffix("_by_run"), on=keys)
        caption += f" The last two columns follow {_ORIGINAL}."
    yield Table(shown, caption, headings={"cohens_d_by_run": "d, by run", "p_by_run": "p, by run"})


def _patterns(imaging: Imaging) -> Iterator[Block]:
    rsa, example = imaging.results.rsa, imaging.example
    if rsa.empty:
        return
    replicates = imaging.paradigm.name == _REPLICATED
    patterns = max(example.patterns, key=lambda p: np.isfinite(p).sum(), default=np.empty((0, 0)))
    patterns = patterns[:, np.isfinite(patterns).all(axis=0)]
    described = zip(example.trial_values, example.trial_nominal.tolist(), strict=True)
    variables = dict(zip(example.trial_variables.tolist(), described, strict=True))
    for number, (variable, rows) in enumerate(rsa.groupby("variable", sort=False)):
        name = "the number of samples" if variable == SAMPLES else str(variable)
        if found := list(rows.roi[(rows.p_fwe < ALPHA) & (rows.tau > 0)]):
            yield f"Trials that are alike in {name} have more similar patterns in {listed(found)}."
        elif rows.p.notna().any():
            yield f"No region is shown to have more similar patterns in trials alike in {name}."
        runs = imaging.results.rsa_runs[imaging.results.rsa_runs.variable == variable]
        values, nominal = variables.get(variable, (np.empty(0), False))
        caption = (
            f"The rank correlation between trials' distances in pattern and in {name}, in masks of "
            "one size. Dots are people, lines their mean, and stars mark a corrected p < 0.05, "
            "0.01 and 0.001."
        )
        if figures.has_distances(patterns, values):
            caption += " The matrices are the distances in one run and region, as an example."
        if replicates:
            caption += f" With no control, as in {_ORIGINAL}, noise alone can give a τ."
        figure = figures.rsa_figure(rows, runs, (patterns, values, nominal), replicates)
        yield Plot(f"rsa{number or ''}", figure, caption, runs, columns.RSA_RUNS)
    uncontrolled = {"tau_paper": "τ, no control", "p_paper": "p, no control"}
    yield Table(
        rsa.drop(columns=["p_bonferroni", *([] if replicates else uncontrolled)]),
        "Wilcoxon tests across people. The correction is for these rows, which are not findings.",
        headings=uncontrolled,
    )


def _timecourses(imaging: Imaging) -> Iterator[Block]:
    curves = imaging.of_featured(imaging.results.timecourses).dropna(subset="effect")
    of_interest = [name for name, each in imaging.contrasts.items() if each.of_interest]
    if len(drawn := curves[curves.contrast.isin(of_interest[:MOST_CONTRASTS_SHOWN])]):
        caption = (
            "Each contrast around its events, with overlapping responses separated and no assumed "
            "shape: mean and standard error over people. A true response is flat before 0 s and "
            "peaks a few seconds later."
        )
        if others := list(curves.contrast[~curves.contrast.isin(drawn.contrast)].unique()):
            caption += f" Those of {listed(others)} are in the table of time courses."
        figure = figures.timecourse_figure(drawn)
        yield Plot("timecourses", figure, caption, drawn, columns.TIMECOURSES)
    if len(peaks := imaging.of_featured(imaging.results.peaks)):
        yield Table(
            peaks.drop(columns="model"),
            "Each curve's clearest point from 2 to 10 s, tested by sign flips that repeat the "
            "search. The correction is for these rows. They test the data above again, with no "
            "assumed shape, and are not among the findings.",
        )


def _participants(imaging: Imaging) -> Iterator[Block]:
    links = imaging.reports
    if imaging.excluded.empty:
        yield "No participant and no run was left out."
    else:
        caption = "Who was left out, and why. Rows with no run apply to all of a person's runs."
        yield Table(imaging.excluded, caption, links)
    # Regional series have no motion and no registration.
    quality = imaging.quality.dropna(axis=1, how="all").round(3)
    caption = "Each person, with a link to their report."
    if "registration_ratio" in quality:
        caption += " The registration ratio is their worst step's score over the group's median."
    regions = {name: name.removeprefix("coverage_") for name in quality if "coverage_" in name}
    whole = [name for name in regions if (quality[name] == 1).all()]
    if whole:
        caption += f" Every run covers all of {listed(regions[name] for name in whole)}."
    if len(whole) < len(regions):
        caption += " A region's column has the share of it that their worst run covers."
    quality = quality.drop(columns=whole)
    yield Table(quality, caption, links, regions)
