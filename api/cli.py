"""The command line.

Each module `command_*.py` beside this one is a command. Its `add_parser(subparsers)` adds a parser, calls
`options.add_run_options` on it, and sets `run=` to a function of the arguments. That function does the heavy
imports, so that help is instant, and raises ValueError for a user's mistake.
"""

import argparse
import gc
import importlib
import io
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import bayesobs
from bayesobs.options import INTERRUPTED, MISTAKE, output_folder


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISTAKE, f"bayesobs: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayesobs", description=bayesobs.__doc__)
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in pkgutil.iter_modules(bayesobs.__path__):
        if module.name.startswith("command_"):
            importlib.import_module(f"bayesobs.{module.name}").add_parser(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print("bayesobs", version("bayesobs"))
        return 0
    if "run" not in arguments:
        parser.error("a command is needed")
    os.environ.setdefault("MPLBACKEND", "agg")
    gc.set_threshold(100_000)  # Importing and compiling make millions of lasting objects, which it would scan often.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every terminal can show every label.
    try:
        with warnings.catch_warnings(), output_folder(arguments):
            warnings.showwarning = _show_warning
            return arguments.run(arguments) or 0
    except KeyboardInterrupt:
        print("bayesobs: interrupted.", file=sys.stderr)
        return INTERRUPTED
    except (ValueError, OSError) as error:
        if sys.flags.dev_mode:
            raise
        print(f"bayesobs: {error}", file=sys.stderr)
        return MISTAKE


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"bayesobs: warning: {message}", file=sys.stderr)
