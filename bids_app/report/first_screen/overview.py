"""The first screen's figure: where the nuclei lie, and each region's effects."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from nibabel.affines import apply_affine
from scipy import ndimage

from behaviour.common.page import Plot
from bids_app.atlas import Atlas
from bids_app.atlas.atlas import full_names
from bids_app.group import columns
from bids_app.group.design import MEAN
from bids_app.report.group_figures import abridged, region_colours, region_rows
from bids_app.report.imaging import Imaging

_MOST_PANELS, _MOST_REGIONS, _MOST_LABELLED = 5, 16, 8
_MARGIN_MM = np.array([14, 14, 22])


def overview(tests: pd.DataFrame, imaging: Imaging, atlas: Atlas | None) -> Plot | None:
    """`tests` are the featured model's, and `stated` marks the findings among them."""
    sized = tests.dropna(subset="estimate")
    if sized.empty:
        return None
    drawn, panels = _chosen(sized, imaging)
    rois = list(drawn.roi.unique())
    colours = region_colours(rois, atlas)
    widths = [*([1.25, 1.05] if atlas else []), *[1.0] * len(panels)]
    size = (min(10.6, 1.2 + 2.3 * len(widths)), max(2.5 if atlas else 1.6, 0.95 + 0.19 * len(rois)))
    figure = Figure(size, layout="constrained")
    every = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
    if atlas:
        _draw_nuclei(every[0], every[1], atlas)
    for k, (axes, (contrast, term)) in enumerate(zip(every[-len(panels) :], panels, strict=True)):
        rows = drawn[(drawn.contrast == contrast) & (drawn.term == term)]
        region_rows(axes, rois, colours, labelled=k == 0)
        _draw_effects(axes, rows, rois, colours, imaging.contrasts[contrast].units)
        lines = [contrast] if term == MEAN else [contrast, *term.replace(" x ", "\nx ").split("\n")]
        axes.set_title("\n".join(map(abridged, lines)), size=9)
    caption = _caption(drawn, len(drawn) < len(sized), imaging, atlas)
    return Plot("findings", figure, caption, drawn.drop(columns="stated"), columns.ROIS)


def _chosen(tests: pd.DataFrame, imaging: Imaging) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """The rows to draw, and each panel's contrast and term. Findings have the first claim."""
    order = list(imaging.contrasts)
    has_finding = tests.groupby(["contrast", "term"], sort=False).stated.any().to_dict()
    panels = [
        (contrast, term)
        for contrast, term in has_finding
        if imaging.contrasts[contrast].of_interest and (term == MEAN or has_finding[contrast, term])
    ] or list(has_finding)
    panels.sort(key=lambda panel: (not has_finding[panel], panel[1] == MEAN))
    panels = sorted(panels[:_MOST_PANELS], key=lambda p: (p[1] != MEAN, order.index(p[0])))
    rows = tests[[each in panels for each in zip(tests.contrast, tests.term, strict=True)]]
    in_regions = rows.groupby("roi", sort=False).stated.any()
    kept = in_regions.sort_values(ascending=False, kind="stable").index[:_MOST_REGIONS]
    return rows[rows.roi.isin(kept)], panels


def _draw_effects(
    axes: Axes, rows: pd.DataFrame, rois: list[str], colours: dict[str, str], units: str
) -> None:
    at_peak = rows.peak_percent.notna().all()
    names = (
        ["peak_percent", "peak_low", "peak_high"] if at_peak else ["estimate", "ci_low", "ci_high"]
    )
    centre, low, high = rows[names].to_numpy(float).T
    places, edges = [rois.index(roi) for roi in rows.roi], [colours[roi] for roi in rows.roi]
    axes.hlines(places, low, high, edges, lw=1.6)
    faces = np.where(rows.stated, edges, "white")
    axes.scatter(centre, places, 34, faces, edgecolors=edges, zorder=3)
    axes.set_xlabel("% at peak" if at_peak else abridged(units), size=9)


def _draw_nuclei(side: Axes, top: Axes, atlas: Atlas) -> None:
    """Each nucleus's outline, projected on a sagittal and on an axial cut. The grid is RAS."""
    names = [name for name in atlas.wholes if name in atlas.nuclei] or list(atlas.wholes)
    template, colours = np.asarray(atlas.t1w.dataobj), region_colours(names, atlas)
    voxels = {n: np.column_stack(np.unravel_index(atlas.rois[n], template.shape)) for n in names}
    every = np.concatenate(list(voxels.values()))
    low = np.maximum(every.min(axis=0) - _MARGIN_MM, 0)
    high = np.minimum(every.max(axis=0) + _MARGIN_MM + 1, template.shape)
    box = template[tuple(map(slice, low, high, strict=True))]
    through = np.median(every, axis=0).astype(int)
    # The midline's cut is mostly fluid, and this one passes through the LC.
    through[0] = np.clip(round(-4 - atlas.t1w.affine[0, 3]), low[0], high[0] - 1)
    through_mm = apply_affine(atlas.t1w.affine, through)
    for axes, axis in ((side, 0), (top, 2)):
        cut = box.take(through[axis] - low[axis], axis).T
        axes.imshow(
            cut, "gray", vmin=0, vmax=1.1 * box.max(), origin="lower", interpolation="bicubic"
        )
        for name in sorted(names, key=lambda name: -len(voxels[name])):
            shadow = np.zeros(cut.shape)
            shadow[tuple(np.delete(voxels[name] - low, axis, 1).T[::-1])] = 1
            smooth = ndimage.gaussian_filter(shadow, 0.5)
            axes.contourf(smooth, [0.45, 2], colors=colours[name], alpha=0.85)
        axes.set_title(f"{'xyz'[axis]} = {through_mm[axis]:.0f} mm", size=9)
        axes.set_axis_off()
    if len(names) <= _MOST_LABELLED:
        _label(
            top,
            {n: atlas.focus_mm(n)[:2] - atlas.t1w.affine[:2, 3] - low[:2] for n in names},
            colours,
        )


def _label(axes: Axes, places: dict[str, np.ndarray], colours: dict[str, str]) -> None:
    """Names down the left edge, in the order of the nuclei, each with a line to its own."""
    names = sorted(places, key=lambda name: places[name][1])
    for height, name in zip(np.linspace(0, 1, len(names) + 2)[1:-1], names, strict=True):
        axes.annotate(
            abridged(name, 8),
            tuple(places[name]),
            (-0.03, height),
            textcoords="axes fraction",
            ha="right",
            va="center",
            size=8,
            color=colours[name],
            arrowprops={"arrowstyle": "-", "color": colours[name], "lw": 0.7, "relpos": (1, 0.5)},
        )


def _caption(drawn: pd.DataFrame, is_part: bool, imaging: Imaging, atlas: Atlas | None) -> str:
    sentences = ["Left: the nuclei's masks, projected on the template. Right:"] if atlas else []
    sentences.append("effects in" if atlas else "Effects in")
    if drawn.p.isna().all():
        sentences.append("percent signal change, averaged over people and not tested.")
    else:
        sentences.append(
            "percent signal change, with uncorrected 95% intervals. Filled dots are findings."
        )
    if drawn.peak_percent.notna().any():
        per = "" if imaging.record.stats_model else ", and for a modulator per standard deviation"
        sentences.append(f"A peak is that of the response to one typical event{per}.")
    if is_part:
        sentences.append("Further effects are under Regions of interest.")
    known = full_names(atlas.name) if atlas else {}
    if spelt := [f"{name}, {full}" for name, full in known.items() if name in set(drawn.roi)]:
        sentences.append(f"{'; '.join(spelt)}.")
    return " ".join(sentences)
