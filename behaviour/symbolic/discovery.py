"""From a group's networks to a formula that can stand in the study file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import sympy

from behaviour.fitting import fit, read_tasks
from behaviour.problems import InputError, Problem, refuse
from behaviour.results import Results, with_subject
from behaviour.settings import BehaviourSettings, DiscoverySettings, FormulaSettings
from behaviour.symbolic.equation import Equation, as_text
from behaviour.symbolic.scoring import Trial, as_parameters
from behaviour.symbolic.search import find_equation, near_front
from behaviour.symbolic.target import COUNTS, Part, Person, mean_surface, parts_of
from behaviour.voi.formula import Formula
from behaviour.voi.hybrid import Hybrid

NAME = "discovered"
#: Forms go on to the choices if their error on the network is within this factor of the front's.
_SHORTLIST_RATIO = 4.0
_SHORTLIST = 24
_NATS_PER_NODE = 1.0
_TIE_NATS = 2.0


class TooFewStates(InputError):
    """A report goes on without the discovery; the command that asks for nothing else stops."""


@dataclass(frozen=True)
class Discovery:
    """`refit` holds the formula's fits to everyone, with `cv_loss` for the `held_out` people only."""

    formula: FormulaSettings
    equations: pd.DataFrame
    surfaces: Mapping[Part, pd.DataFrame]
    refit: Results
    held_out: tuple[str, ...]

    @property
    def study_file(self) -> str:
        """TOML that adds the formula as a candidate model."""
        fields = self.formula.model_dump(exclude_defaults=True)
        priors = fields.pop("priors", {})
        lines = [f"[behaviour.formulas.{NAME}]"]
        lines += [f"{key} = {json.dumps(value)}" for key, value in fields.items()]
        lines += ["", f"[behaviour.formulas.{NAME}.priors]"]
        lines += [f"{key} = {json.dumps(value)}" for key, value in priors.items()]
        return "\n".join(lines) + "\n"


def discover(
    results: Results, settings: BehaviourSettings | None = None, seed: int = 0, n_jobs: int = 1
) -> Discovery:
    """Search for equations like the mean network, choose among them by the choices, and refit."""
    settings = settings or BehaviourSettings()
    people = fitted_people(results, settings)
    order = np.random.default_rng(seed).permutation(sorted(people)).tolist()
    held_out = order[: int(settings.discovery.held_out_share * len(order))]
    seen = [person for name, person in people.items() if name not in held_out]
    formula, equations, surfaces = find_formula(seen, settings.discovery, seed)
    model = Formula(NAME, formula)
    refit = fit(results.trialwise["ann"], [model], settings=settings, seed=seed, n_jobs=n_jobs)
    # For the others, the form itself has seen every fold.
    unseen = with_subject(refit.fits).subject.isin(held_out)
    refit = replace(refit, fits=refit.fits.assign(cv_loss=refit.fits.cv_loss.where(unseen)))
    return Discovery(formula, equations, surfaces, refit, tuple(sorted(held_out)))


def fitted_people(results: Results, settings: BehaviourSettings) -> dict[str, Person]:
    if not results.networks or "ann" not in results.trialwise:
        raise refuse("Discovery needs everyone's network.", "Fit the `ann` model first.")
    tasks = read_tasks(results.trialwise["ann"], settings)
    return {
        name: Person(tasks[name], Hybrid(network), results.values("ann", name))
        for name, network in results.networks.items()
    }


def find_formula(
    people: Sequence[Person], settings: DiscoverySettings, seed: int
) -> tuple[FormulaSettings, pd.DataFrame, dict[Part, pd.DataFrame]]:
    """The formula; every shortlisted equation's scores; and the surfaces that were searched."""
    chosen, tables, surfaces = {}, [], {}
    for part in parts_of(people[0].task):
        surface = mean_surface(people, part)
        if len(surface) < 3:
            continue
        found = find_equation(
            surface[COUNTS],
            surface.value,
            seed,
            weights=surface.weight,
            engine=settings.engine,
            effort=settings.effort,
        )
        shortlist = _shortlist(found, settings.max_nodes)
        table = _judge(shortlist, [Trial(person, part) for person in people])
        variance = np.cov(surface.value, aweights=surface.weight, bias=True)
        tables.append(table.assign(part=part.key, r_squared=1 - table.pop("mse") / variance))
        chosen[part] = shortlist[int(table.chosen.argmax())]
        surfaces[part] = surface.assign(equation=chosen[part].predict(surface))
    if not chosen:
        raise TooFewStates(Problem("The choices visit too few states.", "Give more choices."))
    columns = [
        "part",
        "equation",
        "nodes",
        "r_squared",
        "on_front",
        "excess_nats",
        "tied",
        "chosen",
    ]
    equations = pd.concat(tables, ignore_index=True)[columns]
    return _as_formula(chosen, people[0].task.voi_scale), equations, surfaces


def _shortlist(found: Equation, max_nodes: int) -> list[Equation]:
    """The Pareto front, and its nearest rivals: a network's own errors can hide the true form."""
    allowed = [each for each in found.candidates if each.size <= max_nodes and len(each.constants)]
    front = near_front(allowed, 1.0)

    def distance(equation: Equation) -> float:
        return equation.mse / min(each.mse for each in front if each.size <= equation.size)

    nearest = sorted(near_front(allowed, _SHORTLIST_RATIO), key=distance)[:_SHORTLIST]
    return sorted(nearest, key=lambda each: (each.size, each.mse))


def _judge(shortlist: Sequence[Equation], trials: Sequence[Trial]) -> pd.DataFrame:
    losses = np.array([[trial.expected_loss(each) for trial in trials] for each in shortlist])
    nodes, mse = np.array([each.size for each in shortlist]), [each.mse for each in shortlist]
    best = np.argmin(losses.sum(axis=1) + _NATS_PER_NODE * nodes)
    excess = losses - losses[best]
    with np.errstate(invalid="ignore"):
        margin = np.fmax(2 * np.sqrt(len(trials)) * excess.std(axis=1), _TIE_NATS)
    return pd.DataFrame(
        {
            "equation": [each.text for each in shortlist],
            "nodes": nodes,
            "mse": mse,
            "on_front": np.minimum.accumulate(mse) == mse,
            "excess_nats": excess.sum(axis=1),
            "tied": excess.sum(axis=1) <= margin,
            "chosen": np.arange(len(shortlist)) == best,
        }
    )


def _as_formula(chosen: Mapping[Part, Equation], voi_scale: float) -> FormulaSettings:
    texts, priors = {}, {}
    for part, equation in chosen.items():
        names = {}
        for symbol, each in zip(equation.symbols, as_parameters(equation, voi_scale), strict=True):
            names[symbol] = sympy.Symbol(f"b{len(priors) + 1}")
            priors[names[symbol].name] = float(f"{each.centre:.6g}"), float(f"{each.sd:.3g}")
        texts[part.key] = as_text(equation.form.xreplace(names))
    for action in ("stay", "switch"):  # a visit that nobody made borrows the other's equation
        if action not in texts:
            texts[action] = texts.pop(f"first_{action}", "0")
    return FormulaSettings.model_validate({"parameters": tuple(priors), "priors": priors, **texts})
