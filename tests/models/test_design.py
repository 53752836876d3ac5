import pickle
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate
from small_designs import LONG, LONG_OBSERVER, MAPPING, OBSERVER, SHORT, both

import bayesobs as bo
from bayesobs.models import results
from bayesobs.models.design_condition import parameter_values
from bayesobs.models.design_grid import representative_stimuli, response_grid
from bayesobs.models.estimation import PARAMETER_NAMES
from bayesobs.models.fitted import Fitted
from bayesobs.ops.recording import record

SPEED_MAPPING = bo.Mapping((0.5, 12.0), 0.35)
SPEEDS = np.array([0.5, 1, 2, 4, 8, 12])
SPEED = bo.Observer(
    SPEED_MAPPING,
    bo.Shape(0.3, 0.4, 1.0),
    bo.LatticePrior(np.exp(-0.6 * np.arange(15)), (0.5, 12.0)),
    bo.Shape(0.4, -0.3, 0.5),
    report=bo.ReportNoise(0.05, 0.2),
    lapse=0.05,
)
CASES = {
    "timing": (OBSERVER, SHORT),
    "speed": (SPEED, SPEEDS),
    "narrow": (replace(OBSERVER, noise=bo.Shape(0.03), report=bo.ReportNoise(0.0, 0.008)), SHORT),
    "wide": (replace(OBSERVER, noise=bo.Shape(0.9), report=bo.ReportNoise(0.2, 0.3), outlier=0.05), SHORT),
    "uncoupled": (replace(OBSERVER, likelihood=bo.Shape(0.3, 0.5, 1.0), loss_mapping="task"), SHORT),
    "no prior": (replace(OBSERVER, prior=None), SHORT),
    "as fitted": (
        replace(OBSERVER, prior=replace(OBSERVER.prior, margin=0.7), report=bo.ReportNoise(0.02, 0.05, 0.03)),
        SHORT,
    ),
}


def only_noise_free(conditions, observer, **assumptions):
    """A design, and its expected log likelihood as a function of the noise's SD."""
    absent = {"weber_fraction", "noise_sd"} | ({"prior_weights"} if observer.prior is None else set())
    absent |= {name for name in PARAMETER_NAMES if name.startswith("likelihood") and not observer.likelihood}
    known = [name for name in PARAMETER_NAMES if name not in absent]
    design = bo.Design(conditions, known=known, noise_sd=pm.LogNormal.dist(0, 1), **assumptions)
    return design, lambda sd: design.density(np.log([sd]))[0] + 0.5 * (np.log(sd) ** 2 + np.log(2 * np.pi))


@pytest.mark.parametrize("window", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_expected_log_likelihood_is_minus_the_divergence(case, window):
    observer, stimuli = CASES[case]
    frequencies = np.arange(1, 7)
    condition = bo.Condition(observer, stimuli, 500, frequencies)
    _, expected = only_noise_free({"a": condition}, observer, window=window)
    sd = observer.noise.sd
    assert expected(sd) == pytest.approx(0, abs=0.02)
    assert expected(sd) > max(expected(sd * 1.05), expected(sd / 1.05))

    other = replace(observer, noise=replace(observer.noise, sd=1.3 * sd))
    top = stimuli[-1]
    r = np.linspace(stimuli[0], top, 3001) if window else 0.1 * top * np.sinh(np.linspace(-5.5, 5.5, 6001))
    p, q = (each.response_pdf(r, stimuli[:, None]) for each in (observer, other))
    p, q = (density / integrate.simpson(density, x=r)[:, None] for density in (p, q))
    divergence = np.average(integrate.simpson(p * np.log(p / q), x=r), weights=frequencies)
    assert expected(1.3 * sd) == pytest.approx(-500 * divergence, rel=0.003, abs=0.02)


def test_differences_match_the_mean_over_simulated_data_sets():
    conditions = {**both().conditions, "control": bo.Condition(OBSERVER, SHORT, 120, control=True)}
    design = bo.Design(conditions)
    rng = np.random.default_rng(0)
    centre = design.density.mode(rng, starts=1)
    points = centre + 0.06 * rng.standard_normal((3, design.density.size))
    # A hundred data sets at a time, whose log likelihoods add.
    many, points = design.with_trials(100 * design.trials), np.vstack([centre, points])
    expected = np.diff([many.density(point)[0] - design.density(point)[0] for point in points]) / 99
    fitted = Fitted(results.bare(design, design.density.variables(points[None])))

    def differences(seed):
        fitted.table = many.simulate(seed)
        return np.diff(fitted.log_likelihood().sum("row")[0]) / 100

    found = np.array([differences(seed) for seed in range(8)])
    error = found.std(axis=0, ddof=1) / np.sqrt(len(found))
    assert np.all(np.abs(found.mean(axis=0) - expected) < 4 * error)
    assert np.abs(expected).max() > 20 * error.max()


def test_a_control_shows_the_report_alone():
    control = bo.Condition(OBSERVER, SHORT, 20_000, control=True)
    conditions = {"short": bo.Condition(OBSERVER, SHORT, 10), "control": control}
    design, with_control = only_noise_free(conditions, OBSERVER)
    _, without = only_noise_free({"short": conditions["short"]}, OBSERVER)
    assert with_control(0.4) - with_control(0.22) == pytest.approx(without(0.4), abs=0.01)
    trials = design.simulate(1).query("control == 1")
    z = (trials["response"] - trials["stimulus"]) / np.hypot(0.01, 0.07 * trials["stimulus"])
    assert z.quantile([0.1587, 0.5, 0.8413]).tolist() == pytest.approx([-1, 0, 1], abs=0.05)


def test_the_model_of_a_designs_trials_finds_the_reference_with_a_control():
    conditions = {
        "short": bo.Condition(OBSERVER, SHORT, 3000),
        "copy": bo.Condition(OBSERVER, SHORT, 3000, control=True),
    }
    design = bo.Design(conditions)
    mode = design.model(design.simulate(1)).fit_map().posterior
    assert mode["report_weber"].item() == pytest.approx(0.07, rel=0.1)
    assert mode["noise_sd"].item() == pytest.approx(0.22, rel=0.15)


def test_many_jittered_stimuli_are_binned_without_loss():
    stimuli = np.sort(np.random.default_rng(0).uniform(0.5, 0.85, 1000))
    assert len(representative_stimuli(OBSERVER, stimuli, np.full(1000, 1e-3))[0]) < 30
    _, binned = only_noise_free({"a": bo.Condition(OBSERVER, stimuli, 1000)}, OBSERVER)
    r, other = np.linspace(-0.5, 2.2, 300), replace(OBSERVER, noise=bo.Shape(0.35))
    p, q = (each.response_pdf(r, stimuli[:, None]) for each in (OBSERVER, other))
    assert binned(0.35) == pytest.approx(-integrate.trapezoid(p * np.log(p / q), r).sum(), abs=0.02)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(-3.5, 0), st.floats(-5, -1), st.floats(-5, 0), st.floats(-3, 1), st.sampled_from([0, 0.1]))
def test_the_response_grid_holds_the_references_moments(noise, weber, sd, loss, lapse):
    observer = replace(
        SPEED,
        noise=bo.Shape(np.exp(noise)),
        loss=bo.Shape(np.exp(loss)),
        report=bo.ReportNoise(np.exp(sd), np.exp(weber)),
        lapse=lapse,
    )
    grid = response_grid(observer, tuple(SPEEDS), None, 1.0)
    mean, spread = observer.response_moments(SPEEDS)
    assert grid.mass.sum(axis=1) == pytest.approx(1, abs=1e-3)
    assert np.abs((grid.mass * (grid.responses - mean[:, None])).sum(axis=1) / spread).max() < 3e-3


def free(design):
    return {name: source.grid.columns for name, source in design.sources.items() if not source.fixed}


def test_by_default_a_design_frees_what_a_fit_frees():
    design = both()
    fit = bo.EstimationModel(design.simulate(1), prior_by="condition")
    assert free(design) == free(fit)
    assert design.parameters()["hyperprior"].tolist() == fit.parameters()["hyperprior"].tolist()


def test_what_the_references_differ_in_is_per_condition_unless_shared_or_known():
    noisy = replace(OBSERVER, noise=bo.Shape(0.4), lapse=0.1)
    conditions = {
        "low": bo.Condition(noisy, SHORT, 50, labels={"room": "x"}),
        "high": bo.Condition(OBSERVER, SHORT, 50, labels={"room": "x"}),
    }
    found = free(bo.Design(conditions))
    assert found["noise_sd"] == found["lapse"] == ["condition"]
    assert found["prior_weights"] == found["loss_sd"] == []
    design = bo.Design(
        conditions, shared="lapse", known=["noise_sd"], per_condition=["loss_sd"], report_sd=bo.Param(by="room")
    )
    assert free(design)["lapse"] == [] and free(design)["loss_sd"] == ["condition"]
    assert free(design)["report_sd"] == ["room"]
    assert design.sources["noise_sd"].fixed == [[0.22], [0.4]]
    assert design.reference["lapse"].sel(condition="low") == 0.1


def test_a_likelihood_and_a_loss_space_can_be_freed():
    design = both(likelihood_sd="free", loss_scale="free")
    assert {"likelihood_sd", "loss_scale"} <= set(free(design))
    assert design.reference["likelihood_sd"] == 0.22 and design.reference["loss_scale"] == MAPPING.scale


def test_a_mixture_stands_as_its_moments():
    values = parameter_values(replace(OBSERVER, noise=bo.Shape(0.2, 0.5, 1.0).mixture()))
    assert [values[f"noise_{part}"] for part in ("sd", "skew", "kurtosis")] == pytest.approx([0.2, 0.5, 1.0])


def test_a_fitted_observer_seeds_a_design():
    fitted = bo.EstimationModel(OBSERVER.simulate(np.repeat(SHORT, 50), seed=1)).fit_map()
    observer = bo.get_observer(fitted)
    _, expected = only_noise_free({"a": bo.Condition(observer, SHORT, 500)}, observer)
    assert expected(observer.noise.sd) == pytest.approx(0, abs=0.02)


def test_copies_and_pickles_keep_the_density():
    design = both(protocol="paper")
    point = design.density.start(np.random.default_rng(0))
    assert pickle.loads(pickle.dumps(design)).density(point)[0] == design.density(point)[0]
    hyperprior = -0.5 * (point**2 + np.log(2 * np.pi)).sum()
    doubled = design.with_trials(1200).density(point)[0]
    assert doubled - hyperprior == pytest.approx(2 * (design.density(point)[0] - hyperprior))
    changed = design.with_trials({"short": 30}, {"short": [2, 0, 0, 0, 0, 1]})
    assert changed.simulate(0).query("block == 'short'")["stimulus"].value_counts().to_dict() == {0.5: 20, 0.85: 10}
    assert design.trials == 600


def test_designs_need_no_compiling():
    control = bo.Condition(OBSERVER, SHORT, 50, control=True)
    for protocol in "fit", "paper":
        design = bo.Design({**both().conditions, "control": control}, protocol=protocol)
        inputs = dict(zip(design.pymc_model.value_vars, design.density.shapes.values(), strict=True))
        assert record(design.pymc_model.logp(), inputs).arrays


def test_reconstruction_error_is_the_symmetric_divergence():
    design = both()
    weights = np.linspace(1, 3, 15) / 30
    draws = design.reference.expand_dims(chain=[0], draw=[0, 1]).copy(deep=True)
    draws["prior_weights"].loc[{"draw": 1, "condition": "short"}] = weights
    draws["mapping_scale"] = xr.DataArray([[0.1, 2.0]], dims=("chain", "draw"))
    errors = design.reconstruction_error(draws).sel(condition="short").values[0]
    s = np.linspace(*MAPPING.inverse(OBSERVER.prior.means(MAPPING)[[0, -1]]), 2001)
    p = OBSERVER.prior.pdf(s, MAPPING)
    q = replace(OBSERVER.prior, weights=weights).pdf(s, replace(MAPPING, scale=2.0))
    p, q = (density / integrate.simpson(density, x=s) for density in (p, q))
    assert errors == pytest.approx([0, integrate.simpson((p - q) * np.log(p / q), x=s)], abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"trials": 0}, "trials"),
        ({"trials": np.nan}, "trials"),
        ({"frequencies": [1, -1, 1, 1, 1, 1]}, "frequencies"),
        ({"frequencies": [1, 2]}, "frequencies must be 6"),
        ({"stimuli": []}, "stimuli"),
        ({"stimuli": [0.5, -1]}, "stimuli"),
        ({"stimuli": 1000 * SHORT}, "same units"),
        ({"observer": "me"}, "observer"),
        ({"observer": replace(OBSERVER, report=bo.ReportNoise())}, "report noise"),
    ],
)
def test_an_impossible_condition_names_the_field(changes, words):
    with pytest.raises(ValueError, match=words):
        bo.Condition(**{"observer": OBSERVER, "stimuli": SHORT, "trials": 100} | changes)


@pytest.mark.parametrize(
    ("assumptions", "words"),
    [
        ({"known": ["report_webber"]}, "known.*'report_webber'.*'report_weber'"),
        ({"nose_sd": 1.0}, "nose_sd"),
        ({"known": ["lapse"], "lapse": 0.1}, "lapse is in known"),
        ({"shared": ["lapse"], "per_condition": ["lapse"]}, "both shared and per_condition"),
        ({"shared": ["prior_weights"]}, "lattices differ"),
        ({"protocol": "mine"}, "protocol"),
        ({"window": (2, 1)}, "window"),
        ({"window": (50, 60)}, "window.*almost no response"),
        ({"prior_by": "room"}, "prior_by"),
    ],
)
def test_an_impossible_design_names_the_argument(assumptions, words):
    with pytest.raises(ValueError, match=words):
        both(**assumptions)


def test_conditions_must_fit_together():
    short = bo.Condition(OBSERVER, SHORT, 10)
    elsewhere = replace(LONG_OBSERVER, mapping=bo.Mapping((0.85, 1.2)))
    for conditions, words in [
        ({}, "conditions"),
        ({"a": OBSERVER}, "conditions"),
        ({"a": short, "b": bo.Condition(elsewhere, LONG, 10)}, "stimulus_range"),
        ({"a": replace(short, control=True)}, "control"),
        ({"a": short, "b": replace(short, labels={"room": 1})}, "room"),
    ]:
        with pytest.raises(ValueError, match=words):
            bo.Design(conditions)
