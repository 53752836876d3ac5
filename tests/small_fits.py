"""Short fits that the tests of plots, tables and predictions share. They need not converge."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import bayesobs as bo

SUBJECTS = ["$\\bad{x$", "=1+1", "_Zoë", "007"]


def _fit(model, draws=50):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bo.ConvergenceWarning)
        return model.fit(seed=1, draws=draws, tune=80, chains=2, progressbar=False)


@cache
def single():
    return _fit(bo.EstimationModel(bo.example_trials(repeats=20), prior_by="block"), draws=150)


@cache
def mode():
    """A point estimate, of trials with one wild and one missed response."""
    trials = bo.example_trials(repeats=20)
    trials.loc[[3, 7], "response"] = [500.0, np.nan]
    return bo.EstimationModel(trials, prior_by="block").fit_map()


@cache
def study():
    """Two groups of two subjects. The last never did the long block."""
    trials = pd.concat(
        bo.example_trials(seed, repeats=4, weber_fraction=0.1 + 0.03 * seed).assign(subject=name, group="ab"[seed // 2])
        for seed, name in enumerate(SUBJECTS)
    ).query("subject != '007' or block == 'short'")
    known = {"mapping_scale": 0.0, "loss_sd": 1.0, "report_sd": 0.02, "lapse": 0.01, "outlier": 0.01}
    return _fit(bo.EstimationModel(trials, prior_by="block", noise_sd="1 + group + (1 | subject)", **known))


def tone_trials(subjects=SUBJECTS, each=150):
    rng = np.random.default_rng(1)
    first = rng.normal(7.0, 0.3, (len(subjects), each))
    second = first + rng.normal(0.0, 0.15, first.shape)
    p_first = bo.TwoToneObserver(0.15, 0.05, (7.0, 0.3), (7.0, 0.33)).p_first(first, second)
    columns = {"first": np.exp(first), "second": np.exp(second), "choice": 1 * (rng.random(first.shape) > p_first)}
    return pd.DataFrame({"subject": np.repeat(subjects, each)} | {n: v.ravel() for n, v in columns.items()})


@cache
def tones():
    return _fit(bo.ComparisonModel(tone_trials()))
