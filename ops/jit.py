"""How kernels are compiled and cached."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numba.extending
import numpy as np
from numpy.typing import NDArray

from bayesobs.ops.linking import InnerCompiler

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

# Reordering sums is what lets loops vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy"}
_INNER = {"pipeline_class": InnerCompiler, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
_njit: Any = numba.njit  # Its annotations list only some of its options.


def intrinsic(function: Callable[..., Any]) -> Any:
    """Numba's `intrinsic`, whose annotations forget that callers pass no typing context."""
    return numba.extending.intrinsic(function)


@cache
def source_digest(module: str) -> str:
    """A hash of a kernel module's source and that of every kernel module it imports."""
    source = Path(__file__).with_name(module.rpartition(".")[2] + ".py").read_text(encoding="utf-8")
    imported = re.findall(r"^from bayesobs\.ops\.(\w+) import", source, flags=re.MULTILINE)
    return hashlib.sha256("".join([source, *map(source_digest, imported)]).encode()).hexdigest()[:12]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point: callable from Python, cached on disk, and free of the GIL."""
    # Numba's cache misses edits to helpers in other files, so their hash goes into its file name.
    function.__qualname__ += "_" + source_digest(function.__module__)
    return _njit(cache=True, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def allocating(function: Callable[..., Any]) -> Any:
    """Compile a step of a kernel that creates arrays."""
    return _njit(**_INNER)(function)


def step(function: Callable[..., Any]) -> Any:
    """Compile a step of a kernel that creates no arrays, and so skips reference counting."""
    return _njit(_nrt=False, **_INNER)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a scalar formula into its callers, so that their loops vectorise."""
    return _njit(_nrt=False, forceinline=True, **_INNER)(function)
