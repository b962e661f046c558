"""The figures of the group's evidence: effects, maps, models, patterns and time courses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle
from math import ceil

import nibabel as nib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from nibabel.affines import apply_affine
from scipy import ndimage

from bids_app.atlas import Atlas

MOST_CONTRASTS_SHOWN = 10

_COLOURS = {"VTA": "#e8820c", "SN": "#2a9d55", "DRN": "#8659c4", "LC": "#2877c9", "VSN": "#dd5f9f"}
_SPARE_COLOURS = ("#0f9bab", "#a68b00", "#c0392b", "#6b8e23", "#8c564b")
_OTHER, _VARIANT = "#4d5966", "#b5482f"
_Z_RANGE = 5
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))


@dataclass(frozen=True)
class MapView:
    """A z map, and its sagittal, coronal and axial cuts through one point."""

    image: nib.Nifti1Image
    centre_mm: np.ndarray
    template: list[np.ndarray]
    z: list[np.ndarray]
    surviving: list[np.ndarray]

    @classmethod
    def through(
        cls, ijk: np.ndarray, z: np.ndarray, surviving: np.ndarray, affine: np.ndarray, atlas: Atlas
    ) -> MapView:
        to_template = np.linalg.inv(atlas.t1w.affine) @ affine
        template = []
        for axis in range(3):
            voxels = np.insert(
                np.indices(np.delete(z.shape, axis).tolist()), axis, ijk[axis], axis=0
            )
            places = np.moveaxis(apply_affine(to_template, np.moveaxis(voxels, 0, -1)), -1, 0)
            template.append(ndimage.map_coordinates(np.asarray(atlas.t1w.dataobj), places, order=0))
        cuts = ([np.moveaxis(v, a, 0)[ijk[a]].copy() for a in range(3)] for v in (z, surviving))
        return cls(nib.Nifti1Image(z, affine), apply_affine(affine, ijk), template, *cuts)


def maps_figure(views: Mapping[str, MapView], threshold: float) -> Figure:
    """Every tested voxel is drawn, fading with |z|, and surviving clusters are outlined."""
    figure = Figure((10, 1.9 * ceil(len(views) / 2) + 0.2), layout="constrained")
    for axes, (contrast, view) in zip(_panels(figure, len(views), 2), views.items(), strict=True):
        template, z, surviving = map(_side_by_side, (view.template, view.z, view.surviving))
        shade = np.nan_to_num(template / max(np.nanmax(template), 1e-12))
        # What the slabs did not cover is pale.
        shade = np.where(np.isnan(z), np.where(shade > 0, 0.7 + 0.3 * shade, 1), 0.7 * shade)
        axes.imshow(shade, "gray", vmin=0, vmax=1, origin="lower")
        opacity = np.clip(np.abs(np.nan_to_num(z)) / threshold, 0, 1) ** 3
        image = axes.imshow(
            z, "RdBu_r", vmin=-_Z_RANGE, vmax=_Z_RANGE, alpha=opacity, origin="lower"
        )
        if (inside := np.nan_to_num(surviving) != 0).any():
            axes.contour(inside, [0.5], colors="yellow", linewidths=0.7)
        axes.set_title("{} at ({:.0f}, {:.0f}, {:.0f})".format(contrast, *view.centre_mm), size=10)
        axes.set_axis_off()
    figure.colorbar(image, ax=figure.axes, label="z", shrink=0.6, extend="both")
    return figure


def region_colours(rois: Iterable[str], atlas: Atlas | None) -> dict[str, str]:
    """A nucleus has one colour in every figure, and so have its halves. The rest are grey."""
    unknown = [name for name in (atlas.nuclei if atlas else ()) if name not in _COLOURS]
    colours = _COLOURS | dict(zip(unknown, cycle(_SPARE_COLOURS)))
    return {roi: colours.get(roi.partition("_")[0], _OTHER) for roi in rois}


def region_rows(axes: Axes, rois: list[str], colours: Mapping[str, str], labelled: bool) -> None:
    """A panel with a row for each region, the first at the top, and a line at zero."""
    axes.axvline(0, color="0.6", lw=0.7, zorder=0)
    axes.set_ylim(len(rois) - 0.5, -0.5)
    # Ticks are most of the time that drawing takes.
    axes.set_yticks(
        range(len(rois)) if labelled else [], [*map(abridged, rois)] if labelled else []
    )
    for label, roi in zip(axes.get_yticklabels(), rois, strict=False):
        label.set_color(colours[roi])
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params("y", length=0, labelsize=9)
    axes.tick_params("x", labelsize=8)
    axes.locator_params("x", nbins=3)
    axes.use_sticky_edges = False
    axes.margins(x=0.12)


def abridged(name: str, most: int = 24) -> str:
    """A long name would squeeze its panel to nothing. The figure's table has it whole."""
    return name if len(name) <= most else f"{name[: most * 3 // 5]}…{name[-most * 3 // 8 :]}"


def roi_figure(
    effects: pd.DataFrame, people: pd.DataFrame, units: Mapping[str, str], atlas: Atlas | None
) -> Figure:
    """One model's rows of the ROI table and of the people's, in a panel for each of `units`."""
    rois = list(effects.roi.unique())
    colours = region_colours(rois, atlas)
    figure, panels = _contrast_panels(units, rois, colours)
    for contrast, axes in panels.items():
        rows = effects[effects.contrast == contrast].set_index("roi").reindex(rois)
        own = people[(people.contrast == contrast) & people.roi.isin(rois)]
        places, each = np.arange(len(rois)), list(colours.values())
        axes.hlines(places, rows.ci_low, rows.ci_high, each, lw=11, alpha=0.3)
        axes.vlines(rows.estimate, places - 0.38, places + 0.38, "black", lw=1.2, zorder=3)
        in_roi = own.groupby("roi")["mean"]
        spread = 0.5 * ((in_roi.cumcount() + 0.5) / in_roi.transform("size") - 0.5)
        heights = [rois.index(roi) for roi in own.roi] + spread
        axes.scatter(own["mean"], heights, 7, [colours[roi] for roi in own.roi], lw=0, alpha=0.8)
        for place, p in enumerate(rows.p_fwe):
            if stars := _stars(p):
                axes.text(1, place, stars, transform=axes.get_yaxis_transform(), va="center")
    return figure


def sessions_figure(levels: pd.DataFrame, units: Mapping[str, str]) -> Figure:
    """One model's rows of the table of sessions, in a panel for each of `units`."""
    rois, terms = list(levels.roi.unique()), list(levels.term.unique())
    figure, panels = _contrast_panels(units, rois, dict.fromkeys(rois, _OTHER), len(terms))
    marks = {}
    for (contrast, term), rows in levels.groupby(["contrast", "term"], sort=False):
        k = terms.index(term)
        places = np.array([rois.index(roi) for roi in rows.roi]) + 0.7 * (
            (k + 0.5) / len(terms) - 0.5
        )
        axes = panels[str(contrast)]
        axes.hlines(places, rows.ci_low, rows.ci_high, f"C{k}")
        (marks[abridged(str(term))],) = axes.plot(rows.estimate, places, "o", color=f"C{k}", ms=3.5)
    figure.legend(marks.values(), marks, loc="outside upper center", ncols=4, frameon=False)
    return figure


def quality_figure(people: pd.DataFrame, labels: Mapping[str, str], atlas: Atlas) -> Figure:
    """A row for each region and a dot for each person, in a panel for each of the columns."""
    rois = list(people.roi.unique())
    colours = region_colours(rois, atlas)
    figure = Figure((1 + 3 * len(labels), 0.7 + 0.24 * len(rois)), layout="constrained")
    panels = figure.subplots(1, len(labels), squeeze=False)[0]
    in_roi = people.groupby("roi").roi
    spread = 0.5 * ((in_roi.cumcount() + 0.5) / in_roi.transform("size") - 0.5)
    heights = [rois.index(roi) for roi in people.roi] + spread
    for k, (axes, (column, label)) in enumerate(zip(panels, labels.items(), strict=True)):
        region_rows(axes, rois, colours, labelled=k == 0)
        axes.scatter(people[column], heights, 10, [colours[roi] for roi in people.roi], lw=0)
        axes.set_xlabel(label, size=9)
    return figure


def _contrast_panels(
    units: Mapping[str, str], rois: list[str], colours: Mapping[str, str], n_marks: int = 1
) -> tuple[Figure, dict[str, Axes]]:
    """Each contrast has its own axis, so that a large response does not flatten the others."""
    n_rows = ceil(len(units) / 5)
    n_columns = ceil(len(units) / n_rows)
    height = n_rows * (0.9 + len(rois) * max(0.26, 0.13 * n_marks)) + 0.3 * (n_marks > 1)
    figure = Figure((min(10, 2.5 + 2.5 * n_columns), height), layout="constrained")
    grid, panels = figure.add_gridspec(n_rows, n_columns), {}
    for k, (contrast, unit) in enumerate(units.items()):
        axes = panels[contrast] = figure.add_subplot(grid[k])
        region_rows(axes, rois, colours, labelled=k % n_columns == 0)
        axes.set_title(abridged(contrast), size=10), axes.set_xlabel(abridged(unit), size=9)
    return figure, panels


def comparison_figure(
    comparison: pd.DataFrame, draws: Mapping[tuple[str, str, str], np.ndarray]
) -> Figure:
    """One region's rows, and the bootstrap samples of d by (model_a, model_b, unit)."""
    pairs = list(dict.fromkeys(zip(comparison.model_a, comparison.model_b, strict=True)))
    figure = Figure((8, 1.3 + 0.55 * len(pairs)), layout="constrained")
    axes = figure.subplots()
    ends = comparison[["ci_low", "ci_high"]].abs().to_numpy()
    reach = float(np.clip(1.1 * ends[np.isfinite(ends)].max(initial=0), 1, 8))
    edges = np.linspace(-reach, reach, 161)
    middles = (edges[1:] + edges[:-1]) / 2
    for row in comparison.to_dict("records"):
        pair, by_person = (row["model_a"], row["model_b"]), row["unit"] == "participant"
        if (samples := draws.get((*pair, row["unit"]))) is None:
            continue
        level = -pairs.index(pair)
        density = ndimage.gaussian_filter1d(np.histogram(samples, edges)[0].astype(float), 2)
        ridge = level + 0.8 * density / max(density.max(), 1)
        if by_person:
            within = (middles >= row["ci_low"]) & (middles <= row["ci_high"])
            axes.fill_between(middles, level, ridge, color=_OTHER, alpha=0.25, lw=0)
            axes.fill_between(middles, level, ridge, within, color=_OTHER, alpha=0.5, lw=0)
            axes.plot(np.clip(row["cohens_d"], -reach, reach), level, "o", color="black", ms=4)
        else:
            axes.plot(middles, np.where(ridge > level + 0.005, ridge, np.nan), color=_VARIANT, lw=1)
    for size in (-0.8, -0.5, -0.2, 0, 0.2, 0.5, 0.8):
        axes.axvline(size, color="grey", lw=0.5 if size else 1, ls=":" if size else "-", zorder=0)
    axes.set_yticks(-np.arange(len(pairs)), [f"{a} vs {b}" for a, b in pairs])
    axes.set(xlabel="Cohen's d (negative: the first model fits better)", xlim=(-reach, reach))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def has_distances(patterns: np.ndarray, values: np.ndarray) -> bool:
    """Whether an example run (trials x voxels) gives `rsa_figure` its two matrices."""
    return min(patterns.shape) > 1 and len(values) == len(patterns)


def rsa_figure(
    rsa: pd.DataFrame,
    runs: pd.DataFrame,
    example: tuple[np.ndarray, np.ndarray, bool],
    with_uncontrolled: bool,
) -> Figure:
    """`example` is one run's patterns (trials x voxels), values, and whether those are codes."""
    patterns, values, nominal = example
    distances = {}
    if has_distances(patterns, values):
        apart = np.abs(values[:, None] - values)
        distances = {
            "Distance in pattern (1 − r)": 1 - np.corrcoef(patterns),
            "Distance in the variable": np.sign(apart) if nominal else apart,
        }
    variants = {"tau": "Controlled for noise"}
    if with_uncontrolled:
        variants["tau_paper"] = "With no control"
    n_panels = len(distances) + len(variants)
    figure = Figure((0.4 + 2.5 * n_panels, max(2.4, 0.9 + 0.26 * len(rsa))), layout="constrained")
    panels = figure.subplots(1, n_panels, squeeze=False)[0]
    for axes, (title, matrix) in zip(panels, distances.items(), strict=False):
        # The diagonal's zeros would take up most of the colour scale.
        shown = np.where(np.eye(len(matrix)), np.nan, matrix)
        image = axes.imshow(
            shown, interpolation="none", extent=(0.5, len(shown) + 0.5) * 2, origin="lower"
        )
        figure.colorbar(image, ax=axes, shrink=0.6).ax.tick_params(labelsize=8)
        axes.set_yticks([])
        axes.tick_params(labelsize=8)
        axes.locator_params("x", nbins=4, integer=True)
        axes.set_title(title, size=9), axes.set_xlabel("Trial", size=9)
    rois = list(rsa.roi)
    colours = region_colours(rois, None)
    for axes, (column, title) in zip(panels[len(distances) :], variants.items(), strict=True):
        region_rows(axes, rois, colours, labelled=True)
        people = runs.dropna().groupby(["roi", "subject"])[column].mean()
        for place, roi in enumerate(rois):
            spread = np.linspace(-0.25, 0.25, len(people[roi]) + 2)[1:-1]
            axes.plot(people[roi].to_numpy(), place + spread, ".", color=colours[roi], ms=4)
        places = np.arange(len(rois))
        axes.vlines(rsa[column], places - 0.38, places + 0.38, "black", lw=1.2)
        for place, p in enumerate(rsa.p_fwe if column == "tau" else ()):
            axes.text(1, place, _stars(p), transform=axes.get_yaxis_transform(), va="center")
        axes.set_title(title, size=9), axes.set_xlabel("Kendall's τ", size=9)
    return figure


def timecourse_figure(curves: pd.DataFrame) -> Figure:
    """One model's rows of the time-course table."""
    rois, contrasts = curves.roi.unique(), list(curves.contrast.unique())
    figure = Figure((10, 2.1 * ceil(len(rois) / 4) + 0.6), layout="constrained")
    lines = {}
    for axes, roi in zip(_panels(figure, len(rois), 4), rois, strict=True):
        for contrast, rows in curves[curves.roi == roi].groupby("contrast", sort=False):
            colour = f"C{contrasts.index(contrast)}"
            (lines[abridged(str(contrast))],) = axes.plot(
                rows.lag_s, rows.effect, color=colour, lw=1.2
            )
            band = (rows.effect - rows.se, rows.effect + rows.se)
            axes.fill_between(rows.lag_s, *band, color=colour, alpha=0.15, lw=0)
        axes.axhline(0, color="grey", lw=0.6), axes.axvline(0, color="grey", lw=0.6)
        axes.set_title(abridged(roi), size=10)
        axes.locator_params(nbins=4)
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=5, frameon=False)
    figure.supxlabel("Seconds since the event", size=10)
    figure.supylabel("% per second of event", size=10)
    return figure


def _panels(figure: Figure, count: int, most_columns: int) -> list[Axes]:
    grid = figure.add_gridspec(ceil(count / most_columns), min(count, most_columns))
    panels = [figure.add_subplot(grid[k]) for k in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return panels


def _side_by_side(cuts: list[np.ndarray]) -> np.ndarray:
    height = max(cut.shape[1] for cut in cuts)
    padded = [
        np.pad(cut.astype(float), ((0, 0), (0, height - cut.shape[1])), constant_values=np.nan)
        for cut in cuts
    ]
    return np.vstack(padded).T


def _stars(p: float) -> str:
    return next((mark for level, mark in _STARS if p < level), "")
