"""Default fits of the public two-interval data sets, and the figures of docs/comparison.md.

python benchmarks/comparison_data.py DATA_FOLDER [ranking | confusion | speed | subjects] [--keep FOLDER]
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd

import bayesobs as bo
from bayesobs.models.fitted import Fitted
from bayesobs.models.task_space import prior_density

FILES = ("twotone_uniform", "twotone_gaussian", "garcia2022_numerosity")
SPEED = "stocker2006_speed"
OBSERVERS = ("bayesian", "memory", "simple")


def fit(label, trials, arguments, **options):
    """A default fit, with a line on its convergence. One that was kept is loaded instead."""
    kept = arguments.keep and arguments.keep / f"{label.replace(' ', '_')}.nc"
    if kept and kept.exists():
        result = bo.load(kept)
    else:
        started = time.process_time()
        result = bo.ComparisonModel(trials, drop_invalid=True, **options).fit(
            arguments.seed, progressbar=False
        )
        result.attrs["cpu_seconds"] = time.process_time() - started
        if kept:
            bo.save(result, kept)
    found = json.loads(result.attrs["inference"])["convergence"]
    print(
        f"{label}: R-hat {found['r_hat']:.3f}, ESS {found['ess']:.0f}, {found['divergent']:.2%} divergent, "
        f"{result.posterior.sizes['draw']} draws a chain, {result.attrs['cpu_seconds']:.0f} CPU s",
        flush=True,
    )
    return result


def rank(results):
    table = az.compare({name: az.loo(result, pointwise=True) for name, result in results.items()})
    print(table[["elpd", "elpd_diff", "dse"]].round(1).to_string(), flush=True)


def ranking(arguments):
    for name in arguments.files or FILES:
        trials, results = bo.read_trials(arguments.data / f"{name}.csv"), {}
        for observer in OBSERVERS:
            results[observer] = result = fit(f"{name} {observer}", trials, arguments, observer=observer)
            group = {n: round(float(v.median()), 3) for n, v in result.posterior.items() if v.ndim == 2}
            print(group, bo.contraction_table(result).round(3).to_string(index=False), sep="\n")
        rank(results)


def confusion(arguments, subjects=12):
    """Refit choices simulated from the first few subjects of each observer's fit."""
    for name in arguments.files or FILES:
        trials = bo.read_trials(arguments.data / f"{name}.csv")
        design = trials[trials["subject"].isin(trials["subject"].unique()[:subjects])].drop(columns="choice")
        for truth in OBSERVERS:
            source = Fitted(fit(f"{name} {truth}", trials, arguments, observer=truth)).thinned(1)
            simulated = design.assign(choice=source.simulate(design, arguments.seed).values[0, 0])
            label = f"{name} simulated by {truth}, fitted by"
            rank(
                {other: fit(f"{label} {other}", simulated, arguments, observer=other) for other in OBSERVERS}
            )


def speed(arguments):
    speeds = np.geomspace(0.5, 12, 25)
    for subject, trials in bo.read_trials(arguments.data / f"{SPEED}.csv").groupby("subject"):
        # The gratings were shown together, so only their contrasts set them apart.
        result = fit(f"{SPEED} {subject}", trials, arguments, observer="full", noise_ratio=1)
        log_prior = np.log(prior_density(Fitted(result).thinned(400), speeds).values.reshape(-1, len(speeds)))
        line = np.polynomial.Polynomial.fit(np.log(speeds), middle := np.median(log_prior, axis=0), 1)
        powers = np.polyfit(np.log(speeds), log_prior.T, 1)[0]
        explained = 1 - np.var(middle - line(np.log(speeds))) / np.var(middle)
        print(f"  power {np.quantile(powers, [0.5, 0.055, 0.945]).round(2)}, R² {explained:.2f}")
        weber = result.posterior["weber_fraction"].median(("chain", "draw")).to_series()
        print(f"  Weber fraction by contrast {weber.round(2).to_dict()}, dropped {result.attrs['dropped']}")


def subjects(arguments):
    """Each subject alone, the least accurate first."""
    for name in arguments.files or (*FILES, SPEED):
        trials = pd.read_csv(arguments.data / f"{name}.csv")
        accuracy = (
            ((trials["second"] > trials["first"]) == trials["choice"]).groupby(trials["subject"]).mean()
        )
        for subject, share in accuracy.sort_values().items():
            fit(
                f"{name} {subject} alone ({share:.2f} correct)",
                trials[trials["subject"] == subject],
                arguments,
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ranking, confusion, speed, subjects)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--files", nargs="+", help="the data sets' names; by default, all")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep fits, and to find them again")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    warnings.simplefilter("ignore", bo.ConvergenceWarning)  # Each fit's line has the figures.
    for part in given.parts or parts:
        parts[part](given)
