"""`bayesobs fit`: from files of trials to a folder of results."""

import argparse
import json
from pathlib import Path
from typing import Any

from bayesobs.options import INTERRUPTED, add_run_options, count

WRITES = (
    *("fit.nc", "report.txt", "summary.csv", "draws.csv", "prior.csv", "contraction.csv"),
    *("prior.png", "prior_subjects.png", "responses.png", "responses_subjects.png", "predictive.png"),
    *("contraction.png", "accuracy.png", "psychometric.png"),
)
_SAMPLER = ("draws", "tune", "chains", "target_accept")


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "fit",
        help="fit an observer to files of trials",
        description="Fit an observer to trials. The columns stimulus and response make an estimation task; "
        "first, second and choice a comparison. A column subject makes the model hierarchical.",
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="CSV, TSV, Excel or Parquet")
    add_run_options(parser, WRITES)
    pairs: dict[str, Any] = {"action": "append", "type": _pair, "default": []}

    add = parser.add_argument_group("reading the trials").add_argument
    add("--column", **pairs, metavar="OURS=YOURS", help="name a column, as in stimulus=duration; repeatable")
    add("--where", **pairs, metavar="COLUMN=VALUE", help="keep only these rows, as in subject=1,2; repeatable")
    add("--drop-invalid", action="store_true", help="leave out and count invalid rows, instead of stopping")
    add("--choice-coding", type=_coding, metavar="FIRST,SECOND", help="how choices are written, as in 1,2")
    add("--sheet", help="the sheet of a workbook")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, where a file leaves doubt")
    add("--encoding", default="utf-8-sig", help="of text files (default: UTF-8)")

    group = parser.add_argument_group("the model")
    add = group.add_mutually_exclusive_group().add_argument
    add("--prior-by", action="append", metavar="COLUMN", help="each level has a prior of its own; repeatable")
    add("--one-prior", action="store_true", help="one prior, even if blocks have different stimuli")
    add = group.add_argument
    add("--set", **pairs, metavar="PARAMETER=VALUE", help="a number, 'free' or a formula; repeatable")
    add("--pooling", choices=["partial", "none", "full"], default="partial", help="of subjects (default: partial)")
    add(
        "--observer",
        choices=["bayesian", "simple", "memory", "full"],
        default="bayesian",
        help="simple has no prior; memory and full are for comparisons (default: bayesian)",
    )
    add("--linear", action="store_true", help="compare stimuli on a linear scale, not a logarithmic one")
    add_sampler_options(parser)
    parser.set_defaults(run=run)


def add_sampler_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the sampler").add_argument
    add("--draws", type=count, metavar="N", help="for each chain (default: as many as convergence takes)")
    add("--tune", type=count, metavar="N", help="warm-up draws for each chain")
    add("--chains", type=count, metavar="N", help="(default: 4)")
    add("--target-accept", type=float, metavar="P", help="nearer 1 is slower, and diverges less")
    add("--map", action="store_true", help="find only the posterior's mode: quick, with no intervals")


def run(arguments: argparse.Namespace) -> int:
    from bayesobs.fit_input import read_model

    for file in arguments.files:
        if Path(file).expanduser().resolve() in [(arguments.out / name).resolve() for name in WRITES]:
            raise ValueError(f"The results would replace {file}. Choose another --out.")
    return fit_and_report(read_model(arguments), arguments)


def fit_and_report(model: Any, arguments: argparse.Namespace) -> int:
    from bayesobs.analyses.checks import diagnose
    from bayesobs.analyses.report import short_table, write_report
    from bayesobs.models.files import replace_atomically

    options = {name: value for name in _SAMPLER if (value := getattr(arguments, name)) is not None}
    if arguments.map and options:
        raise ValueError(f"--map draws nothing, so it takes no --{next(iter(options)).replace('_', '-')}.")
    print(repr(model).partition("\n")[0], flush=True)
    if arguments.map:
        result = model.fit_map(arguments.seed)
    else:
        result = model.fit(arguments.seed, progressbar=not arguments.quiet, **options)
    written = [*write_report(result, arguments.out), "report.txt"]
    verdict = "This is the posterior's mode alone." if arguments.map else diagnose(result)
    findings = f"{short_table(result)}\n\n{verdict}"
    with replace_atomically(arguments.out / "report.txt") as temporary:
        temporary.write_text(f"{model}\n\n{findings}\n", encoding="utf-8")
    for name in set(WRITES) - set(written) if arguments.overwrite else ():
        (arguments.out / name).unlink(missing_ok=True)  # It would pass for part of this fit.
    print(f"\n{findings}\n\nWritten to {arguments.out}: {', '.join(written)}")
    return INTERRUPTED if json.loads(result.attrs["inference"]).get("interrupted") else 0


def _pair(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not (name and value):
        raise argparse.ArgumentTypeError(f"needs NAME=VALUE, not {text!r}")
    return name, value


def _coding(text: str) -> tuple[str, ...]:
    values = tuple(part.strip() for part in text.split(","))
    if len(values) != 2:
        raise argparse.ArgumentTypeError(f"needs two values, as in 1,2 or left,right, not {text!r}")
    return values
