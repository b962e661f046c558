"""The weighted ROI model against lme4 and lmerTest: agreement, speed and the tests' fixtures.

    python -m benchmarks.roi [--tables N] [--write-fixtures]

The peer is `Rscript` on PATH, or $RSCRIPT, with both packages. Times are CPU seconds on one thread.
"""

import argparse
import io
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bids_app.group import fit_roi_model

FIXTURES = Path(__file__).parents[1] / "tests" / "group" / "fixtures"
FORMULA = "effect ~ 1 + (1 | subject) + (1 | voxel)"

# lme4's default stopping rule leaves errors near 1e-4 of its own, so it is also run to convergence.
AGREEMENT = f"""
suppressMessages(library(lmerTest))
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
cat("case estimate se df p singular ml_estimate ml_se default_se default_df",
    "age_estimate age_se age_df\\n")
for (d in split(tables, tables$case)) {{
  reml <- lmer({FORMULA}, d, weights = 1 / variance, control = tight)
  ml <- lme4::lmer({FORMULA}, d, weights = 1 / variance, REML = FALSE, control = tight)
  default <- lmer({FORMULA}, d, weights = 1 / variance)
  aged <- lmer({FORMULA} + age, d, weights = 1 / variance, control = tight)
  cat(format(c(d$case[1], coef(summary(reml))[1, -4], isSingular(reml), coef(summary(ml))[1, 1:2],
      coef(summary(default))[1, 2:3], coef(summary(aged))[2, 1:3]), digits = 10), "\\n")
}}
"""
TIMING = f"""
suppressMessages(library(lmerTest))
seconds <- function(fit) min(replicate(3, sum(system.time(fit())[1:2])))
cat("lme4 lmerTest\\n",
  seconds(function() lme4::lmer({FORMULA}, tables, weights = 1 / variance)),
  seconds(function() summary(lmer({FORMULA}, tables, weights = 1 / variance))), "\\n")
"""


def make_table(
    rng: np.random.Generator,
    shape: tuple[int, int, int],
    subject_sd: float,
    voxel_sd: float,
    kept: float = 1,
) -> pd.DataFrame:
    """Subjects x runs x voxels with weights that span 100x. People keep `kept` or more of it."""
    subject, _, voxel = np.indices(shape).reshape(3, -1)
    variance = 10 ** (rng.uniform(-0.5, 0.5, shape[0])[subject] + rng.uniform(-1, 1, voxel.size))
    effect = (
        0.5
        + subject_sd * rng.normal(size=shape[0])[subject]
        + voxel_sd * rng.normal(size=shape[2])[voxel]
        + np.sqrt(variance) * rng.normal(size=voxel.size)
    )
    age = rng.integers(-15, 16, shape[0])[subject]
    columns = {"subject": subject, "voxel": voxel, "age": age, "effect": effect}
    table = pd.DataFrame(columns | {"variance": variance}).round(4)
    return table[rng.random(voxel.size) < rng.uniform(kept, 1, shape[0])[subject]]


def unbalanced_tables(count: int, most_voxels: int, seed: int) -> pd.DataFrame:
    """Three in four have a true variance of zero, so that many fits are singular."""
    rng = np.random.default_rng(seed)
    tables = []
    for case in range(count):
        shape = (int(rng.integers(5, 21)), 2, int(rng.integers(6, most_voxels)))
        sds = rng.uniform(0.1, 2, 2) * [case % 2, case // 2 % 2]
        tables.append(make_table(rng, shape, *sds, kept=0.25).assign(case=case))
    return pd.concat(tables)


def run_peer(rscript: str, program: str, tables: pd.DataFrame) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        tables.to_csv(Path(folder, "tables.csv"), index=False)
        Path(folder, "fit.R").write_text(f'tables <- read.csv("tables.csv")\n{program}')
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(
            [rscript, "fit.R"], cwd=folder, env=environment, capture_output=True, check=True
        )
    return pd.read_csv(io.BytesIO(done.stdout), sep=r"\s+")


def report_agreement(rscript: str, count: int) -> None:
    tables = unbalanced_tables(count, most_voxels=200, seed=1)
    peer = run_peer(rscript, AGREEMENT, tables)
    rows = []
    for _, table in tables.groupby("case"):
        reml, ml = fit_roi_model(table), fit_roi_model(table, reml=False)
        rows.append((reml.estimate, reml.se, reml.df, ml.estimate, ml.se, reml.se, reml.df))
    names = ["estimate", "se", "df", "ml_estimate", "ml_se", "default_se", "default_df"]
    error = (pd.DataFrame(rows, columns=names) / peer[names] - 1).abs()
    print(f"{count} tables, {peer.singular.sum():.0f} of them singular. Relative differences:")
    print(error.agg(["median", "max"]).to_string(float_format="{:.1e}".format))


def report_speed(rscript: str | None) -> None:
    for shape in ((20, 4, 1500), (20, 4, 16_772), (200, 4, 16_772)):
        table = make_table(np.random.default_rng(0), shape, 0.3, 0.2)
        times = []
        for _ in range(5):
            start = time.process_time()
            fit_roi_model(table)
            times.append(time.process_time() - start)
        line = f"{len(table):>10,} rows: ours {min(times):.4f} s"
        if rscript and len(table) == 120_000:
            for name, seconds in run_peer(rscript, TIMING, table).iloc[0].items():
                line += f"; {name} {seconds:.2f} s ({seconds / min(times):.0f}x)"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--write-fixtures", action="store_true")
    arguments = parser.parse_args()
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if not rscript:
        print("Rscript was not found: skipping lme4 and lmerTest.")
    elif arguments.write_fixtures:
        tables = unbalanced_tables(16, most_voxels=14, seed=0)
        tables.to_csv(FIXTURES / "roi_tables.csv", index=False)
        run_peer(rscript, AGREEMENT, tables).to_csv(FIXTURES / "roi_lmertest.csv", index=False)
        return
    with threadpool_limits(1):
        report_speed(rscript)
        if rscript:
            report_agreement(rscript, arguments.tables)


if __name__ == "__main__":
    main()
