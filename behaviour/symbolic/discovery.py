"""From a group's networks to a formula that can stand in the study file.

Method: docs/methods/behaviour.md#equation-discovery
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import sympy
from joblib import Parallel, delayed

from behaviour.fitting.people import fit_tasks, read_tasks
from behaviour.fitting.results import Results
from behaviour.paradigm import find_paradigm
from behaviour.problems import InputError, Problem, refuse
from behaviour.settings import BehaviourSettings, DiscoverySettings, FormulaSettings
from behaviour.symbolic.equation import Equation, as_text
from behaviour.symbolic.scoring import EquationScorer, as_parameters
from behaviour.symbolic.search import find_equation
from behaviour.symbolic.selection import EquationSelection
from behaviour.symbolic.simplify import Pool
from behaviour.symbolic.target import COUNTS, Part, Person, mean_surface, parts_of
from behaviour.voi.formula import Formula
from behaviour.voi.hybrid import Hybrid

NAME = "discovered"
_ABS = sympy.Function("abs")  # Printed as formulas spell it.


class TooFewStates(InputError):
    """A report goes on without the discovery; the command that asks for nothing else stops."""


@dataclass(frozen=True)
class Discovery:
    """What `discover` returns.

    Attributes
    ----------
    formula : FormulaSettings
        The chosen equations for staying and switching, with priors for their constants.
    equations : DataFrame
        Every equation that was fitted to the choices. `excess_nats` is its expected loss beyond the
        winner's, summed over people, and `tied` marks those that the choices cannot tell from it.
    surfaces : mapping of Part to DataFrame
        For each equation, the mean network that it was searched for on, by the two counts.
    refit : Results
        The formula's fits to everyone. Only the `held_out` have a `cv_loss`.
    held_out : tuple of str
        The people who took no part in the search.
    """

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
    """Turn people's networks into a formula, and refit it to their choices.

    Equations are searched for on the mean network, and the choices decide among them.

    Parameters
    ----------
    results : Results
        Fits that include the model `ann`.
    settings : BehaviourSettings, optional
        The ``[behaviour]`` table of a study file. Its `discovery` sets the search.
    seed : int
        For the search, and for who is held out of it.
    n_jobs : int
        The number of processes.

    Returns
    -------
    Discovery
        The formula, its rivals and its fits.
    """
    settings = (settings or BehaviourSettings()).after_renaming()
    people = fitted_people(results, settings)
    order = np.random.default_rng(seed).permutation(sorted(people)).tolist()
    held_out = order[: int(settings.discovery.held_out_share * len(order))]
    seen = [person for name, person in people.items() if name not in held_out]
    formula, equations, surfaces = find_formula(seen, settings.discovery, seed, n_jobs)
    model = Formula(NAME, formula)
    paradigm = find_paradigm(results.paradigm)
    tasks = {name: person.task for name, person in people.items()}
    # For those who took part in the search, the form itself has seen every fold.
    table, searched = results.trialwise["ann"], people.keys() - set(held_out)
    refit = fit_tasks(
        paradigm, table, tasks, [model], settings, seed, n_jobs, without_folds=searched
    )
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
    people: Sequence[Person], settings: DiscoverySettings, seed: int, n_jobs: int = 1
) -> tuple[FormulaSettings, pd.DataFrame, dict[Part, pd.DataFrame]]:
    """The formula; every shortlisted equation's scores; and the surfaces that were searched."""
    surfaces = {part: mean_surface(people, part) for part in parts_of(people[0].task)}
    surfaces = {part: surface for part, surface in surfaces.items() if len(surface) >= 3}
    if not surfaces:
        raise TooFewStates(Problem("The choices visit too few states.", "Give more choices."))
    work = (delayed(search_part)(people, *each, settings, seed) for each in surfaces.items())
    chosen, tables = {}, {}
    for part, (equation, table) in zip(surfaces, Parallel(n_jobs)(work), strict=True):
        chosen[part], tables[part.key] = equation, table
        surfaces[part] = surfaces[part].assign(equation=equation.predict(surfaces[part]))
    equations = pd.concat(tables, names=["part"]).reset_index(0).reset_index(drop=True)
    return _as_formula(chosen, people[0].task.voi_scale), equations, surfaces


def search_part(
    people: Sequence[Person],
    part: Part,
    surface: pd.DataFrame,
    settings: DiscoverySettings,
    seed: int,
) -> tuple[Equation, pd.DataFrame]:
    """The chosen equation for one part of the formula, and the table of its rivals."""
    x, y, weights = surface[COUNTS], surface.value, surface.weight
    found = find_equation(
        x, y, seed, weights=weights, engine=settings.engine, effort=settings.effort
    )
    scorers = [EquationScorer(person, part) for person in people]
    # To second order, an error e in VoI costs p(1 - p) (gain e)² / 2 nats on a choice.
    nats_per_mse = 0.5 * weights.sum() * np.mean([each.gain for each in scorers]) ** 2
    selection = EquationSelection(Pool.of(x, y, weights), scorers, nats_per_mse, settings.max_nodes)
    return selection.run(found.candidates)


def _as_formula(chosen: Mapping[Part, Equation], voi_scale: float) -> FormulaSettings:
    texts: dict[str, str] = {}
    priors: dict[str, tuple[float, float]] = {}
    for part, equation in chosen.items():
        names, guarded = {}, _in_denominators(equation.form)
        for symbol, each in zip(equation.symbols, as_parameters(equation, voi_scale), strict=True):
            name, centre = f"b{len(priors) + 1}", float(f"{each.centre:.6g}")
            names[symbol] = sympy.Symbol(name)
            if symbol in guarded:
                names[symbol], centre = int(np.sign(centre)) * _ABS(names[symbol]), abs(centre)
            priors[name] = centre, float(f"{each.sd:.3g}")
        texts[part.key] = as_text(equation.form.xreplace(names))
    for action in ("stay", "switch"):  # a visit that nobody made borrows the other's equation
        if action not in texts:
            texts[action] = texts.pop(f"first_{action}", "0")
    return FormulaSettings.model_validate({"parameters": tuple(priors), "priors": priors, **texts})


def _in_denominators(form: sympy.Expr) -> set[sympy.Basic]:
    """Constants that keep their sign in a refit, or one person's divisor could pass through 0."""
    divisors = (power.base for power in form.atoms(sympy.Pow) if power.exp.is_negative)
    return {symbol for divisor in divisors if divisor.is_Add for symbol in divisor.free_symbols}
