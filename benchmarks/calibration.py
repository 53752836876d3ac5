"""Simulation-based calibration, and the recovery of a group difference, for docs/calibration.md.

Every model has its default hyperpriors, fixed by a placeholder data set before any simulating.
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import bayesobs as bo
from bayesobs.analyses import example
from bayesobs.analyses.truths import truth_of
from bayesobs.models.fitted import Fitted

# Shorter than a default fit, which if anything makes the test harder: ranks of correlated draws crowd the ends.
CHAINS = {"chains": 2, "tune": 200, "draws": 500, "seed": 1, "progress": False}


def pairs(rng, count, spread=0.3, difference=0.2):
    first = rng.normal(0.0, spread, count)
    return np.exp(first), np.exp(first + rng.normal(0.0, difference, count))


def listeners(subjects, count):
    trials = bo.TwoToneObserver(0.15, 0.08, (0.0, 0.3), (0.0, 0.36)).simulate(
        *pairs(np.random.default_rng(0), subjects * count), seed=0
    )
    return trials.assign(subject=np.repeat(np.arange(subjects), count))


def estimation():
    return bo.EstimationModel(bo.example_trials(0, repeats=10).query("block == 'short'"))


def two_tone():
    return bo.ComparisonModel(listeners(5, 60))


def full_observer():
    return bo.ComparisonModel(listeners(1, 100), observer="full")


def calibrate(model, datasets, folder):
    study = bo.recover(model, datasets, checkpoint=folder, **CHAINS)
    test, coverage = study.uniformity(), study.summary()["coverage"]
    print(
        f"{(study.fits['error'] == '').sum()} fitted; {len(test)} quantities; least corrected p "
        f"{test['corrected_p'].min():.3f} ({test['p'].idxmin()}); coverage of 90% intervals "
        f"{coverage.mean():.3f}, from {coverage.min():.3f} to {coverage.max():.3f}"
    )
    study.plot_ranks(list(test["p"].nsmallest(12).index)).savefig(folder.with_suffix(".png"))


def against_weighting(datasets, folder):
    """The full observer's intervals, against posteriors made with no chains: hyperprior draws, weighted."""
    model = full_observer()
    table = bo.recover(model, datasets, checkpoint=folder, **CHAINS).table.query("parameter == variable")
    prior = Fitted(model.sample_prior(120_000, seed=0))
    p_second = prior.moments(model.table)["mean"].values[0].clip(1e-12, 1 - 1e-12)
    log_odds, base, found = special.logit(p_second), np.log1p(-p_second).sum(axis=1), []
    seeds = np.random.SeedSequence(CHAINS["seed"]).generate_state(datasets).tolist()
    for dataset, rows in table.groupby("dataset"):
        simulated, _ = truth_of(model, None).simulate(np.random.default_rng(seeds[dataset]))
        weights = special.softmax(base + log_odds @ simulated.table["choice"].to_numpy(float))
        for row in rows.itertuples():
            low, high, truth = weights @ ([row.low, row.high, row.truth] > prior.draws[row.variable].values.T)
            found.append(
                {"variable": row.variable, "mass in our interval": high - low, "coverage": 0.05 < truth < 0.95}
            )
    print(pd.DataFrame(found).groupby("variable").mean().round(3).to_string())


def estimators(subjects, count):
    blocks = (bo.example_trials(seed, repeats=count // 6).query("block == 'short'") for seed in range(subjects))
    return pd.concat(block.assign(subject=subject) for subject, block in enumerate(blocks))


def group_difference(datasets, folder, task):
    """Two groups of six subjects, whose noise differs by 30% or not at all. Subjects vary by 15%."""
    options = {"noise_sd": "1 + group + (1 | subject)"}
    if task == "choices":
        make, trials, usual = bo.ComparisonModel, listeners(12, 200), {"noise_sd_intercept": 0.12}
        usual |= {"noise_ratio_group": 1.5, "lapse_group": 0.02}
    else:
        make, trials, usual = bo.EstimationModel, estimators(12, 60), {"noise_sd_intercept": 0.45}
        options |= {"pooling": "full", "report_sd": 0.02, "mapping_scale": 0.0, "loss_sd": 1.0}
        usual |= {"report_weber": 0.06, "lapse": 0.01, "outlier": 0.005}
    model = make(trials.assign(group=np.where(trials["subject"] % 2, "b", "a")), **options)
    for factor in 1.3, 1.0:
        truth = usual | {"noise_sd_effects": np.log(factor), "noise_sd_subject_sd": 0.15}
        study = bo.recover(model, datasets, truth=truth, checkpoint=folder / f"{factor}", **CHAINS)
        rows = study.table.query("variable == 'noise_sd_effects'")
        print(f"Factor {factor}: {len(rows)} fitted;", end=" ")
        print(f"the interval excludes 0 in {((rows['low'] > 0) | (rows['high'] < 0)).mean():.0%}")
        print(study.summary().loc[rows["parameter"].unique()].round(3).to_string(), flush=True)


def one_truth(datasets):
    """The example's observer again and again, with flat or bell-shaped priors, and with the report noise known."""
    known = {"report_sd": 0.02, "report_weber": example.REPORT_WEBER}
    for label, bell, options in ("flat", False, {}), ("bell", True, {}), ("flat, report known", False, known):
        found = []
        for seed in range(datasets):
            blocks, rng = [], np.random.default_rng(seed)
            for name, span in example.BLOCKS.items():
                observer = bo.example_observer(name)
                if bell:
                    normal = stats.norm(*observer.prior.moments(observer.mapping)[:2])
                    prior = bo.LatticePrior.from_density(normal.pdf, span, observer.mapping, margin=0.8)
                    observer = replace(observer, prior=prior)
                blocks.append(observer.simulate(np.repeat(np.linspace(*span, 6), 50), rng).assign(block=name))
            model = bo.EstimationModel(pd.concat(blocks), prior_by="block", **options)
            result = model.fit(seed, chains=2, tune=200, draws=500, log_likelihood=False, progressbar=False)
            found.append(np.quantile(result.posterior["weber_fraction"], [0.05, 0.5, 0.95]))
        low, median, high = np.transpose(found)
        held = ((low < example.WEBER_FRACTION) & (high > example.WEBER_FRACTION)).sum()
        print(f"{label}: Weber fraction {median.mean():.3f} (SE {stats.sem(median):.3f}); held in {held} of {datasets}")


if __name__ == "__main__":
    models = {make.__name__: make for make in (estimation, two_tone, full_observer)}
    parts = [*models, "against_weighting", "one_truth", "group_choices", "group_estimates"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keep", type=Path, help="a folder for figures, from which a run resumes")
    parser.add_argument("parts", nargs="*", choices=parts, help="by default, all")
    parser.add_argument("--datasets", type=int, default=200)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bo.ConvergenceWarning)
    for part in arguments.parts or parts:
        print(part, flush=True)
        started = time.perf_counter()
        if part in models:
            calibrate(models[part](), arguments.datasets, arguments.keep / part)
        elif part == "against_weighting":
            against_weighting(arguments.datasets, arguments.keep / "full_observer")
        elif part == "one_truth":
            one_truth(arguments.datasets)
        else:
            group_difference(arguments.datasets, arguments.keep / part, part.removeprefix("group_"))
        print(f"{time.perf_counter() - started:.0f} s", flush=True)
