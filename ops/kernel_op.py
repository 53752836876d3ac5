"""The one PyTensor Op behind every kernel, and its Numba and JAX bindings.

A *cell kernel* evaluates items (trials, mostly) that are grouped into cells, each cell with one row
of parameters:

    kernel(rows, settings, data, order, starts, weights, values, gradient)

`rows[c]` holds cell c's parameters and `order[starts[c]:starts[c + 1]]` lists its items, which are
columns of `data`. `settings` is a vector of constants. The kernel writes each item's value to
`values`, and adds the gradient of Σ weights × values with respect to `rows` to `gradient`. One weight
stands for all items; no weights at all means that no gradient is wanted.
"""

import importlib
from functools import cache
from typing import Any

import llvmlite.binding
import numpy as np
import pytensor.tensor as pt
from numba import types
from numba.core import cgutils
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph import Apply, Op, node_rewriter
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor.basic import get_underlying_scalar_constant_value
from pytensor.tensor.rewriting.basic import register_canonicalize, register_specialize

from bayesobs.ops.jit import Floats, intrinsic, source_digest

_DTYPES = ("float64", "float64", "float64", "int64", "int64", "float64")
_RANKS = (2, 1, 2, 1, 1, 1)
_INPUTS = [types.Array(getattr(types, d), n, "C", readonly=True) for d, n in zip(_DTYPES, _RANKS, strict=True)]
_SIGNATURE = types.none(*_INPUTS, types.float64[::1], types.float64[:, ::1])
NO_GRADIENT = np.empty(0)


@cache
def _compiled(kernel: Any) -> Any:
    kernel.compile(_SIGNATURE.args)
    return kernel.overloads[_SIGNATURE.args]


def run(
    kernel: Any, rows: Any, settings: Any, data: Any, order: Any, starts: Any, weights: Any = NO_GRADIENT
) -> tuple[Floats, Floats]:
    """A cell kernel's values and gradient, from NumPy arrays."""
    given = (rows, settings, data, order, starts, weights)
    arrays = [np.ascontiguousarray(a, dtype=d) for a, d in zip(given, _DTYPES, strict=True)]
    _check_sizes(*arrays)
    values, gradient = np.empty(len(arrays[3])), np.zeros(arrays[0].shape)
    _compiled(kernel).entry_point(*arrays, values, gradient)
    return values, gradient


def _check_sizes(rows: Any, settings: Any, data: Any, order: Any, starts: Any, weights: Any) -> None:
    # Kernels do not check bounds, so data swapped under a compiled model must be caught here.
    items = len(order)
    if data.shape[1] != items or len(starts) != len(rows) + 1 or 1 < len(weights) != items:
        raise ValueError("The trials no longer match the cells that they were grouped into.")


class KernelOp(Op):
    """A cell kernel in a PyTensor graph. Its outputs are the values and their weighted gradient."""

    __props__ = ("module", "function")
    gufunc_signature = "(c,p),(s),(d,n),(n),(k),(w)->(n),(c,p)"

    def __init__(self, module: str, function: str) -> None:
        self.module, self.function = module, function

    @property
    def kernel(self) -> Any:
        return getattr(importlib.import_module(self.module), self.function)

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(x).astype(d) for x, d in zip(inputs, _DTYPES, strict=True)]
        values = pt.tensor(dtype="float64", shape=tensors[3].type.shape)
        return Apply(self, tensors, [values, tensors[0].type()])

    def perform(self, node: Any, inputs: Any, output_storage: Any) -> None:
        output_storage[0][0], output_storage[1][0] = run(self.kernel, *inputs)

    def infer_shape(self, node: Any, shapes: Any) -> list[Any]:
        return [shapes[3], shapes[0]]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[position in (0, 2), position in (0, 2, 5)] for position in range(6)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("bayesobs Ops have first derivatives only.")
        gradients = [disconnected_type() for _ in inputs]
        gradients[0] = self.make_node(*inputs[:5], cotangents[0]).outputs[1]
        gradients[2] = grad_not_implemented(self, 2, inputs[2], "Stimuli and responses must be data.")
        return gradients


def apply(kernel: Any, rows: Any, settings: Any, data: Any, order: Any, starts: Any) -> Any:
    """A cell kernel's values: a differentiable tensor if any input is a tensor, otherwise an array."""
    inputs = (rows, settings, data, order, starts)
    if not any(isinstance(x, pt.TensorVariable) for x in inputs):
        return run(kernel, *inputs)[0]
    return KernelOp(kernel.__module__, kernel.__name__).make_node(*inputs, np.ones(1)).outputs[0]


def apply_to_each(kernel: Any, rows: Any, settings: Any) -> Any:
    """`apply`, with one item in each cell and a single datum of zero."""
    xp: Any = pt if isinstance(rows, pt.TensorVariable) else np
    count = rows.shape[0]
    return apply(kernel, rows, settings, xp.zeros((1, count)), xp.arange(count), xp.arange(count + 1))


@register_canonicalize
@register_specialize
@node_rewriter([KernelOp])
def _merge_value_and_gradient(fgraph: Any, node: Apply) -> Any:
    """The gradient of a plain sum has unit weights. Writing them as the value's node does merges the two."""
    weights = node.inputs[5]
    if isinstance(weights, pt.TensorConstant) and weights.type.shape == (1,):
        return None
    constant = get_underlying_scalar_constant_value(weights, raise_not_constant=False)
    if not isinstance(constant, np.ndarray | np.number):
        return None
    return node.op.make_node(*node.inputs[:5], np.full(1, float(constant))).outputs


@graph_rewriter
def _load_jax_binding(fgraph: Any) -> None:
    """Every graph bound for JAX passes through this, so nobody else pays for importing it."""
    importlib.import_module("bayesobs.ops.jax_binding")


optdb.register("bayesobs_jax_binding", _load_jax_binding, "jax", position=0.05)


def address_of(kernel: Any) -> int:
    compiled = _compiled(kernel)
    return compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name)


def _function_type(context: Any) -> Any:
    return context.call_conv.get_function_type(types.none, _SIGNATURE.args)


def _emit_call(context: Any, builder: Any, function: Any, args: Any) -> Any:
    status, _ = context.call_conv.call_function(builder, function, types.none, _SIGNATURE.args, args)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return context.get_dummy_value()


@intrinsic
def call_at(_context: Any, address, rows, settings, data, order, starts, weights, values, gradient) -> Any:  # type: ignore[no-untyped-def]
    """In compiled code, call the cell kernel at `address_of(kernel)`."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        function = builder.inttoptr(args[0], _function_type(context).as_pointer())
        return _emit_call(context, builder, function, args[1:])

    return types.none(types.int64, *_SIGNATURE.args), build


@register_funcify_default_op_cache_key(KernelOp)
def _numba_binding(op: KernelOp, **_: Any) -> tuple[Any, int]:
    # Calling the kernel by symbol keeps its code out of the graph's, where it would be optimised
    # again for every model, at tens of seconds each.
    digest = source_digest(op.module) + source_digest(__name__)
    symbol = f"bayesobs_{op.function}_{digest}"
    llvmlite.binding.add_symbol(symbol, address_of(op.kernel))

    @intrinsic
    def call(_context: Any, rows, settings, data, order, starts, weights, values, gradient) -> Any:  # type: ignore[no-untyped-def]
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            function = cgutils.get_or_insert_function(builder.module, _function_type(context), symbol)
            return _emit_call(context, builder, function, args)

        return _SIGNATURE, build

    check_sizes = numba_njit(_check_sizes)

    @numba_njit
    def kernel_op(rows: Any, settings: Any, data: Any, order: Any, starts: Any, weights: Any) -> Any:
        check_sizes(rows, settings, data, order, starts, weights)
        values, gradient = np.empty(len(order)), np.zeros(rows.shape)
        dense = np.ascontiguousarray
        call(dense(rows), dense(settings), dense(data), dense(order), dense(starts), dense(weights), values, gradient)
        return values, gradient

    return kernel_op, int(digest, 16)
