"""A large model is tuned by its curvature, which leaves its posterior as it is."""

import numpy as np
import pymc as pm
import pytest

from bayesobs.models import sampling
from bayesobs.models.convergence import ConvergenceWarning
from bayesobs.models.density import Density

SIZE, NOISE = 120, 0.02
DESIGN = np.random.default_rng(0).standard_normal((30, SIZE))
OBSERVED = DESIGN @ np.random.default_rng(1).standard_normal(SIZE)


@pytest.fixture(scope="module")
def regression():
    """Thirty directions, none along an axis, are 500 times narrower than the rest."""
    with pm.Model(coords={"axis": range(SIZE)}) as model:
        x = pm.Normal("x", dims="axis")
        pm.Potential("fit", -0.5 * ((((DESIGN * x).sum(axis=1) - OBSERVED) / NOISE) ** 2).sum())
    return Density(model, has_ridges=True)


def test_the_posterior_of_a_linear_regression(regression):
    trace = sampling.sample(regression, 1, progressbar=False)
    assert trace.convergence.converged
    assert trace.stats["n_steps"].mean() < 32, "Without the frame, every path runs to the limit of 127."

    precision = np.eye(SIZE) + DESIGN.T @ DESIGN / NOISE**2
    mean = np.linalg.solve(precision, DESIGN.T @ OBSERVED / NOISE**2)
    z = (trace.posterior["x"].values.reshape(-1, SIZE) - mean) @ np.linalg.cholesky(precision)
    np.testing.assert_allclose([z.mean(axis=0), z.std(axis=0) - 1], 0, atol=0.15)


def test_the_same_seed_gives_the_same_draws_however_short_the_tuning(regression):
    with pytest.warns(ConvergenceWarning):
        one, two, other = (
            sampling.sample(regression, seed, draws=5, tune=4, chains=2, progressbar=False) for seed in (1, 1, 2)
        )
    assert one.posterior.equals(two.posterior)
    assert not one.posterior.equals(other.posterior)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"adaptation": "dense"}, "adaptation must be one of .* not 'dense'"), ({"chains": 1000}, "chains must be")],
)
def test_bad_options_are_refused(regression, options, message):
    with pytest.raises(ValueError, match=message):
        sampling.sample(regression, 1, **options)
