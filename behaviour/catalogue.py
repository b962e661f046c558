"""Models by name: the built-in ones, the study file's formulas, and other packages' classes."""

import re
from dataclasses import replace
from importlib.metadata import entry_points

from behaviour.bandit.active_inference import variants
from behaviour.bandit.rivals import RescorlaWagner, Thompson, UcbThompson
from behaviour.model import Model
from behaviour.problems import InputError, refuse
from behaviour.settings import BehaviourSettings
from behaviour.voi.formula import BUILT_IN, Formula, built_in
from behaviour.voi.hybrid import Hybrid
from behaviour.voi.rowwise import EndToEnd

ENTRY_POINT_GROUP = "voi7t.models"


def find_model(name: str, settings: BehaviourSettings) -> Model:
    classes = Hybrid, EndToEnd, Thompson, UcbThompson, RescorlaWagner
    ours: list[Model] = [*map(built_in, BUILT_IN), *(each() for each in classes)]
    known = {model.name: model for model in (*ours, *variants(settings.bandit.novelty_scale))}
    if name in settings.formulas:
        if name in known:
            raise refuse(f"The formula {name!r} has a built-in model's name.", "Rename it.")
        return _formula(name, settings)
    if name in known:
        return known[name]
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        choices = ", ".join([*known, *settings.formulas, *sorted(installed.names)])
        raise refuse(f"No model is called {name!r}.", f"Choose from: {choices}.")
    model = installed[name].load()()
    model.name = name
    return model


def _formula(name: str, settings: BehaviourSettings) -> Formula:
    try:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,59}", name):
            raise refuse(
                "That cannot name a model.", "Use up to 60 letters, digits and underscores."
            )
        return Formula(name, settings.formulas[name])
    except InputError as error:
        place = f"[behaviour.formulas.{name}]"
        named = (replace(each, cause=f"{place}: {each.cause}") for each in error.problems)
        raise InputError(*named) from None
