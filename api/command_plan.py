"""`bayesobs plan`: propose a better design, and say how many trials a precision takes."""

import argparse
import shutil
from typing import Any

from bayesobs.command_identify import STUDIES, chosen_designs
from bayesobs.options import add_run_options, count

_WRITES = ("plan.txt", "plan.csv", "schedule.csv", "curve.csv", "curve.png", "design-planned.*")
# What both the file's [plan] table and the flags can say. The flags win.
_SETTINGS = (
    *("design", "target", "trials", "precision", "confirm"),
    *("frequencies", "allocation", "stimuli", "added_noise", "control", "prior_follows"),
)


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "plan",
        help="propose a design, and say how many trials it needs",
        description="Propose the variant of a design that measures a target best. "
        "The flags override the file's [plan] table. An interrupted plan resumes.",
    )
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("designs", metavar="DESIGN.toml", help="your designs, or the case study timing or speed")
    add("--design", metavar="NAME", help="the one to start from (default: the first)")
    add("--target", action="append", metavar="NAME", help="prior (the default) or a parameter; repeatable")
    add("--trials", type=count, metavar="N", help="the budget (default: the design's own)")
    add("--precision", type=float, metavar="X", help="say how many trials bring the error or SD down to this")
    add("--pilot", metavar="FIT.nc", help="average over this fit's observers, instead of the file's")
    add("--confirm", type=count, metavar="N", help="how many of the best to sample in full (default: 3)")
    add("--draws", type=count, metavar="N", help="for each chain (default: as many as convergence takes)")
    add = parser.add_argument_group("what may change").add_argument
    add("--frequencies", action=switch, help="how often each stimulus is shown (default: yes)")
    add("--allocation", action=switch, help="the trials in each condition (default: yes)")
    add("--stimuli", type=float, nargs="+", metavar="S", help="more levels that may be shown")
    add("--added-noise", type=float, nargs="+", metavar="FACTOR", help="noisier conditions that may be added")
    add("--control", action=switch, help="a control task that measures report noise (default: no)")
    add("--prior-follows", action=switch, help="priors follow the stimuli (default: if they match now)")
    add_run_options(parser, _WRITES, out="results/plan")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from bayesobs.analyses.design_output import write_plan
    from bayesobs.analyses.export import load
    from bayesobs.analyses.fingerprints import fingerprint
    from bayesobs.analyses.identify import identify
    from bayesobs.analyses.plan import plan
    from bayesobs.models.declare import check_names
    from bayesobs.models.requirements import require

    designs, settings = chosen_designs(arguments.designs), _settings(arguments)
    name, precision = settings.pop("design", next(iter(designs))), settings.pop("precision", None)
    check_names([str(name)], designs, "design")
    if precision is not None:
        require("precision", precision, 0.0, above=True)
    design, options = designs[str(name)], {"seed": arguments.seed, "draws": arguments.draws}
    pilot = load(arguments.pilot) if arguments.pilot else None
    unfinished = arguments.out / ".unfinished-plan"
    checkpoint = unfinished / fingerprint(design, settings, options, arguments.pilot)[:16]
    progress = not arguments.quiet
    found = plan(design, references=pilot, checkpoint=checkpoint, progress=progress, **settings, **options)
    print(write_plan(found, identify(found.best, progressbar=progress, **options), precision, arguments.out))
    shutil.rmtree(unfinished)
    print(f"\nResults, tables and figures are in {arguments.out}.")


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    from bayesobs.models.design_file import checked_table, read_document, within

    written = {} if arguments.designs in STUDIES else read_document(arguments.designs).get("plan", {})
    with within("[plan]"):
        checked_table(written, _SETTINGS)
    return written | {name: value for name in _SETTINGS if (value := getattr(arguments, name)) is not None}
