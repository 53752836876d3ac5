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
from pytensor.graph import graph_replace, vectorize_graph
from scipy import optimize

from bayesobs.ops import tape
from bayesobs.ops.jit import Floats
from bayesobs.ops.recording import Tape, Unrecordable, record

POINT = "point"
# Graphs that run a few times are not worth compiling, or even rewriting.
INTERPRETED = pytensor.compile.Mode(linker="py", optimizer="merge")


class Density:
    """Its log density and gradient, start points, mode, and the named variables at any point."""

    def __init__(self, model: pm.Model) -> None:
        self.model = model
        unconstrained = [_unconstrained(model, variable) for variable in model.free_RVs]
        self._draw = pm.compile([], unconstrained, mode=INTERPRETED, random_seed=0, on_unused_input="ignore")
        self._typical = [self._draw() for _ in range(41)]
        self.shapes = {v.name: np.shape(x) for v, x in zip(model.free_RVs, self._typical[0], strict=True)}
        self.size = sum(map(math.prod, self.shapes.values()))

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
    def hyperprior_draws(self) -> Floats:
        """A few points from the hyperpriors."""
        return np.array([np.concatenate([np.ravel(x) for x in draw]) for draw in self._typical])

    @cached_property
    def hyperprior_sample(self) -> xr.Dataset:
        """The named variables, in enough draws from the hyperpriors to measure their spread."""
        points = [np.concatenate([np.ravel(x) for x in self._draw()]) for _ in range(400)]
        return self.variables(np.array([points]))

    def start(self, rng: np.random.Generator) -> Floats:
        """A point near the middle of the hyperpriors. Their tails hold false modes, such as all trials lapsing."""
        low, middle, high = np.quantile(self.hyperprior_draws, [0.16, 0.5, 0.84], axis=0)
        return middle + 0.15 * (high - low) * rng.standard_normal(self.size)

    def mode(self, rng: np.random.Generator, starts: int = 3) -> Floats:
        """The highest point found from a few starts."""
        scale = np.subtract(*np.quantile(self.hyperprior_draws, [0.84, 0.16], axis=0)) / 2

        def cost(x: Floats) -> tuple[float, Floats]:
            logp, gradient = self(x * scale)
            return min(-logp, 1e100), -gradient * scale

        options = {"maxiter": 2000, "maxcor": 30, "ftol": 1e-10}
        found = [
            optimize.minimize(cost, self.start(rng) / scale, jac=True, method="L-BFGS-B", options=options)
            for _ in range(starts)
        ]
        return min(found, key=lambda attempt: attempt.fun).x * scale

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
