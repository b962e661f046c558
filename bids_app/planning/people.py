"""Simulated people, through the real behavioural fits and the real first-level model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

import behaviour
from behaviour.fitting.people import require_paradigm
from behaviour.paradigm import find_paradigm
from bids_app import design, glm, physio
from bids_app.design import RunDesign
from bids_app.design.responses import REGIONAL_PEAKS_S
from bids_app.glm.confounds import nuisance_basis
from bids_app.glm.engine import fit_joint
from bids_app.glm.joint import JointDesign
from bids_app.glm.regional_fit import RegionFitter
from bids_app.glm.slices import SHARED, SliceDesigns
from bids_app.group.fixed import fixed_effects
from bids_app.planning.patch import Patch
from bids_app.planning.question import Question
from bids_app.series import MOTION
from bids_app.simulate import body
from bids_app.simulate.agents import evoked, play
from bids_app.simulate.protocol import PHYSIO_HZ, TR_S
from bids_app.simulate.responses import draw_effects
from bids_app.simulate.signals.haemodynamics import Activity
from bids_app.simulate.signals.noise import SURROUND
from bids_app.simulate.signals.run import simulate_run
from bids_app.simulate.signals.traits import draw_population, draw_traits

#: Each is a scan and its mirror image, so that a small pool has exactly the planted mean effect.
_PAIRS_OF_SCANS = 3
N_SCANS = 2 * _PAIRS_OF_SCANS
_ONE_SLICE = {0: 1.0}


@dataclass(frozen=True)
class Scanned:
    """One scanning of a person.

    Attributes
    ----------
    effect, variance : (n_regions,)
        The contrast's estimate, over all runs.
    errors : (n_regions, n_candidates)
        The adjusted mean squared error in the region's voxels.
    """

    effect: np.ndarray
    variance: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True)
class Agent:
    """`choices` has each model's held-out loss, and `candidates` are those with modulators."""

    choices: pd.Series
    candidates: tuple[str, ...]
    n_contrasts: int  # of the true model
    scans: list[Scanned]


@dataclass(frozen=True)
class _Run:
    fitter: RegionFitter
    design: JointDesign
    activity: Activity


def mirrored(scans: np.ndarray) -> np.ndarray:
    """For places in `Agent.scans`, those of the other scan of each pair."""
    return np.where(scans % 2, scans - 1, scans + 1)


def simulate_agent(question: Question, patches: Mapping[str, Patch], number: int) -> Agent:
    person = play(question.task, question.true_model, question.protocol, [question.seed, number, 0])
    table, settings = person.table(), behaviour.BehaviourSettings()
    rivals = question.models or require_paradigm(table, settings).default_models(table, settings)
    results = behaviour.fit(table, list(dict.fromkeys([*rivals, question.true_model])))
    runs_of = [run for _, run in table.groupby("run")]
    modulators = {
        m: [own.loc[run.index] for run in runs_of] for m, own in results.modulators.items()
    }
    events = design.PersonEvents(runs_of, modulators)
    rng = np.random.default_rng([question.seed, number, 1])
    timing = physio.Timing(TR_S, question.protocol.n_volumes)
    runs = []
    for task, responses in zip(
        design.build_designs(find_paradigm(question.task), events, glm.GlmSettings()),
        evoked(question.task, person),
        strict=True,
    ):
        fitter = _fitter(task.affordable(timing.n_volumes), timing, rng)
        activity = Activity(responses, timing.duration_s)
        runs.append(_Run(fitter, fitter.design(_ONE_SLICE)[0], activity))
    n_contrasts = len(task.contrasts[question.true_model])
    scans = [each for _ in range(_PAIRS_OF_SCANS) for each in _scan(question, runs, patches, rng)]
    return Agent(results.fits.set_index("model").cv_loss, tuple(modulators), n_contrasts, scans)


def _fitter(task: RunDesign, timing: physio.Timing, rng: np.random.Generator) -> RegionFitter:
    """Motion and physiology add no noise here, but their regressors cost what they really do."""
    n = timing.n_volumes
    motion = pd.DataFrame(body.make_motion(n, rng), columns=MOTION)
    traces = body.make_physiology(n, rng).recording(n, rng)
    physiology = physio.build_physio([physio.Recording(traces, PHYSIO_HZ, -body.LEAD_IN_S)], timing)
    nuisance = nuisance_basis(motion, timing, glm.GlmSettings())
    return RegionFitter(
        task, SliceDesigns(task, timing, 1, nuisance, physiology), glm.GlmSettings()
    )


def _scan(
    question: Question, runs: list[_Run], patches: Mapping[str, Patch], rng: np.random.Generator
) -> list[Scanned]:
    """A pair of scans, which are opposite in everything but the mean effect and its shape.

    Each pair belongs to a study of its own, so the pool averages over shapes and confounds.
    """
    regions = list(dict.fromkeys(name for patch in patches.values() for name in patch.shares))
    population = draw_population(question.task, regions, rng)
    traits = draw_traits(population, rng).without(["physiology"])
    mean = {r: {question.contrast: question.effect * (r in patches)} for r in regions}
    departures = draw_effects(question.task, regions, 0, rng)
    for name in patches:
        departures[name][question.contrast] = question.effect * rng.normal(0, question.between)
    # The other people of a study are taken to reveal its region's time to peak.
    peaks = [
        np.abs(population.peak_s[name] - np.array(REGIONAL_PEAKS_S)).argmin() for name in patches
    ]
    times_s = (np.arange(question.protocol.n_volumes) + 0.5) * TR_S
    estimates, errors = [], []
    for run in runs:
        planted = run.activity.bold(mean, traits.shapes, times_s)
        simulated = simulate_run(run.activity, departures, traits, times_s, rng)
        responses = [patch.showing(planted) for patch in patches.values()]
        rests = [
            patch.showing(simulated.percent_change())
            + np.outer(simulated.background[SURROUND], patch.surround)
            + patch.noise(len(times_s), traits.darkness, rng)
            for patch in patches.values()
        ]
        # The pair's scans, each with every region.
        scans = [
            (patch, response + sign * rest)
            for sign in (1, -1)
            for patch, response, rest in zip(patches.values(), responses, rests, strict=True)
        ]
        series = np.column_stack([voxels @ patch.weights for patch, voxels in scans])
        fits = run.fitter.fit(series, _ONE_SLICE, run.design, 0)[2]
        key, absent = (question.true_model, question.contrast), np.full((2, max(peaks) + 1), np.nan)
        estimates.append(
            [fit.estimates.get(key, absent)[:, k] for fit, k in zip(fits, 2 * peaks, strict=True)]
        )
        errors.append(_errors([voxels[:, patch.in_mask] for patch, voxels in scans], run.design))
    person = fixed_effects((run[:, 0], run[:, 1]) for run in np.array(estimates))
    halves = (np.split(each, 2) for each in (person.effect, person.variance, np.mean(errors, 0)))
    return [Scanned(*scan) for scan in zip(*halves, strict=True)]


def _errors(regions: Sequence[np.ndarray], design: JointDesign) -> np.ndarray:
    """Regions x candidates: the mean adjusted error of each one's voxels (volumes x voxels)."""
    fits = fit_joint(np.hstack(regions, dtype=np.float32), design, "auto")[0]
    by_voxel = np.array([fit.mse_adjusted for model, fit in fits.items() if model != SHARED]).T
    stops = np.cumsum([each.shape[1] for each in regions])[:-1]
    return np.array([each.mean(axis=0) for each in np.split(by_voxel, stops)])
