"""Default fits of simulated subjects: what they recover, and what they do not invent."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from studies import MAPPING, RANGE, observer, trials_of

import bayesobs as bo
from bayesobs.models.fitted import Fitted
from bayesobs.models.task_space import prior_density

pytestmark = pytest.mark.filterwarnings("error::bayesobs.models.convergence.ConvergenceWarning")


def fit(trials):
    return bo.EstimationModel(trials).fit(1, progressbar=False, log_likelihood=False)


def holds(draws, truth):
    low, high = draws.quantile([0.005, 0.995])
    return low < truth < high


def bimodal():
    """A subject who has learnt two clusters of stimuli, and their fit."""
    peaks = bo.LatticePrior.from_density(lambda s: norm.pdf(s, 0.58, 0.03) + norm.pdf(s, 0.9, 0.04), RANGE, MAPPING)
    model = bo.EstimationModel(trials_of(observer(0.1, peaks, loss=bo.Shape(0.5)), 1000))
    return model, model.fit(1, progressbar=False, log_likelihood=False)


def test_a_bimodal_prior_is_recovered_on_a_smooth_and_accurate_density():
    model, result = bimodal()
    check_recovery(result)
    check_paths_between_draws(model, result)
    check_finer_quadrature(result)


def check_recovery(result):
    for name, truth in {"weber_fraction": 0.1, "report_weber": 0.05, "report_shift": 0.0}.items():
        assert holds(result.posterior[name], truth), name
    low, middle, high = prior_density(Fitted(result), [0.58, 0.73, 0.9]).values.reshape(-1, 3).T
    assert (middle < np.minimum(low, high)).mean() > 0.8
    assert np.median(middle) < 0.2 * min(np.median(low), np.median(high))


def unconstrained(model, posterior):
    columns = []
    for variable in model.free_RVs:
        values, transform = posterior[variable.name].values, model.rvs_to_transforms[variable]
        values = transform.forward(values).eval(mode="FAST_COMPILE") if transform else values
        columns.append(values.reshape(values.shape[0] * values.shape[1], -1))
    return np.hstack(columns)


def check_paths_between_draws(model, result):
    density, (nodes, weights) = model.density, np.polynomial.legendre.leggauss(200)
    points = unconstrained(model.pymc_model, result.posterior.isel(draw=slice(0, 500, 5)))
    defects = []
    for start, end in zip(*np.split(points, 2), strict=True):
        slopes = [density(start + (end - start) * (1 + node) / 2)[1] @ (end - start) for node in nodes]
        defects.append(density(end)[0] - density(start)[0] - weights @ slopes / 2)
    assert np.quantile(np.abs(defects), 0.99) < 0.02


def check_finer_quadrature(result):
    fitted = Fitted(result).thinned(40)
    usual = fitted.log_likelihood().sum("row")
    fitted.task = replace(fitted.task, refinement=3.0)
    assert 0 < abs(fitted.log_likelihood().sum("row") - usual).max() < 0.1


def test_no_central_tendency_is_invented():
    result = fit(trials_of(observer(prior=None), 600))
    low, high = bo.predict(result, [0.55, 0.95])["mean"]
    assert (high - low) / 0.4 == pytest.approx(1, abs=0.06)
    assert result.posterior["prior_sd"].median() > 1.25 * 0.5 / np.sqrt(12)  # Wider than the stimuli.


def test_a_constant_shift_is_not_read_as_a_displaced_prior_and_wild_responses_drag_nothing():
    trials = trials_of(observer(report=bo.ReportNoise(0.02, 0.05, shift=0.04)), 600)
    trials.loc[[5, 50, 500], "response"] = [1e6, -3.0, 0.0]
    posterior = fit(trials).posterior
    assert holds(posterior["prior_mean"], 0.75) and holds(posterior["report_shift"], 0.04)
    assert holds(posterior["weber_fraction"], 0.12)


@pytest.mark.parametrize("subjects", [1, 3])
def test_units_change_nothing(subjects):
    seconds = trials_of(observer(), 66).assign(subject=np.arange(66) % subjects)
    milliseconds = seconds.assign(stimulus=1000 * seconds["stimulus"], response=1000 * seconds["response"])
    first, second = (Fitted(bo.EstimationModel(t).sample_prior(5, seed=1)) for t in (seconds, milliseconds))
    np.testing.assert_allclose(first.draws["weber_fraction"], second.draws["weber_fraction"], rtol=1e-6)
    np.testing.assert_allclose(1000 * first.draws["prior_mean"], second.draws["prior_mean"], rtol=1e-6)
    np.testing.assert_allclose(first.log_likelihood(), second.log_likelihood() + np.log(1000), atol=1e-4)
