import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

from bayesobs.models.density import Density
from bayesobs.models.random_draws import INTERPRETED
from bayesobs.ops.comparison import two_tone_logp
from bayesobs.ops.recording import Unrecordable, record
from bayesobs.ops.shapes import unit_mixtures


def kernels_between_steps():
    skew = pm.Uniform("skew", -0.4, 0.4, shape=2)
    sds = unit_mixtures(skew, 0.7)[:, 4:]
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 30))
    logp = two_tone_logp(
        second > first,
        first,
        second,
        first_sd=sds[:, 0],
        second_sd=sds[:, 1],
        first_prior=(pm.Normal("mean"), 1.0),
        second_prior=(0.0, 2.0),
        cell=np.arange(30) % 2,
    )
    pm.Potential("all", logp)
    pm.Potential("weighted", (logp * rng.random(30))[::2])


def indexing():
    x = pm.Normal("x", shape=(3, 4))
    totals = pt.zeros(3)[np.array([0, 2, 2, 1])].inc(x[1])
    joined = pt.concatenate([x.T[::-1].ravel(), totals, np.ones(2)])[np.array([[0, 13], [14, 16]])]
    pm.Potential(
        "p",
        (pt.erf(joined) + pt.sin(joined) * pt.cos(joined)).sum(axis=0) * pt.abs(x).max()
        + x[0, 1].set(2.0)[0].mean() ** 3,
    )


def hyperpriors():
    scale = pm.Gamma("gamma", 2, 3) + pm.HalfNormal("half") + pm.LogNormal("log") + pm.Exponential("exp", 2)
    pm.StudentT("student", 4, mu=pm.Beta("beta", 2, 5), sigma=scale)
    pm.TruncatedNormal("cut", 0.2, 1, lower=0)
    pm.Truncated("cut_gamma", pm.Gamma.dist(2, 1), upper=3)
    pm.HalfCauchy("cauchy", 1)


@pytest.mark.parametrize("build", [kernels_between_steps, indexing, hyperpriors])
def test_a_tape_gives_what_pytensor_does(build):
    with pm.Model() as model:
        build()
    density, logp = Density(model), model.logp()
    record(logp, dict(zip(model.value_vars, density.shapes.values(), strict=True)))
    function = pytensor.function(model.value_vars, logp, mode=INTERPRETED)

    def plain(point):
        return function(*density._values(point).values())

    for point in np.random.default_rng(1).normal(size=(3, density.size)):
        ours, gradient = density(point)
        assert ours == pytest.approx(plain(point), rel=1e-10)
        slopes = [(plain(point + step) - plain(point - step)) / 2e-6 for step in 1e-6 * np.eye(density.size)]
        np.testing.assert_allclose(gradient, slopes, 1e-4, 1e-5)


def test_what_a_tape_lacks_is_compiled():
    with pm.Model() as model:
        pm.Potential("p", pt.sinh(pm.Normal("x")))
    with pytest.raises(Unrecordable):
        record(model.logp(), {model.value_vars[0]: ()})
    value, gradient = Density(model)(np.array([0.3]))
    assert value == pytest.approx(np.sinh(0.3) - 0.045 - 0.5 * np.log(2 * np.pi))
    assert gradient[0] == pytest.approx(np.cosh(0.3) - 0.3)


def test_a_point_outside_the_domain_has_no_density():
    with pm.Model() as model:
        pm.Normal("y", 0, pm.Normal("sd"), observed=1.0)
    assert Density(model)(np.array([-1.0]))[0] == -np.inf
