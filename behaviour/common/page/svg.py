"""Figures as SVG files for a journal: text stays text, and the width is a column's or a page's."""

import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure
    from matplotlib.text import Text

#: One column, one and a half, and two.
JOURNAL_WIDTHS_MM = (89, 120, 183)
#: Figures are drawn for a screen. At this scale, their text of 8 to 10 points has 5 to 7.
_SMALLEST_SCALE = 0.7
_WIDEST_INCHES = JOURNAL_WIDTHS_MM[-1] / _SMALLEST_SCALE / 25.4
_SIZE = re.compile(r'width="[\d.]+pt" height="[\d.]+pt"')


def as_svg(figure: Figure) -> str:
    import matplotlib  # Slow to import, and input checks import this package.

    _keep_dollars_literal(figure)
    # Beyond a page's width the panels get narrower, so that the text need not get smaller.
    figure.set_figwidth(min(figure.get_figwidth(), _WIDEST_INCHES))
    buffer = io.StringIO()
    with matplotlib.rc_context(
        {"svg.hashsalt": "voi7t", "svg.fonttype": "none", "savefig.format": "svg"}
    ):
        _lay_out(figure)
        figure.savefig(buffer, format="svg", dpi=130, metadata={"Date": None})
    drawn_mm, height_mm = 25.4 * figure.get_size_inches()
    fitting = (width for width in JOURNAL_WIDTHS_MM if width >= _SMALLEST_SCALE * drawn_mm)
    width_mm = next(fitting, JOURNAL_WIDTHS_MM[-1])
    size = f'width="{width_mm}mm" height="{height_mm * width_mm / drawn_mm:.2f}mm"'
    return _SIZE.sub(size, buffer.getvalue(), count=1)


def _lay_out(figure: Figure) -> None:
    """Left to itself, matplotlib draws a figure twice, and measures its ticks many times over."""
    for axes in figure.axes:
        # Titles would be placed clear of ticks above the axes, which none of ours has.
        vars(axes)["_autotitlepos"] = False
        for axis in axes.xaxis, axes.yaxis:
            if not axis.get_label_text():
                axis.set_label_coords(0.5, 0.5)
    if engine := figure.get_layout_engine():
        figure.set_dpi(72)  # That of an SVG, whose text sizes the layout then has.
        engine.execute(figure)
        figure.set_layout_engine(None)


def _keep_dollars_literal(figure: Figure) -> None:
    """Users' names are not TeX. Only the ticks of non-linear axes are."""
    for text in _texts(figure):
        text.set_parse_math(False)
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if axis.get_scale() != "linear":
            for tick in (*axis.majorTicks, *axis.minorTicks):
                tick.label1.set_parse_math(True)
                tick.label2.set_parse_math(True)


def _texts(artist: Artist) -> Iterator[Text]:
    """All but those of a hidden axis, whose ticks would have to be made first, which is slow."""
    from matplotlib.axis import Axis
    from matplotlib.text import Text

    if isinstance(artist, Text):
        yield artist
    for child in artist.get_children():
        if not isinstance(child, Axis) or child.axes.axison:
            yield from _texts(child)
