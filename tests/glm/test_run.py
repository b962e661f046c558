import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from behaviour.common.page import Notice, write_page
from behaviour.problems import InputError
from bids_app import glm, physio
from bids_app.glm.confounds import cosine_drifts
from bids_app.glm.outliers import box_plot_outliers, count_non_steady, jumps
from bids_app.glm.smoothing import SliceSmoother
from bids_app.report.first_level import first_level_sections
from bids_app.series import pack, slice_spans, unpack
from bids_app.simulate.body import make_physiology
from bids_app.simulate.protocol import TR_S
from tests.support import runs as data
from tests.support.runs import Box

N = 200
TIMING = data.interleaved(N, 6)
ONSETS_S = np.sort(np.random.default_rng(0).uniform(0, 260, 50))
BODY = make_physiology(N, np.random.default_rng(0))
PHYSIO = physio.build_physio([data.recording_of(BODY, N, np.random.default_rng(0))], TIMING)
PULSE = 3 * np.cos(BODY.cardiac_phase(data.slice_times(TIMING)))


def box(seed=0, side=12, noise=1.0):
    volumes = Box.of_noise(TIMING, side, np.random.default_rng(seed)).volumes
    return Box(100 + np.float32(noise) * (volumes - 100), TIMING)


def region(x, side=12):
    inside = np.zeros((side, side, 6), bool)
    inside[x, 3:9, 1:5] = True
    return inside


def own_task(**modulators):
    """One model, `m`, of events with these modulators."""
    table = pd.DataFrame({"onset": ONSETS_S, "duration": 1.0, "trial_type": "cue", **modulators})
    settings = glm.GlmSettings(candidates={"m": {n: n for n in modulators}} if modulators else {})
    return glm.build_tasks("conditions", {"conditions": [table]}, settings)[0]


def dots_task(events, run=0, **settings):
    return glm.build_tasks("dots", events, glm.GlmSettings(**settings))[run]


def roi_mean(maps, key, roi, stat="effect"):
    return maps.region_mean(getattr(maps.contrasts[key], stat), roi)[0]


CUE, KEY = own_task(), ("conditions", "cue")
CUES = CUE.events["conditions"]["cue"]


@pytest.mark.parametrize("noise", ["auto", "ar1", "ols"])
def test_effects_are_percent_of_each_voxels_mean_in_every_slice(noise):
    run = box(noise=0.02)
    run.add(2 * (run.response(CUES) - run.response(CUES).mean()) + PULSE / 10)
    run.volumes[:] *= np.linspace(1, 30, 12)
    fit = run.fit(CUE, physio=PHYSIO, unsmoothed=run.mask, settings=glm.GlmSettings(noise=noise))
    for maps in (fit.smoothed, fit.unsmoothed):
        np.testing.assert_allclose(maps.contrasts[KEY].effect, 2, rtol=0.05)
    assert np.isfinite(fit.mse.mse_adjusted).all()


def test_the_unsmoothed_fit_is_the_joint_fit_with_that_slices_physiology():
    run, motion = box(), data.motion_table(N, np.random.default_rng(1))
    run.add(PULSE)
    fit = run.fit(
        CUE, motion, physio=PHYSIO, unsmoothed=run.mask, settings=glm.GlmSettings(noise="ar1")
    )
    confounds = np.hstack([cosine_drifts(TIMING, 100), motion, PHYSIO.for_slice(2)])
    columns, members = CUE.columns(TIMING.times_s(TIMING.offset_s(2)))
    design = pd.DataFrame(columns, columns=list(members["conditions"]))
    joint = glm.fit_candidates(run.volumes[:, 2].reshape(N, -1), {"m": design}, confounds, "ar1")
    z = fit.unsmoothed.contrasts[KEY].z[slice_spans(run.mask)[2]]
    np.testing.assert_allclose(z, joint["m"].contrast("cue").z, atol=1e-3)


def test_physiology_is_removed_before_slices_are_mixed():
    clean, pulsing, roi = box(), box(), region(slice(2, 8))
    pulsing.add(PULSE)
    quiet, corrected = (run.fit(CUE, physio=PHYSIO, rois={"R": roi}) for run in (clean, pulsing))
    volume_wise = physio.build_physio(
        [data.recording_of(BODY, N, np.random.default_rng(0))],
        TIMING,
        physio.PhysioSettings(slice_wise=False),
    )
    excess = [
        fit.mse.mse[0] - quiet.mse.mse[0]
        for fit in (corrected, pulsing.fit(CUE, physio=volume_wise))
    ]
    assert excess[0] < 0.002 * PULSE.var()
    assert excess[1] > 4 * excess[0]
    assert corrected.physio_variance.removed[0] > 0.75
    assert quiet.physio_variance.removed[0] == pytest.approx(
        quiet.physio_variance.chance[0], rel=0.15
    )


def test_an_effect_in_one_nucleus_stays_out_of_its_neighbour(people):
    run, task = box(noise=0.05), dots_task(people[1])
    rois = {"SN": region(slice(2, 6)), "VTA": region(slice(6, 8))}
    run.add(run.response(task.events["symbolic"]["voi_stay"]), rois["SN"])
    fit, key = run.fit(task, rois=rois), ("symbolic", "voiSum")
    assert roi_mean(fit.unsmoothed, key, rois["SN"]) == pytest.approx(1, abs=0.1)
    assert abs(roi_mean(fit.unsmoothed, key, rois["VTA"])) < 0.06
    assert roi_mean(fit.smoothed, key, rois["VTA"]) > 0.12


@pytest.mark.parametrize("delay_s", [0, 0.5, 1])
def test_a_motor_response_to_switching_gives_no_value_effect(people, delay_s):
    t = {True: [], False: []}
    for seed, events in enumerate(people):
        run, events = box(seed, side=6), {"symbolic": events["symbolic"]}
        switches = dots_task(events).events["symbolic"]["switch"]
        run.add(10 * run.response(switches.assign(onset=switches.onset + delay_s, duration=0.3)))
        for confounds, values in t.items():
            fit = run.fit(dots_task(events, task_confounds=confounds), unsmoothed=run.mask)
            values.append(
                [
                    roi_mean(fit.unsmoothed, ("symbolic", c), run.mask, "z")
                    for c in ("voiSum", "voiDiff")
                ]
            )
    assert np.abs(np.mean(t[True], axis=0)).max() < 0.1
    assert np.abs(np.mean(t[False], axis=0)).max() > 0.3


@pytest.mark.parametrize("true_model", ["linear", "ucb", "symbolic"])
def test_the_generating_model_has_the_least_error(people, true_model):
    run, task = box(), dots_task(people[1])
    run.add(6 * sum(run.response(task.events[true_model][n]) for n in ("voi_stay", "voi_switch")))
    table = run.fit(task, rois={"R": region(slice(0, 12))}).mse.set_index("model")
    assert set(table.groupby("region").mse_adjusted.idxmin()) == {true_model}


def test_of_six_own_candidates_the_generating_one_wins():
    rng = np.random.default_rng(2)
    values = rng.normal(size=(50, 1)) + 0.4 * rng.normal(size=(50, 6))
    table = pd.DataFrame(values).add_prefix("v").assign(onset=ONSETS_S, duration=1.0)
    settings = glm.GlmSettings(candidates={name: {"value": name} for name in table.columns[:6]})
    task, run = glm.build_tasks("conditions", {"conditions": [table]}, settings)[0], box()
    run.add(run.response(task.events["v4"]["value"]))
    assert run.fit(task).mse.set_index("model").mse_adjusted.idxmin() == "v4"


def test_a_constant_response_gives_no_effect_of_a_modulator_far_from_zero():
    run = box(noise=0.01)
    run.add(run.response(CUES))
    fit = run.fit(own_task(value=np.random.default_rng(3).uniform(5, 7, 50)))
    assert np.abs(fit.smoothed.contrasts["m", "value"].effect).max() < 0.02


def test_correlated_modulators_do_not_depend_on_order_and_show_their_inflation():
    a, other = np.random.default_rng(4).normal(size=(2, 50))
    b = 0.9 * a + np.sqrt(0.19) * other
    first, second = (box().fit(task) for task in (own_task(a=a, b=b), own_task(b=b, a=a)))
    np.testing.assert_allclose(
        *(fit.smoothed.contrasts["m", "a"].z for fit in (first, second)), atol=1e-3
    )
    columns = first.diagnostics.designs["m"]
    others = np.hstack([columns.drop(columns="a"), cosine_drifts(TIMING, 100)])
    left = np.linalg.lstsq(others, columns.a)[1][0]
    vif = first.diagnostics.inflation.set_index("regressor").vif["a"]
    assert vif == pytest.approx(N * columns.a.var(ddof=0) / left)
    assert vif > 3


def test_a_constant_modulator_is_marked_not_estimable():
    fit = box().fit(own_task(value=0.1))
    assert fit.not_estimable == (("m", "value"),)
    assert list(fit.smoothed.contrasts) == [("m", "cue")]
    assert "never varies" in fit.notes[0]


def test_a_run_that_lacks_a_condition_answers_the_other_contrasts_by_name():
    full = pd.DataFrame({"onset": ONSETS_S, "duration": 1.0, "trial_type": ["a", "b"] * 25})
    settings = glm.GlmSettings(contrasts={"diff": "b - a", "absent": "b - c"})
    tasks = glm.build_tasks("conditions", {"conditions": [full, full[1::2]]}, settings)
    run = box(noise=0.01)
    run.add(run.response(tasks[1].events["conditions"]["b"]))
    fit = run.fit(tasks[1])
    assert [name for _, name in fit.not_estimable] == ["a", "diff", "absent"]
    np.testing.assert_allclose(fit.smoothed.contrasts["conditions", "b"].effect, 1, atol=0.03)


def test_a_person_who_never_switches_keeps_their_value_contrasts(people):
    fit = box().fit(dots_task({"ucb": [run.assign(patch="left") for run in people[0]["ucb"]]}))
    assert ("ucb", "voiSum") in fit.smoothed.contrasts
    assert "switch" not in fit.events["ucb"]
    assert "first_visit" not in fit.events["ucb"]


def test_identical_candidates_tie_exactly(people):
    task = dots_task(people[0] | {"twin": people[0]["ucb"]})
    fit = box().fit(task, physio=PHYSIO, rois={"R": region(slice(2, 6))})
    by_model = fit.mse.set_index(["model", "region"])
    assert by_model.loc["ucb"].equals(by_model.loc["twin"])
    likeness = fit.diagnostics.likeness.query("model == 'ucb' and regressor == 'voi_stay'")
    assert fit.diagnostics.likeness.query("model == 'ucb' and rival == 'twin'").r.tolist() == [1]
    assert likeness.r.between(0.3, 0.9999).all()


def test_bright_first_volumes_and_jerks_are_modelled_with_onsets_unmoved():
    run = box(noise=0.02)
    run.add(run.response(CUES))
    run.volumes[:3] *= np.array([1.5, 1.2, 1.05], np.float32)[:, None, None, None]
    run.volumes[90] *= np.random.default_rng(5).normal(1, 0.05, run.volumes.shape[1:])
    confounds = data.still_head(N).assign(
        global_signal=run.volumes.mean(axis=(1, 2, 3)),
        refrms=(run.volumes - run.volumes[50]).std(axis=(1, 2, 3)),
    )
    fit = run.fit(CUE, confounds, rois={"R": region(slice(2, 6))})
    early = fit.confounds.filter(like="non_steady_state_outlier")
    assert early.idxmax().tolist() == [0, 1, 2]
    assert {90, 91} <= set(fit.confounds.filter(like="motion_outlier").idxmax())
    np.testing.assert_allclose(fit.smoothed.contrasts[KEY].effect, 1, atol=0.05)
    assert np.isnan(fit.roi_series["R"].signal[[0, 90]]).all()
    assert fit.dof == N - 8 - fit.confounds.filter(like="outlier").shape[1]
    assert glm.describe_confounds(fit.confounds).keys() == set(fit.confounds) - set(confounds)


def test_a_steady_run_has_no_outliers():
    assert count_non_steady(1000 + np.sin(np.arange(200))) == 0
    assert count_non_steady(np.full(200, 1000.0)) == 0
    assert not box_plot_outliers(np.zeros(200)).any()


def test_a_twitch_and_a_lasting_shift_each_cost_one_volume():
    motion = np.zeros((20, 6))
    motion[5, 0], motion[10:, 3], motion[15:, 1] = 1, 0.02, 0.8
    assert np.flatnonzero(jumps(motion, 0.9)).tolist() == [5, 10]


def test_outliers_that_fmriprep_marked_are_kept():
    marked = data.still_head(N).assign(
        motion_outlier00=np.arange(N) == 40, refrms=np.arange(N) % 17
    )
    assert list(box().fit(CUE, marked).confounds) == list(marked)


def test_chosen_confounds_are_fitted_and_unknown_ones_refused():
    run, rng = box(noise=0.1), np.random.default_rng(10)
    table = pd.DataFrame(rng.normal(size=(N, 3)), columns=["a_comp_00", "a_comp_01", "other"])
    table.loc[0, "a_comp_00"] = table.a_comp_00[1:].mean()
    run.add(np.outer(table.a_comp_00 + table.a_comp_01, np.ones(6)))
    table.loc[0, "a_comp_00"] = np.nan
    fit = run.fit(CUE, table, settings=glm.GlmSettings(confounds=("a_comp_*", "motion_outlier*")))
    assert fit.dof == N - 8 - 2
    assert fit.mse.mse[0] < 0.002
    for pattern in ("trans_x", "b_comp_*"):
        with pytest.raises(InputError, match="No column of the confounds table matches"):
            run.fit(CUE, table, settings=glm.GlmSettings(confounds=(pattern,)))


def test_without_a_recording_the_csf_stands_in_and_says_so():
    run, csf = box(), region(slice(0, 2))
    run.add(np.broadcast_to(PULSE[:, :1], PULSE.shape))
    without, with_csf, recorded = (
        run.fit(CUE),
        run.fit(CUE, csf=csf),
        run.fit(CUE, csf=csf, physio=PHYSIO),
    )
    assert with_csf.mse.mse[0] < 0.1 * without.mse.mse[0]
    assert list(with_csf.confounds)[6:] == [f"c_comp_cor_0{n}" for n in range(5)]
    assert "5 components of the CSF" in with_csf.notes[0]
    assert "not modelled" in without.notes[0]
    assert recorded.confounds.shape[1] == 6


@pytest.mark.parametrize("sizes_mm", [(1, 1, 1), (0.8, 2, 1.5), (3, 3, 9)])
def test_smoothing_matches_scipy_inside_a_ragged_mask(sizes_mm):
    rng = np.random.default_rng(6)
    mask = rng.random((9, 11, 14)) > 0.4
    mask[:, :, 5] = False
    volume = rng.normal(size=mask.shape).astype(np.float32)
    smoother, parts = SliceSmoother(mask, sizes_mm, 3, 1), []
    for ahead in range(14 + smoother.reach):
        if ahead < 14:
            plane = mask[:, :, ahead]
            smoother.slot(ahead, plane)[:, 0] = volume[:, :, ahead].T[plane.T]
        if (index := ahead - smoother.reach) >= 0 and index != 5:
            parts.append(smoother.smooth(index).copy()[:, 0])
    blurred, weight = (
        ndimage.gaussian_filter(v, 3 / 2.35482 / np.array(sizes_mm), mode="constant", truncate=3)
        for v in (volume * mask, 1.0 * mask)
    )
    np.testing.assert_allclose(
        np.concatenate(parts), pack(blurred, mask) / pack(weight, mask), atol=1e-5
    )


def test_smoothness_is_the_kernels_for_white_noise():
    run = Box.of_noise(data.interleaved(60, 24), 24, np.random.default_rng(7), slow=0)
    np.testing.assert_allclose(run.fit(CUE).smoothness_fwhm_mm, 3, rtol=0.1)


def test_voxels_left_out_are_missing_and_do_not_reach_their_neighbours():
    run, roi = box(), region(slice(2, 6))
    valid = np.ones_like(run.mask)
    valid[:4], valid[:, :, 5] = False, False
    expected = run.fit(
        CUE, valid=pack(valid, run.mask), rois={"R": roi, "gone": region(slice(0, 2))}
    )
    run.volumes[:, :, :, :2], run.volumes[9, :, :, 2:4], run.volumes[:, 5] = 0, np.nan, 7
    fit = run.fit(CUE, rois={"R": roi, "gone": region(slice(0, 2))})
    z = fit.smoothed.contrasts[KEY].z
    np.testing.assert_array_equal(np.isfinite(unpack(z, run.mask)), valid)
    np.testing.assert_allclose(z, expected.smoothed.contrasts[KEY].z, atol=1e-4)
    assert fit.mse.n_voxels.tolist() == [valid.sum(), (valid & roi).sum(), 0]
    assert list(fit.roi_series) == ["R"]
    assert f"near zero: {(~valid).sum()}." in fit.notes[-1]


def test_flipping_the_slices_and_their_times_flips_the_maps():
    run = box()
    run.add(run.response(CUES))
    flipped = Box(
        run.volumes[:, ::-1].copy(), replace(TIMING, slice_times_s=TIMING.slice_times_s[::-1])
    )
    z, mirrored = (unpack(r.fit(CUE).smoothed.contrasts[KEY].z, run.mask) for r in (run, flipped))
    np.testing.assert_allclose(mirrored[:, :, ::-1], z, atol=1e-3)


def test_without_slice_times_the_design_is_sampled_mid_volume():
    middle = Box(box().volumes, replace(TIMING, slice_times_s=(TR_S / 2,) * 6)).fit(CUE)
    unknown = Box(box().volumes, replace(TIMING, slice_times_s=None)).fit(CUE)
    np.testing.assert_array_equal(*(fit.smoothed.contrasts[KEY].z for fit in (middle, unknown)))


def test_each_slice_is_read_once():
    class Counting:
        def __init__(self, values):
            self.values, self.shape, self.read = values, values.shape, []

        def __getitem__(self, key):
            self.read.append(key[1])
            return self.values[key]

    run = box()
    series = Counting(run.volumes.reshape(N, -1))
    confounds = data.still_head(N)
    glm.fit_run(
        series, run.mask, (1, 1, 1), TIMING, CUE, confounds, rois={"R": region(slice(2, 6))}
    )
    assert series.read == slice_spans(run.mask)


def test_single_trial_patterns_recover_each_trials_pattern(people):
    run, task, roi = box(noise=0.01), dots_task(people[0]), region(slice(2, 6))
    truth = np.random.default_rng(8).normal(size=(len(task.trials), *roi.shape))
    for index, pattern in enumerate(truth):
        run.add(run.response(task.trials.iloc[[index]].assign(weight=1.0)), pattern)
    run.add(PULSE / 30 + run.response(task.events["ucb"]["select"]))
    trials = run.fit(task, physio=PHYSIO, rois={"R": roi}).trials
    expected = np.array([pack(pattern, roi) for pattern in truth[: len(trials.table)]])
    assert len(trials.table) >= len(task.trials) - 1
    assert np.corrcoef(trials.patterns.ravel(), expected.ravel())[0, 1] > 0.98
    assert trials.patterns.std() == pytest.approx(expected.std(), rel=0.05)


@pytest.mark.parametrize("name", ["switch", "arrival", "first_visit"])
def test_a_response_to_switching_stays_out_of_the_trials_patterns(people, name):
    run, task = box(noise=0.01), dots_task(people[0])
    run.add(5 * run.response(task.events["ucb"][name]))
    assert np.abs(run.fit(task, unsmoothed=run.mask).trials.patterns).mean() < 0.05


def test_a_person_who_never_switches_has_sound_patterns(people):
    staying = [run.assign(patch="left") for run in people[0]["ucb"]]
    run, task = box(noise=0.01), dots_task({"ucb": [staying[0], people[0]["ucb"][1]]})
    assert np.abs(run.fit(task, unsmoothed=run.mask).trials.patterns).mean() < 0.05


def test_the_trials_noise_covariance_is_that_of_their_patterns(people):
    run = box(side=20)
    trials = run.fit(dots_task(people[0]), unsmoothed=run.mask).trials
    whitened = np.linalg.solve(np.linalg.cholesky(trials.noise_covariance), trials.patterns)
    variances = np.linalg.eigvalsh(np.cov(whitened))
    assert variances.max() / variances.min() < 2
    assert np.linalg.cond(np.cov(trials.patterns)) > 4


def test_roi_series_keep_the_task_and_lose_the_nuisance():
    run, motion = box(noise=0.05), data.motion_table(N, np.random.default_rng(9))
    run.add(2 * run.response(CUES) + PULSE / 3 + 5 * motion[["trans_x"]].to_numpy())
    series = run.fit(CUE, motion, physio=PHYSIO, rois={"R": region(slice(2, 6))}).roi_series["R"]
    expected = 2 * run.response(CUES)[:, 1:5].mean(axis=1)
    np.testing.assert_allclose(series.signal, expected - expected.mean(), atol=0.08)
    np.testing.assert_allclose(series.times_s, data.slice_times(TIMING)[:, 1:5].mean(axis=1))
    assert np.linalg.lstsq(series.designs["conditions"], series.whitened)[0][0] == pytest.approx(
        2, rel=0.03
    )


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (Box(box().volumes - 100, TIMING), "positive mean"),
        (Box(box().volumes, replace(TIMING, n_volumes=N - 1)), "one run"),
        (Box(box().volumes, replace(TIMING, slice_times_s=(0, 1))), "2 slice times for 6"),
    ],
)
def test_unusable_runs_are_refused(run, message):
    with pytest.raises(InputError, match=message):
        run.fit(CUE)


def test_the_report_shows_the_design_and_physiology_and_keeps_names_as_text(tmp_path):
    run = box()
    name = "<b>$x_^$"
    task = own_task(**{name: np.arange(50.0), "flat": 1.0})
    fit = pickle.loads(pickle.dumps(run.fit(task, physio=PHYSIO, rois={"R": region(slice(2, 6))})))
    sections = first_level_sections("run 1", fit.diagnostics, PHYSIO, fit.physio_variance)
    write_page(tmp_path / "page.html", "Title", sections, tmp_path / "figures")
    notices = [block.text for s in sections for block in s.blocks if isinstance(block, Notice)]
    assert notices == [
        "Not estimable in this run: flat.",
        "Physiology explains no more than chance. Check its StartTime.",
    ]
    assert name not in (tmp_path / "page.html").read_text()
    assert len(list((tmp_path / "figures").glob("*.svg"))) == 2
