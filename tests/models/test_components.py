import pickle

import estimation_reference as reference
import numpy as np
import pytest
from scipy import stats

from bayesobs.models.components import LatticePrior, Mapping, Mixture, ReportNoise, Shape

SPAN = (0.5, 12.0)
SPEED = Mapping(SPAN, 0.35)


@pytest.mark.parametrize("scale", [0.0, 1e-30, 0.35, 40.0, 1e30, np.inf])
@pytest.mark.parametrize("exponent", [0.5, 1.0, 2.0])
def test_a_mapping_follows_its_formula_into_both_limits(scale, exponent):
    mapping, s = Mapping(SPAN, scale, exponent), np.geomspace(0.1, 50, 12).reshape(3, 4)
    np.testing.assert_allclose(mapping(SPAN), [-1, 1], atol=1e-11)
    np.testing.assert_allclose(mapping(s), reference.forward(mapping, s), atol=1e-9)
    np.testing.assert_allclose(mapping.inverse(mapping(s)), s, rtol=1e-7)
    rise = reference.forward(mapping, 1.0001 * s) - reference.forward(mapping, 0.9999 * s)
    np.testing.assert_allclose(mapping.slope(s), rise / (2e-4 * s), rtol=1e-6)


def test_a_weber_fraction_is_an_sd_in_log_units_under_webers_law():
    assert Shape.from_weber(0.1, Mapping(SPAN)).sd == pytest.approx(0.1 * 2 / np.log(24))


def test_a_shapes_mixture_has_its_moments():
    mixture = Shape(0.3, 0.5, 1.0).mixture()
    assert (mixture.sd, mixture.skew, mixture.kurtosis) == pytest.approx((0.3, 0.5, 1.0))
    x = np.linspace(-1, 1, 2001)
    assert x[Shape(0.3, 0.5, 1.0).mixture(mode_at_zero=True).pdf(x).argmax()] == pytest.approx(0)


def test_a_prior_fitted_to_a_density_has_that_density_and_its_moments():
    mapping, truth = Mapping((0.5, 2.0)), stats.lognorm(0.2)
    prior = LatticePrior.from_density(lambda s: 7 * truth.pdf(s), (0.5, 2.0), mapping, margin=1.0, components=25)
    s = np.linspace(0.6, 1.7, 12)
    np.testing.assert_allclose(prior.pdf(s, mapping), truth.pdf(s), rtol=1e-3)
    assert prior.moments(mapping) == pytest.approx((truth.mean(), truth.std(), *truth.stats("sk")), rel=1e-3)
    assert prior.pdf([-1.0, 0.0], mapping).tolist() == [0, 0]


def test_moments_leave_out_the_lattice_below_zero():
    prior = LatticePrior(np.linspace(2, 1, 15), SPAN, margin=0.8)
    s = np.linspace(1e-9, SPEED.inverse(prior.means(SPEED)[-1]), 400_001)
    share = prior.pdf(s, SPEED) / prior.pdf(s, SPEED).sum()
    assert prior.moments(SPEED)[:2] == pytest.approx((share @ s, np.sqrt(share @ (s - share @ s) ** 2)), rel=1e-3)


def test_a_uniform_prior_has_nearly_uniform_moments():
    assert LatticePrior.uniform((0.494, 0.847)).moments(Mapping((0.494, 1.2)))[:2] == pytest.approx(
        (0.6705, 0.353 / np.sqrt(12)), abs=0.01
    )


def test_parts_are_immutable_values():
    weights = np.array([1.0, 3.0])
    prior = LatticePrior(weights, SPAN)
    weights[0] = 9.0
    assert prior == LatticePrior([0.25, 0.75], list(SPAN)) != LatticePrior([0.5, 0.5], SPAN)
    assert hash(pickle.loads(pickle.dumps(prior))) == hash(prior)
    with pytest.raises(ValueError, match="read-only"):
        prior.weights[0] = 1.0


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Mapping((0, 1)), "stimulus_range"),
        (lambda: Mapping((2, 2)), "stimulus_range"),
        (lambda: Mapping("wide"), "stimulus_range"),
        (lambda: Mapping(SPAN, -1.0), "scale"),
        (lambda: Mapping(SPAN, np.array([1.0, 2.0])), "scale"),
        (lambda: Mapping(SPAN, 1.0, 0.0), "exponent"),
        (lambda: SPEED(-1.0), "negative stimulus"),
        (lambda: SPEED.inverse("high"), "array of numbers"),
        (lambda: Shape(0.0), "sd"),
        (lambda: Shape("1"), "sd"),
        (lambda: Shape(True), "sd"),
        (lambda: Shape(1.0, 1.0, 0.0), "between 0.82 and 6"),
        (lambda: Mixture([1, 1], [0], [1, 1]), "as many weights"),
        (lambda: Mixture([1], [0], [0]), "positive sds"),
        (lambda: LatticePrior([1, -1], SPAN), "negative"),
        (lambda: LatticePrior([1, np.nan], SPAN), "weights"),
        (lambda: LatticePrior([1], SPAN), "at least two"),
        (lambda: LatticePrior([1, 1], (2, 1)), "range"),
        (lambda: LatticePrior([1, 1], SPAN).pdf(np.nan, SPEED), "finite"),
        (lambda: LatticePrior.uniform(SPAN, components=2.5), "components"),
        (lambda: LatticePrior.uniform(SPAN, components=10**6), "components"),
        (lambda: LatticePrior.uniform(SPAN, "log"), "mapping must be"),
        (lambda: LatticePrior.from_density(lambda s: -s, SPAN), "density"),
        (lambda: LatticePrior.from_density([1, 2], SPAN), "density"),
        (lambda: LatticePrior.from_density(lambda s: s[:3], SPAN), "density"),
        (lambda: ReportNoise(sd=-0.1), "sd"),
        (lambda: ReportNoise(gain=0.0), "gain"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(ValueError, match=message):
        action()
