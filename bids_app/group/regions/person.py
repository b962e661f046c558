"""One person's runs, reduced to what the group's ROI statistics need."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import linalg

from bids_app.design.across_runs import is_part, whole_of, wholes
from bids_app.group.comparison.prediction import held_out_r2
from bids_app.group.fixed import fixed_effects, measured, weighted_sum
from bids_app.group.regions.peaks import contrast_peaks, events_by_owner
from bids_app.group.regions.roi_model import Cells
from bids_app.group.regions.rsa import similarity
from bids_app.group.regions.summary import REGIONAL, SMOOTHED, RunSummary
from bids_app.group.regions.timecourses import CurveDesign, Evidence, curve


@dataclass(frozen=True)
class PersonResults:
    """Each table has a `subject` column. Only `coverage` has runs that cover too little."""

    subject: str
    cells: dict[tuple[int, str, str, str], Cells]  # by kind, model, region and contrast
    peaks: dict[tuple[str, str], np.ndarray]  # see `contrast_peaks`
    coverage: pd.DataFrame  # run region coverage used
    mse: pd.DataFrame  # run dof, and the first level's columns
    prediction: pd.DataFrame  # region model r2
    rsa: pd.DataFrame  # run roi variable n_trials n_voxels tau tau_paper, with NaN for too little
    timecourses: pd.DataFrame  # model roi contrast lag_s effect variance
    #: For each session, or other level within people: its own unsmoothed `cells`.
    levels: dict[str, dict[tuple[int, str, str, str], Cells]] = field(default_factory=dict)
    #: The (coupling, region) pairs in which the region is the seed, or mostly its voxels.
    seeds: frozenset[tuple[str, str]] = frozenset()
    #: By region, where several responses were fitted: the log-likelihood of each, over all runs.
    #: The `REGIONAL` cells then have a column for each.
    response_evidence: dict[str, np.ndarray] = field(default_factory=dict)


def reduce_person(
    subject: str,
    runs: Mapping[str, RunSummary],
    mse: Mapping[str, pd.DataFrame],
    min_coverage: float,
    lags_s: np.ndarray,
    level_of: Mapping[str, str] | None = None,
) -> PersonResults:
    """`runs`, `mse` and each run's level within people are keyed by the runs' labels."""
    coverage = pd.DataFrame(
        [(label, *item) for label, run in runs.items() for item in run.coverage().items()],
        columns=["run", "region", "coverage"],
    )
    coverage["used"] = coverage.coverage >= min_coverage
    covering = {
        str(region): {label: runs[label] for label in rows.run}
        for region, rows in coverage[coverage.used].groupby("region", sort=False)
    }
    errors = pd.concat(
        table[~table.region.isin(coverage.region[~coverage.used & (coverage.run == label)])].assign(
            run=label, dof=float(runs[label].dof)
        )
        for label, table in mse.items()
    ).dropna(subset="mse_adjusted")
    tables = {
        "coverage": coverage,
        "mse": errors,
        "prediction": pd.DataFrame(_predictions(covering), columns=["region", "model", "r2"]),
        "rsa": pd.DataFrame(
            _similarities(covering),
            columns=["run", "roi", "variable", "n_trials", "n_voxels", "tau", "tau_paper"],
        ),
        "timecourses": pd.DataFrame(
            _timecourses(covering, lags_s),
            columns=["model", "roi", "contrast", "lag_s", "effect", "variance"],
        ),
    }
    return PersonResults(
        subject,
        dict(_cells(covering)),
        contrast_peaks(list(runs.values())),
        **{name: table.assign(subject=subject) for name, table in tables.items()},
        levels=_by_level(covering, level_of or {}),
        seeds=frozenset((whole_of(c), r) for run in runs.values() for c, r in run.seeds.tolist()),
        response_evidence=dict(_response_evidence(covering)),
    )


_Covering = Mapping[str, Mapping[str, RunSummary]]  # region -> the runs that cover enough of it


def _cells(covering: _Covering) -> Iterator[tuple[tuple[int, str, str, str], Cells]]:
    for region, runs in covering.items():
        rows: dict[tuple[str, str], list[tuple[np.ndarray, np.ndarray]]] = {}
        regional: dict[tuple[str, str], list[np.ndarray | None]] = {}
        for label, run in runs.items():
            span = run.spans[region]
            for k, name in enumerate(run.map_names):
                seed = run.seed_regions(name[1])
                if seed and (region in seed or label not in covering.get(seed[0], ())):
                    continue
                rows.setdefault(name, []).append((run.effect[:, k, span], run.variance[:, k, span]))
                regional.setdefault(name, []).append(run.regional_fit(k, region))
        for (model, contrast), parts in wholes(rows).items():
            # Runs x (effect, variance) x smoothing x voxels, with smoothing brought to the front.
            by_part = [np.transpose(rows[part], (2, 1, 0, 3)) for part in parts]
            for smoothing, own in enumerate(zip(*by_part, strict=True)):
                if (cells := person_cells(*_summed(own))).n_rows:
                    yield (smoothing, model, region, contrast), cells
            if all(each is not None for part in parts for each in regional[part]):
                by_part = [np.array(regional[part]).swapaxes(0, 1) for part in parts]
                yield (REGIONAL, model, region, contrast), person_cells(*_summed(by_part))


def _response_evidence(covering: _Covering) -> Iterator[tuple[str, np.ndarray]]:
    for region, runs in covering.items():
        if by_run := [
            run.response_evidence[run.regions.tolist().index(region)]
            for run in runs.values()
            if run.response_evidence.shape[1] > 1
        ]:
            yield region, np.sum(by_run, axis=0)


def _summed(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """From each part's (effect, variance) x runs x voxels. Several parts make a single run."""
    if len(parts) == 1:
        return parts[0][0], parts[0][1]
    combined = (fixed_effects(zip(*part, strict=True)) for part in parts)
    effect, variance = weighted_sum([1.0] * len(parts), ((e.effect, e.variance) for e in combined))
    return effect[None], variance[None]


def _by_level(covering: _Covering, level_of: Mapping[str, str]) -> dict[str, dict]:
    levels = {}
    for level in {level_of[run] for runs in covering.values() for run in runs if run in level_of}:
        own = {
            region: {label: run for label, run in runs.items() if level_of.get(label) == level}
            for region, runs in covering.items()
        }
        levels[level] = {key: cells for key, cells in _cells(own) if key[0] != SMOOTHED}
    return levels


def person_cells(effect: np.ndarray, variance: np.ndarray) -> Cells:
    """One subject's row of cells, from runs x voxels. Single precision halves a study's memory."""
    present = measured(effect, variance)
    weight = np.divide(1, variance, out=np.zeros(variance.shape), where=present)
    effect = np.where(present, effect, 0)
    total, weighted = weight.sum(axis=0), (weight * effect).sum(axis=0)
    scatter = np.vdot(weight, (effect - weighted / np.where(total > 0, total, 1)) ** 2)
    sums = np.array([[total], [weighted]], np.float32)
    return Cells(sums[0], sums[1], float(scatter), int(present.sum()))


def _with_series(region: str, runs: Mapping[str, RunSummary]) -> dict[str, int]:
    """The region's row in each run that has a time series for it."""
    rows = {label: run.regions.tolist().index(region) for label, run in runs.items()}
    return {label: k for label, k in rows.items() if np.isfinite(runs[label].whitened[k]).all()}


def _all_regressors(runs: Mapping[str, RunSummary]) -> list[str]:
    return list(dict.fromkeys(name for run in runs.values() for name in run.regressors.tolist()))


def _aligned(values: np.ndarray, run: RunSummary, regressors: list[str]) -> np.ndarray:
    """Put the last axis in the order of `regressors`, with zeros for those that the run lacks."""
    return values @ (run.regressors[:, None] == np.array(regressors)).astype(float)


def _predictions(covering: _Covering) -> Iterator[tuple]:
    for region, runs in covering.items():
        designs: dict[str, list[np.ndarray]] = {}
        series: dict[str, list[np.ndarray]] = {}
        regressors = _all_regressors(runs)
        for label, k in _with_series(region, runs).items():
            run = runs[label]
            left, own_designs = _beyond_confounds(run, k)
            for model, design in zip(run.models.tolist(), own_designs, strict=True):
                designs.setdefault(model, []).append(_aligned(design, run, regressors))
                series.setdefault(model, []).append(left)
        for model in designs:
            if len(designs[model]) > 1:
                yield region, model, held_out_r2(designs[model], series[model])


def _beyond_confounds(run: RunSummary, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Region k's series and designs, without the columns that all models share and none tests.

    There are dozens, some with a handful of events, so weights from other runs would predict them
    worse than nothing does.
    """
    designs, series = run.designs[k].astype(float), run.whitened[k].astype(float)
    confounds = (designs == designs[0]).all(axis=(0, 1)) & ~run.contrast_weights.any(axis=0)
    basis = linalg.orth(designs[0][:, confounds], rcond=1e-6)
    left = np.where(confounds, 0, designs - basis @ (basis.T @ designs))
    return series - basis @ (basis.T @ series), left


def _similarities(covering: _Covering) -> Iterator[tuple]:
    for region, runs in covering.items():
        for label, run in runs.items():
            for padded in run.patterns[run.pattern_regions == region]:
                patterns = padded[:, np.isfinite(padded[0])].astype(float)
                for name, values, is_nominal in zip(
                    run.trial_variables.tolist(), run.trial_values, run.trial_nominal, strict=True
                ):
                    n_trials = np.isfinite(values).sum()
                    taus = similarity(patterns, values, run.trial_covariance, is_nominal)
                    yield label, region, name, n_trials, patterns.shape[1], *taus


def _timecourses(covering: _Covering, lags_s: np.ndarray) -> Iterator[tuple]:
    designs: dict[str, CurveDesign] = {}
    for region, runs in covering.items():
        by_run: dict[tuple[str, str], list[Evidence]] = {}
        for label, k in _with_series(region, runs).items():
            run = runs[label]
            if label not in designs:
                end_s = np.nanmax(run.times_s)
                designs[label] = CurveDesign(events_by_owner(run), _contrasts(run), lags_s, end_s)
            for name, evidence in designs[label].fit(run.times_s[k], run.signal[k]).items():
                by_run.setdefault(name, []).append(evidence)
        for (model, contrast), of_runs in by_run.items():
            for point in zip(lags_s, *curve(of_runs, lags_s), strict=True):
                yield model, region, contrast, *point


def _contrasts(run: RunSummary) -> dict[tuple[str, str], dict[str, float]]:
    return {
        name: {str(r): float(w) for r, w in zip(run.regressors, weights, strict=True) if w}
        for name, weights in zip(run.map_names, run.contrast_weights, strict=True)
        if weights.any() and not is_part(name[1])
    }
