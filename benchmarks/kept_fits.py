"""What the studies of public data share: their command line, and fits that are kept between runs."""

import argparse
import json
import time
import warnings
from pathlib import Path

import arviz as az

import bayesobs as bo


def fit(label, make_model, arguments):
    """A default fit, with a line on its convergence. One that was kept is loaded instead."""
    kept = arguments.keep and arguments.keep / f"{label.replace(' ', '_')}.nc"
    if kept and kept.exists():
        result = bo.load(kept)
    else:
        lengths = {"draws": arguments.draws, "tune": min(arguments.draws, 300)} if arguments.draws else {}
        started = time.process_time()
        result = make_model().fit(arguments.seed, **lengths, progressbar=False)
        result.attrs["cpu_seconds"] = time.process_time() - started
        if kept:
            bo.save(result, kept)
    print(f"{label}: {convergence(result)}, {result.attrs['cpu_seconds']:.0f} CPU s", flush=True)
    return result


def convergence(result):
    notes = json.loads(result.attrs["inference"])
    found = notes["convergence"]
    return (
        f"R-hat {found['r_hat']:.3f}, ESS {found['ess']:.0f} ({found['ess_of']}), "
        f"{found['divergent']:.2%} divergent, {notes['draws_made']} draws a chain "
        f"at {notes['target_accept']}, depth {notes['mindepth']}+"
    )


def rank(results):
    table = az.compare({name: az.loo(result, pointwise=True) for name, result in results.items()}, round_to="none")
    print(table[["elpd", "elpd_diff", "dse"]].round(1).to_string(), flush=True)


def main(description, *functions):
    parts = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("parts", nargs="*", choices=list(parts), help="by default, all")
    parser.add_argument("--only", nargs="+", help="the names of some of a part's fits or data sets")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep fits, and to find them again")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--draws", type=int, help="for each chain; by default, as many as convergence takes")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bo.ConvergenceWarning)  # Each fit's line has the figures.
    for part in arguments.parts or parts:
        parts[part](arguments)
