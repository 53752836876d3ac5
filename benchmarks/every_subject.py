"""Fit every subject of every public data set alone, with default settings, and count those that converge."""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import pandas as pd

import bayesobs as bo
from bayesobs.analyses.sweep import sweep

MODELS = {
    "twotone_uniform": bo.ComparisonModel,
    "twotone_gaussian": bo.ComparisonModel,
    "garcia2022_numerosity": bo.ComparisonModel,
    "ren2021_timing": partial(bo.EstimationModel, prior_by="block"),
    "acerbi2012_timing": partial(bo.EstimationModel, prior_by="block"),
    "stocker2006_speed": partial(bo.ComparisonModel, observer="full", noise_ratio=1),
}


def fit_one(folder, name, subject, seed):
    trials, started = bo.read_trials(Path(folder, f"{name}.csv")), time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", bo.ConvergenceWarning)
        model = MODELS[name](trials[trials["subject"] == subject], drop_invalid=True)
        result = model.fit(seed, progressbar=False, log_likelihood=False)
    warned = any(issubclass(warning.category, bo.ConvergenceWarning) for warning in caught)
    figures = json.loads(result.attrs["inference"])["convergence"]
    return {"subject": subject, "warned": warned, "cpu_seconds": time.process_time() - started, **figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("files", nargs="*", choices=list(MODELS), help="by default, all")
    parser.add_argument("--keep", type=Path, help="a folder from which to resume")
    arguments = parser.parse_args()
    for name in arguments.files or MODELS:
        subjects = pd.read_csv(arguments.data / f"{name}.csv")["subject"].unique().tolist()
        job, kept = partial(fit_one, str(arguments.data), name), arguments.keep and arguments.keep / name
        fits = pd.DataFrame(sweep(job, subjects, seed=1, checkpoint=kept, progress=False))
        failed = fits.query("r_hat > 1.01 or ess < 400 or divergent >= 0.01")
        print(
            f"{name}: {len(fits) - len(failed)} of {len(fits)} converged, and {failed['warned'].sum()} of the "
            f"rest said that they had not; CPU s: median {fits['cpu_seconds'].median():.1f}, "
            f"most {fits['cpu_seconds'].max():.0f}",
            *[failed.to_string()] * bool(len(failed)),
            sep="\n",
            flush=True,
        )
