"""Equation search alone: exact recoveries and CPU time, with Operon and with PySR.

    python -m benchmarks.behaviour_search [--engine operon|pysr|pysr-paper] [--first N]

PySR needs Julia: run this file with a Python that can import it (see docs/validation/behaviour.md).
"""

import argparse
import time

import numpy as np
import pandas as pd
import sympy

from behaviour.problems import InputError
from behaviour.symbolic.engines import Operon, PySR
from behaviour.symbolic.equation import Equation
from behaviour.symbolic.search import find_equation
from behaviour.symbolic.simplify import Pool

#: Written down before the first run of this benchmark; no setting was tuned on them.
TARGETS = (
    "0.3 + 0.7*exp(-1.5*u/a)",
    "0.05*log(a)*log(u) - 0.2",
    "0.4 + 12.0/(a + 0.5*u + 8.0)",
    "0.9*exp(-0.0004*a*u) + 0.1",
    "0.6 - 0.25*log(a/u + 2.0)",
    "0.004*u + exp(-20.0/a)",
    "0.2*log(u)*exp(-0.02*a)",
    "0.1 + 0.8*log(a + u)/(u + 4.0)",
    "0.5*a/(u + 25.0) - 0.3",
    "exp(-0.05*a/log(u)) - 0.4",
)
ENGINES = {
    "operon": Operon(),
    "pysr": PySR(sigmoid=False, self_nesting=0),  # the settings that suit PySR best here
    "pysr-paper": PySR(),
}
NOISE = 0.01


def grid() -> pd.DataFrame:
    centres = (np.arange(24) + 0.5) * 100 / 24
    return pd.DataFrame({"a": centres.repeat(24), "u": np.tile(centres, 24)})


def is_exact(found: Equation, truth: Equation, x: pd.DataFrame) -> bool:
    """Refitted without noise, the form gives the truth, and has at most two more nodes."""
    y = truth.predict(x)
    refitted = Pool.of(x, y, np.ones(len(y))).add(found.filled())
    return bool(refitted and refitted.mse < 1e-8 * y.var() and found.size <= truth.size + 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=ENGINES, nargs="+", default=["operon"])
    parser.add_argument("--first", type=int, default=len(TARGETS))
    arguments = parser.parse_args()
    for name in arguments.engine:
        try:
            run(name, TARGETS[: arguments.first])
        except InputError as error:
            print(f"{name} skipped: {error}")


def run(name: str, targets: tuple[str, ...]) -> None:
    x, seconds, exact = grid(), [], []
    find_equation(x, x.a / x.u, engine=ENGINES[name], effort=0.01)  # imports and compilation
    for seed, text in enumerate(targets):
        truth = Equation.of(sympy.sympify(text), sympy.symbols("a u"))
        y = truth.predict(x)
        y = y + NOISE * y.std() * np.random.default_rng(seed).standard_normal(len(y))
        start = time.process_time()
        found = find_equation(x, y, seed, engine=ENGINES[name])
        seconds.append(time.process_time() - start)
        exact.append(is_exact(found, truth, x))
        print(f"{name} {seconds[-1]:5.1f} s exact={exact[-1]} {text} -> {found.form}", flush=True)
    print(f"{name}: {sum(exact)} of {len(exact)} exact; mean {np.mean(seconds):.1f} CPU s")


if __name__ == "__main__":
    main()
