"""The two kinds of C function that nutpie calls. Each gets a header, through which it finds all its data."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core import cgutils

from bayesobs.ops.jit import intrinsic, source_digest

NOT_FINITE = 4
"""What a log density returns, in place of 0, where it or its gradient is not finite."""
_DOUBLES = types.CPointer(types.double)


@intrinsic
def pointer(_context: Any, address: Any) -> Any:
    return types.voidptr(address), lambda context, builder, _, args: builder.inttoptr(args[0], cgutils.voidptr_t)


def _compiled(function: Callable[..., int], *arguments: Any) -> Any:
    function.__qualname__ += "_" + source_digest(function.__module__)
    return numba.cfunc(types.int64(*arguments, types.voidptr), cache=True)(function)


def log_density_callback(function: Callable[..., int]) -> Any:
    """Compile `function(size, point, gradient, value, header)`, which fills the gradient and the value."""
    return _compiled(function, types.int64, _DOUBLES, _DOUBLES, _DOUBLES)


def expand_callback(function: Callable[..., int]) -> Any:
    """Compile `function(size, stored_size, point, stored, header)`, which fills what a draw stores."""
    return _compiled(function, types.int64, types.int64, _DOUBLES, _DOUBLES)
