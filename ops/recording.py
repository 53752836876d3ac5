"""Recording a PyTensor log density on a tape.

A tensor that depends on the point is held as an array of memory addresses. Indexing, joining and
reshaping then happen once, here, on the addresses, and cost nothing when the tape is played.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, clone_replace
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import Elemwise

from bayesobs.ops import tape
from bayesobs.ops.jit import Ints
from bayesobs.ops.kernel_op import KernelOp, address_of

_UNARY = {
    name.capitalize(): getattr(tape, name)
    for name in ("EXP", "LOG", "EXPM1", "SQRT", "ABS", "ERF", "ERFC", "SIN", "COS")
}
_UNARY |= {"Log1p": tape.LOG1P, "Sigmoid": tape.SIGMOID, "Softplus": tape.SOFTPLUS}
_BINARY = {"Add": tape.ADD, "Mul": tape.MUL, "Sub": tape.SUB, "TrueDiv": tape.DIV, "Pow": tape.POW}
_BINARY |= {"LT": tape.LESS, "LE": tape.NOT_MORE, "EQ": tape.EQUAL, "AND": tape.MUL, "OR": tape.LARGER}
_BINARY |= {"Maximum": tape.LARGER, "ScalarMaximum": tape.LARGER}
_MIRRORED = {"GT": tape.LESS, "GE": tape.NOT_MORE}
_REDUCTIONS = {"Sum": tape.ADD, "Max": tape.LARGER, "All": tape.MUL, "Any": tape.LARGER}
_MOVES = {"DimShuffle", "Reshape", "Subtensor", "AdvancedSubtensor", "Join", "MakeVector", "Alloc", "SpecifyShape"}
_INCREMENTS = {"IncSubtensor", "AdvancedIncSubtensor"}


class Unrecordable(Exception):
    """The graph has an operation that tapes lack."""


@dataclass(frozen=True, eq=False)
class Live:
    """The addresses of a tensor's elements. Constants count down from −1."""

    at: Ints


class Tape(NamedTuple):
    header: Ints
    arrays: list[Any]
    """What the header points to."""


def record(logp: Any, inputs: Mapping[Any, tuple[int, ...]]) -> Tape:
    """The tape of a scalar, as a function of `inputs` with these shapes, flattened and joined in order."""
    recorder = _Recorder(inputs)
    terms = [recorder.addresses(recorder.value(term)).ravel() for term in recorder.terms(logp)]
    return recorder.finish(recorder.reduce(tape.ADD, np.concatenate([recorder.addresses(np.zeros(1)), *terms])))


def _name(node: Any) -> str:
    return type(node.op.scalar_op if isinstance(node.op, Elemwise) else node.op).__name__


def _perform(node: Any, inputs: list[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    with np.errstate(all="ignore"):
        node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


class _Recorder:
    def __init__(self, inputs: Mapping[Any, tuple[int, ...]]) -> None:
        self.known: dict[Any, Any] = {}
        self.constants: dict[float, int] = {}
        self.steps: list[Ints] = []
        self.emitted: dict[Any, Live] = {}
        self.calls: list[tuple[Any, ...]] = []
        self.next = 0
        for variable, shape in inputs.items():
            self.known[variable] = self._allocate(shape)
        self.first_step = self.next

    def _allocate(self, shape: tuple[int, ...]) -> Live:
        start, self.next = self.next, self.next + int(np.prod(shape))
        return Live(np.arange(start, self.next).reshape(shape))

    def addresses(self, value: Any) -> Ints:
        if isinstance(value, Live):
            return value.at
        distinct, index = np.unique(np.asarray(value, dtype=float), return_inverse=True)
        places = [self.constants.setdefault(number, -1 - len(self.constants)) for number in distinct.tolist()]
        return np.array(places, dtype=np.int64)[index].reshape(np.shape(value))

    def emit(self, code: int, x: Any, y: Any = 0.0) -> Live:
        first, second = np.broadcast_arrays(self.addresses(x), self.addresses(y))
        steps = np.column_stack([np.full(first.size, code), first.ravel(), second.ravel()])
        # PyMC copies a subgraph for each variable that depends on it. A kernel's outputs are never copies.
        key = (first.shape, steps.tobytes())
        if code == tape.SKIP or key not in self.emitted:
            self.steps.append(steps)
            self.emitted[key] = self._allocate(first.shape)
        return self.emitted[key]

    def reduce(self, code: int, at: Ints) -> Ints:
        """Over the last axis, by halves."""
        while at.shape[-1] > 1:
            half = at.shape[-1] // 2
            merged = self.emit(code, Live(at[..., :half]), Live(at[..., half : 2 * half]))
            at = np.concatenate([merged.at, at[..., 2 * half :]], axis=-1)
        return at[..., 0]

    def terms(self, variable: Any) -> Iterator[Any]:
        """Tensors whose elements add up to the variable's. A kernel among them needs just one call, not two."""
        node = variable.owner
        if node is not None and isinstance(node.op, KernelOp):
            self._call(node, summed=True)
        elif node is not None and _name(node) in ("Sum", "DimShuffle", "SpecifyShape"):
            yield from self.terms(node.inputs[0])
        elif node is not None and (_name(node) == "MakeVector" or (_name(node) == "Add" and not variable.ndim)):
            for part in node.inputs:
                yield from self.terms(part)
        else:
            yield variable

    def value(self, variable: Any) -> Any:
        """A `Live`, or the value itself if it does not depend on the point."""
        if variable not in self.known:
            if isinstance(variable, Constant):
                return variable.data
            if isinstance(variable, SharedVariable):
                return variable.get_value()
            self.known.update(zip(variable.owner.outputs, self._outputs(variable.owner), strict=False))
        return self.known[variable]

    def _outputs(self, node: Any) -> list[Any]:
        op, name = node.op, _name(node)
        if isinstance(op, OpFromGraph):
            inner = clone_replace(op.inner_outputs, dict(zip(op.inner_inputs, node.inputs, strict=True)))
            return [self.value(output) for output in inner]
        if isinstance(op, CheckAndRaise):  # Outside a distribution's domain, its formula is not finite anyway.
            return [self.value(node.inputs[0])]
        inputs = [self.value(variable) for variable in node.inputs]
        if not any(isinstance(value, Live) for value in inputs):
            return _perform(node, inputs)
        if name == "ViewOp":  # A named Deterministic.
            return inputs
        if name in ("Shape", "Shape_i"):
            return _perform(node, [inputs[0].at])
        if isinstance(op, KernelOp):
            return [self._call(node, summed=False)]
        if isinstance(op, Elemwise):
            return [self._elementwise(name, *inputs)]
        if name in _REDUCTIONS:
            at = inputs[0].at
            axes = list(range(at.ndim) if op.axis is None else op.axis)
            at = np.moveaxis(at, axes, range(-len(axes), 0))
            return [Live(self.reduce(_REDUCTIONS[name], at.reshape(*at.shape[: at.ndim - len(axes)], -1)))]
        if name in _INCREMENTS and not op.set_instead_of_inc:
            return [self._increment(node, *inputs)]
        if name in _MOVES | _INCREMENTS:
            moved = [
                self.addresses(value).astype(variable.dtype) if _is_float(variable) else value
                for variable, value in zip(node.inputs, inputs, strict=True)
            ]
            if _is_float(node.outputs[0]) and not any(isinstance(value, Live) for value in moved):
                return [Live(np.asarray(_perform(node, moved)[0]).astype(np.int64))]
            if name == "DimShuffle":  # Of a condition.
                return [Live(np.asarray(_perform(node, [inputs[0].at])[0]))]
        raise Unrecordable(name)

    def _elementwise(self, name: str, x: Any, *others: Any) -> Any:
        emit = self.emit
        if name in _UNARY:
            return emit(_UNARY[name], x)
        if name == "Sqr" or (name == "Pow" and not isinstance(others[0], Live) and np.all(others[0] == 2)):
            return emit(tape.MUL, x, x)
        if name in _BINARY:
            return reduce(lambda a, b: emit(_BINARY[name], a, b), others, x)
        if name in _MIRRORED:
            return emit(_MIRRORED[name], others[0], x)
        if name == "Neg":
            return emit(tape.SUB, 0.0, x)
        if name == "Reciprocal":
            return emit(tape.DIV, 1.0, x)
        if name == "Invert":
            return emit(tape.EQUAL, x, 0.0)
        if name in ("IsNan", "NEQ"):
            return emit(tape.EQUAL, emit(tape.EQUAL, x, *others or [x]), 0.0)
        if name == "IsInf":
            return emit(tape.EQUAL, emit(tape.ABS, x), np.inf)
        if name in ("Cast", "Identity"):
            return x
        if name == "Second":
            shape = np.broadcast_shapes(*(np.shape(v.at if isinstance(v, Live) else v) for v in (x, *others)))
            kept = others[0]
            return Live(np.broadcast_to(kept.at, shape)) if isinstance(kept, Live) else np.broadcast_to(kept, shape)
        if name == "Switch" and not isinstance(x, Live):
            return Live(np.where(x, *map(self.addresses, others)))
        if name == "Switch":
            return emit(tape.ADD, emit(tape.KEEP, others[0], x), emit(tape.KEEP, others[1], emit(tape.EQUAL, x, 0.0)))
        raise Unrecordable(name)

    def _increment(self, node: Any, target: Any, amounts: Any, *indices: Any) -> Live:
        at, amounts = self.addresses(target), self.addresses(amounts)
        if amounts.ndim != 1 or at.ndim != 1 or len(indices) != 1 or np.shape(indices[0]) != amounts.shape:
            raise Unrecordable(_name(node))
        order = np.argsort(indices[0], kind="stable")
        groups = np.split(amounts[order], np.cumsum(np.bincount(indices[0], minlength=len(at)))[:-1])
        sums = [self.reduce(tape.ADD, np.append(group, old)) for group, old in zip(groups, at, strict=True)]
        return Live(np.array(sums))

    def _call(self, node: Any, summed: bool) -> Live:
        rows, *given = (self.value(variable) for variable in node.inputs[:5])
        if any(isinstance(value, Live) for value in given):
            raise Unrecordable("a kernel whose data are parameters")
        self.calls.append((self.next - self.first_step, node.op.kernel, summed, self.addresses(rows), *given))
        return self.emit(tape.SKIP, np.zeros(0 if summed else len(given[2])))

    def finish(self, total: Ints) -> Tape:
        offset = len(self.constants)
        constants = np.array(list(self.constants)[::-1])
        steps = (np.concatenate(self.steps) + np.array([0, offset, offset])).astype(np.int32)
        arrays, calls = [constants, steps], np.empty((len(self.calls), tape.CALL_FIELDS), dtype=np.int64)

        def kept(array: Any, dtype: type) -> int:
            arrays.append(np.ascontiguousarray(array, dtype=dtype))
            return arrays[-1].ctypes.data

        for call, (at, kernel, summed, rows, settings, data, order, starts) in zip(calls, self.calls, strict=True):
            if data.shape[1] != len(order) or len(starts) != len(rows) + 1:
                raise ValueError("The trials no longer match the cells that they were grouped into.")
            call[:] = (
                *(at, address_of(kernel), summed, kept(rows + offset, np.int64), *rows.shape),
                *(kept(settings, np.float64), len(settings), kept(data, np.float64), *data.shape),
                *(kept(order, np.int64), kept(starts, np.int64)),
            )
        header = [constants.ctypes.data, offset, steps.ctypes.data, len(steps), kept(calls, np.int64), len(calls)]
        return Tape(np.array([*header, int(total) + offset], dtype=np.int64), arrays)


def _is_float(variable: Any) -> bool:
    return getattr(variable.type, "dtype", "") == "float64"
