"""Accuracy and speed of the dot task's fits, on simulated people. Times are CPU seconds.

python -m benchmarks.behaviour [CHECK ...] [--seeds FIRST END]

`glmer` runs if the environment variable VOI7T_RSCRIPT, or PATH, has an Rscript with lme4.
"""

import argparse
import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import sympy
from threadpoolctl import threadpool_limits

import behaviour
from behaviour import recovery
from behaviour.crossvalidation import choice_losses
from behaviour.dots import optimal, simulate_choices, simulate_runs
from behaviour.dots.agents import draw_agent
from behaviour.dots.events import DUEL_S, OUTCOME_S, PREVIEW_S, SELECT_S
from behaviour.dots.features import leave_one_feature_out
from behaviour.dots.play import REVEAL_S
from behaviour.dots.regressions import Regression, choice_regressions, count_regressions
from behaviour.dots.summaries import score
from behaviour.dots.trials import annotate, read_task
from behaviour.fitting import read_tasks
from behaviour.likelihood import cross_entropy
from behaviour.mixed import MixedFit
from behaviour.optimise import descend, without_aliases
from behaviour.parameters import Space
from behaviour.settings import BehaviourSettings, DiscoverySettings
from behaviour.symbolic.discovery import find_formula, search_part
from behaviour.symbolic.scoring import Trial
from behaviour.symbolic.target import Part, Person, mean_surface
from behaviour.voi.formula import Formula, built_in
from behaviour.voi.hybrid import Hybrid
from behaviour.voi.rowwise import EndToEnd

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def symbolic_person(seed: int, n_choices: int) -> tuple[Formula, dict[str, float], pd.DataFrame]:
    agent, values = draw_agent("symbolic", np.random.default_rng(seed))
    return agent, values, simulate_choices(agent, values, n_choices, seed)


def functions(seeds: range) -> None:
    for size in (4020, 8040, 12060):
        table = recovery.recover_functions(seeds, [size])
        print(size, table.groupby("function")[["r", "slope"]].median().round(3), flush=True)


def held_out(seeds: range) -> None:
    """Each model's loss on 20,000 new choices of the same symbolic agent, minus the truth's."""
    models = [built_in("linear"), built_in("ucb"), Hybrid(), built_in("symbolic")]
    models.append(EndToEnd())
    for size in (1200, 4000):
        rows = []
        for seed in seeds:
            agent, values, table = symbolic_person(seed, size)
            task, new = read_task(table), read_task(simulate_choices(agent, values, 20_000, seed))
            floor = cross_entropy(agent.logits(values, new), new.chosen)
            fits = {each.name: each.estimate(task, task.scored[None], seed)[0] for each in models}
            rows.append(
                {k: (choice_losses(v, new) - floor)[new.scored].mean() for k, v in fits.items()}
            )
        excess = pd.DataFrame(rows)
        wins = (excess.ann < excess[["linear", "ucb"]].min(axis=1)).sum()
        print(size, excess.mean().round(4).to_dict(), f"ann beats both in {wins}", flush=True)


def models(seeds: range) -> None:
    winners, found = recovery.recover_models(simulate_runs, ["linear", "ucb", "symbolic"], seeds)
    print(pd.crosstab(winners.true_model, winners.best_model))
    print_parameter_recovery(found)


def print_parameter_recovery(found: pd.DataFrame) -> None:
    found = found.assign(
        error=(found.estimate - found.true_value).abs(), marked=found.status != "estimated"
    )
    found["covered"] = found.error < 1.96 * found.se
    summary = {"true_value": "median", "error": "median", "covered": "mean", "marked": "mean"}
    print(found.groupby(["model", "parameter"]).agg(summary).round(3).to_string())
    print("95% intervals hold the truth:", found.groupby("marked").covered.agg(["mean", "size"]))


def features(seeds: range) -> None:
    rises = [leave_one_feature_out(read_task(symbolic_person(s, 8000)[2]), s) for s in seeds[:3]]
    print(pd.DataFrame(rises).round(4).to_string())


def speed(seeds: range) -> None:
    table = symbolic_person(seeds[0], 8000)[2]
    results, ours_s = timed(lambda: behaviour.fit(table))
    print(
        f"four models: {ours_s:.1f} s",
        results.fits.set_index("model").cv_loss.to_dict(),
        flush=True,
    )
    if not find_spec("torch"):
        return print("The peer is skipped: torch is not installed.")
    import torch

    from benchmarks.behaviour_plain_torch import cross_validate

    torch.set_num_threads(1)
    loss, peer_s = timed(lambda: cross_validate(read_task(table), steps=1500, seed=0))
    return print(f"PyTorch, the hybrid alone: {peer_s:.1f} s, cv_loss {loss:.5f}")


def glmer(regression: Regression, rscript: str, start: Iterable[float] = ()) -> list[np.ndarray]:
    table = regression.design.set_axis([f"x{k}" for k in range(regression.design.shape[1])], axis=1)
    table = table.assign(y=regression.response, person=table.index.get_level_values(0))
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder) / "data.csv", index=False)
        script = Path(__file__).with_name("behaviour_glmer.R")
        command = [rscript, script, Path(folder) / "data.csv", regression.family, *map(str, start)]
        lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [np.array(line.split(), float) for line in lines.splitlines()]


def regressions(seeds: range) -> None:
    """Twelve unlike people with 400 choices each, which `glmer` can fit in minutes."""
    people = []
    for seed in range(seeds[0], seeds[0] + 12):
        agent, values = draw_agent("symbolic", np.random.default_rng(seed))
        table = simulate_choices(agent, values | {"tau": 0.07 + 0.01 * (seed % 6)}, 400, seed)
        task = read_task(table)
        people.append(annotate(table, task.rows, agent.columns(values, task)).assign(subject=seed))
    table = pd.concat(people, ignore_index=True)
    tasks = read_tasks(table, BehaviourSettings())
    rscript = os.environ.get("VOI7T_RSCRIPT") or shutil.which("Rscript")
    for each in [*count_regressions(tasks), *reversed(list(choice_regressions(tasks, table)))]:
        fit, ours_s = timed(each.fit)
        print(f"{each.name}, {each.design.shape}: {ours_s:.2f} s, L = {fit.log_likelihood:.4f}")
        if not rscript:
            print("  glmer is skipped: there is no Rscript.")
            continue
        if not agrees(fit, "glmer", *glmer(each, rscript)):
            # Its search can stop on a boundary. Then see whether it stays at our optimum.
            factor = np.linalg.cholesky(fit.between + 1e-10 * np.eye(len(fit.between)))
            start = [*factor.T[np.triu_indices(len(factor))], *fit.table.estimate]
            agrees(fit, "glmer from our fit", *glmer(each, rscript, start))


def agrees(fit: MixedFit, peer: str, *results: np.ndarray) -> bool:
    seconds, log_likelihood, estimate, se = results
    errors = np.abs([fit.table.estimate / estimate - 1, fit.table.se / se - 1]).max(axis=1)
    print(f"  {peer}: {seconds[0]:.1f} s, L = {log_likelihood[0]:.4f}", end="; ")
    print(f"estimates differ by at most {errors[0]:.2%}, SEs by {errors[1]:.2%}", flush=True)
    return bool(errors[0] < 0.01 and errors[1] < 0.03)


def optimal_policy(seeds: range) -> None:
    """Solve, play, and charge for time at the rate earned, until that rate stops changing."""
    rate = 0.04
    for _ in range(4):
        policy, seconds = timed(lambda rate=rate: optimal.solve(optimal.Costs.of_time(rate)))
        trials = score(policy, 20_000, np.random.default_rng(seeds[0])).mean()
        between_s = REVEAL_S + SELECT_S + DUEL_S + OUTCOME_S + np.mean(PREVIEW_S)
        rate = trials.reward / (trials.time_s + between_s)
        print(f"{seconds:.2f} s; {rate:.4f} rewards a second;", trials.round(2).to_dict())
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def has_form_of_eq_16(text: str) -> bool:
    """A constant plus an exponential of the ratio of counts, with or without an amplitude."""
    a, u, ratio = sympy.symbols("n_attended n_unattended ratio")
    equation = sympy.sympify(text).subs(a, ratio * u)
    slope = equation.diff(ratio)
    if u in equation.free_symbols or slope == 0:
        return False
    rate = sympy.simplify(slope.diff(ratio) / slope)
    return bool(rate.is_number and rate < 0)


def ten_people(seed: int) -> list[Person]:
    people = []
    for number in range(10):
        task = read_task(symbolic_person(1000 * (seed + 1) + number, 8000)[2])
        (fitted,) = Hybrid().estimate(task, task.scored[None], seed)
        people.append(Person(task, fitted.model, fitted.values))
    return people


def form(seeds: range) -> None:
    """The discovery's search for the value of staying on later visits, by itself."""
    part = Part("stay", first_visit=False)
    for seed in seeds:
        people = ten_people(seed)
        trials = [Trial(person, part) for person in people]
        chosen, table = search_part(mean_surface(people, part), trials, DiscoverySettings(), seed)
        tied = table.equation[table.tied].map(has_form_of_eq_16).any()
        print(
            f"seed {seed}: chosen {has_form_of_eq_16(chosen.text)}, tied {tied}: {chosen.text}",
            flush=True,
        )


def discovery(seeds: range) -> None:
    """Ten people with 8,000 choices each; then a new person's 100,000 choices."""
    for seed in seeds:
        people = ten_people(seed)
        (formula, equations, _), seconds = timed(
            lambda people=people, seed=seed: find_formula(people, DiscoverySettings(), seed)
        )
        agent, values, table = symbolic_person(1000 * (seed + 1) + 999, 100_000)
        new = read_task(table)
        found = Formula("found", formula)
        likelihood = without_aliases(found.likelihood(new, Space(found.all_parameters(new))))
        point, _, _ = descend(likelihood, likelihood.space.centre[None], new.scored[None], 30)
        truth = cross_entropy(agent.logits(values, new), new.chosen)
        excess = (likelihood.each_loss(point)[0] - truth)[new.scored].mean()
        stay = equations[equations.part == "stay"]
        is_form = stay.equation.map(has_form_of_eq_16)
        print(f"seed {seed}: Eq. 16 chosen {is_form[stay.chosen].any()}, "
              f"tied {is_form[stay.tied].any()}; excess {excess:.5f}; {seconds:.0f} s")  # fmt: skip
        print(equations[equations.chosen][["part", "equation", "nodes"]].to_string(), flush=True)


CHECKS = {
    "functions": functions,
    "held_out": held_out,
    "models": models,
    "features": features,
    "speed": speed,
    "regressions": regressions,
    "optimal": optimal_policy,
    "form": form,
    "discovery": discovery,
}


def run(checks: dict[str, Callable[[range], None]], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", default=list(checks))
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 10), metavar=("FIRST", "END"))
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.names:
            print(f"== {name}", flush=True)
            checks[name](range(*arguments.seeds))


if __name__ == "__main__":
    run(CHECKS, __doc__)
