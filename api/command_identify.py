"""`bayesobs identify`: what designs would recover, before any data exist."""

import argparse
import json
import textwrap
from typing import Any

from bayesobs.options import add_run_options, count

STUDIES = ("timing", "speed")


def add_parser(subparsers: Any) -> None:
    summary = "tell whether designs can recover the observer, and rank them"
    parser = subparsers.add_parser("identify", help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument("designs", metavar="timing | speed | DESIGN.toml", help="a case study, or your designs")
    parser.add_argument("--only", action="append", metavar="NAME", help="run this design; may be repeated")
    parser.add_argument(
        "--units",
        choices=("weber", "literal"),
        help="how to read a case study's noise and loss widths (default: weber)",
    )
    parser.add_argument("--draws", type=count, help="for each chain (default: as many as convergence takes)")
    add_run_options(parser, writes=["design-*.nc", "design-*.csv", "design-*.png", "ranking.csv", "ranking*.png"])
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from bayesobs.analyses.design_output import file_stems, write_design, write_ranking
    from bayesobs.analyses.identify import identify
    from bayesobs.models.declare import check_names

    designs, results = chosen_designs(arguments.designs, arguments.units), {}
    check_names(arguments.only or (), designs, "design")
    designs = {name: design for name, design in designs.items() if name in (arguments.only or designs)}
    for name, stem in file_stems(designs).items():
        print(f"{name if name.isprintable() else repr(name)}: {designs[name].density.size} parameters", flush=True)
        options = {"draws": arguments.draws, "progressbar": not arguments.quiet}
        results[name] = identify(designs[name], arguments.seed, **options)
        print(textwrap.indent(write_design(name, results[name], arguments.out, stem), "  "), end="\n\n")
        if json.loads(results[name].attrs["inference"])["interrupted"]:
            raise KeyboardInterrupt
    for stale in arguments.out.glob("ranking*.png"):
        stale.unlink()
    print(write_ranking(results, arguments.out))
    print(f"\nResults, tables and figures are in {arguments.out}.")


def chosen_designs(source: str, units: str | None = None) -> dict[str, Any]:
    """Those of a case study or of a file."""
    from bayesobs.analyses import case_studies
    from bayesobs.models.design_file import read_designs

    if source in STUDIES:
        return case_studies.STUDIES[source](units or "weber")
    if units:
        raise ValueError("--units applies only to the case studies, timing and speed.")
    if not set(source) & set("./\\"):
        raise ValueError(f"{source!r} is neither a case study, timing or speed, nor a .toml file.")
    return read_designs(source)
