"""Whole simulated studies through both commands: are planted effects found, and no others?

    python -m validation.studies RESULTS --true-model symbolic ucb none --seeds 1 2

Each study's tables are kept under RESULTS, so that a later call adds to the tally.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from bids_app.atlas import NUCLEI
from bids_app.simulate.responses import VALUE_EFFECTS
from bids_app.simulate.study import TRUTH
from tests.support.commands import output_of, words

TABLES = ("rois", "comparison", "ranking", "pairs", "desc-participants_rois")
CONTRASTS = ("voiSum", "voiDiff", "vosSum", "vosDiff")
PLANTED = pd.Series(
    {
        (roi, name): size
        for roi, sizes in VALUE_EFFECTS["dots"].items()
        for name, size in sizes.items()
    }
)


def run_study(kept, true_model, seed, size, people, *more_options):
    with tempfile.TemporaryDirectory() as scratch:
        bids, out, study = (Path(scratch, name) for name in ("bids", "out", "study.toml"))
        study.write_text("[behaviour.discovery]\nenabled = false\n")
        options = ["--participants", people, "--size", size, "--true-model", true_model]
        output_of(words("voi7t-data", "simulate", bids, *options, "--seed", seed, *more_options))
        truths = sorted((bids / TRUTH).glob("sub-??_truth.json"))
        effects = [json.loads(path.read_text())["effects"] for path in truths]
        shutil.rmtree(bids / "sourcedata")
        output_of(words("voi7t", bids, out, "participant", "--atlas", "builtin", "--config", study))
        output_of(words("voi7t", bids, out, "group"))
        kept.mkdir(parents=True)
        (kept / "effects.json").write_text(json.dumps(effects))
        for table in TABLES:
            shutil.copy(out / "group" / f"task-dots_{table}.tsv", kept / f"{table}.tsv")


def gathered(results, table):
    studies = {
        tuple(p.parent.name.split("-")): pd.read_csv(p, sep="\t")
        for p in sorted(results.glob(f"*/{table}.tsv"))
    }
    return pd.concat(studies, names=["truth", "seed", "row"]).reset_index(["truth", "seed"])


def tally(results):
    rois = gathered(results, "rois").query("contrast in @CONTRASTS")
    own = rois[rois.model == rois.truth.replace("none", "symbolic")]
    planted = (
        own[own.truth != "none"]
        .join(PLANTED.rename("planted"), on=["roi", "contrast"])
        .dropna(subset="planted")
    )
    planted["found"] = (planted.estimate * planted.planted > 0) & (planted.p_bonferroni < 0.05)
    summary = {"planted": "first", "estimate": "mean", "found": "sum", "p": "count"}
    print("\nPlanted effects, under the generating model")
    print(
        planted.groupby(["truth", "roi", "contrast"]).agg(summary).rename(columns={"p": "studies"})
    )

    empty = [name for name in NUCLEI if name not in VALUE_EFFECTS["dots"]]
    print("\nTests with p < 0.05 where nothing was planted")
    for label, table in (("the agents' model", own), ("all four models", rois)):
        for kind, null in (
            ("empty nuclei", table[(table.truth != "none") & table.roi.isin(empty)]),
            ("`none` studies", table[table.truth == "none"]),
        ):
            print(f"  {kind}, {label}: {(null.p < 0.05).sum()} of {null.p.count()}")

    comparison = gathered(results, "comparison").query(
        "unit == 'participant' and measure == 'mse_adjusted'"
    )
    null = comparison[comparison.truth == "none"]
    print(f"  model comparisons in `none` studies: {(null.p < 0.05).sum()} of {null.p.count()}")
    print("\nBOLD, all regions (a negative d favours model_a)")
    columns = ["truth", "seed", "model_a", "model_b", "cohens_d", "p", "p_fwe"]
    print(comparison.query("region == 'all regions'")[columns].round(3).to_string(index=False))
    print("\nHeld-out choices (a negative difference favours the model)")
    columns = ["truth", "seed", "model", "baseline", "mean_difference", "n_better", "p_wilcoxon"]
    print(gathered(results, "pairs")[columns].round(4).to_string(index=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--true-model", nargs="*", default=["symbolic", "ucb", "none"])
    parser.add_argument("--seeds", nargs="*", type=int, default=[1, 2])
    parser.add_argument("--size", default="small")
    parser.add_argument("--participants", type=int, default=12)
    arguments = parser.parse_args()
    for seed in arguments.seeds:
        for true_model in arguments.true_model:
            if not (kept := arguments.results / f"{true_model}-{seed}").exists():
                run_study(kept, true_model, seed, arguments.size, arguments.participants)
    tally(arguments.results)


if __name__ == "__main__":
    main()
