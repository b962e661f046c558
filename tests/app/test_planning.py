from dataclasses import replace

import pytest

from behaviour.problems import InputError
from bids_app.atlas import builtin_atlas
from bids_app.planning.power import estimate_power
from bids_app.planning.question import Question
from bids_app.simulate.protocol import SIZES

NULL = Question(
    replace(SIZES["small"], n_volumes=200),
    task="dots",
    true_model="ucb",
    models=("linear",),
    contrast="voiSum",
    effect=0.0,
    between=0.25,
    regions=("SN",),
    sample_sizes=(14,),
    n_agents=6,
    seed=0,
)


def test_no_effect_gives_no_power_and_a_large_one_gives_all():
    null, large = (
        estimate_power(replace(NULL, effect=effect), builtin_atlas()).set_index(["region", "test"])
        for effect in (0, 8)
    )
    assert null.power["SN"].max() < 0.1
    assert abs(null.estimate["SN", "effect"]) < 0.01
    assert large.power["SN", "effect"] == 1
    assert large.power["SN", "linear"] > 0.5
    assert 3.2 < large.estimate["SN", "effect"] < 8  # Partial volume takes a part.


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"regions": ("VAT",)}, "--regions cannot be VAT"),
        ({"contrast": "rpe"}, "--contrast cannot be rpe"),
        ({"sample_sizes": (10, 5000)}, "limited to 200 people"),
        ({"models": ("lineer",)}, "lineer"),
        ({"true_model": "none"}, "none"),
    ],
)
def test_a_question_without_an_answer_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        estimate_power(replace(NULL, **change), builtin_atlas())
