import numpy as np
import pandas as pd

import behaviour
from behaviour.report.comparison import choices_sentence
from bids_app.atlas import builtin_atlas
from bids_app.report.findings import spilled_from
from bids_app.report.imaging import feature_model
from bids_app.report.notes import with_ranges

RANKING = pd.DataFrame({"region": "brain", "model": ["ucb", "ann"], "mean_rank": [1.2, 1.8]})


def test_behaviour_chooses_the_model_shown_unless_a_candidate_has_no_fit():
    choices = pd.DataFrame({"model": ["ucb", "ann", "thompson"], "cv_loss": [0.4, 0.3, 0.2]})
    assert feature_model(RANKING, choices).model == "ann"
    assert feature_model(RANKING, choices[choices.model != "ucb"]).model == "ucb"
    assert feature_model(RANKING, None).model == "ucb"


def test_the_behavioural_winner_beats_only_those_it_beats_after_correction():
    wobble = 0.01 * np.resize([1, -1], 10) * np.arange(1, 11) + 0.001
    losses = pd.DataFrame({"linear": 0.6 + wobble / 3, "symbolic": 0.3, "ann": 0.31 + wobble})
    fits = losses.reset_index(names="subject").melt("subject", None, "model", "cv_loss")
    fits["n_choices"] = 100
    sentence = choices_sentence(behaviour.compare(fits), behaviour.compare_pairs(fits))
    assert sentence == (
        "In behaviour, symbolic predicts held-out choices best. It fits better than linear "
        "(p = 0.0059), corrected for all pairs. It is not shown to be better than ann."
    )


def test_a_faint_copy_of_a_touching_regions_effect_is_marked():
    effects = [
        ("VTA", "faint", 0.8),
        ("SN", "faint", 0.1),
        ("LC", "faint", 0.1),
        ("VTA", "opposite", 0.8),
        ("SN", "opposite", -0.1),
        ("VTA", "similar", -0.8),
        ("SN", "similar", -0.5),
    ]
    rows = pd.DataFrame(effects, columns=["roi", "contrast", "estimate"]).assign(p_bonferroni=0.01)
    assert spilled_from(rows, builtin_atlas()).dropna().to_dict() == {1: "VTA"}


def test_notes_that_differ_in_their_numbers_become_one():
    notes = [f"In T1w, 20 of {n} are clipped for {s} s." for n, s in ((100, 9.5), (90, 10.0))]
    assert with_ranges(notes) == "In T1w, 20 of 90 to 100 are clipped for 9.5 to 10.0 s."
