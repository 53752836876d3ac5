"""The screen against full sampling, a planned timing study, and predicted widths, for docs/planning.md."""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import bayesobs as bo
from bayesobs.analyses.case_studies import speed_designs, timing_designs
from bayesobs.analyses.sweep import sweep
from bayesobs.models.design import Condition, Design

SHORT_CHAINS = {"chains": 2, "draws": 500}
_KNOWN = ([], ["report_sd", "report_weber"], ["loss_sd"], ["mapping_scale", "mapping_exponent", "lapse"])


def varied_design(seed: int, trials: float | None = None) -> Design:
    """A timing or speed design with random noise, loss, frequencies, trials, knowledge and added conditions."""
    rng = np.random.default_rng(seed)
    base = speed_designs()["STD"] if rng.random() < 0.25 else timing_designs()["BSL"]
    first = base.conditions[str(rng.choice(list(base.conditions)))]
    noise, loss = (
        bo.Shape(shape.sd * 2 ** rng.uniform(-1, 1)) for shape in (first.observer.noise, first.observer.loss)
    )
    observer, stimuli = replace(first.observer, noise=noise, loss=loss), first.stimuli
    conditions = {"main": Condition(observer, stimuli, 500, rng.dirichlet(np.full(len(stimuli), 2.0)))}
    if rng.random() < 0.4:
        conditions["noisy"] = Condition(replace(observer, noise=bo.Shape(min(2 * noise.sd, 0.9))), stimuli, 400)
    if rng.random() < 0.3:
        conditions["control"] = Condition(observer, stimuli[::2], 150, control=True)
    design = Design(conditions, protocol=str(rng.choice(["fit", "paper"])), window=False, known=_KNOWN[rng.integers(4)])
    return design.with_trials(trials or round(200 * 25 ** rng.random()))


def screen_and_sample(number, seed):
    warnings.simplefilter("ignore", bo.ConvergenceWarning)
    design = varied_design(100 + number)
    design.density.compiled  # noqa: B018  Both need it, so neither is charged for it.
    times = [time.process_time()]
    screened = bo.screen(design, seed)
    times.append(time.process_time())
    sampled = bo.identify(design, seed, draws=500, progressbar=False)  # The least that a default run makes.
    times.append(time.process_time())
    found = {"trials": design.trials, "protocol": design.assumptions.protocol}
    found |= dict(zip(("screen s", "identify s"), np.diff(times), strict=True))
    for method, draws in ("screen", screened), ("identify", replace(screened, posterior=sampled.posterior)):
        found |= {f"{method} {target}": draws.precision(target) for target in ("prior", "noise_sd")}
    return found


def ranking(arguments):
    table = pd.DataFrame(sweep(screen_and_sample, range(20), seed=1, checkpoint=arguments.keep / "ranking"))
    print(table.to_string(float_format="{:.3g}".format))
    for target in "prior", "noise_sd":
        rough, full = table[f"screen {target}"], table[f"identify {target}"]
        ratios = (rough / full).quantile([0, 0.5, 1]).round(2).tolist()
        print(f"{target}: Spearman {rough.corr(full, 'spearman'):.2f}; least, median and most ratio {ratios}")
    print(f"The screen costs 1/{table['identify s'].sum() / table['screen s'].sum():.0f} of sampling.")


def halving(arguments):
    given, options = timing_designs()["BSL"], {"control": True, "added_noise": 2.0, "prior_follows": False}
    options |= {"stimuli": {"Short": [0.35, 0.4, 0.45, 0.9, 1.0, 1.1]}, "draws": 500}
    found = bo.plan(given, "prior[Short]", 1000, confirm=1, curve=False, checkpoint=arguments.keep / "plan", **options)
    print(found.table.to_string(), found, sep="\n", flush=True)
    for name, design in ("BSL", given), ("planned", found.best):
        fits = bo.recover(design, arguments.datasets, checkpoint=arguments.keep / name, **SHORT_CHAINS).fits
        errors = fits.filter(regex=r"^reconstruction_error(?:\[Short|$)").iloc[:, 0]
        print(f"{name}, fitted: median error {errors.median():.3f}, {errors.round(3).tolist()}", flush=True)


def widths(arguments):
    design = bo.read_designs(Path(__file__).parents[1] / "docs/examples/timing.toml")["with-control"]
    study = bo.recover(design, arguments.datasets, checkpoint=arguments.keep / "widths", **SHORT_CHAINS)
    fitted = (study.table["high"] - study.table["low"]).groupby(study.table["parameter"]).median()
    expected = bo.summary(bo.identify(design, 1), probability=study.interval)
    print((fitted / (expected["upper"] - expected["lower"])).dropna().round(2).to_string())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ranking, halving, widths)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keep", type=Path, help="a folder from which a run resumes")
    parser.add_argument("parts", nargs="*", choices=list(parts), help="by default, all")
    parser.add_argument("--datasets", type=int, default=12)
    given = parser.parse_args()
    warnings.simplefilter("ignore", bo.ConvergenceWarning)
    for part in given.parts or parts:
        parts[part](given)
