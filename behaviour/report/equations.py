"""A discovery's report."""

import numpy as np
import pandas as pd

from behaviour.common.page import Block, Concern, Equations, Notice, Plot, Section, Table
from behaviour.fitting.comparison import by_person, compare
from behaviour.fitting.results import Results, with_subject
from behaviour.report.canvas import SELECT_COLOUR, STAY_COLOUR, panels
from behaviour.report.comparison import comparison_table
from behaviour.report.person import fit_warnings
from behaviour.report.report import Report
from behaviour.symbolic.discovery import NAME, Discovery

_PARTS = {
    "first_stay": "Staying, on a first visit",
    "first_switch": "Switching, on a first visit",
    "stay": "Staying, later",
    "switch": "Switching, later",
}
_CELL_COLUMNS = {
    "weight": "The sum of p(1 - p) over the cell's visits.",
    "value": "The mean network's value.",
    "equation": "The chosen equation's value.",
}


def discovery_report(discovery: Discovery, results: Results) -> Report:
    equations, n_people = discovery.equations, len(results.networks)
    tables = {
        "equations": equations,
        "discoveredFits": discovery.refit.fits,
        "discoveredParameters": discovery.refit.parameters,
    }
    chosen = equations[equations.chosen][["part", "equation", "nodes", "r_squared"]]
    blocks: list[Block] = [
        f"Equations were sought for the mean network of {n_people - len(discovery.held_out)} of "
        f"{n_people} people, and chosen by how well they predict those people's choices. The "
        "choices cannot tell tied equations from the chosen one, so its form is one of several.",
        Table(
            chosen.assign(r_squared=chosen.r_squared.round(3) + 0),
            "The chosen equations, as a study file would have them.",
        ),
        _fronts(equations),
        _surfaces(discovery),
        Table(
            equations[equations.on_front | equations.tied],
            "The equations that no smaller one beats, and the ties.",
        ),
        *fit_warnings(discovery.refit),
    ]
    notes: tuple[str, ...] = ()
    fits = with_subject(pd.concat([results.fits, discovery.refit.fits], ignore_index=True))
    unseen = fits[fits.subject.isin(discovery.held_out)]
    if len(unseen) and len(by_person(unseen, "cv_loss").dropna()):
        tables["discoveredComparison"] = compare(unseen, baseline=NAME)
        caption = (
            f"Held-out losses of the {len(discovery.held_out)} people whom the discovery never saw."
        )
        blocks.append(comparison_table(tables["discoveredComparison"], caption))
    else:
        notes = ("Nobody was kept from the discovery, so its formula has no held-out score.",)
        blocks.append(Notice(notes[0], concern=Concern.DETAIL))
    section = Section("Discovered equations", blocks)
    return Report([section], tables, notes, discovery.study_file, _typeset(equations))


def _typeset(equations: pd.DataFrame) -> tuple[Block, ...]:
    chosen = equations[equations.chosen]
    formulas = {
        f"{_PARTS[part]} (R² = {round(r_squared, 2) + 0:.2f})": text
        for part, text, r_squared in chosen[["part", "equation", "r_squared"]].to_numpy()
    }
    text = (
        "People's choices favour these equations for the value of information, among those fitted "
        "to the mean network. R² is the share of that network which each explains, and n is the "
        "count of the attended (a) or the unattended (u) option."
    )
    if (equations.tied & ~equations.chosen).any():
        text += " Other forms explain the choices about as well."
    return text, Equations(formulas, {"n_attended": "n_a", "n_unattended": "n_u"})


def _fronts(equations: pd.DataFrame) -> Plot:
    figure, axes = panels(2, equations.part.nunique(), (2.9, 2.1), sharex=True)
    for (part, own), (upper, lower) in zip(
        equations.groupby("part", sort=False), axes.T, strict=True
    ):
        front = own[own.on_front]
        upper.step(front.nodes, 1 - front.r_squared, where="post", color="0.7")
        colours = np.select([own.chosen, own.tied], [SELECT_COLOUR, STAY_COLOUR], "0.7")
        upper.scatter(own.nodes, 1 - own.r_squared, 8 + 30 * own.chosen, colours, zorder=3)
        lower.scatter(own.nodes, own.excess_nats, 8 + 30 * own.chosen, colours)
        least = np.floor(np.log10(np.clip(1 - own.r_squared.max(), 1e-9, 0.1)))
        upper.set(title=part, yscale="log", ylim=(10**least, 2))
        upper.minorticks_off()
        lower.set_yscale("symlog", linthresh=10)
        lower.set_yticks([0, 10, 100, 1000, 10_000])
        lower.set_ylim(-10, 2 * max(own.excess_nats[np.isfinite(own.excess_nats)].max(), 10))
        for panel in upper, lower:
            panel.yaxis.set_major_formatter("{x:g}")
        lower.xaxis.get_major_locator().set_params(integer=True)
        lower.set_xlabel("Nodes")
    axes[0, 0].set_ylabel("Network unexplained")
    axes[1, 0].set_ylabel("Excess nats")
    caption = (
        "Each equation's size, against what it misses of the mean network (above) and its loss on "
        "the choices beyond the best (below). Pink is chosen, and blue is tied with it."
    )
    return Plot("paretoFronts", figure, caption, equations)


def _surfaces(discovery: Discovery) -> Plot:
    figure, axes = panels(1, len(discovery.surfaces), (2.9, 2.5))
    for (part, cells), panel in zip(discovery.surfaces.items(), axes[0], strict=True):
        area = 2 + 40 * cells.weight / cells.weight.max()
        panel.scatter(cells.value, cells.equation, area, STAY_COLOUR, alpha=0.5, linewidths=0)
        panel.axline((cells.value.mean(),) * 2, slope=1, color="0.6", lw=0.8)
        panel.update_datalim([(cells.value.min(),) * 2, (cells.value.max(),) * 2])
        panel.set(title=part.key, xlabel="Mean network")
    axes[0, 0].set_ylabel("Chosen equation")
    by_part = {part.key: cells for part, cells in discovery.surfaces.items()}
    table = pd.concat(by_part, names=["part"]).reset_index(0)
    caption = (
        "The chosen equations against the mean network. A dot is a pair of counts that people met, "
        "and is larger where the value has more say in their choices."
    )
    return Plot("equationFits", figure, caption, table, _CELL_COLUMNS)
