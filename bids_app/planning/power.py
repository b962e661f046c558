"""Many studies drawn from a pool of simulated people, each given the group level's tests.

Method: docs/planning.md#method
"""

import logging
from collections.abc import Iterator, Sequence
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from behaviour.common.paired import ALPHA, holm, signed_rank_p, signed_ranks
from behaviour.problems import ExitCode, refuse
from bids_app.atlas import Atlas
from bids_app.group.regions.families import Regions
from bids_app.planning.findings import group_tests
from bids_app.planning.patch import Patch
from bids_app.planning.people import N_SCANS, Agent, mirrored, simulate_agent
from bids_app.planning.question import CONTRASTS, Question
from bids_app.simulate.phantom import make_phantom

CHOICES, EFFECT, ALL_RIVALS = "choices", "effect", "all rivals"
COLUMNS = {
    "n_people": "People in the study.",
    "region": "A region of interest, or choices for the behavioural comparison.",
    "test": "effect: the region's contrast is found, with its planted sign. Otherwise, the rival "
    "that the true model beats, or all of them at once.",
    "power": "The share of simulated studies that succeed, at a corrected p < 0.05.",
    "se": "How far that share may be off, because few agents and studies were simulated.",
    "estimate": "The mean estimate of the effect, in percent. Partial volume and the error of "
    "the behavioural fit make it smaller than the planted one.",
    "estimate_sd": "Its standard deviation between studies.",
}
MAX_PEOPLE, MAX_VOLUMES = 200, 4000
_BATCHES, _STUDIES_IN_A_BATCH = 20, 20

log = logging.getLogger(__name__)

_Outcome = tuple[str, str, bool, float]  # region, test, success, estimate


def estimate_power(question: Question, atlas: Atlas, n_jobs: int = 1) -> pd.DataFrame:
    _check(question, atlas)
    log.info("Fitting and scanning %d simulated people", question.n_agents)
    phantom, rng = make_phantom(atlas), np.random.default_rng([question.seed, 0])

    touching = atlas.touching()

    def patches() -> dict[str, Patch]:
        return {
            name: Patch.around(name, touching.get(name, ()), atlas, phantom, question.protocol, rng)
            for name in question.regions
        }

    regions = Regions(tuple(atlas.rois), atlas.nuclei)
    with Parallel(n_jobs) as parallel:
        numbers = range(1, question.n_agents + 1)
        pool = parallel([delayed(simulate_agent)(question, patches(), n) for n in numbers])
        work = (delayed(_power)(pool, question, regions, n) for n in question.sample_sizes)
        return pd.concat(parallel(work), ignore_index=True)


def _check(question: Question, atlas: Atlas) -> None:
    choices = {
        "--regions": (question.regions, tuple(atlas.rois)),
        "--contrast": ((question.contrast,), CONTRASTS[question.task]),
    }
    for option, (given, known) in choices.items():
        if unknown := [name for name in given if name not in known]:
            remedy = f"Choose from: {', '.join(known)}."
            raise refuse(f"{option} cannot be {unknown[0]}.", remedy, code=ExitCode.USAGE)
    if max(question.sample_sizes) > MAX_PEOPLE or question.protocol.n_volumes > MAX_VOLUMES:
        cause = f"A plan is limited to {MAX_PEOPLE} people, and to runs of {MAX_VOLUMES:,} volumes."
        raise refuse(cause, "Ask for less.", code=ExitCode.USAGE)


def _power(
    pool: Sequence[Agent], question: Question, regions: Regions, n_people: int
) -> pd.DataFrame:
    """Power comes from the whole pool, and its error from batches that each resample the pool."""
    rng = np.random.default_rng([question.seed, n_people, 2])

    def studies(agents: Sequence[Agent], count: int) -> pd.DataFrame:
        # Each study comes with its mirror image, so that their noise cancels in the mean estimate.
        shape = count // 2, n_people
        who, scans = rng.integers(len(agents), size=shape), rng.integers(N_SCANS, size=shape)
        rows = (
            outcome
            for chosen, own in zip([*who, *who], [*scans, *mirrored(scans)], strict=True)
            for outcome in _study([agents[k] for k in chosen], own, question, regions, rng)
        )
        return pd.DataFrame(rows, columns=["region", "test", "success", "estimate"])

    def by_test(table: pd.DataFrame) -> pd.DataFrame:
        return table.groupby(["region", "test"], sort=False).agg(
            power=("success", "mean"),
            estimate=("estimate", "mean"),
            estimate_sd=("estimate", "std"),
        )

    n_studies = _BATCHES * _STUDIES_IN_A_BATCH
    table = by_test(studies(pool, n_studies))
    batches = pd.DataFrame(
        by_test(studies([pool[k] for k in resampled], _STUDIES_IN_A_BATCH)).power
        for resampled in rng.integers(len(pool), size=(_BATCHES, len(pool)))
    )
    within = (batches * (1 - batches)).mean() / (_STUDIES_IN_A_BATCH - 1)
    variance = (batches.var() - within).clip(lower=0) + table.power * (1 - table.power) / n_studies
    return table.assign(n_people=n_people, se=np.sqrt(variance)).reset_index()[list(COLUMNS)]


def _study(
    agents: Sequence[Agent],
    scans: np.ndarray,
    question: Question,
    regions: Regions,
    rng: np.random.Generator,
) -> Iterator[_Outcome]:
    truth = question.true_model
    people = [agent.scans[scan] for agent, scan in zip(agents, scans, strict=True)]
    effects, variances, errors = (
        np.array([getattr(each, name) for each in people])
        for name in ("effect", "variance", "errors")
    )
    n_tests = len(regions.rois) * agents[0].n_contrasts + comb(len(agents[0].candidates), 2)
    found, estimates = group_tests(effects, variances, n_tests, rng)
    for k, region in enumerate(question.regions):
        yield region, EFFECT, found[k] and estimates[k] * question.effect >= 0, estimates[k]
        yield from _wins(
            region, errors[:, k], agents[0].candidates, truth, regions.family_size(region)
        )
    losses = np.array([agent.choices for agent in agents])
    yield from _wins(CHOICES, losses, tuple(agents[0].choices.index), truth, family_size=1)


def _wins(
    region: str, errors: np.ndarray, models: tuple[str, ...], truth: str, family_size: int
) -> Iterator[_Outcome]:
    """Whom the true model beats, by the rule of the group report. `errors` is people x models."""
    if len(models) < 2:
        return
    pairs, true = np.array(list(combinations(range(len(models)), 2))), models.index(truth)
    p = holm(family_size * signed_rank_p(errors[:, pairs[:, 0]] - errors[:, pairs[:, 1]]))
    own = (pairs == true).any(axis=1)
    rivals = pairs[own].sum(axis=1) - true
    ahead = np.array([signed_ranks(errors[:, k] - errors[:, true]).sum() > 0 for k in rivals])
    beaten = ahead & (p[own] < ALPHA)
    yield from ((region, models[k], won, np.nan) for k, won in zip(rivals, beaten, strict=True))
    yield region, ALL_RIVALS, beaten.all(), np.nan
