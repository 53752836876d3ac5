"""A PyMC model as a compiled function of one unconstrained vector."""

import ctypes
import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from nutpie.compile_pymc import CompiledPyMCModel
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import ancestors, graph_replace, vectorize_graph
from pytensor.tensor.random.basic import NormalRV
from scipy import optimize

from bayesobs.models.hyperpriors import is_distribution
from bayesobs.ops import tape
from bayesobs.ops.jit import Floats
from bayesobs.ops.recording import Tape, Unrecordable, record

POINT = "point"
_SEARCHES, _RIVAL_MODE = 20, 6.0  # A mode that is lower than the best by more nats than this is left out.
# Graphs that run a few times are not worth compiling, or even rewriting.
INTERPRETED = pytensor.compile.Mode(linker="py", optimizer="merge")


class Density:
    """Its log density and gradient, start points, mode, and the named variables at any point.

    With `search`, chains start only at the best of many local modes.
    """

    def __init__(self, model: pm.Model, search: bool = False) -> None:
        self.model, self.search = model, search
        unconstrained = [_unconstrained(model, variable) for variable in model.free_RVs]
        drawn = draw(unconstrained, 400, seed=0)
        self.shapes = {v.name: values.shape[1:] for v, values in zip(model.free_RVs, drawn, strict=True)}
        self.hyperprior_draws = np.hstack([values.reshape(len(values), -1) for values in drawn])
        self.size = self.hyperprior_draws.shape[1]

    def _values(self, point: Any) -> dict[Any, Any]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()]).tolist()
        return {
            value: point[start:end].reshape(shape) if shape else point[start]
            for value, shape, start, end in zip(
                self.model.value_vars, self.shapes.values(), [0, *ends], ends, strict=False
            )
        }

    @cached_property
    def compiled(self) -> Any:
        """A nutpie model with the one variable POINT."""
        logp = self.model.logp()
        try:
            compiled = _played(
                record(logp, dict(zip(self.model.value_vars, self.shapes.values(), strict=True))), self.size
            )
        except Unrecordable:  # An unusual hyperprior. PyTensor compiles anything, if slowly.
            with pm.Model(model=None) as flat:
                point = pm.Flat(POINT, shape=(self.size,))
                pm.Potential("logp", graph_replace(logp, self._values(point), strict=False))
            compiled = nutpie.compile_pymc_model(flat, var_names=[])
        return replace(compiled, initial_point_func=lambda seed: self.start(np.random.default_rng(seed)))

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The log density and its gradient. Where either is not finite, the density is −∞."""
        compiled, gradient, logp = self.compiled, np.zeros(self.size), np.zeros(1)
        point = np.ascontiguousarray(point, dtype=float).reshape(self.size)
        pointers = (a.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for a in (point, gradient, logp))
        failed = compiled.compiled_logp_func.ctypes(self.size, *pointers, compiled.user_data.ctypes.data)
        return (-math.inf, np.zeros(self.size)) if failed else (float(logp[0]), gradient)

    @cached_property
    def spread(self) -> tuple[Floats, Floats]:
        """The rough centre and SD of the hyperprior on each coordinate."""
        low, middle, high = np.quantile(self.hyperprior_draws, [0.16, 0.5, 0.84], axis=0)
        return middle, (high - low) / 2

    def _near(self, point: Floats, rng: np.random.Generator, sds: float) -> Floats:
        return point + sds * self.spread[1] * rng.standard_normal(self.size)

    @cached_property
    def centres(self) -> list[Floats]:
        """Where to start, best first: the middle of the hyperpriors or, after a search, the modes that may matter.

        The hyperpriors' tails hold false modes, such as all trials lapsing.
        """
        if not self.search:
            return [self.spread[0]]
        rng = np.random.default_rng(0)
        found = [self.climb(self._near(self.spread[0], rng, 0.6), 120, 1e-6) for _ in range(_SEARCHES)]
        heights = np.array([self(point)[0] for point in found])
        return [found[i] for i in np.argsort(-heights) if heights[i] >= heights.max() - _RIVAL_MODE]

    def start(self, rng: np.random.Generator) -> Floats:
        if not self.search:
            return self._near(self.centres[0], rng, 0.3)
        return self._near(self.centres[rng.integers(len(self.centres))], rng, 0.03)

    def climb(self, start: Floats, gradients: int, tolerance: float) -> Floats:
        """A point uphill, and near a mode if there are enough gradients."""
        scale = self.spread[1]

        def cost(z: Floats) -> tuple[float, Floats]:
            logp, gradient = self(start + scale * z)
            return min(-logp, 1e100), -gradient * scale

        options = {"maxfun": gradients, "maxcor": 30, "ftol": tolerance}
        return start + scale * optimize.minimize(cost, 0 * start, jac=True, method="L-BFGS-B", options=options).x

    def mode(self, rng: np.random.Generator, starts: int = 3) -> Floats:
        """The highest point found from a few starts."""
        return max((self.climb(self.start(rng), 2000, 1e-10) for _ in range(starts)), key=lambda point: self(point)[0])

    @cached_property
    def _expand(self) -> Any:
        model, point, points = self.model, pt.vector(), pt.matrix()
        named = model.replace_rvs_by_values(model.free_RVs + model.deterministics)
        one = graph_replace(named, self._values(point), strict=False)
        return pytensor.function([points], vectorize_graph(one, {point: points}), mode=INTERPRETED)

    def variables(self, points: Floats) -> xr.Dataset:
        """The model's named variables at points of shape (chains, draws, size)."""
        flat = points.reshape(-1, self.size)
        step = max(1, 200_000 // self.size)
        chunks = [self._expand(flat[start : start + step]) for start in range(0, len(flat), step)]
        names = [variable.name for variable in self.model.free_RVs + self.model.deterministics]
        values = {name: np.concatenate([chunk[i] for chunk in chunks]) for i, name in enumerate(names)}
        return labelled(self.model, {n: v.reshape(*points.shape[:2], *v.shape[1:]) for n, v in values.items()})


def draw(variables: list[Any], count: int, seed: int) -> list[Floats]:
    """Joint draws of random tensors, along a new first axis. A batch costs about as much as one draw."""
    random = {v for v in ancestors(variables) if isinstance(v, pt.TensorVariable) and is_distribution(v)}
    roots = {v for v in random if random.isdisjoint(ancestors(v.owner.inputs))}
    # PyTensor cannot batch every distribution whose parameters are random.
    batch = min(count, 50) if all(isinstance(v.owner.op, NormalRV) for v in random - roots) else 1
    wider: Any = vectorize_graph(variables, {v: change_dist_size(v, (batch,), expand=True) for v in roots if batch > 1})
    batched = [new if new.ndim > v.ndim else pt.stack([new] * batch) for new, v in zip(wider, variables, strict=True)]
    sample = pm.compile([], batched, mode=INTERPRETED, random_seed=seed)
    return [np.concatenate(parts)[:count] for parts in zip(*(sample() for _ in range(0, count, batch)), strict=True)]


def labelled(model: pm.Model, values: dict[str, Floats]) -> xr.Dataset:
    """Draws of shape (chains, draws, ...) with the model's dimensions, the results before the raw variables."""
    names = sorted(values, key=lambda name: name.endswith("_raw"))
    dims = {name: ("chain", "draw", *model.named_vars_to_dims.get(name, ())) for name in names}
    dataset = xr.Dataset({name: (dims[name], values[name]) for name in names})
    return dataset.assign_coords({d: np.array(model.coords.get(d, range(n))) for d, n in dataset.sizes.items()})


def _unconstrained(model: pm.Model, variable: Any) -> Any:
    transform = model.rvs_to_transforms[variable]
    return variable if transform is None else transform.forward(variable, *variable.owner.inputs)


def _played(recorded: Tape, size: int) -> CompiledPyMCModel:
    return CompiledPyMCModel(
        compiled_logp_func=tape.log_density,
        compiled_expand_func=tape.copy_point,
        user_data=recorded.header,
        shared_data={"tape": recorded.arrays},  # Keeps them alive.
        shape_info=([POINT], [slice(0, size)], [(size,)]),
        n_expanded=size,
        _n_dim=size,
        _shapes={POINT: (size,)},
        _coords={},
        dims={},
        shared_var_keys={},
        reparameterized_names=[],
        **dict.fromkeys(["initial_point_func", "logp_func", "expand_func"]),
    )
