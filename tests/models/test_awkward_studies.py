"""Inputs and uses that trip people up."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from studies import observer, quick_fit, study

import bayesobs as bo
from bayesobs.models.chains import Chains
from bayesobs.models.fitted import Fitted

TRIALS = study(3)


def logp_of(trials, **arguments):
    density = bo.EstimationModel(trials, **arguments).density
    return density(np.linspace(-0.5, 0.5, density.size) + density.start(np.random.default_rng(0)))[0]


def test_two_subjects_with_five_trials_each():
    result = quick_fit(bo.EstimationModel(study(2, 5)), draws=50, tune=100)
    assert result.posterior["noise_sd"].sizes["subject"] == 2
    assert result.log_likelihood["response"].sizes["row"] == 10


def test_one_subject_in_a_hierarchical_call():
    result = quick_fit(bo.EstimationModel(study(1), noise_sd="1 + group + (1 | subject)", pooling="partial"))
    assert result.posterior["noise_sd"].shape == (2, 10, 1)
    assert Fitted(result).observer(subject="s0").noise.sd > 0


@pytest.mark.parametrize("pooling", ["partial", "none"])
def test_a_subject_missing_a_condition(pooling):
    trials = TRIALS.query("not (subject == 's1' and block == 'late')")
    formula = "1 + block + (1 + block | subject)"
    posterior = quick_fit(bo.EstimationModel(trials, prior_by="block", noise_sd=formula, pooling=pooling)).posterior
    assert all(np.isfinite(variable).all() for variable in posterior.data_vars.values())
    if pooling == "partial":
        absent = posterior["prior_weights"].sel(subject="s1", block="late")
        np.testing.assert_allclose(absent, posterior["prior_weights_group"].sel(block="late"))


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        ([1, "two", 3.5], object),
        (["Zoë", "李", "a/b $x$"], None),
        ([30, 10, 20], "category"),
        (["1", "01", "=1"], None),
    ],
)
def test_labels_survive_a_file(labels, dtype, tmp_path):
    subject = pd.Series(np.repeat(np.array(labels, dtype=object), 22)).infer_objects()
    trials = TRIALS.assign(subject=subject.astype(dtype) if dtype else subject)
    result = quick_fit(bo.EstimationModel(trials, noise_sd="1 + group + (1 | subject)"))
    result.to_netcdf(tmp_path / "fit.nc")
    loaded = xr.load_datatree(tmp_path / "fit.nc")
    assert {str(label) for label in loaded.posterior["subject"].values} == set(map(str, labels))
    np.testing.assert_allclose(Fitted(loaded).log_likelihood(), result.log_likelihood["response"])
    for label in labels:
        assert Fitted(loaded).observer(subject=label) == Fitted(result).observer(subject=label)


def test_the_index_and_the_order_of_rows_change_nothing():
    expected = logp_of(TRIALS)
    for trials in TRIALS.sample(frac=1, random_state=0), TRIALS.set_axis([0] * len(TRIALS)):
        assert logp_of(trials) == pytest.approx(expected, abs=1e-6)
    assert logp_of(TRIALS.set_index(["subject", "trial"])) == pytest.approx(expected, abs=1e-6)


def test_float32_and_integer_columns():
    whole = TRIALS.assign(stimulus=(1000 * TRIALS["stimulus"]).round(), response=(1000 * TRIALS["response"]).round())
    for dtype in "float32", "int32":
        assert logp_of(whole.astype({"stimulus": dtype, "response": dtype})) == logp_of(whole)


@pytest.mark.parametrize("wild", [1e9, -50.0, 0.0])
def test_an_extreme_response_at_the_start_point(wild):
    trials = TRIALS.copy()
    trials.loc[4, "response"] = wild
    assert np.isfinite(quick_fit(bo.EstimationModel(trials)).log_likelihood["response"]).all()


def test_missed_trials_are_counted():
    trials = TRIALS.copy()
    trials.loc[[2, 30], "response"] = np.nan
    result = quick_fit(bo.EstimationModel(trials))
    assert result.attrs["missed"] == 2
    assert set(range(len(trials))) - set(result.log_likelihood["row"].values) == {2, 30}


def test_too_many_draws_from_the_hyperpriors_are_refused():
    with pytest.raises(ValueError, match="limit of 500,000,000"):
        bo.EstimationModel(study(1)).sample_prior(10**8)


def test_a_pickled_model_gives_the_same_draws():
    model = bo.EstimationModel(TRIALS, lapse=pm.Beta.dist(1, 30), noise_sd="1 + contrast + (1 | subject)")
    first = quick_fit(model)
    xr.testing.assert_equal(first.posterior, quick_fit(pickle.loads(pickle.dumps(model))).posterior)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options",
    [
        {"nuts_sampler": "pymc", "cores": 2, "nuts": {"max_treedepth": 5}},
        {"nuts_sampler": "numpyro", "nuts": {"max_tree_depth": 5}},
    ],
)
def test_pymc_samples_the_model(options):
    known = {"mapping_scale": 0.2, "loss_sd": 1.0, "report_sd": 0.02, "report_weber": 0.05, "outlier": 0.01}
    model = bo.EstimationModel(study(1, 44), prior_weights=observer().prior, **known)
    with model.pymc_model:
        result = pm.sample(60, tune=80, chains=2, random_seed=1, progressbar=False, **options)
    assert result.posterior["noise_sd"].std() > 0.01
    assert 0.1 < result.posterior["noise_sd"].median() < 0.6


def test_an_interrupted_run_keeps_its_draws(monkeypatch):
    reach = Chains._reach

    def interrupted_while_waiting(run, length):
        reach(run, 20)
        raise KeyboardInterrupt

    monkeypatch.setattr(Chains, "_reach", interrupted_while_waiting)
    with pytest.warns(bo.ConvergenceWarning, match="interrupted"):
        result = bo.EstimationModel(study(1)).fit(1, draws=100_000, tune=50, progressbar=False)
    assert 20 <= result.posterior.sizes["draw"] < 100_000
    assert np.isfinite(result.posterior["noise_sd"]).all()
    assert np.isfinite(result.log_likelihood["response"]).all()
