"""The reports' references, equations, digits and figures, with no study behind them."""

import ast
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from behaviour.catalogue import known_models
from behaviour.common.page import Concern, Fold, Notice, Section, answers_first, p_text
from behaviour.common.page.mathml import mathml
from behaviour.common.page.svg import as_svg
from behaviour.settings import BehaviourSettings
from bids_app import physio
from bids_app.dataset.outputs.record import Record, RunRecord, TaskRecord
from bids_app.design import RunDesign
from bids_app.report.first_screen.doubts import mistimed
from bids_app.report.methods.choices import MODELS
from bids_app.report.methods.references import cited_in
from bids_app.report.methods.text import person_methods
from bids_app.settings import Study
from bids_app.workflows.steps.reporting import _meanings
from tests.support.manual import ROOT

CITATION = re.compile(r"[A-Z][\w']+(?: et al\.| and [A-Z]\w+)?(?:, | \()(?:19|20)\d\d\b")


def test_every_work_that_a_methods_sentence_cites_has_a_reference():
    app, cited = ROOT / "bids_app", set()
    others = [app / "design/description.py", app / "atlas/atlas.py"]
    for path in [*app.rglob("methods.py"), *app.glob("report/methods/*.py"), *others]:
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {each.value for each in nodes if isinstance(each, ast.Expr)}
        for node in set(nodes) - docstrings:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                cited.update(CITATION.findall(node.value))
    assert len(cited) > 25 and [each for each in cited if len(cited_in(each)) != 1] == []
    assert MODELS.keys() == known_models(BehaviourSettings()).keys()


def methods_of(fitting, models=(), study=None):
    """`fitting` has each task's sentences."""
    run = dict.fromkeys(["physio_regressors", "mean_fd_mm", "outlier_fraction"], 0)
    run |= {"stem": "", "n_volumes": 99, "preprocessing": "regional series", "fieldmap": None}
    run |= {"whole_brain": False, "registration": [], "notes": ("A line of the log.",)}
    shared = {"paradigm": "bandit", "behaviour_models": models, "trialwise_models": ()}
    tasks = {
        name: TaskRecord(**shared, contrasts={}, runs=[RunRecord(**run, fitting=text)], design="X.")
        for name, text in fitting.items()
    }
    record = Record(status="finished", versions={"voi7t": "1"}, study=study or {}, tasks=tasks)
    return person_methods(record)


def test_a_model_is_cited_for_what_it_is_and_not_for_its_name():
    study = {"behaviour": {"learners": {"my_thompson": {"logit": "q * r"}}}}
    own = methods_of({"a": ""}, ("my_thompson",), study)
    assert "Gershman" not in own.as_markdown() and r"logit q \* r" in own.as_markdown()
    built_in = methods_of({"a": ""}, ("thompson",))
    assert "Gershman, S. J. (2018). Deconstructing" in built_in.as_markdown()
    assert "@article{gershman2018,\n  author = {Gershman, S. J.}," in built_in.as_bibtex()
    assert "pages = {34--42}" in built_in.as_bibtex()


def test_each_task_has_its_own_account_of_the_fit_and_no_line_of_the_log():
    methods = methods_of({"a": "One. Two.", "b": "One. Three.", "c": "One. Two."})
    assert methods.parts["First level"] == [
        "X.",
        "For task-a and task-c: One. Two.",
        "For task-b: One. Three.",
    ]
    assert "log" not in methods.as_markdown()


def test_physiology_is_described_by_the_channels_that_a_run_had():
    text = physio.methods_text(physio.PhysioSettings(cardiac_order=3), ["cardiac"])
    assert "cardiac phase up to order 3" in text and "heart rate" in text
    assert "respiratory" not in text and "interactions" not in text


@pytest.mark.parametrize(
    ("formula", "reads"),
    [
        ("a - (b - 2.5)", "a−(b−2.5)"),
        ("(a + b)*c - -a*b", "(a+b)⋅c−(−a⋅b)"),
        ("(-a)**2 + (a/b)**2", "(−a)2+(ab)2"),
        ("exp(-Abs(a)*n_attended)", "exp(−|a|⋅na)"),
        ("a <b>", "a <b>"),
    ],
)
def test_a_typeset_equation_keeps_the_brackets_that_it_needs(formula, reads):
    typeset = ElementTree.fromstring(mathml(formula, {"n_attended": "n_a"}))
    assert "".join(typeset.itertext()) == reads


def test_rounding_never_carries_p_across_the_threshold():
    assert [p_text(p) for p in (0.04996, 0.0504, 0.01234)] == ["0.04996", "0.05", "0.012"]


@pytest.mark.parametrize(("inches", "width"), [(4, "89mm"), (6, "120mm"), (10, "183mm")])
def test_a_figure_has_a_journals_width_and_editable_text(inches, width):
    figure = Figure((inches, 2))
    figure.suptitle("VTA")
    svg = ElementTree.fromstring(as_svg(figure))
    assert svg.get("width") == width
    assert [each.text for each in svg.iterfind(".//{*}text")] == ["VTA"]


def test_the_gravest_doubts_come_first_and_only_lesser_ones_are_folded():
    grave = [Notice(f"grave {k}", concern=Concern.RESULT) for k in range(6)]
    evidence = [Section("Lesser", [Notice("a"), Notice("b")]), Section("Grave", grave)]
    *shown, folded = answers_first([], evidence)[0].blocks
    assert [each.text for each in shown] == [each.text for each in grave]
    assert isinstance(folded, Fold) and [each.text for each in folded.blocks] == ["a", "b"]


@pytest.mark.parametrize(
    ("peak_s", "doubts"), [(1, ["earlier"]), (4, []), (8, []), (10, ["later"])]
)
def test_a_finding_whose_response_suits_another_event_is_doubted(peak_s, doubts):
    found = pd.DataFrame({"roi": ["VTA"], "contrast": "value", "term": "mean"})
    lags_s = np.arange(-4, 21, 2)
    curve = pd.DataFrame({"lag_s": lags_s, "effect": np.exp(-((lags_s - peak_s) ** 2) / 8)})
    curves = curve.assign(roi="VTA", contrast="value", se=0.05)
    assert re.findall(r"belong to an? (\w+) event", " ".join(mistimed(curves, found))) == doubts
    assert not list(mistimed(curves.assign(se=0.5), found))


def test_a_users_condition_is_not_described_as_a_mark_of_missing_values():
    events = pd.DataFrame({"onset": [0, 9], "duration": 1, "trial_type": ["cue", "key missing"]})
    regressors = dict.fromkeys(["cue", "cue missing", "key missing"])
    designs = [RunDesign({"conditions": regressors}, {})]
    assert list(_meanings("conditions", [events], designs, Study())) == ["cue missing"]
