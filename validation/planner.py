"""The planner against whole simulated studies: python -m validation.planner RESULTS --seeds 0 1

Counting findings would take thousands of people's images. So each study goes through both commands
twice, with effects of real size and with the demo's, in the same noise. The difference gives the
share of an effect that each person's estimate recovers. The rest is their error, which is compared
with the standard error that they state. Larger studies are then drawn from these people.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from bids_app.atlas import builtin_atlas
from bids_app.planning.findings import group_tests
from bids_app.planning.power import EFFECT, estimate_power
from bids_app.planning.question import Question
from bids_app.simulate.protocol import REAL_BETWEEN_PEOPLE, SIZES
from validation.studies import CONTRASTS, run_study

PLANTED_IN = {"voiSum": ("VTA", "SN"), "voiDiff": ("SN",), "vosSum": ("VTA",)}
REAL_EFFECT, SAMPLE_SIZES = 0.25, (12, 30, 60, 120, 200)
#: Seven regions with five contrasts, and the planner's one pair of models.
_N_TESTS, _N_STUDIES = 36, 400


def people_of(kept):
    """By region, contrast and person: the estimate, its standard error and what was planted."""
    table = pd.read_csv(kept / "desc-participants_rois.tsv", sep="\t")
    table = table[(table.model == "symbolic") & table.contrast.isin(CONTRASTS)]
    table = table[table.roi != "V4"].drop(columns="estimate").rename(columns={"mean": "estimate"})
    effects = json.loads((kept / "effects.json").read_text())
    planted = [effects[r.subject - 1][r.roi].get(r.contrast, 0) for r in table.itertuples()]
    table = table.assign(planted=planted).set_index(["roi", "contrast", "subject"])
    return table[["estimate", "se", "planted"]]


def measured_people(results, seeds):
    studies = {}
    for seed in seeds:
        for name, options in ("symbolic", ()), ("real", ("--real-sizes",)):
            if not (kept := results / f"{name}-{seed}").exists():
                run_study(kept, "symbolic", seed, "small", 12, *options)
        large, real = (people_of(results / f"{name}-{seed}") for name in ("symbolic", "real"))
        change = large - real
        share = (change.estimate / change.planted).where(real.planted != 0)
        error = real.estimate - share.fillna(0) * real.planted
        studies[seed] = real.assign(share=share, z=error / real.se)
    return pd.concat(studies, names=["seed"]).droplevel("seed").sort_index()


def drawn_studies(people, inflation, n_people, rng):
    """The power and the mean estimate, for one region and contrast."""
    outcomes = []
    for chosen in rng.integers(len(people), size=(_N_STUDIES, n_people, 1)):
        share, se = people.share.to_numpy()[chosen], people.se.to_numpy()[chosen]
        own = REAL_EFFECT * rng.normal(1, REAL_BETWEEN_PEOPLE, se.shape)
        found, mean = group_tests(rng.normal(share * own, inflation * se), se**2, _N_TESTS, rng)
        outcomes.append((found[0] and mean[0] > 0, mean[0]))
    power, estimate = np.mean(outcomes, axis=0)
    return {"power": power, "estimate": estimate, "estimate_sd": np.std(outcomes, axis=0)[1]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--agents", type=int, default=30)
    parser.add_argument("--nprocs", type=int, default=1)
    arguments = parser.parse_args()
    people, rng = measured_people(arguments.results, arguments.seeds), np.random.default_rng(0)
    inflation = np.sqrt(np.mean(people.z**2))
    print(f"Errors are {inflation:.2f} times the stated ones, over {len(people)} estimates")
    for contrast, regions in PLANTED_IN.items():
        question = Question(
            SIZES["small"], "dots", "symbolic", ("ucb",), contrast, REAL_EFFECT,
            REAL_BETWEEN_PEOPLE, regions, SAMPLE_SIZES, arguments.agents, seed=1000,
        )  # fmt: skip
        plan = estimate_power(question, builtin_atlas(), arguments.nprocs)
        plan = plan[plan.test == EFFECT].set_index("n_people")
        for region, planned in plan.groupby("region", sort=False):
            own = people.loc[region, contrast]
            whole = [drawn_studies(own, inflation, n, rng) for n in SAMPLE_SIZES]
            both = {"planner": planned.iloc[:, 2:], "whole": pd.DataFrame(whole, SAMPLE_SIZES)}
            recovered = f"{own.share.mean():.2f} ± {own.share.sem():.2f}"
            print(f"{contrast} in the {region}; whole studies recover {recovered}")
            print(pd.concat(both, axis=1).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
