"""Pictures of VoI functions: the paper's Figs. 4 and 5c and Extended Data Figs. 1 and 5."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import softmax

from behaviour.common.page import Plot
from behaviour.dots.beliefs import DotTask, Seen
from behaviour.report.canvas import SELECT_COLOUR, STAY_COLOUR, SWITCH_COLOUR, panels
from behaviour.report.fitted import Fitted, count_state
from behaviour.task import Beliefs
from behaviour.voi.formula import built_in

_ACTIONS = ("stay", "switch")
_COLOURS = (STAY_COLOUR, SWITCH_COLOUR)
_MEANINGS = {
    "b1": "attentional inertia",
    "b2": "information satiation",
    "b3": "undirected exploration",
    "b4": "directed exploration",
}


def count_grid(size: int) -> tuple[np.ndarray, ...]:
    """Attended and unattended counts, over the range in which most choices fall."""
    return np.meshgrid(*[np.linspace(10, 70, size)] * 2)


def surface_table(counts: Sequence[np.ndarray], voi: Mapping[str, Any]) -> pd.DataFrame:
    """`voi` has each model's values of staying and of switching at the counts."""
    columns = ["n_attended", "n_unattended", "voi_stay", "voi_switch"]
    tables = {
        name: pd.DataFrame(np.reshape([*counts, *both], (4, -1)).T, columns=columns)
        for name, both in voi.items()
    }
    return pd.concat(tables, names=["model"]).reset_index(0)


def _mean_voi(fitted: Fitted, *counts: np.ndarray) -> dict[str, np.ndarray]:
    return {name: fitted.mean_voi(name, count_state(*counts)) for name in fitted.voi_models}


def heat_maps(fitted: Fitted) -> Plot:
    counts = count_grid(25)
    voi = _mean_voi(fitted, *counts)
    figure, axes = panels(2, len(voi), (2.7, 2.2), sharex=True, sharey=True)
    for (name, surfaces), column in zip(voi.items(), axes.T, strict=True):
        for action, surface, panel in zip(_ACTIONS, surfaces, column, strict=True):
            image = panel.imshow(surface, origin="lower", extent=(10, 70, 10, 70), cmap="YlGnBu")
            figure.colorbar(image, shrink=0.8).ax.tick_params(labelsize=8)
            panel.set_title(f"{name}: {action}", size=10)
    figure.supxlabel("Attended dots", size=10)
    figure.supylabel("Unattended dots", size=10)
    caption = "The values of staying and of switching, on later visits."
    return Plot("voiMaps", figure, caption, surface_table(counts, voi))


def reliefs(fitted: Fitted) -> Plot:
    counts = count_grid(9)
    caption = "Mean values of staying (dark) and of switching (light)."
    return relief_plot("voiSurfaces", caption, counts, _mean_voi(fitted, *counts))


def relief_plot(
    name: str, caption: str, counts: Sequence[np.ndarray], voi: Mapping[str, Any]
) -> Plot:
    figure, axes = _relief_panels(len(voi))
    for (model, both), panel in zip(voi.items(), axes[0], strict=True):
        for surface, colour in zip(both, _COLOURS, strict=True):
            panel.plot_surface(*counts, surface, color=colour, alpha=0.8)
        panel.set_title(model, size=10)
    return Plot(name, figure, caption, surface_table(counts, voi))


def _relief_panels(columns: int) -> tuple[Figure, np.ndarray]:
    figure, axes = panels(1, columns, (2.9, 2.8), subplot_kw={"projection": "3d"})
    for panel in axes.flat:
        panel.set_box_aspect(None, zoom=0.82)
        panel.locator_params(axis="z", nbins=3)
        panel.tick_params(pad=-1, labelsize=8)
        panel.set_xlabel("attended", size=8, labelpad=-4)
        panel.set_ylabel("unattended", size=8, labelpad=-4)
    return figure, axes


def vector_fields(fitted: Fitted) -> Plot:
    attended, unattended = count_grid(7)
    counts = np.array([attended, attended + 3]), np.array([unattended] * 2)
    voi = _mean_voi(fitted, *counts)
    figure, axes = panels(1, len(voi))
    for (name, both), panel in zip(voi.items(), axes[0], strict=True):
        now, after = both.swapaxes(0, 1)
        arrows = panel.quiver(
            *now, *(after - now), attended - unattended,
            angles="xy", scale_units="xy", scale=1, cmap="coolwarm", width=0.008,
        )  # fmt: skip
        panel.set(title=name, xlabel="Value of staying")
    axes[0, 0].set_ylabel("Value of switching")
    figure.colorbar(arrows, label="Attended − unattended dots")
    caption = "How three more dots in the attended patch move both values."
    return Plot("voiUpdates", figure, caption, surface_table(counts, voi))


def evidence_weights(fitted: Fitted) -> Plot:
    counts, names = count_grid(13), fitted.voi_models
    design = np.array([(each.ravel() - each.mean()) / each.std() for each in counts])
    values = np.reshape(list(_mean_voi(fitted, *counts).values()), (len(names), 2, -1))
    # The two counts are orthogonal on the grid, so standardised weights are correlations.
    weights = values @ design.T / design.shape[1] / (values.std(axis=2, keepdims=True) + 1e-12)
    figure, axes = panels(1, 2, (3.6, 2.6), sharey=True)
    for action, panel, own in zip(_ACTIONS, axes[0], np.abs(weights).swapaxes(0, 1), strict=True):
        panel.plot(own[:, 0], "o:", color=STAY_COLOUR, label="attended")
        panel.plot(own[:, 1], "D:", color=SWITCH_COLOUR, label="unattended")
        panel.set_xticks(range(len(names)), names)
        panel.set_title(f"Value of {action}ing", size=10)
    axes[0, 0].set_ylabel("|Standardised weight|")
    figure.legend(handles=panel.lines, loc="outside right center", frameon=False)
    rows = pd.MultiIndex.from_product([names, _ACTIONS], names=["model", "action"])
    table = pd.DataFrame(weights.reshape(-1, 2), rows, ["attended", "unattended"]).reset_index()
    columns = {name: f"The standardised weight of the {name} count." for name in table.columns[2:]}
    caption = "How much each value depends on each patch's count."
    return Plot("evidenceWeights", figure, caption, table, columns)


def sensitivity(fitted: Fitted) -> Plot:
    """Each parameter of the paper's equations, moved either way from the group's median."""
    model, counts = built_in("symbolic"), count_grid(7)
    people = list(fitted.values["symbolic"].values())
    median = {name: float(np.median([each[name] for each in people])) for name in people[0]}
    figure, axes = _relief_panels(len(_MEANINGS))
    state, voi = count_state(*counts), {}
    for (name, meaning), panel in zip(_MEANINGS.items(), axes[0], strict=True):
        centre, is_offset = median[f"{name}_later"], name in ("b1", "b3")
        levels = centre + np.array([-0.3, 0, 0.3]) if is_offset else centre * np.array([0.3, 1, 3])
        for level, colour in zip(levels, ("#b7dfc0", SWITCH_COLOUR, STAY_COLOUR), strict=True):
            both = model.voi(median | {f"{name}_later": level}, Beliefs(state, state))
            voi[f"symbolic, {name} = {level:.3g}"] = both
            panel.plot_surface(*counts, both[name in ("b3", "b4")], color=colour, alpha=0.7)
        panel.set_title(f"{meaning}\n{name} = {', '.join(f'{x:.2g}' for x in levels)}", size=9)
    caption = (
        "The symbolic model on later visits, at three values of each parameter (light to dark)."
    )
    return Plot("symbolicSensitivity", figure, caption, surface_table(counts, voi))


def softmax_competition(fitted: Fitted, name: str) -> Plot:
    added = np.arange(21.0)
    same = np.ones_like(added)
    task = DotTask(Seen(40 * same, 20 + added, 40 * same, 20 * same, 15 * same, 0 * same, 0 * same))
    people = fitted.models[name].items()
    each = [softmax(model.logits(fitted.values[name][who], task), axis=0) for who, model in people]
    figure, axes = panels(1, 1, (5.5, 2.8))
    labels = "stay", "switch", "select attended", "select other"
    colours = STAY_COLOUR, SWITCH_COLOUR, SELECT_COLOUR, "grey"
    curves = pd.DataFrame(np.mean(each, axis=0).T, pd.Index(added, name="extra_red"), labels)
    for label, colour in zip(labels, colours, strict=True):
        axes[0, 0].plot(curves[label], label=label, color=colour)
    axes[0, 0].set(xlabel="Extra red dots in the attended patch", ylabel="Probability")
    figure.legend(loc="outside right center", frameon=False)
    caption = (
        f"The {name} model with 40 dots seen in each patch. The value of information (VoI) is "
        "fixed, yet sampling falls as one patch looks redder."
    )
    table = curves.rename_axis(columns="action").stack().reset_index(name="probability")
    columns = {"extra_red": "Red dots beyond the other patch's 20.", "action": "What is chosen."}
    return Plot("softmaxCompetition", figure, caption, table, columns)
