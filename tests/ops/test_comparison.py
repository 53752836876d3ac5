import choice_reference as reference
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayesobs.ops.comparison import two_tone_logp

RNG = np.random.default_rng(0)
FIRST, SECOND = RNG.normal(6.9, 0.15, (2, 40))
CHOICE, CELL, SDS = RNG.integers(0, 2, 40), RNG.integers(0, 3, 40), np.array([0.1, 0.2, 0.3, 0.4])
USUAL = {"choice": CHOICE, "first": FIRST, "second": SECOND, "first_sd": 0.1, "second_sd": 0.05, "lapse": 0.04}
USUAL |= {"first_prior": (6.9, 0.2), "second_prior": (6.95, np.inf), "bias": 0.01}


def expected(sd):
    return reference.two_tone_logp([sd, 0.05, 6.9, 0.2, 6.95, np.inf, 0.01, 0.04], FIRST, SECOND, CHOICE)


def test_arrays():
    np.testing.assert_allclose(two_tone_logp(**USUAL), expected(0.1))
    np.testing.assert_allclose(two_tone_logp(**USUAL, cell=CELL), expected(0.1))
    np.testing.assert_allclose(two_tone_logp(**USUAL | {"first_sd": SDS}, cell=CELL), expected(SDS[CELL]))


@pytest.mark.parametrize("length", [None, 4])
def test_tensors(length):
    sd = pt.vector(shape=(length,))
    logp = two_tone_logp(**USUAL | {"first_sd": sd}, cell=CELL)
    values, gradient = pytensor.function([sd], [logp, pt.grad(logp.sum(), sd)], mode="FAST_COMPILE")(SDS)
    slopes = (expected(SDS[CELL] + 1e-6) - expected(SDS[CELL] - 1e-6)) / 2e-6
    np.testing.assert_allclose(values, expected(SDS[CELL]))
    np.testing.assert_allclose(gradient, np.bincount(CELL, slopes, 4), rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"choice": CHOICE + 1}, "choice must be 1"),
        ({"first": FIRST[:5]}, "differ in length"),
        ({"first": pt.vector()}, "first must be an array"),
        ({"second": np.nan}, "second must have one finite"),
        ({"first_sd": 0}, "first_sd must be positive"),
        ({"first_sd": SDS}, "pass cell="),
        ({"first_sd": SDS[:2], "cell": CELL}, "from 0 to 1"),
        ({"first_sd": SDS, "lapse": SDS[:3], "cell": CELL}, "lengths"),
        ({"first_prior": 6.9}, "first_prior must be"),
        ({"cell": CELL[:5]}, "cell must be"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        two_tone_logp(**USUAL | changes)
