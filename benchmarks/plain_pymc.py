"""The hierarchical two-tone model as a PyMC user would write it, against ours, on the numerosity data.

Both have the same hyperpriors. Each is timed from the table of trials to its result, on all cores.
"""

import argparse
import time
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import bayesobs as bo
from bayesobs.models.comparison_noise import typical_difference
from bayesobs.models.parameters import PARAMETERS

GROUP = [f"{name}_{part}" for name in ("noise_sd", "noise_ratio", "lapse") for part in ("group", "subject_sd")]


def plain(trials):
    tones = np.log(trials[["first", "second"]])
    shown, answered = tones.groupby(trials["subject"]), trials["choice"].notna()
    f, mean, variance = (
        table[answered].to_numpy().T for table in (tones, shown.transform("mean"), shown.transform("var", ddof=0))
    )
    subject, labels = pd.factorize(trials["subject"][answered])

    def hierarchical(name, row):
        kind = PARAMETERS[row].in_units(difference=typical_difference(*f))
        group = pm.Normal(f"{name}_group", kind.link.from_natural(kind.centre), kind.spread)
        sd = pm.Gamma(f"{name}_subject_sd", 2, 2 / kind.between)
        return kind.link.to_natural(group + sd * pm.Normal(f"{name}_z", shape=len(labels)))

    with pm.Model():
        noise, ratio = hierarchical("noise_sd", "first_sd"), hierarchical("noise_ratio", "noise_ratio")
        lapse = hierarchical("lapse", "choice_lapse")[subject]
        second = noise * pm.math.sqrt(2 / (1 + ratio**2))
        sds = [(ratio * second)[subject], second[subject]]
        k = [variance[i] / (variance[i] + sds[i] ** 2) for i in (0, 1)]
        percepts = [k[i] * f[i] + (1 - k[i]) * mean[i] for i in (0, 1)]
        z = (percepts[1] - percepts[0]) / pm.math.sqrt((k[0] * sds[0]) ** 2 + (k[1] * sds[1]) ** 2)
        p_second = lapse / 2 + (1 - lapse) * pm.math.invprobit(z)
        pm.Bernoulli("choice", p_second, observed=trials["choice"][answered].astype(int))
        return pm.sample(random_seed=1, progressbar=False)


def ours(trials):
    return bo.ComparisonModel(trials).fit(1, progressbar=False, log_likelihood=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    trials, rates = pd.read_csv(parser.parse_args().data / "garcia2022_numerosity.csv"), []
    for fit in ours, plain:
        started = time.perf_counter()
        result = fit(trials)
        seconds = time.perf_counter() - started
        least = float(az.ess(result, var_names=GROUP).to_dataset().to_dataarray().min())
        medians = [round(float(result.posterior[name].median()), 3) for name in GROUP[1::2]]
        rates.append(least / seconds)
        print(f"{fit.__name__}: {seconds:.1f} s, least ESS {least:.0f}, {rates[-1]:.1f} a second; SDs {medians}")
    print(f"Ratio: {rates[0] / rates[1]:.1f}")
