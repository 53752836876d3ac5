import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from small_fits import mode, single, study, tones

import bayesobs as bo

STIMULI = [0.7, 0.48, 1.3, 0.7]


def test_a_prediction_is_the_mixture_of_the_draws_observers():
    table = pd.DataFrame({"Stimulus": STIMULI, "subject": "=1+1", "block": "long"}, index=[5, 5, 2, 0])
    result = study().isel(draw=slice(5))
    observers = [bo.get_observer(result, draw, subject="=1+1", block="long") for draw in range(10)]
    means, sds = np.array([observer.response_moments(STIMULI) for observer in observers]).swapaxes(0, 1)
    predicted = bo.predict(result, table)
    assert list(predicted.index) == [5, 5, 2, 0] and "mean" not in table
    np.testing.assert_allclose(predicted["mean"], means.mean(0), rtol=1e-4)
    np.testing.assert_allclose(predicted["sd"] ** 2, (sds**2 + means**2).mean(0) - means.mean(0) ** 2, rtol=2e-3)


def test_a_predicted_choice_is_the_observers():
    result = tones().isel(chain=[0], draw=[0])
    predicted = bo.predict(result, {"first": [800, 1500], "second": [850, 1450], "subject": "007"})
    p_first = bo.get_observer(result, subject="007").p_first(np.log([800, 1500]), np.log([850, 1450]))
    np.testing.assert_allclose(predicted["mean"], 1 - p_first)


def test_simulated_trials_have_the_predicted_moments():
    table = pd.DataFrame({"first": 1400, "second": [1300, 1500] * 50, "subject": "007"})
    trials = bo.predict_trials(tones(), table, seed=1)
    assert trials["draw"].nunique() == 100
    expected = bo.predict(tones(), table[:2])["mean"]
    np.testing.assert_allclose(trials.groupby("second")["choice"].mean(), expected, atol=0.025)


def test_an_unseen_subject_is_less_certain_than_a_fitted_one():
    def width(**labels):
        row = bo.predict(study(), {"stimulus": 0.6, "block": "short", "group": "a", **labels}).iloc[0]
        return row["mean_upper"] - row["mean_lower"]

    assert width() == width(subject="new") > 1.5 * width(subject="=1+1")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"duration": 0.5}, "no column 'stimulus'"),
        ({"stimulus": [0.5, -1], "block": "short"}, "-1.0 in row 1"),
        ({"stimulus": ["x"], "block": "short"}, "'x' in row 0"),
        ([0.5], "depends on 'block'"),
        ({"stimulus": 0.5, "block": "medium"}, "no block 'medium'"),
        ({"stimulus": []}, "no rows"),
    ],
)
def test_a_bad_table_is_refused(table, cause):
    with pytest.raises(ValueError, match=cause):
        bo.predict(single(), table)


def test_arviz_takes_the_predictive_draws():
    result = bo.posterior_predictive(single(), seed=1)
    assert "posterior_predictive" not in single().children
    assert result["posterior_predictive"]["response"].sizes == result["log_likelihood"]["response"].sizes
    az.plot_ppc_dist(result, num_samples=3)
    plt.close("all")
    assert abs(az.loo_pit(result)["response"].mean() - 0.5) < 0.06


def test_missed_trials_get_no_predictive_draws():
    rows = bo.posterior_predictive(mode())["posterior_predictive"]["row"]
    assert list(rows) == [row for row in range(240) if row != 7]
