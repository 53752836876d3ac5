"""ComparisonModel against its equations, written out plainly, and against simulated listeners."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bayesobs as bo
from bayesobs.models.fitted import Fitted
from bayesobs.models.task_space import prior_density

LISTENER = bo.TwoToneObserver(0.2, 0.05, (7.0, 0.3), (7.0, 0.33), lapse=0.02)


def tones(observer=LISTENER, count=60, seed=0):
    rng = np.random.default_rng(seed)
    first = rng.normal(7.0, 0.3, count)
    return observer.simulate(np.exp(first), np.exp(first + rng.normal(0, 0.15, count)), seed=rng)


def study():
    """Two subjects in two blocks, with missed trials and ties, in shuffled rows."""
    cells = [(subject, block) for subject in "ab" for block in (1, 2)]
    trials = pd.concat(tones(seed=i).assign(subject=s, block=b) for i, (s, b) in enumerate(cells))
    trials["choice"] = trials["choice"].where(trials["trial"] % 20 != 7)
    trials["second"] = trials["second"].where(trials["trial"] != 3, trials["first"])
    return trials.sample(frac=1, random_state=0, ignore_index=True)


def one_draw(model):
    """An observer from the hyperpriors, and the probability that the model gives each answered choice."""
    fitted = Fitted(model.sample_prior(1, seed=2))
    return fitted, np.exp(fitted.log_likelihood()[0, 0].to_series())


def own_values(fitted, trials, *names):
    return (fitted.draws[name][0, 0].sel(subject=trials["subject"].to_numpy(str)).values for name in names)


def assert_probabilities(found, trials, p_first, lapse):
    p_first = lapse / 2 + (1 - lapse) * p_first
    expected = pd.Series(np.where(trials["choice"] == 0, p_first, 1 - p_first))[trials["choice"].notna()]
    np.testing.assert_allclose(found.sort_index(), expected, rtol=1e-7)


@pytest.mark.parametrize("log_scale", [True, False])
def test_the_priors_are_the_statistics_of_all_that_was_shown(log_scale):
    trials = study()
    model = bo.ComparisonModel(trials, prior_by="block", log_scale=log_scale)
    assert (model.missed, model.ties) == (12, 4)
    fitted, found = one_draw(model)
    *sds, lapse = own_values(fitted, trials, "first_sd", "second_sd", "lapse")
    means, variances = [], []
    for interval, sd in zip(("first", "second"), sds, strict=True):
        shown = np.log(trials[interval]) if log_scale else trials[interval]
        block = shown.groupby([trials["subject"], trials["block"]])
        reliance = (variance := block.transform("var", ddof=0)) / (variance + sd**2)
        means.append(reliance * shown + (1 - reliance) * block.transform("mean"))
        variances.append((reliance * sd) ** 2)
    assert_probabilities(found, trials, norm.cdf((means[0] - means[1]) / np.sqrt(sum(variances))), lapse)


def test_the_memory_trace_runs_through_missed_trials_in_trial_order():
    trials = study()
    fitted, found = one_draw(bo.ComparisonModel(trials, observer="memory"))
    sd, memory, lapse = own_values(fitted, trials, "readout_sd", "memory", "lapse")
    traces = np.log(trials["first"]).to_numpy(copy=True)
    for _, block in trials.sort_values("trial").groupby(["subject", "block"]):
        for before, row in zip(block.index, block.index[1:], strict=False):
            traces[row] = memory[row] * traces[before] + (1 - memory[row]) * traces[row]
    assert_probabilities(found, trials, norm.cdf((traces - np.log(trials["second"])) / sd), lapse)


def test_the_simple_observer_with_a_bias():
    trials = study()
    fitted, found = one_draw(bo.ComparisonModel(trials, observer="simple", bias="free"))
    sd, bias, lapse = own_values(fitted, trials, "noise_sd", "bias", "lapse")
    lead = np.log(trials["first"] / trials["second"]) - bias
    assert_probabilities(found, trials, norm.cdf(lead / (np.sqrt(2) * sd)), lapse)


def test_the_full_observer_takes_each_intervals_noise_from_its_own_contrast():
    rng = np.random.default_rng(0)
    trials = tones().assign(**{f"{i}_contrast": rng.choice([0.1, 0.8], 60) for i in ("first", "second")})
    fitted, found = one_draw(bo.ComparisonModel(trials, observer="full", noise_ratio=1))
    noise = fitted.draws["noise_sd"][0, 0]
    for (first, second), rows in trials.groupby(["first_contrast", "second_contrast"]):
        observer = fitted.observer(0, first_contrast=first, second_contrast=second)
        assert [observer.first_sd, observer.second_sd] == noise.sel(contrast=[first, second]).values.tolist()
        p_first = observer.p_first(rows["first"], rows["second"])
        np.testing.assert_allclose(found[rows.index], np.abs(rows["choice"] - p_first), atol=1e-6)


def test_a_prior_whose_lattice_reaches_below_zero_is_normalised_over_positive_stimuli():
    model = bo.ComparisonModel(tones(), observer="full", log_scale=False, prior_margin=3.0)
    stimuli = np.linspace(1e-6, 3e4, 3001)
    density = prior_density(Fitted(model.sample_prior(5, seed=1)), stimuli)
    np.testing.assert_allclose(np.trapezoid(density, stimuli), 1, atol=0.01)


def test_a_first_tone_that_never_varies():
    second = np.exp(np.random.default_rng(0).normal(7.0, 0.1, 300))
    trials = bo.TwoToneObserver(0.1, 0.05, (7.0, 0.0), (7.0, 0.1)).simulate(np.exp(7.0), second, seed=1)
    result = bo.ComparisonModel(trials).fit(1, progressbar=False)
    assert result.posterior["second_sd"].median() == pytest.approx(0.05, rel=0.3)


@pytest.mark.parametrize(
    ("truth", "listener"),
    [("bayesian", LISTENER), ("memory", bo.MemoryObserver(0.15, 0.3)), (None, bo.MemoryObserver(0.15, 0.0))],
)
def test_loo_finds_the_observer_who_made_the_choices(truth, listener):
    trials = tones(listener, 1500)
    results = {
        name: bo.ComparisonModel(trials, observer=name).fit(1, progressbar=False)
        for name in ("bayesian", "memory", "simple")
    }
    table = az.compare(results)
    if truth is None:
        assert abs(table.loc["simple", "elpd_diff"]) < 4
        return
    assert table.index[0] == truth and abs(table["elpd_diff"].iloc[1]) > 2 * table["dse"].iloc[1]
    for name in {"first_sd", "second_sd", "readout_sd", "memory"} & set(vars(listener)):
        low, high = results[truth].posterior[name].quantile([0.005, 0.995])
        assert low < getattr(listener, name) < high


def test_only_a_design_with_unequal_noise_learns_the_prior():
    mapping, levels = bo.Mapping((1.0, 4.0)), np.geomspace(1.0, 4.0, 7)[:, None]
    prior = bo.LatticePrior(np.exp(-0.5 * np.linspace(-2, 3, 15) ** 2), (1.0, 4.0))

    def error_left(first_sd, second_sd):
        observer = bo.ComparisonObserver(mapping, prior, first_sd, second_sd, lapse=0.02)
        condition = bo.ComparisonCondition(observer, levels, levels * np.geomspace(0.7, 1.4, 5), 4000)
        design = bo.Design({"all": condition}, known=["noise_ratio", "mapping_scale", "lapse"])
        errors = bo.design_report(bo.identify(design, 1, progressbar=False)).errors.iloc[0]
        return errors["median"] / errors["without_data"]

    assert error_left(0.25, 0.25) == pytest.approx(1, abs=0.25)
    assert error_left(0.35, 0.1) < 0.5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"observer": "ideal"}, "observer must be one of"),
        ({"memory": 0.2}, "belongs to observer='memory'"),
        ({"first_sd": 0.1, "noise_sd": 0.1}, "same noise in two ways"),
        ({"prior_by": "run"}, "'run'"),
        ({"choice_coding": (1, 0)}, "reversed"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        bo.ComparisonModel(tones(count=200), **arguments)
