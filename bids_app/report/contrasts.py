"""What each contrast is the effect of, which decides how a report words and draws it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from bids_app.glm.settings import GlmSettings
from bids_app.group.regions.summary import RunSummary


class Kind(Enum):
    #: A modulator or a sampled signal.
    QUANTITY = auto()
    #: The mean response to a type of event.
    CONDITION = auto()
    COUPLING = auto()
    #: Any other weighted sum, of which only the sign can be put in words.
    SUM = auto()


@dataclass(frozen=True)
class Contrast:
    """`words` include its name, and `units` are those of an estimate that has no peak.

    It is `of_interest` unless it is a condition in a model that tests quantities too.
    """

    kind: Kind
    words: str
    units: str = "% if sustained"
    of_interest: bool = True


def describe_contrasts(
    names: Sequence[str],
    model: str,
    run: RunSummary,
    glm: GlmSettings,
    quantities: Mapping[str, str],
) -> dict[str, Contrast]:
    """By name, with those of interest first. `quantities` are as in `Paradigm`."""
    described = {}
    for name in names:
        if coupling := glm.couplings.get(name):
            described[name] = Contrast(Kind.COUPLING, name, f"% per % of {coupling.seed}")
        elif name in glm.contrasts:
            described[name] = Contrast(Kind.SUM, name)
        elif name in glm.signals:
            described[name] = Contrast(Kind.QUANTITY, name, "% per SD")
        elif name in quantities and name not in glm.modulators:
            words = quantities[name]
            is_named = words.split()[-1:] == [name]
            described[name] = Contrast(Kind.QUANTITY, words if is_named else f"{words} ({name})")
        else:
            described[name] = Contrast(_kind_in_run(name, model, run), name)
    if any(each.kind == Kind.QUANTITY for each in described.values()):
        described = {
            name: replace(each, of_interest=each.kind != Kind.CONDITION)
            for name, each in described.items()
        }
    return dict(sorted(described.items(), key=lambda item: not item[1].of_interest))


def _kind_in_run(name: str, model: str, run: RunSummary) -> Kind:
    """From the weights of the events, if the contrast is just the regressor of that name."""
    if (model, name) not in run.map_names:
        return Kind.SUM
    weights, is_own = (
        run.contrast_weights[run.map_names.index((model, name))],
        run.regressors == name,
    )
    if not is_own.any() or not np.array_equal(np.sign(weights), is_own):
        return Kind.SUM
    owner = (run.models.tolist().index(model), is_own.argmax())
    heights = np.unique(run.events[(run.event_owners == owner).all(axis=1), 2])
    if len(heights) > 1:
        return Kind.QUANTITY
    return Kind.CONDITION if heights.tolist() == [1] else Kind.SUM
