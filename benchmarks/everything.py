"""Time every feature, through every interface, at three sizes, for docs/speed.md.

Each line gives the seconds on the clock, and the peak memory of this process and its children.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import psutil
import pymc as pm
from kernel_cases import microseconds
from refusals import refusals

import bayesobs as bo

# Distances in metres: a task that nothing was tuned to.
SPAN = (2.0, 9.0)
MAPPING = bo.Mapping(SPAN, scale=1.5)
PRIOR = bo.LatticePrior.from_density(lambda s: np.exp(-0.5 * (np.log(s / 4.0) / 0.4) ** 2), SPAN, MAPPING)
SIZES = {"small": 0.1, "usual": 1, "large": 10}


def walker(weber=0.17):
    noise, report = bo.Shape.from_weber(weber, MAPPING), bo.ReportNoise(0.15, 0.08)
    return bo.Observer(MAPPING, noise, PRIOR, report=report, lapse=0.02, outlier=0.005)


def estimates(subjects, count):
    rng = np.random.default_rng(subjects * count)
    return pd.concat(
        walker(rng.lognormal(np.log(0.17), 0.2)).simulate(rng.uniform(*SPAN, count), rng).assign(subject=i)
        for i in range(subjects)
    )


def choices(subjects, count):
    rng, blocks = np.random.default_rng(subjects * count), []
    for subject in range(subjects):
        first, sds = rng.uniform(*SPAN, count), np.array([0.3, 0.15]) * rng.lognormal(0, 0.3, 2)
        observer = bo.ComparisonObserver(MAPPING, PRIOR, *sds, lapse=0.03)
        blocks.append(observer.simulate(first, first * rng.lognormal(0, 0.25, count), seed=rng))
        blocks[-1]["subject"] = subject
    return pd.concat(blocks)


@contextmanager
def timed(label):
    own, peak, done = psutil.Process(), [0], threading.Event()

    def watch():
        while not (peak[0] and done.wait(0.05)):
            with suppress(psutil.Error):
                peak[0] = max(peak[0], sum(p.memory_info().rss for p in (own, *own.children(True))))

    watcher, started = threading.Thread(target=watch), time.perf_counter()
    watcher.start()
    try:
        yield
        seconds = time.perf_counter() - started
    finally:
        done.set()
        watcher.join()
    print(f"{label:58}{seconds:9.4f} s{peak[0] / 2**30:7.2f} GB", flush=True)


def fit_and_use(label, make_model, trials, folder, **options):
    with timed(f"{label}: fit"):
        result = make_model(trials).fit(1, progressbar=False, **options)
    notes = json.loads(result.attrs["inference"])
    found = notes["convergence"]
    print(f"  sampling {notes['seconds']:.1f} s; R-hat {found['r_hat']:.3f}, least ESS {found['ess']:.0f}")
    for name, use in {
        "LOO": az.loo,
        "predictive draws": bo.posterior_predictive,
        "plot": lambda result: bo.plot_responses(result).savefig(io.BytesIO()),
        "save and load": lambda result: (bo.save(result, folder / "fit.nc"), bo.load(folder / "fit.nc")),
    }.items():
        with timed(f"  {name}"):
            use(result)
    plt.close("all")


def starting(_, folder):
    def run(label, *words, **environment):
        with timed(label):
            subprocess.run([sys.executable, *words], check=True, capture_output=True, env=os.environ | environment)

    run("import bayesobs", "-c", "import bayesobs")
    run("bayesobs --help", "-m", "bayesobs", "--help")
    run("import of the models", "-c", "from bayesobs import EstimationModel")
    caches = {"NUMBA_CACHE_DIR": str(folder / "numba"), "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
    for label in "nothing compiled", "a second process":
        run(f"bayesobs example, {label}", "-m", "bayesobs", "example", "--out", folder / label, **caches)


def observers(_, folder):
    observer = walker()
    for count in 1, 1_000_000:
        values = np.random.default_rng(0).uniform(*SPAN, (2, count))
        methods = {"estimate": [MAPPING(values[0])], "response_pdf": values}
        for name, given in (methods | dict.fromkeys(["response_moments", "simulate"], values[:1])).items():
            getattr(observer, name)(*(each[:1] for each in given))
            with timed(f"Observer.{name}, {count:,} values"):
                getattr(observer, name)(*given)


def fits(sizes, folder):
    for size in sizes:
        count, subjects = round(2000 * size), round(30 * size)
        fit_and_use(f"estimation, {count:,} trials", bo.EstimationModel, estimates(1, count), folder)
        fit_and_use(f"two-tone, {subjects} × 200 trials", bo.ComparisonModel, choices(subjects, 200), folder)
        full = lambda trials: bo.ComparisonModel(trials, observer="full")  # noqa: E731
        fit_and_use(f"full observer, {count:,} choices", full, choices(1, count), folder)


def interfaces(_, folder):
    trials = estimates(1, 2000)
    trials.to_csv(folder / "trials.csv", index=False)
    with timed("bayesobs fit, 2,000 trials"):
        command = ["-m", "bayesobs", "fit", folder / "trials.csv", "--out", folder / "out"]
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
    with timed("fit_map, 2,000 trials"):
        bo.EstimationModel(trials).fit_map()
    with timed("pm.sample of one's own model, 2,000 trials"), pm.Model():
        free = {name: pm.LogNormal(name, -2.0, 1.0) for name in ("noise_sd", "report_weber")}
        known = {"stimulus_range": SPAN, "mapping_scale": 1.5, "prior_weights": PRIOR.weights, "loss_sd": 1.0}
        bo.Responses("r", stimulus=trials["stimulus"], observed=trials["response"], outlier=0.02, **free, **known)
        pm.sample(chains=4, random_seed=1, progressbar=False)


def designs(sizes, _):
    for size in sizes:
        design = bo.Design({"walk": bo.Condition(walker(), np.linspace(*SPAN, 8), 1000 * size)})
        with timed(f"screen, {design.trials:,.0f} trials"):
            bo.screen(design)
        with timed(f"identify, {design.trials:,.0f} trials"):
            bo.identify(design, 1, progressbar=False)
    with timed("plan with its curves, 1,000 trials"):
        bo.plan(design, trials=1000, control=True, progress=False)


def growth(_, folder):
    for subjects in 5, 50, 500:
        trials = estimates(subjects, 100)
        with timed(f"building a model of {subjects} × 100 trials"):
            density = bo.EstimationModel(trials).density
            point = density.start(np.random.default_rng(0))
            density(point)
        (each,) = microseconds(lambda density=density, point=point: density(point))
        print(f"  a gradient takes {each / subjects:.0f} µs a subject", flush=True)


def study(_, folder):
    fit_and_use("estimation, 10 × 1,000 trials", bo.EstimationModel, estimates(10, 1000), folder)


def large_study(_, folder):
    # Just enough draws to fill the store of pointwise log likelihoods, which sets the peak memory.
    fit_and_use("estimation, 5 × 10,000 trials", bo.EstimationModel, estimates(5, 10_000), folder, draws=150, tune=60)


if __name__ == "__main__":
    functions = starting, observers, growth, fits, interfaces, study, large_study, designs, refusals
    parts = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts), help="by default, all")
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # Each fit's line has the figures.
    for part in arguments.parts or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part]([SIZES[name] for name in arguments.sizes], Path(scratch))
