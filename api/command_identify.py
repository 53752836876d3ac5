"""`bayesobs identify`: what designs would recover, before any data exist."""

import argparse
import json
import textwrap
from typing import Any

from bayesobs.options import add_run_options, count

_STUDIES = ("timing", "speed")


def add_parser(subparsers: Any) -> None:
    summary = "tell whether designs can recover the observer, and rank them"
    parser = subparsers.add_parser("identify", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument(
        "designs", metavar="timing | speed | DESIGN.toml", help="a case study, or your designs"
    )
    parser.add_argument("--only", action="append", metavar="NAME", help="run this design; may be repeated")
    parser.add_argument(
        "--units",
        choices=("weber", "literal"),
        help="how to read a case study's noise and loss widths (default: weber)",
    )
    parser.add_argument("--draws", type=count, help="for each chain (default: as many as convergence takes)")
    add_run_options(
        parser, writes=["design-*.nc", "design-*.csv", "design-*.png", "ranking.csv", "ranking*.png"]
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from bayesobs.analyses.design_output import file_stems, write_design, write_ranking
    from bayesobs.analyses.identify import identify

    designs, results = _designs(arguments), {}
    for name, stem in file_stems(designs).items():
        print(
            f"{name if name.isprintable() else repr(name)}: {designs[name].density.size} parameters",
            flush=True,
        )
        options = {"draws": arguments.draws, "progressbar": not arguments.quiet}
        results[name] = identify(designs[name], arguments.seed, **options)
        print(textwrap.indent(write_design(name, results[name], arguments.out, stem), "  "), end="\n\n")
        if json.loads(results[name].attrs["inference"])["interrupted"]:
            raise KeyboardInterrupt
    for stale in arguments.out.glob("ranking*.png"):
        stale.unlink()
    print(write_ranking(results, arguments.out))
    print(f"\nResults, tables and figures are in {arguments.out}.")


def _designs(arguments: argparse.Namespace) -> dict[str, Any]:
    from bayesobs.analyses.case_studies import STUDIES
    from bayesobs.models.declare import check_names
    from bayesobs.models.design_file import read_designs

    if arguments.designs in _STUDIES:
        designs = STUDIES[arguments.designs](arguments.units or "weber")
    elif arguments.units:
        raise ValueError("--units applies only to the case studies, timing and speed.")
    elif not set(arguments.designs) & set("./\\"):
        raise ValueError(f"{arguments.designs!r} is neither a case study, timing or speed, nor a .toml file.")
    else:
        designs = read_designs(arguments.designs)
    check_names(arguments.only or (), designs, "design")
    return {name: design for name, design in designs.items() if name in (arguments.only or designs)}
