"""The parameter mechanism: what each way of declaring a parameter means."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from studies import quick_fit, study

import bayesobs as bo
from bayesobs.models.fitted import Fitted
from bayesobs.models.links import Link
from bayesobs.models.random_draws import draw
from bayesobs.ops.shapes import least_kurtosis

TRIALS = study()


def hyperprior_draws(count=1500, trials=TRIALS, **arguments):
    model = bo.EstimationModel(trials, **arguments).pymc_model
    variables = model.free_RVs + model.deterministics
    draws = draw(variables, count, seed=1)
    return {variable.name: values for variable, values in zip(variables, draws, strict=True)}


def fits(sample, distribution):
    return stats.kstest(np.ravel(sample), distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "link", [Link(), Link("log"), Link("logit"), Link("log", (0.1, 2.0)), Link("kurtosis", (-0.4, 6.0))]
)
def test_links_invert(link):
    linked = np.linspace(-3, 3, 7)
    np.testing.assert_allclose(link.from_natural(link.to_natural(linked)), linked, atol=1e-9)


def test_centring_and_guiding_leave_the_hyperpriors_alone():
    draws = hyperprior_draws(trials=study(2, 600), prior_by=[])
    departure = np.log(draws["noise_sd"][:, 0] / draws["noise_sd_group"])
    assert fits(departure / draws["noise_sd_subject_sd"], stats.norm())
    assert fits(draws["noise_sd_subject_sd"], stats.gamma(2, scale=0.15))
    noises = ("noise_sd", "report_sd", "report_weber")
    z = [np.log(draws[n][:, 1] / draws[f"{n}_group"]) / draws[f"{n}_subject_sd"] for n in noises]
    assert all(fits(each, stats.norm()) for each in z)
    np.testing.assert_allclose(np.corrcoef(z), np.eye(3), atol=0.1)

    weights = [
        hyperprior_draws(800, trials.assign(response=response), pooling="full", prior_by=[], **lattice)
        for trials, lattice in [(study(1, 600), {"prior_margin": 1.0, "prior_components": 15})]
        for response in (trials["response"], 0.2 * trials["response"] + 0.7)
    ]
    for component in 2, 7:
        assert stats.ks_2samp(*(w["prior_weights"][:, component] for w in weights)).pvalue > 1e-3


def test_hyperpriors_bounds_and_truncation():
    draws = hyperprior_draws(
        pooling="full",
        lapse=pm.Beta.dist(1, 30),
        report_weber=pm.Normal.dist(0.02, 0.05),
        noise_sd=bo.Param(bounds=(0.03, 1.0)),
        report_sd=bo.Param(bounds=(0.01, 0.1), axis="identity"),
        noise_skew="free",
        noise_kurtosis="free",
        loss_skew="free",
    )
    assert fits(draws["lapse"], stats.beta(1, 30))
    assert fits(draws["report_weber"], stats.truncnorm(-0.4, np.inf, 0.02, 0.05))
    assert fits(draws["noise_sd"], stats.loguniform(0.03, 1.0))
    assert fits(draws["report_sd"], stats.uniform(0.01, 0.09))
    assert fits(draws["noise_skew"], stats.uniform(-1.5, 3.0))
    assert least_kurtosis(draws["loss_skew"]).max() <= 0


def test_a_formula_adds_on_the_link_scale():
    formula = "1 + group + contrast + (1 + contrast | subject)"
    result = quick_fit(bo.EstimationModel(TRIALS, noise_sd=formula, report_sd="0 + Group"))
    posterior = result.posterior
    assert posterior["noise_sd"].dims[2:] == ("subject", "contrast")
    assert posterior["report_sd"].dims[2:] == ("group",)
    group, effects = np.log(posterior["noise_sd_group"]), posterior["noise_sd_effects"]
    assert list(effects["noise_sd_term"].values) == ["group[b]", "contrast"]
    np.testing.assert_allclose(group.diff("group")[:, :, 0, 0], effects[:, :, 0], atol=1e-10)
    np.testing.assert_allclose(group.diff("contrast")[:, :, 0, 0], 0.4 * effects[:, :, 1], atol=1e-10)
    np.testing.assert_allclose(group.mean(("group", "contrast")), np.log(posterior["noise_sd_intercept"]))


@pytest.mark.parametrize(
    "arguments",
    [
        {"prior_by": "block", "noise_sd": "1 + group + C(contrast) + (1 | subject)"},
        {"pooling": "none", "prior_by": ["block", "group"], "weber_fraction": "free", "loss_space": "task"},
        {"pooling": "full", "noise_skew": "free", "noise_kurtosis": "free", "likelihood_sd": "free"},
        {"prior": False, "loss_skew": 0.3, "report_gain": bo.Param(by="contrast"), "loss_space": "free"},
        {"noise_kurtosis": 1.0, "likelihood_kurtosis": 0, "prior_weights": np.arange(1.0, 10.0)},
    ],
    ids=["formula", "unpooled", "shapes", "no prior", "fixed"],
)
def test_the_model_the_result_and_the_observer_agree(arguments):
    model = bo.EstimationModel(TRIALS, **arguments)
    result = quick_fit(model, draws=2)
    pointwise = result.log_likelihood["response"].values[0, 1]
    graph = model.pymc_model
    values = {rv: result.posterior[rv.name].values[0, 1] for rv in graph.free_RVs}
    logp = pm.logp(graph["response"], TRIALS["response"].to_numpy())
    np.testing.assert_allclose(logp.eval(values, mode="FAST_COMPILE"), pointwise, atol=1e-9)

    used = {column for source in model.sources.values() for column in source.grid.columns}
    for row in 3, 60:
        trial = TRIALS.iloc[row]
        observer = Fitted(result).observer(draw=1, **{column: trial[column] for column in used})
        own = observer.response_logpdf(trial["response"], trial["stimulus"])
        assert own == pytest.approx(pointwise[row], abs=2e-3)


def test_pooling_sets_the_dimensions():
    for pooling, dims, group in ("partial", 1, True), ("none", 1, False), ("full", 0, False):
        model = bo.EstimationModel(TRIALS, pooling=pooling).pymc_model
        assert (model["lapse"].ndim, model["prior_weights"].ndim) == (dims, dims + 1)
        assert ("lapse_group" in model.named_vars) == ("prior_weights_group" in model.named_vars) == group


def test_printing_lists_every_parameter():
    text = repr(bo.EstimationModel(TRIALS, loss_sd=1.0, lapse=pm.Beta.dist(1, 30), noise_sd="1 + group"))
    lines = {line.split()[0]: line for line in text.splitlines()[1:]}
    assert "fixed at 1" in lines["loss_sd"]
    assert "Beta(1, 30)" in lines["lapse"] and "(1 | subject)" in lines["lapse"]
    assert "1 + group" in lines["noise_sd"] and "smooth" in lines["prior_weights"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"noise_sdd": 1}, "Did you mean 'noise_sd'"),
        ({"noise_sd": -1}, "noise_sd must be"),
        ({"noise_sd": np.nan}, "noise_sd must be"),
        ({"lapse": [0.1]}, "lapse must be a number"),
        ({"lapse": pm.Uniform.dist(2, 3)}, "lapse_group has no mass"),
        ({"lapse": pm.Poisson.dist(1)}, "continuous"),
        ({"noise_sd": "1 + age"}, "noise_sd.*no column 'age'"),
        ({"noise_sd": "1 + + ("}, "noise_sd.*cannot be read"),
        ({"noise_sd": "0 + contrast"}, "needs an intercept"),
        ({"noise_sd": "1 + log(contrast - 0.1)"}, "noise_sd"),
        ({"noise_sd": bo.Param(bounds=(1, 0.5))}, "bounds of noise_sd"),
        ({"noise_sd": 0.2, "weber_fraction": 0.1}, "Give one"),
        ({"noise_skew": 1.4, "noise_kurtosis": 0}, "must lie between 2.068"),
        ({"report_sd": 0, "report_weber": 0}, "cannot both be 0"),
        ({"pooling": "some"}, "pooling"),
        ({"prior_by": "session"}, "prior_by.*session"),
        ({"prior_weights": [1, -1, 1]}, "prior_weights"),
        ({"prior_components": 2}, "prior_components"),
        ({"loss_space": "log"}, "loss_space"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        bo.EstimationModel(TRIALS, **arguments)
