"""Small simulated studies, shared by the tests of models."""

import warnings

import numpy as np
import pandas as pd

import bayesobs as bo

RANGE = (0.5, 1.0)
MAPPING = bo.Mapping(RANGE, scale=0.2)


def observer(weber=0.12, prior="uniform", **others):
    if prior == "uniform":
        prior = bo.LatticePrior.uniform(RANGE, MAPPING)
    others = {"report": bo.ReportNoise(0.02, 0.05), "lapse": 0.01} | others
    return bo.Observer(MAPPING, bo.Shape.from_weber(weber, MAPPING), prior, **others)


def trials_of(who, count, seed=0):
    return who.simulate(np.resize(np.linspace(*RANGE, 11), count), seed=seed)


def study(subjects=4, count=22, seed=0):
    """Subjects in two groups, each with two blocks and two contrasts."""
    frames = [
        trials_of(observer(0.1 + 0.01 * i), count, seed + i).assign(
            subject=f"s{i}",
            group="ab"[i % 2],
            block=np.where(np.arange(count) < count // 2, "early", "late"),
            contrast=np.resize([0.1, 0.5], count),
        )
        for i in range(subjects)
    ]
    return pd.concat(frames, ignore_index=True)


def quick_fit(model, **options):
    """Too short to converge: for checking a result's form."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bo.ConvergenceWarning)
        return model.fit(1, **{"draws": 10, "tune": 15, "chains": 2, "progressbar": False} | options)
