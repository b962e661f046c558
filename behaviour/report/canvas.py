"""Blank figures, and the marks that several figures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import stats

STAY_COLOUR, SWITCH_COLOUR, SELECT_COLOUR = "#16407a", "#5fb0d0", "#d9559a"


def panels(
    rows: int, columns: int, size: tuple[float, float] = (3.0, 2.7), **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes (rows, columns); `size` is one panel's, in inches."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for each in axes.flat:
        each.tick_params(labelsize=8)
        each.spines[["top", "right"]].set_visible(False)
        for axis in each.xaxis, each.yaxis:  # ticks are most of the time that drawing takes
            axis.set_major_locator(MaxNLocator(4))
    return figure, axes


def intervals(axes: Axes, centre: Any, se: Any, n_people: int) -> None:
    """A 95% t interval behind each row of `strips`."""
    half = np.nan_to_num(stats.t.isf(0.025, n_people - 1) * se)
    axes.barh(range(len(half)), 2 * half, left=centre - half, color="0.85")
    axes.use_sticky_edges = False  # A bar's end would be the frame's, with marks half hidden.
    axes.axvline(0, color="0.5", lw=0.8)


def strips(
    axes: Axes, groups: Sequence[Any], labels: Sequence[str], colour: str = STAY_COLOUR
) -> None:
    """One row of dots for each group, the first at the top, with a bar at its mean."""
    for row, group in enumerate(groups):
        values = np.asarray(group, float)
        values = values[np.isfinite(values)]
        if values.size:
            spread = np.linspace(-0.2, 0.2, len(values) + 2)[1:-1]
            axes.plot(values, row + spread, "o", color=colour, ms=3, alpha=0.6)
            axes.vlines(values.mean(), row - 0.35, row + 0.35, "k")
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
