import arviz as az
import numpy as np
import pymc as pm
import pytest

from bayesobs.models.components import LatticePrior, Mapping, ReportNoise, Shape
from bayesobs.models.distributions import Choices, Responses
from bayesobs.models.observer import Observer
from bayesobs.models.two_tone import TwoToneObserver

RNG = np.random.default_rng(0)
SPAN, WEIGHTS = (0.5, 1.0), np.hanning(17)[1:-1]
KNOWN = {"stimulus_range": SPAN, "loss_sd": 1.0, "prior_weights": WEIGHTS, "report_weber": 0.03}
CELL, STIMULUS, NOISE = np.arange(600) % 2, RNG.uniform(*SPAN, 600), (0.15, 0.4)
FIRST, SECOND = RNG.normal(0, 0.3, (2, 600))
TONES = {"second_sd": 0.1, "first_prior": (0.0, 0.3), "second_prior": (0.0, 0.3)}


def observer(noise_sd):
    return Observer(Mapping(SPAN), Shape(noise_sd), LatticePrior(WEIGHTS, SPAN), report=ReportNoise(weber=0.03))


def p_second(first_sd):
    return 1 - TwoToneObserver(first_sd, **TONES).p_first(FIRST, SECOND)


RESPONSE = np.choose(CELL, [observer(sd).simulate(STIMULUS, RNG)["response"] for sd in NOISE])
CHOICE = RNG.random(600) < p_second(0.25)


@pytest.fixture(scope="module")
def result():
    with pm.Model(coords={"contrast": ["high", "low"], "trial": range(600)}):
        noise_sd = pm.LogNormal("noise_sd", -1.5, 0.5, dims="contrast")
        first_sd = pm.LogNormal("first_sd", -1.5, 0.5)
        Responses("response", stimulus=STIMULUS, cell=CELL, observed=RESPONSE, dims="trial", noise_sd=noise_sd, **KNOWN)
        Choices("choice", first=FIRST, second=SECOND, observed=CHOICE, dims="trial", first_sd=first_sd, **TONES)
        result = pm.sample(200, tune=150, chains=1, random_seed=1, progressbar=False)
        quick = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
        pm.compute_log_likelihood(result, progressbar=False, **quick)
        pm.sample_posterior_predictive(result, extend_inferencedata=True, random_seed=1, progressbar=False, **quick)
        result.update(pm.sample_prior_predictive(50, random_seed=1, **quick))
    return result


def test_the_parameters_are_recovered(result):
    for name, truth in (("noise_sd", NOISE), ("first_sd", 0.25)):
        draws = result.posterior[name].values[0]
        assert (np.abs(draws.mean(axis=0) - truth) < 4 * draws.std(axis=0)).all()
        assert (draws.std(axis=0) < 0.2 * np.array(truth)).all()


def test_each_trial_has_its_log_likelihood(result):
    draw, found = (result[group].isel(chain=0, draw=7) for group in ("posterior", "log_likelihood"))
    expected = [observer(sd).response_logpdf(RESPONSE, STIMULUS) for sd in draw["noise_sd"].values]
    np.testing.assert_allclose(found["response"], np.choose(CELL, expected), atol=2e-3)
    p = p_second(float(draw["first_sd"]))
    np.testing.assert_allclose(found["choice"], np.log(np.where(CHOICE, p, 1 - p)), atol=1e-8)
    assert 0.5 < az.loo(result, var_name="response").p < 4


def test_predictive_draws_follow_each_trials_observer(result):
    assert result.prior_predictive["response"].shape == result.prior_predictive["choice"].shape == (1, 50, 600)
    moments = [observer(float(sd)).response_moments(STIMULUS) for sd in result.posterior["noise_sd"][0].mean("draw")]
    mean, sd = np.where(CELL, moments[1], moments[0])
    z = (result.posterior_predictive["response"].values - mean) / sd
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.02)
    chosen = result.posterior_predictive["choice"].mean(("chain", "draw"))
    assert np.abs(chosen - p_second(0.25)).mean() < 0.03


def test_a_hyperprior_that_allows_no_observer_is_reported():
    with pm.Model():
        Responses("response", stimulus=STIMULUS, observed=RESPONSE, noise_sd=pm.Normal("noise_sd", -5), **KNOWN)
        with pytest.raises(ValueError, match="describes no observer"):
            pm.sample_prior_predictive(2, random_seed=1, compile_kwargs={"mode": "FAST_COMPILE"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observed": RESPONSE[:5]}, "one length"),
        ({"observed": RESPONSE * np.nan}, "response must be a finite"),
        ({"noise_sd": np.array(NOISE)}, "pass cell="),
        ({"noise_sd": np.array(NOISE), "cell": CELL + 1}, "from 0 to 1"),
    ],
)
def test_bad_trials_are_named(changes, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        Responses("response", **{"stimulus": STIMULUS, "observed": RESPONSE, "noise_sd": 0.2} | KNOWN | changes)
