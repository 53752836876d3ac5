"""Separate modes are sampled in their right proportions."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayesobs as bo
from bayesobs.models import sampling
from bayesobs.models.density import Density
from bayesobs.models.fitted import Fitted
from bayesobs.models.modes import MultimodalDensity

# Far too narrow for a chain to cross between, and no mirror images of each other.
MEANS = np.array([[1.2, 0.8], [-0.9, 0.3], [0.2, -1.3]])
SDS = np.array([[0.05, 0.1], [0.15, 0.04], [0.08, 0.08]])
WEIGHTS = np.array([0.6, 0.3, 0.1])


def bumps(count, size=2):
    with pm.Model(coords={"axis": range(size)}) as model:
        x = pm.Normal("x", dims="axis")
        logs = pm.logp(pm.Normal.dist(MEANS[:count], SDS[:count]), x[:2]).sum(axis=1) + np.log(WEIGHTS[:count])
        pm.Potential("bumps", logs.max() + pt.log(pt.exp(logs - logs.max()).sum()))
    return MultimodalDensity(model)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_mixture_of_gaussians(count):
    density = bumps(count)
    assert len(density.centres) == count
    trace = sampling.sample(density, 1, draws=1500, progressbar=False)
    assert trace.convergence.converged

    x = trace.posterior["x"].values.reshape(-1, 2)
    nearest = np.linalg.norm(x[:, None] - MEANS[:count], axis=2).argmin(axis=1)
    shares = (WEIGHTS * stats.norm.pdf(MEANS, 0, np.hypot(1, SDS)).prod(axis=1))[:count]
    np.testing.assert_allclose(np.bincount(nearest) / len(x), shares / shares.sum(), atol=0.025)
    for k in range(count):
        z = (x[nearest == k] - MEANS[k] / (1 + SDS[k] ** 2)) * np.hypot(1, 1 / SDS[k])
        np.testing.assert_allclose([z.mean(axis=0), z.std(axis=0) - 1], 0, atol=0.15)


def test_a_curved_ridge_is_one_mode():
    with pm.Model(coords={"axis": range(2)}) as model:
        x = pm.Normal("x", dims="axis")
        # Level along its top, but for two faint humps, between which a straight line leaves the ridge.
        pm.Potential("ridge", -200 * (x[1] - x[0] ** 2) ** 2 + 0.5 * x[1] ** 2 + 0.5 * x[0] ** 2)
        pm.Potential("humps", -0.1 * (x[0] ** 2 - 1) ** 2)
    assert len(MultimodalDensity(model).centres) == 1


def test_chains_that_stay_in_separate_modes_give_up_early_and_say_so():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("wall", -1e4 * pt.exp(-((x / 0.01) ** 2)) - 50 * (x**2 - 1) ** 2)
    with pytest.warns(bo.ConvergenceWarning, match="the chains disagree on x"):
        trace = sampling.sample(Density(model), 1, chains=8, progressbar=False)
    assert trace.notes["draws_made"] < 24_000


def test_a_model_too_large_for_its_curvature_to_be_used():
    trace = sampling.sample(bumps(2, size=120), 1, progressbar=False)
    shares = (WEIGHTS * stats.norm.pdf(MEANS, 0, np.hypot(1, SDS)).prod(axis=1))[:2]
    assert float((trace.posterior["x"][..., 0] > 0).mean()) == pytest.approx(shares[0] / shares.sum(), abs=0.05)


def test_the_full_observers_posterior_is_that_of_weighted_hyperprior_draws():
    rng = np.random.default_rng(2)
    first = rng.normal(0.0, 0.3, 60)
    listener = bo.TwoToneObserver(0.15, 0.1, (0.0, np.inf), (0.0, np.inf), bias=0.15)
    model = bo.ComparisonModel(listener.simulate(*np.exp([first, rng.normal(first, 0.2)]), seed=rng), observer="full")
    prior = Fitted(model.sample_prior(20_000, seed=0))
    weights = special.softmax(prior.log_likelihood().values[0].sum(axis=1))
    assert 1 / (weights @ weights) > 300

    posterior = model.fit(seed=1, progressbar=False, log_likelihood=False).posterior
    for name in "noise_ratio", "noise_sd", "prior_mean", "lapse":
        below = np.quantile(posterior[name], [0.1, 0.5, 0.9]) > prior.draws[name].values.T
        np.testing.assert_allclose(weights @ below, [0.1, 0.5, 0.9], atol=0.08)


def test_the_full_observer_and_its_mirror_image_share_a_symmetric_posterior():
    """A bias toward "second" means a noisy first interval under a falling prior, or the reverse."""
    rng = np.random.default_rng(0)
    first = rng.normal(0.0, 0.3, 100)
    listener = bo.TwoToneObserver(0.1, 0.1, (0.0, np.inf), (0.0, np.inf), bias=0.2)
    half = listener.simulate(np.exp(first), np.exp(first + rng.normal(-0.2, 0.2, 100)), seed=rng)
    trials = pd.concat([half, half.assign(first=1 / half["second"], second=1 / half["first"])])
    model = bo.ComparisonModel(trials, observer="full", mapping_scale=0.0)
    ratio = model.fit(seed=1, progressbar=False, log_likelihood=False).posterior["noise_ratio"]
    assert (abs(np.log(ratio)) < 0.1).mean() < 0.005, "The modes should lie apart."
    np.testing.assert_allclose((ratio > 1).mean("draw"), 0.5, atol=0.12)
