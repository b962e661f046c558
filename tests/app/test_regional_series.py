"""Tables of regions' means as runs: read rightly or refused, and taken through both levels."""

import gzip
import json
import shutil

import numpy as np
import pandas as pd
import pytest

from behaviour.problems import ExitCode
from tests.support.outputs import table
from tests.support.series import TR_S, SeriesStudy, bold

N = 240
RNG = np.random.default_rng(0)
EVENTS = pd.DataFrame({"onset": np.cumsum(RNG.uniform(4, 12, 40)).round(2), "duration": 0.0})
EVENTS = EVENTS.assign(trial_type="cue", gain=RNG.normal(size=40).round(3))
GAIN = (EVENTS.gain - EVENTS.gain.mean()) / EVENTS.gain.std(ddof=0)
NOISE = RNG.normal(0, 0.02, (N, 2))
STUDY = '[glm.modulators]\ngain = "gain"\n'
#: The peak of SPM's response to an impulse with the area of 1 s.
IMPULSE_PEAK = 0.2105


def percent(start_s=TR_S / 2):
    """The VTA peaks 0.3% higher for each standard deviation of gain."""
    times_s = start_s + TR_S * np.arange(N)
    cue = bold(EVENTS.onset, 0, 0.5, times_s)
    return (
        pd.DataFrame({"VTA": cue + bold(EVENTS.onset, 0, 0.3 * GAIN, times_s), "lc": cue}) + NOISE
    )


def raw(**options):
    return [6000, 40] * (1 + percent(**options) / 100)


def peaks(study, settings=STUDY):
    assert study.run("participant", study=settings) == 0
    return IMPULSE_PEAK * study.effects().loc["conditions", "gain"]


def changed(table, row, column, value):
    table = table.astype(object)
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("sidecar", "series"),
    [
        ({}, raw()),
        ({"StartTime": 4.5}, raw(start_s=4.5)),
        ({"Units": "percent"}, percent() - percent().mean()),
        ({}, changed(raw(), [7, 100], ["VTA", "lc"], np.nan)),
        ({}, changed(raw(), [0, 239], "VTA", 0)),
        ({}, changed(raw(), 50, "VTA", 12000)),
    ],
    ids=["raw", "late start", "percent", "n/a rows", "zeros", "a wild value"],
)
def test_the_planted_effect_is_recovered_in_percent(tmp_path, sidecar, series):
    study = SeriesStudy(tmp_path, **sidecar)
    study.add("sub-01_task-t", EVENTS, series)
    assert peaks(study).to_dict() == pytest.approx({"VTA": 0.3, "lc": 0}, abs=0.012)


def test_named_confounds_are_fitted_and_an_empty_region_is_missing(tmp_path):
    study, pulse = SeriesStudy(tmp_path), percent().VTA - percent().lc + RNG.normal(0, 0.2, N)
    series = raw().assign(lc=raw().lc * (1 + pulse / 100), pulse=pulse, SN=np.nan, DRN=0)
    path = study.add("sub-01_task-t", EVENTS, series)
    path.with_suffix(".tsv.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    found = peaks(study, STUDY + '[glm]\nconfounds = ["pul*"]')
    assert found.index.tolist() == ["VTA", "lc", "SN", "DRN"]
    assert found.tolist() == pytest.approx([0.3, 0, np.nan, np.nan], abs=0.012, nan_ok=True)
    page = (study.out / "sub-01.html").read_text()
    assert "Nuisance regressors were pulse," in page
    assert "motion parameters" not in page
    assert "too often missing: SN, DRN" in page


def test_the_written_series_can_be_read_back(tmp_path):
    first, second = SeriesStudy(tmp_path / "a", StartTime=0), SeriesStudy(tmp_path / "b")
    first.add("sub-01_task-t", EVENTS, changed(raw(start_s=0), 9, "VTA", np.nan))
    expected = peaks(first)
    second.add("sub-01_task-t", EVENTS, {}).unlink()
    for path in first.out.glob("sub-01/func/*_timeseries.*"):
        shutil.copy(path, second.root / "sub-01" / "func")
    assert peaks(second).to_dict() == pytest.approx(expected.to_dict(), abs=0.002)


@pytest.mark.parametrize(
    ("sidecar", "series", "message"),
    [
        ({}, percent() - percent().mean(), "has been demeaned"),
        ({}, raw().assign(lc=RNG.normal(size=N)), "column lc lies round"),
        ({"Units": "percent"}, raw(), "`Units` is percent, but VTA"),
        ({}, raw().assign(time=np.arange(N) * TR_S), "time rises in every row"),
        ({}, changed(raw(), 3, "VTA", "high"), "Line 5, column VTA"),
        ({}, raw().set_axis([6001.5, 40.2], axis=1), "holds only numbers"),
        ({}, raw().T, "holds only numbers"),
        ({}, raw()[:10], "10 rows"),
        ({}, raw()[:100], "past the run's end"),
        ({"RepetitionTime": 1500}, raw(), "BIDS gives times in seconds"),
    ],
)
def test_unusable_series_are_refused_before_any_work(tmp_path, capsys, sidecar, series, message):
    study = SeriesStudy(tmp_path, **sidecar)
    study.add("sub-01_task-t", EVENTS, series)
    assert study.run("participant", "--dry-run") == ExitCode.BAD_DATA
    assert message in capsys.readouterr().err


def test_an_empty_line_and_a_second_table_of_one_run_are_refused(tmp_path, capsys):
    study = SeriesStudy(tmp_path)
    path = study.add("sub-01_task-t", EVENTS, raw())
    shutil.copy(path, path.with_name("sub-01_task-t_seg-other_timeseries.tsv"))
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines[:20], "", *lines[20:]]))
    assert study.run("participant") == ExitCode.BAD_DATA
    said = capsys.readouterr().err
    assert "One run has several tables" in said
    assert "Line 21 is empty" in said


def test_a_real_7t_study_finds_the_midbrains_response_to_accepting(command, shared_data, tmp_path):
    """Priestley and colleagues report t = 5.22 for these 27 people."""
    bids, out, study = shared_data / "bids" / "regions7t", tmp_path / "out", tmp_path / "study.toml"
    study.write_text('[glm.modulators]\naccept = "accept"\n')
    command("voi7t", bids, out, "participant", "--config", study, "--nprocs", "1")
    command("voi7t", bids, out, "group", "--nprocs", "1")
    row = table(out / "group/task-offers_rois.tsv").set_index(["roi", "contrast"]).loc["midbrain"]
    assert row.estimate["accept"] / row.se["accept"] > 5.22
    assert row.n_subjects["accept"] == 27
    findings = table(out / "group/task-offers_findings.tsv").query("contrast == 'accept'")
    assert {"VTA", "SN", "midbrain"} <= set(findings.roi)
    assert "BF" not in set(findings.roi)
    # The key press comes 5 s after the offer, and this design does not say which key it was.
    assert "may belong to a later event" in (out / "group.html").read_text()
    sidecar = json.loads(next(out.glob("sub-103/func/*desc-regions_timeseries.json")).read_text())
    assert (sidecar["RepetitionTime"], sidecar["StartTime"]) == (1.775, 0)
