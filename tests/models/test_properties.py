"""What holds of every model's density, anywhere that its hyperpriors allow."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from small_fits import tone_trials

import bayesobs as bo

UNIT = 1000.0


def estimates(subjects):
    return pd.concat(bo.example_trials(seed, repeats=3).assign(subject=seed) for seed in range(subjects))


MODELS = {
    "one estimator": lambda change: bo.EstimationModel(change(estimates(1)), prior_by="block"),
    "three estimators": lambda change: bo.EstimationModel(change(estimates(3)), prior_by="block"),
    "two-tone": lambda change: bo.ComparisonModel(change(tone_trials(each=30))),
    "simple": lambda change: bo.ComparisonModel(change(tone_trials(each=30)), observer="simple"),
    "memory": lambda change: bo.ComparisonModel(change(tone_trials(each=30)), observer="memory"),
    "full": lambda change: bo.ComparisonModel(change(tone_trials(["a", "b"], each=30)), observer="full"),
}


def numbered(trials):
    return trials.assign(trial=np.arange(len(trials)))


def shuffled_in_other_units(trials):
    scaled = {name: UNIT * trials[name] for name in ("stimulus", "response", "first", "second") if name in trials}
    return numbered(trials).assign(**scaled).sample(frac=1, random_state=0)


@cache
def densities(name):
    return MODELS[name](numbered).density, MODELS[name](shuffled_in_other_units).density


def at(density, z):
    """The log density, less that in the middle, and its gradient, all in SDs of the hyperpriors."""
    middle, sd = density.spread
    value, gradient = density(middle + sd * z)
    return value - density(middle)[0], gradient * sd


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0.1, 1.0))
@example(1, 1.0)  # Three estimators, whose priors each lie on one component.
@example(324, 1.0)  # A full observer with a noise SD of a millionth.
def test_finite_and_free_of_units_and_row_order(name, seed, reach):
    one, other = densities(name)
    z = reach * np.random.default_rng(seed).uniform(-3.0, 3.0, one.size)
    (value, gradient), (other_value, other_gradient) = at(one, z), at(other, z)
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()
    assert other_value == pytest.approx(value, rel=1e-5, abs=1e-2)
    np.testing.assert_allclose(other_gradient, gradient, atol=1e-3 * np.abs(gradient).max())
