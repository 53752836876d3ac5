import json
import pickle
import tracemalloc
from dataclasses import replace
from pathlib import Path

import estimation_reference as reference
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_observers import random_observer, simulated
from scipy import stats

from bayesobs.models.components import LatticePrior, Mapping, Mixture, ReportNoise, Shape
from bayesobs.models.observer import Observer

GOLDEN = json.loads((Path(__file__).parents[1] / "golden" / "estimation.json").read_text())
TIME, SPEED = Mapping((0.494, 1.2), 0.0012), Mapping((0.5, 12.0), 0.35)
TIMING = Observer(
    TIME, Shape(0.225), LatticePrior.uniform((0.494, 0.847), TIME), Shape(1.127), report=ReportNoise(0.001, 0.07)
)
SLOW_PRIOR = LatticePrior.from_density(lambda s: (s * s + 1) ** -2.4, (0.5, 12.0), SPEED)
generators = st.integers(0, 2**32).map(np.random.default_rng)
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["name"])
def test_golden_values(case):
    observer = Observer(
        mapping=Mapping(case["stimulus_range"], case["s0"], case["d"]),
        prior=LatticePrior(**case["prior"]),
        report=ReportNoise(case["rho0"], case["rho1"]),
        lapse=case["lapse"],
        **{name: Mixture(**case[name]) for name in ("noise", "likelihood", "loss")},
    )
    np.testing.assert_allclose(observer.estimate(case["x"]), case["estimate"], rtol=0, atol=1e-6)
    pdf = np.array(case["pdf"])
    allowed = 1e-3 * pdf + 1e-7 * pdf.max(axis=1, keepdims=True)
    together = observer.response_pdf(case["responses"], np.array(case["stimuli"])[:, None])
    singly = [[observer.response_pdf(r, s) for r in case["responses"]] for s in case["stimuli"]]
    for found in (together, singly):
        assert (np.abs(found - pdf) <= allowed).all()
    for found, name in zip(observer.response_moments(case["stimuli"]), ("mean", "sd"), strict=True):
        assert (np.abs(found - case[name]) <= 1e-4 * np.array(case["sd"])).all()


@quick
@given(generators)
def test_the_estimate_is_the_global_optimum(rng):
    observer, x = replace(random_observer(rng), loss_mapping=None), rng.uniform(-1.3, 1.3, 20)
    np.testing.assert_allclose(observer.estimate(x), reference.estimate(observer, x, 600), atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_densities_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    observer = replace(random_observer(rng, plain=True), loss=Shape(3.0, 0.4, 1.0))
    stimuli = np.geomspace(*observer.mapping.stimulus_range, 3)
    responses = simulated(observer, rng, 20)[0]
    expected = reference.response_pdf(observer, responses, stimuli, 4000)
    np.testing.assert_allclose(observer.response_pdf(responses, stimuli[:, None]), expected, rtol=1e-3)


@quick
@given(generators)
def test_densities_have_unit_mass_and_agree_with_simulation(rng):
    observer = random_observer(rng)
    low, high = observer.mapping.stimulus_range
    stimulus = rng.uniform(low, high)
    # Steps grow with the response, as report noise does.
    u, step = np.linspace(-14, 18, 12_000, retstep=True)
    responses = observer.report.shift + observer.report.sd * np.sinh(u)
    mass = observer.response_pdf(responses, stimulus) * observer.report.sd * np.cosh(u) * step
    assert mass.sum() == pytest.approx(1, abs=2e-4)
    draws = observer.simulate(np.full(4000, stimulus), rng)["response"]
    assert stats.kstest(draws, lambda r: np.interp(r, responses, mass.cumsum() - mass / 2)).pvalue > 1e-5
    mean, sd = observer.response_moments(stimulus)
    assert mass @ responses == pytest.approx(mean, abs=2e-3 * sd)
    assert np.sqrt(mass @ (responses - mean) ** 2) == pytest.approx(sd, rel=1e-2)


@quick
@given(generators, st.sampled_from([1e-3, 1e3, 1e6]))
def test_units_and_the_order_of_trials_change_nothing(rng, unit):
    observer = random_observer(rng)
    response, stimulus = simulated(observer, rng, 200)

    def rescaled(mapping):
        return mapping and Mapping(unit * np.array(mapping.stimulus_range), unit * mapping.scale, mapping.exponent)

    report, prior = observer.report, observer.prior
    other = replace(
        observer,
        mapping=rescaled(observer.mapping),
        loss_mapping=rescaled(observer.loss_mapping),
        prior=prior and replace(prior, range=unit * np.array(prior.range)),
        report=replace(report, sd=unit * report.sd, shift=unit * report.shift),
    )
    logp, shuffle = observer.response_logpdf(response, stimulus), rng.permutation(200)
    np.testing.assert_allclose(other.response_logpdf(unit * response, unit * stimulus), logp - np.log(unit), atol=1e-4)
    np.testing.assert_array_equal(observer.response_logpdf(response[shuffle], stimulus[shuffle]), logp[shuffle])


def test_an_observer_with_no_prior_and_a_linear_mapping_is_gaussian():
    observer = Observer(Mapping((10, 14), np.inf), Shape(0.3), report=ReportNoise(0.8, shift=0.5))
    responses = np.linspace(9, 16, 8)
    np.testing.assert_allclose(observer.response_pdf(responses, 12), stats.norm.pdf(responses, 12.5), rtol=1e-4)
    assert observer.response_moments(12) == pytest.approx((12.5, 1.0), rel=1e-6)
    assert observer.weber_fraction(12) == pytest.approx(0.05)


def test_moments_keep_their_precision_far_outside_the_range():
    mean, sd = TIMING.response_moments(1e9)
    draws = TIMING.simulate(np.full(20_000, 1e9), seed=1)["response"]
    assert (mean, sd) == pytest.approx((draws.mean(), draws.std()), rel=0.02)


@pytest.mark.parametrize("outlier", [0.0, 0.01])
def test_wild_responses_have_finite_log_densities(outlier):
    wild = [-1e300, -1e6, 0.0, 50.0, 1e12, 1e300]
    logp = replace(TIMING, outlier=outlier).response_logpdf([0.6, *wild], 0.6)
    assert np.isfinite(logp).all()
    assert logp[0] == pytest.approx(TIMING.response_logpdf(0.6, 0.6), abs=2 * outlier + 1e-4)
    if outlier:
        assert logp[4] == pytest.approx(np.log(outlier) + stats.t.logpdf(50.0, 5, 0.847, 0.4))


@pytest.mark.parametrize(
    ("observer", "top", "usual_error", "largest_error"),
    [
        (TIMING, 0.847, 0.003, 0.003),
        (replace(TIMING, loss=Shape(0.225)), 0.847, 0.003, 0.003),
        (Observer(SPEED, Shape(0.149), SLOW_PRIOR, Shape(0.373)), 12.0, 0.01, 0.02),
        (Observer(SPEED, Shape(0.299), SLOW_PRIOR, Shape(0.373)), 12.0, 0.02, 0.1),
    ],
)
def test_a_task_space_loss_is_as_close_to_the_exact_one_as_documented(observer, top, usual_error, largest_error):
    observer, reach = replace(observer, loss_mapping="task"), 3 * observer.noise.sd
    x = np.linspace(-1 - reach, observer.mapping(top) + reach, 200)
    error = np.abs(observer.estimate(x) - reference.estimate_under_exact_loss(observer, x))
    assert np.median(error) < usual_error
    assert error.max() < largest_error


def test_a_loss_through_the_observers_own_mapping_is_the_usual_one():
    observer, x = Observer(SPEED, Shape(0.3), SLOW_PRIOR, Shape(0.2, 0.5, 1.0)), np.linspace(-2, 2, 41)
    np.testing.assert_allclose(replace(observer, loss_mapping=SPEED).estimate(x), observer.estimate(x), atol=1e-9)


def test_methods_broadcast_and_simulation_repeats():
    assert TIMING.response_pdf(np.full((3, 1), 0.6), [0.5, 0.7]).shape == (3, 2)
    assert TIMING.estimate(np.zeros((2, 0))).shape == (2, 0)
    assert isinstance(TIMING.response_moments(0.6)[1], float)
    copy = pickle.loads(pickle.dumps(TIMING))
    assert copy == TIMING and hash(copy) == hash(TIMING)
    assert copy.simulate([0.5, 0.7], seed=1).equals(TIMING.simulate([0.5, 0.7], seed=1))


def test_memory_does_not_grow_with_trials_times_nodes():
    response, stimulus = simulated(TIMING, np.random.default_rng(0), 200_000)
    tracemalloc.start()
    TIMING.response_pdf(response, stimulus), TIMING.response_moments(stimulus), TIMING.simulate(stimulus)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * stimulus.nbytes


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: replace(TIMING, noise=0.2), "noise must be a Shape or Mixture"),
        (lambda: replace(TIMING, prior=[1, 2]), "prior must be a LatticePrior or None"),
        (lambda: replace(TIMING, loss_mapping="linear"), "loss_mapping"),
        (lambda: replace(TIMING, loss_mapping=SPEED), "same stimulus_range"),
        (lambda: replace(TIMING, lapse=1.5), "lapse"),
        (lambda: replace(TIMING, outlier=np.nan), "outlier"),
        (lambda: replace(TIMING, noise=Shape(1e-13)), "noise_sd"),
        (lambda: replace(TIMING, prior=LatticePrior(np.ones(2000), (0.5, 1))), "limit is 1032"),
        (lambda: replace(TIMING, noise=Shape(1e-7)).response_moments([0.5, 1.0]), "too small"),
        (lambda: replace(TIMING, report=ReportNoise()).response_pdf(0.6, 0.6), "needs report noise"),
        (lambda: TIMING.response_pdf(0.6, 0.0), "stimulus must be a positive"),
        (lambda: TIMING.response_pdf(np.nan, 0.6), "response must be a finite"),
        (lambda: TIMING.response_pdf([0.6, 0.7], [0.5, 0.6, 0.7]), "response and stimulus have shapes"),
        (lambda: TIMING.response_moments("long"), "stimulus must be an array of numbers"),
        (lambda: TIMING.simulate([0.5, -1.0]), "stimulus must be a positive"),
        (lambda: TIMING.estimate(np.inf), "measurement x"),
        (lambda: TIMING.weber_fraction(0.0), "positive stimuli"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
