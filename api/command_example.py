"""`bayesobs example`: a first fit, with no data of one's own."""

import argparse
from typing import Any

from bayesobs.command_fit import WRITES, add_sampler_options, fit_and_report
from bayesobs.options import add_run_options


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "example",
        help="simulate a timing experiment and fit it",
        description="Simulate a subject reproducing short and long intervals, and fit the default observer.",
    )
    add_run_options(parser, (*WRITES, "trials.csv"))
    add_sampler_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    print("Simulating. The first run after installing also compiles the kernels.", flush=True)
    from bayesobs.analyses import example
    from bayesobs.models.estimation import EstimationModel
    from bayesobs.models.files import write_table

    trials = example.example_trials(arguments.seed)
    status = fit_and_report(EstimationModel(trials, prior_by="block"), arguments)
    write_table(trials, arguments.out / "trials.csv")
    truth = ", ".join(f"{name} {value:.3g}" for name, value in example.true_values().items())
    print(f"The simulated trials are in trials.csv. Their observer has: {truth}.")
    return status
