import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from bayesobs.models.least_squares import fit_two_tone_least_squares as fit
from bayesobs.models.two_tone import TwoToneObserver


def block(count=80, sds=(0.12, 0.05), seed=0, spread=0.2):
    rng = np.random.default_rng(seed)
    first = rng.normal(6.9, spread, count)
    second = first + rng.normal(0, 0.1, count)
    observer = TwoToneObserver(*sds, (first.mean(), first.std()), (second.mean(), second.std()))
    return observer.simulate(np.exp(first), np.exp(second), seed=rng)


def squared_error(trials, sd1, sd2, window=slice(15, None)):
    f1, f2 = np.log(trials[["first", "second"]].to_numpy().T)
    sd1, sd2 = np.asarray(sd1)[..., None], np.asarray(sd2)[..., None]
    k1, k2 = f1.var() / (f1.var() + sd1**2), f2.var() / (f2.var() + sd2**2)
    lead = k2 * f2 + (1 - k2) * f2.mean() - k1 * f1 - (1 - k1) * f1.mean()
    errors = trials["choice"].to_numpy() - ndtr(lead / np.hypot(k1 * sd1, k2 * sd2))
    return np.nansum(errors[..., window] ** 2, axis=-1)


@pytest.mark.parametrize("seed", range(12))
def test_no_point_of_a_dense_search_is_better(seed):
    trials = block(sds=[(0.12, 0.05), (0.03, 0.02), (0.4, 0.2)][seed % 3], seed=seed)
    result, sds = fit(trials).iloc[0], np.geomspace(1e-5, 100, 130)
    assert result["squared_error"] <= squared_error(trials, sds[:, None], sds).min() + 1e-7
    assert (result["status"] == "ok") == result[["first_sd", "second_sd"]].notna().all()
    if result["status"] == "ok":
        assert result["squared_error"] == pytest.approx(squared_error(trials, result["first_sd"], result["second_sd"]))


def test_a_long_block_recovers_the_observer():
    result = fit(block(20_000)).iloc[0]
    assert result["trials"] == 19_985
    np.testing.assert_allclose([result["first_sd"], result["second_sd"]], [0.12, 0.05], atol=0.01)


def test_the_window_follows_trial_order_and_priors_use_missed_trials():
    trials = block(300).astype({"choice": float})
    trials.loc[[2, 5, 40], "choice"] = np.nan
    shuffled = trials.assign(trial=trials["trial"] * 10).sample(frac=1, random_state=0)
    result = fit(shuffled, window=(21, 280)).iloc[0]
    assert result["trials"] == 259
    expected = squared_error(trials, result["first_sd"], result["second_sd"], slice(20, 280))
    assert result["squared_error"] == pytest.approx(expected)


def test_an_invalid_trial_keeps_its_place():
    trials = block()
    trials.loc[3, "first"] = -1
    assert fit(trials, drop_invalid=True)["trials"].item() == 65


def test_blocks_are_fitted_apart_and_undetermined_ones_are_marked():
    usual, rng = block(400), np.random.default_rng(0)
    larger = usual["second"] > usual["first"]
    blocks = {
        "ok": usual,
        "perfect performance": usual.assign(choice=larger.astype(int)),
        "chance performance": usual.assign(choice=rng.integers(0, 2, 400)),
        "first never varies": block(400, spread=0),
        "too few trials": usual[:17],
    }
    trials = pd.concat([rows.assign(block=name, subject="ann") for name, rows in blocks.items()])
    result = fit(trials).set_index("block")
    assert result["status"].to_dict() == {name: name for name in blocks}
    assert result["first_sd"].dropna().to_dict() == {"ok": fit(usual)["first_sd"].item()}
    assert set(result["second_sd"].dropna().index) == {"ok", "first never varies"}


def test_a_minimum_at_a_limit_is_no_estimate():
    trials = block(400)
    first, second = np.log(trials["first"]), np.log(trials["second"])
    noise = np.random.default_rng(0).normal(0, 0.05, 400)
    # No finite σ1 makes a higher first tone favour "second".
    trials["choice"] = (second - second.mean() + 0.3 * (first - first.mean()) > noise).astype(int)
    result = fit(trials).iloc[0]
    assert result["status"] == "first_sd tends to infinity"
    assert np.isnan(result["first_sd"]) and result["second_sd"] > 0


@pytest.mark.parametrize("window", [(0, 80), (50, 20), 16, (1.5, 80), "16", (200, None)])
def test_a_bad_window_is_refused(window):
    with pytest.raises(ValueError, match="window"):
        fit(block(), window=window)


def test_a_restarting_trial_count_is_refused():
    with pytest.raises(ValueError, match=r"'trial'.*row 80"):
        fit(pd.concat([block(), block(seed=1)]))
