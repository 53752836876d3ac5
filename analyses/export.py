"""Save a result as one netCDF file, and load it again."""

import os
from pathlib import Path

import xarray as xr

from bayesobs.models.files import replace_atomically
from bayesobs.models.fitted import FORMAT_VERSION

MAX_BYTES = 16 * 2**30


def save(result: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a result as netCDF. A file already at `path` is replaced only once the new one is whole."""
    if not isinstance(result, xr.DataTree) or "bayesobs_format" not in result.attrs:
        raise ValueError(f"save takes a result and then a path; got {type(result).__name__} as the result.")
    with replace_atomically(path) as temporary:
        result.to_netcdf(temporary, engine="h5netcdf")


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a saved result into memory, and close the file. Nothing in the file is run."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise ValueError(f"Cannot load {path}: {'it is a folder' if file.is_dir() else 'there is no such file'}.")
    try:
        with xr.open_datatree(file, engine="h5netcdf", phony_dims="sort") as stored:
            problem = _problem(stored)
            if problem is None:
                return stored.load()
    except PermissionError as error:
        problem = error.strerror
    except OSError, ValueError, KeyError, RuntimeError:
        problem = "it is not a netCDF file, or it is damaged"
    raise ValueError(f"Cannot load {path}: {problem}.")


def _problem(stored: xr.DataTree) -> str | None:
    found = stored.attrs.get("bayesobs_format")
    if found is None:
        return "it is a netCDF file, but not a bayesobs result"
    if str(found) != str(FORMAT_VERSION):
        return f"it has format {found}, and this bayesobs reads format {FORMAT_VERSION}. Upgrade bayesobs"
    if stored.nbytes > MAX_BYTES:
        return f"it holds {stored.nbytes / 2**30:.0f} GiB, and the limit is {MAX_BYTES // 2**30} GiB"
    return None
