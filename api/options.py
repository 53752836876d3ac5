"""The options that all commands share, and the care of their output folder."""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

MISTAKE, INTERRUPTED = 2, 130
"""Exit statuses."""


def add_run_options(parser: argparse.ArgumentParser, writes: Sequence[str], out: str | None = None) -> None:
    """Add --out, --overwrite, --seed and --quiet. The command gets `out` as the Path of a writable folder.

    `writes` holds the names, or glob patterns, of the files that it writes. Without a default `out`, --out is
    required.
    """
    parser.add_argument(
        "--out",
        type=lambda text: Path(text).expanduser(),
        default=out,
        required=out is None,
        metavar="DIR",
        help="the folder for the results" + (f" (default: {out})" if out else ""),
    )
    parser.add_argument("--overwrite", action="store_true", help="replace results that DIR already holds")
    parser.add_argument("--seed", type=seed, default=1, help="the same seed gives the same results (default: 1)")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    parser.set_defaults(writes=tuple(writes))


def seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**62):
        raise argparse.ArgumentTypeError(f"needs a whole number, 0 or more, not {text!r}")
    return int(text)


def count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"needs a positive whole number, not {text!r}")
    return int(text)


@contextmanager
def output_folder(arguments: argparse.Namespace) -> Iterator[None]:
    """Check the folder before the slow work. If it was made here and stays empty, remove it again."""
    folder: Path | None = getattr(arguments, "out", None)
    if folder is None:
        yield
        return
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out {folder} is a file. Name a folder.")
    held = sorted({path.name for pattern in arguments.writes for path in folder.glob(pattern)})
    if held and not arguments.overwrite:
        raise ValueError(
            f"{folder} already holds results ({', '.join(held[:3])}{', ...' * (len(held) > 3)}). "
            "Choose another --out, or pass --overwrite to replace them."
        )
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise ValueError(f"Cannot write to --out {folder}: {error.strerror}.") from None
        yield
    finally:
        with suppress(OSError):
            for path in made:
                path.rmdir()
