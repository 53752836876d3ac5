import json
from pathlib import Path

import numpy as np
import pytest
from choice_reference import assert_frequency

from bayesobs.models.two_tone import TwoToneObserver

GOLDEN = json.loads((Path(__file__).parents[1] / "golden" / "two_tone.json").read_text())
USUAL = {"first_sd": 0.12, "second_sd": 0.05, "first_prior": (6.9, 0.15), "second_prior": (6.92, 0.2)}


@pytest.mark.parametrize("case", GOLDEN)
def test_golden_values(case):
    priors = [(case[f"m{i}"], case[f"v{i}"] ** 0.5) for i in (1, 2)]
    observer = TwoToneObserver(case["sigma1"], case["sigma2"], *priors)
    np.testing.assert_allclose(observer.p_first(case["f1"], case["f2"]), case["p_first"], rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"lapse": 0.2, "bias": 0.04},
        {"first_prior": (6.9, 0)},
        {"first_prior": (0, np.inf), "second_prior": (0, np.inf)},
        {"first_prior": (6.9, 0), "second_prior": (6.9, 0)},
    ],
)
def test_simulation_agrees(changes):
    observer = TwoToneObserver(**USUAL | changes)
    for first, second in [(800, 850), (1000, 1000), (1250, 1100)]:
        trials = observer.simulate(np.full(50_000, first), second, seed=first)
        assert_frequency(1 - trials["choice"], observer.p_first(np.log(first), np.log(second)))


def test_shapes_and_seeds():
    observer = TwoToneObserver(**USUAL)
    table = observer.p_first([[6.8], [7.0]], [6.8, 6.9, 7.0])
    assert table.shape == (2, 3)
    assert table[1, 0] == pytest.approx(observer.p_first(7.0, 6.8))
    assert observer.p_first([], []).shape == (0,)
    trials = observer.simulate(np.full(99, 1000), 1000, seed=1)
    assert list(trials) == ["trial", "first", "second", "choice"]
    assert trials.equals(observer.simulate(np.full(99, 1000), 1000, seed=1))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("first_sd", 0),
        ("second_sd", np.nan),
        ("second_sd", "0.1"),
        ("first_prior", 6.9),
        ("first_prior", (6.9, -1)),
        ("second_prior", (np.inf, 1)),
        ("lapse", 1.1),
        ("bias", None),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        TwoToneObserver(**USUAL | {name: value})


def test_bad_stimuli_are_named():
    observer = TwoToneObserver(**USUAL)
    with pytest.raises(ValueError, match="f2 must hold finite"):
        observer.p_first(7, np.nan)
    with pytest.raises(ValueError, match="do not broadcast"):
        observer.p_first([7, 7], [7, 7, 7])
    with pytest.raises(ValueError, match="second must hold positive"):
        observer.simulate(1000, 0)
