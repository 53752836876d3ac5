"""Cell kernels in JAX, as callbacks with their own derivative, so that JAX samplers can run them."""

from typing import Any

import jax
import numpy as np
from pytensor.link.jax.dispatch import jax_funcify

from bayesobs.ops.kernel_op import KernelOp, run


def _float64(array: Any) -> Any:
    return np.ascontiguousarray(array).view(np.float64)[..., 0]


def _words(array: Any) -> Any:
    return array[..., None].view(np.uint32)


def _call(kernel: Any, *inputs: Any) -> Any:
    """`run`, traced. Numbers cross as pairs of 32-bit words, which JAX never rounds on any of its threads."""

    def callback(*words: Any) -> Any:
        return tuple(map(_words, run(kernel, *map(_float64, words))))

    rows, order = inputs[0], inputs[3]
    results = tuple(jax.ShapeDtypeStruct((*x.shape, 2), np.uint32) for x in (order, rows))
    words = (jax.lax.bitcast_convert_type(jax.numpy.asarray(x, np.float64), np.uint32) for x in inputs)
    returned = jax.pure_callback(callback, results, *words, vmap_method="sequential")
    return tuple(jax.lax.bitcast_convert_type(x, np.float64) for x in returned)


@jax_funcify.register(KernelOp)
def _jax_binding(op: KernelOp, **_: Any) -> Any:
    kernel = op.kernel

    @jax.custom_vjp
    def differentiable(*inputs: Any) -> Any:
        return _call(kernel, *inputs)

    def forward(*inputs: Any) -> Any:
        values, gradient = _call(kernel, *inputs)
        return (values, gradient), (inputs, gradient)

    def backward(saved: Any, cotangents: Any) -> Any:
        (*inputs, weights), gradient = saved
        wanted = cotangents[0]

        def afresh() -> Any:
            return _call(kernel, *inputs, wanted)[1]

        if weights.shape == (1,) and wanted.size:
            # A plain sum asks for a multiple of the gradient that came with the values.
            plain = (wanted == wanted[0]).all() & (weights[0] != 0.0)
            d_rows = jax.lax.cond(plain, lambda: gradient * (wanted[0] / weights[0]), afresh)
        else:
            d_rows = afresh()
        return d_rows, None, None, None, None, None

    differentiable.defvjp(forward, backward)

    def kernel_op(*inputs: Any) -> Any:
        if not jax.config.read("jax_enable_x64"):
            raise ValueError("bayesobs Ops need double precision: turn on JAX's jax_enable_x64.")
        return differentiable(*map(jax.numpy.asarray, inputs))

    return kernel_op
