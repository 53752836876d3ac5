"""A reference observer and short runs that the tests of designs share. The runs need not converge."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np

import bayesobs as bo

MAPPING = bo.Mapping((0.5, 1.2), scale=0.1)
SHORT, LONG = np.linspace(0.5, 0.85, 6), np.linspace(0.85, 1.2, 6)
OBSERVER = bo.Observer(
    MAPPING,
    bo.Shape(0.22),
    bo.LatticePrior(np.exp(-0.5 * np.linspace(-2, 2, 15) ** 2), (0.5, 0.85)),
    report=bo.ReportNoise(0.01, 0.07),
    lapse=0.03,
    outlier=0.005,
)
LONG_OBSERVER = replace(OBSERVER, prior=replace(OBSERVER.prior, range=(0.85, 1.2)))
ODD_NAME = "=$\\long{"


def both(trials=300, **assumptions):
    conditions = {"short": bo.Condition(OBSERVER, SHORT, trials), ODD_NAME: bo.Condition(LONG_OBSERVER, LONG, trials)}
    return bo.Design(conditions, **assumptions)


def identify(design, draws=100):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bo.ConvergenceWarning)
        return bo.identify(design, seed=1, draws=draws, tune=120, chains=2, progressbar=False)


@cache
def little_known():
    return identify(both(), draws=200)


@cache
def much_known():
    known = ["mapping_scale", "noise_sd", "report_sd", "report_weber", "report_shift", "loss_sd"]
    return identify(bo.Design({"only": bo.Condition(OBSERVER, SHORT, 3000)}, known=known))
