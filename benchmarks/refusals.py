"""Inputs past each limit in docs/limits.md, with how long their refusal takes under a memory cap."""

import resource
import time
from contextlib import contextmanager

import h5netcdf
import numpy as np
import pandas as pd
import psutil

import bayesobs as bo

SPARE_BYTES = 500 * 2**20


@contextmanager
def memory_cap():
    """This process may map only SPARE_BYTES more than it has."""
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + SPARE_BYTES, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def cases(folder):
    trials, observer = bo.example_trials(repeats=5).query("block == 'short'"), bo.example_observer()
    model, condition = bo.EstimationModel(trials), bo.Condition(observer, [0.5, 0.6, 0.8], 100)
    result, design = model.fit(1, progressbar=False), bo.Design({"a": condition})
    long = pd.DataFrame({"stimulus": np.linspace(0.45, 0.8, 2_000_001), "response": 0.6})
    coded = long.head(60_000).assign(code=np.arange(60_000))
    crowd = bo.EstimationModel(pd.concat(trials.assign(subject=i) for i in range(101)), pooling="full").fit_map()

    (folder / "long.csv").write_text("stimulus,response\n" + "0.5,0.6\n" * 20_000_000)
    long.to_parquet(folder / "long.parquet")
    (folder / "long.toml").write_text("#" * 6_000_000)
    shown = "format = 1\n[observer]\nweber_fraction = 0.1\n[conditions.a]\nstimuli = [1, 2]\ntrials = 9\n"
    (folder / "many.toml").write_text(shown + "".join(f"[designs.d{i}]\n" for i in range(101)))
    bo.save(result, folder / "huge.nc")
    with h5netcdf.File(folder / "huge.nc", "a") as file:
        file.dimensions["far"] = 2**32
        file.create_variable("unwritten", ("far",), float, chunks=(1024,))

    return {
        "rows of a table": lambda: bo.EstimationModel(long),
        "rows of a CSV file": lambda: bo.read_trials(folder / "long.csv"),
        "rows of a Parquet file": lambda: bo.read_trials(folder / "long.parquet"),
        "levels of a parameter": lambda: bo.EstimationModel(coded, noise_sd=bo.Param(by="code")),
        "levels of a formula": lambda: bo.EstimationModel(coded, noise_sd="1 + C(code)"),
        "levels of a prior": lambda: bo.EstimationModel(coded, prior_by="code"),
        "subjects": lambda: bo.EstimationModel(coded, columns={"subject": "code"}),
        "weights of a prior": lambda: bo.EstimationModel(trials, prior_components=10**9),
        "draws of a fit": lambda: model.fit(draws=10**9),
        "chains of a fit": lambda: model.fit(chains=10**6),
        "draws from the hyperpriors": lambda: model.sample_prior(10**9),
        "values of a prediction": lambda: bo.predict(result, long.head(10**6)[["stimulus"]], draws=2000),
        "rows of a tidy table": lambda: bo.predict_trials(result, long.head(10**6)[["stimulus"]]),
        "panels": lambda: bo.plot_responses(crowd, subjects=True),
        "a stored result": lambda: bo.load(folder / "huge.nc"),
        "conditions": lambda: bo.Design(dict.fromkeys(map(str, range(201)), condition)),
        "stimuli": lambda: bo.Condition(observer, long["stimulus"], 100),
        "a condition's trials": lambda: bo.Condition(observer, [0.5, 0.8], 10**8),
        "a design file's bytes": lambda: bo.read_designs(folder / "long.toml"),
        "a design file's designs": lambda: bo.read_designs(folder / "many.toml"),
        "a plan's trials": lambda: bo.plan(design, trials=10**7),
        "a plan's kinds of trial": lambda: bo.plan(design, stimuli=np.linspace(0.45, 0.8, 50_000)),
        "a plan's references": lambda: bo.plan(design, references=[observer] * 51),
        "data sets": lambda: bo.recover(model, 10**9),
    }


def refusals(_, folder):
    for name in bo.__all__:  # Imports are timed elsewhere.
        getattr(bo, name)
    for label, attempt in cases(folder).items():
        started = time.perf_counter()
        with memory_cap():
            try:
                attempt()
                outcome = "NOT REFUSED"
            except (ValueError, MemoryError) as error:
                outcome = f"{type(error).__name__}: {error}"
        print(f"{label:30}{time.perf_counter() - started:7.3f} s  {outcome[:110]}", flush=True)
