"""What limits the comparison of models in BOLD: python -m validation.comparison_floor SEED ...

Each seed is the demo's study as regional series, which lose nothing to partial volume. The
candidates' modulators are made with each kind of pooling, and one more has the agents' true values.
All go through the app's first level and its overall comparison.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from behaviour.catalogue import choose_models
from behaviour.common.paired import ALPHA, signed_rank_p
from behaviour.fitting.modulators import shared_values, with_modulators
from behaviour.fitting.people import fit_tasks, usable_tasks
from behaviour.fitting.pooling.study import pool_models, units_to_pool
from behaviour.paradigm import find_paradigm
from behaviour.settings import BehaviourSettings
from bids_app import design, glm
from bids_app.atlas import builtin_atlas
from bids_app.group.comparison.models import errors_by_person
from bids_app.group.comparison.weighted import weighted_errors
from bids_app.group.regions.families import Regions
from bids_app.physio import Timing
from bids_app.series import MOTION
from bids_app.simulate.protocol import SIZES, TR_S
from bids_app.simulate.study import TRUTH, SimulationPlan, simulate_study

DOTS = find_paradigm("dots")
RIVALS = ("linear", "ucb")
#: Each leader, and the pooling of its rivals.
LEADERS = {f"symbolic {p}": p for p in ("none", "hierarchical", "group")} | {"truth": "group"}
#: The demo's four models make six pairs, and no finding has a milder correction.
_PAIRS = 6
#: Models are compared at SPM's response, so the other peaks would only cost time.
_SETTINGS = glm.GlmSettings(hrf="spm")


def stacked(paths):
    tables = (
        pd.read_csv(path, sep="\t").assign(run=path.name.rpartition("_")[0]) for path in paths
    )
    table = pd.concat(tables, ignore_index=True)
    return table.assign(subject=table.run.str.partition("_")[0])


def modulators_by_pooling(table):
    settings = BehaviourSettings()
    models = choose_models(DOTS, table, [*RIVALS, "symbolic"], settings)
    tasks = usable_tasks(DOTS, table, settings)[0]
    fits = {"none": fit_tasks(DOTS, table, tasks, models, settings, without_folds=tasks)}
    pooled = pool_models(models, units_to_pool(DOTS, table, tasks, settings), fits["none"])
    for pooling in ("hierarchical", "group"):
        shared = shared_values(pooled, BehaviourSettings(pooling=pooling))
        fits[pooling] = with_modulators(fits["none"], DOTS, table, models, settings, shared)
    return {f"{m} {p}": own for p, each in fits.items() for m, own in each.modulators.items()}


def overall_errors(bids, regions):
    """People x candidates."""
    table = stacked(sorted(bids.glob("sub-*/func/*_events.tsv")))
    truth = stacked(sorted(bids.glob(f"{TRUTH}/*_values.tsv")))[list(DOTS.modulators)]
    modulators, errors = modulators_by_pooling(table) | {"truth": truth}, []
    for subject, own in table.groupby("subject"):
        runs = dict(list(own.groupby("run")))
        by_run = {m: [v.loc[run.index] for run in runs.values()] for m, v in modulators.items()}
        events = design.PersonEvents(list(runs.values()), by_run)
        for stem, task in zip(runs, design.build_designs(DOTS, events, _SETTINGS), strict=True):
            series = pd.read_csv(bids / subject / "func" / f"{stem}_timeseries.tsv", sep="\t")
            timing, motion = Timing(TR_S, len(series), (TR_S / 2,)), series[list(MOTION)]
            fit = glm.fit_regions(series[list(regions)], timing, task, motion, settings=_SETTINGS)
            errors.append(fit.mse.assign(subject=subject, run=stem, dof=fit.dof))
    return errors_by_person(weighted_errors(pd.concat(errors), Regions(regions, regions)))


def main():
    atlas, rows = builtin_atlas(), []
    for seed in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            plan = SimulationPlan(SIZES["small"], seed=seed, regional=True)
            simulate_study(Path(scratch), plan, atlas)
            errors = overall_errors(Path(scratch), tuple(atlas.rois))
        for leader, pooling in LEADERS.items():
            for rival in RIVALS:
                lead = (errors[f"{rival} {pooling}"] - errors[leader]).to_numpy()
                p = signed_rank_p(lead) if lead.mean() > 0 else 1
                rows.append((seed, leader, rival, lead.mean() / lead.std(ddof=1), p))
    table = pd.DataFrame(rows, columns=["seed", "leader", "rival", "d", "p"])
    summary = table.pivot_table("d", "leader", "rival", sort=False).round(2)
    worst = table.groupby(["leader", "seed"]).p.max()
    for name, level in ("uncorrected", ALPHA), ("corrected", ALPHA / _PAIRS):
        summary[f"beats both, {name}"] = (worst < level).groupby("leader").sum()
    print("Mean Cohen's d over each rival, and numbers of seeds", summary.to_string(), sep="\n")


if __name__ == "__main__":
    main()
