"""Default fits of the public two-interval data sets, for docs/real-data.md."""

from functools import partial

import kept_fits
import numpy as np
import pymc as pm

import bayesobs as bo
from bayesobs.models.fitted import Fitted
from bayesobs.models.task_space import prior_density

FILES = ("twotone_uniform", "twotone_gaussian", "garcia2022_numerosity")
SPEED = "stocker2006_speed"
OBSERVERS = ("bayesian", "memory", "simple")


def fit(label, trials, arguments, **options):
    return kept_fits.fit(label, partial(bo.ComparisonModel, trials, drop_invalid=True, **options), arguments)


def ranking(arguments):
    for name in arguments.only or FILES:
        trials, results = bo.read_trials(arguments.data / f"{name}.csv"), {}
        for observer in OBSERVERS:
            results[observer] = result = fit(f"{name} {observer}", trials, arguments, observer=observer)
            group = {n: round(float(v.median()), 3) for n, v in result.posterior.items() if v.ndim == 2}
            print(group, bo.contraction_table(result).round(3).to_string(index=False), sep="\n")
        kept_fits.rank(results)


def confusion(arguments, subjects=12):
    """Refit choices simulated from the first few subjects of each observer's fit."""
    for name in arguments.only or FILES:
        trials = bo.read_trials(arguments.data / f"{name}.csv")
        design = trials[trials["subject"].isin(trials["subject"].unique()[:subjects])].drop(columns="choice")
        for truth in OBSERVERS:
            source = Fitted(fit(f"{name} {truth}", trials, arguments, observer=truth)).thinned(1)
            simulated = design.assign(choice=source.simulate(design, arguments.seed).values[0, 0])
            label = f"{name} simulated by {truth}, fitted by"
            kept_fits.rank({o: fit(f"{label} {o}", simulated, arguments, observer=o) for o in OBSERVERS})


def speed(arguments, label=SPEED, **options):
    speeds = np.geomspace(0.5, 12, 25)
    for subject, trials in bo.read_trials(arguments.data / f"{SPEED}.csv").groupby("subject"):
        if arguments.only and str(subject) not in arguments.only:
            continue
        # The gratings were shown together, so only their contrasts set them apart.
        result = fit(f"{label} {subject}", trials, arguments, observer="full", noise_ratio=1, **options)
        log_prior = np.log(prior_density(Fitted(result).thinned(400), speeds).values.reshape(-1, len(speeds)))
        line = np.polynomial.Polynomial.fit(np.log(speeds), middle := np.median(log_prior, axis=0), 1)
        powers = np.polyfit(np.log(speeds), log_prior.T, 1)[0]
        explained = 1 - np.var(middle - line(np.log(speeds))) / np.var(middle)
        print(f"  power {np.quantile(powers, [0.5, 0.055, 0.945]).round(2)}, R² {explained:.2f}")
        weber = result.posterior["weber_fraction"].median(("chain", "draw")).to_series()
        print(f"  Weber fraction by contrast {weber.round(2).to_dict()}, dropped {result.attrs['dropped']}")


def speed_ordered(arguments):
    """Assuming that noise does not rise with contrast."""
    falling = pm.TruncatedNormal.dist(0.0, 0.5, upper=0.0)
    speed(arguments, "ordered", noise_sd=bo.Param("1 + log(contrast)", effects=falling))


if __name__ == "__main__":
    kept_fits.main(__doc__, ranking, confusion, speed, speed_ordered)
