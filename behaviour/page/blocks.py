"""What a page can hold. Text is escaped when the page is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Notice:
    """Something that needs a human look."""

    text: str


@dataclass(frozen=True)
class Table:
    """A sortable table. A cell whose text is a key of `links` links to that relative address."""

    frame: "pd.DataFrame"
    caption: str = ""
    links: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Plot:
    """A figure, shown in the page and saved as `<name>.svg`."""

    name: str
    figure: "Figure"
    caption: str = ""


@dataclass(frozen=True)
class Widget:
    """HTML that is placed as it is. Whoever makes it escapes the user's text in it."""

    html: str


Block = str | Notice | Table | Plot | Widget


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]

    def within(self, part: str) -> "Section":
        """The section with `part` before its title and figure names, for pages with several."""
        blocks = [
            replace(block, name=f"{part}_{block.name}") if isinstance(block, Plot) else block
            for block in self.blocks
        ]
        return Section(f"{part}: {self.title}", blocks)
