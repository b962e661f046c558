"""Pictures of VoI functions: the paper's Figs. 4 and 5c and Extended Data Figs. 1 and 5."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import softmax

from behaviour.dots.beliefs import DotTask, Seen
from behaviour.page import Plot
from behaviour.report.canvas import SELECT_COLOUR, STAY_COLOUR, SWITCH_COLOUR, panels
from behaviour.report.fitted import Fitted, count_state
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


def heat_maps(fitted: Fitted) -> Plot:
    counts, names = count_grid(25), fitted.voi_models
    figure, axes = panels(2, len(names), (2.7, 2.2), sharex=True, sharey=True)
    for name, column in zip(names, axes.T, strict=True):
        surfaces = fitted.mean_voi(name, count_state(*counts))
        for action, surface, panel in zip(_ACTIONS, surfaces, column, strict=True):
            image = panel.imshow(surface, origin="lower", extent=(10, 70, 10, 70), cmap="YlGnBu")
            figure.colorbar(image, shrink=0.8).ax.tick_params(labelsize=7)
            panel.set_title(f"{name}: {action}", size=10)
    figure.supxlabel("Attended dots", size=10)
    figure.supylabel("Unattended dots", size=10)
    return Plot("voiMaps", figure, "The values of staying and of switching, on later visits.")


def reliefs(fitted: Fitted) -> Plot:
    counts, names = count_grid(9), fitted.voi_models
    figure, axes = relief_panels(1, len(names))
    for name, panel in zip(names, axes[0], strict=True):
        draw_relief(panel, name, counts, fitted.mean_voi(name, count_state(*counts)))
    return Plot("voiSurfaces", figure, "Mean values of staying (dark) and of switching (light).")


def draw_relief(
    panel: Any, title: str, counts: Sequence[np.ndarray], voi: Iterable[np.ndarray]
) -> None:
    for surface, colour in zip(voi, _COLOURS, strict=True):
        panel.plot_surface(*counts, surface, color=colour, alpha=0.8)
    panel.set_title(title, size=10)


def relief_panels(rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure, axes = panels(rows, columns, (2.9, 2.8), subplot_kw={"projection": "3d"})
    for panel in axes.flat:
        panel.set_box_aspect(None, zoom=0.82)
        panel.locator_params(axis="z", nbins=3)
        panel.tick_params(pad=-1, labelsize=7)
        panel.set_xlabel("attended", size=8, labelpad=-4)
        panel.set_ylabel("unattended", size=8, labelpad=-4)
    return figure, axes


def vector_fields(fitted: Fitted) -> Plot:
    (attended, unattended), names = count_grid(7), fitted.voi_models
    figure, axes = panels(1, len(names))
    for name, panel in zip(names, axes[0], strict=True):
        now, after = (fitted.mean_voi(name, count_state(attended + k, unattended)) for k in (0, 3))
        arrows = panel.quiver(
            *now, *(after - now), attended - unattended,
            angles="xy", scale_units="xy", scale=1, cmap="coolwarm", width=0.008,
        )  # fmt: skip
        panel.set(title=name, xlabel="Value of staying")
    axes[0, 0].set_ylabel("Value of switching")
    figure.colorbar(arrows, label="Attended − unattended dots")
    return Plot("voiUpdates", figure, "How three more dots in the attended patch move both values.")


def evidence_weights(fitted: Fitted) -> Plot:
    counts, names = count_grid(13), fitted.voi_models
    design = np.array([(each.ravel() - each.mean()) / each.std() for each in counts])
    values = np.array([fitted.mean_voi(name, count_state(*counts)) for name in names])
    values = values.reshape(len(names), 2, -1)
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
    return Plot("evidenceWeights", figure, "How much each value depends on each patch's count.")


def sensitivity(fitted: Fitted) -> Plot:
    """Each parameter of the paper's equations, moved either way from the group's median."""
    model, counts = built_in("symbolic"), count_grid(7)
    people = list(fitted.values["symbolic"].values())
    median = {name: float(np.median([each[name] for each in people])) for name in people[0]}
    figure, axes = relief_panels(1, 4)
    for (name, meaning), panel in zip(_MEANINGS.items(), axes[0], strict=True):
        centre, value = median[f"{name}_later"], model.stay if name < "b3" else model.switch
        levels = (
            centre + np.array([-0.3, 0, 0.3])
            if name in ("b1", "b3")
            else centre * np.array([0.3, 1, 3])
        )
        for level, colour in zip(levels, ("#b7dfc0", SWITCH_COLOUR, STAY_COLOUR), strict=True):
            surface = value(median | {f"{name}_later": level}, count_state(*counts))
            panel.plot_surface(*counts, surface, color=colour, alpha=0.7)
        panel.set_title(f"{meaning}\n{name} = {', '.join(f'{x:.2g}' for x in levels)}", size=9)
    caption = (
        "The symbolic model on later visits, at three values of each parameter (light to dark)."
    )
    return Plot("symbolicSensitivity", figure, caption)


def softmax_competition(fitted: Fitted, name: str) -> Plot:
    added = np.arange(21.0)
    same = np.ones_like(added)
    task = DotTask(Seen(40 * same, 20 + added, 40 * same, 20 * same, 15 * same, 0 * same, 0 * same))
    people = fitted.models[name].items()
    each = [softmax(model.logits(fitted.values[name][who], task), axis=0) for who, model in people]
    figure, axes = panels(1, 1, (5.5, 2.8))
    labels = "stay", "switch", "select attended", "select other"
    colours = STAY_COLOUR, SWITCH_COLOUR, SELECT_COLOUR, "grey"
    for probability, label, colour in zip(np.mean(each, axis=0), labels, colours, strict=True):
        axes[0, 0].plot(added, probability, label=label, color=colour)
    axes[0, 0].set(xlabel="Extra red dots in the attended patch", ylabel="Probability")
    figure.legend(loc="outside right center", frameon=False)
    caption = f"The {name} model with 40 dots seen in each patch: VoI is fixed, yet sampling falls."
    return Plot("softmaxCompetition", figure, caption)
