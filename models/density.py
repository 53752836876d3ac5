"""A PyMC model as a compiled function of one unconstrained vector."""

import ctypes
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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

from bayesobs.models.random_draws import INTERPRETED, draw
from bayesobs.ops import tape
from bayesobs.ops.jit import Floats, Ints
from bayesobs.ops.recording import Unrecordable, record

type Start = Callable[[np.random.Generator], Floats]

POINT = "point"
_THREADS = 4  # As many as the chains use.


class Density:
    """Its log density and gradient, start points, mode, and the named variables at any point."""

    def __init__(self, model: pm.Model, has_ridges: bool = False) -> None:
        self.model, self.has_ridges = model, has_ridges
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
            recorded = record(logp, dict(zip(self.model.value_vars, self.shapes.values(), strict=True)))
        except Unrecordable:  # An unusual hyperprior. PyTensor compiles anything, if slowly.
            with pm.Model(model=None) as flat:
                point = pm.Flat(POINT, shape=(self.size,))
                pm.Potential("logp", graph_replace(logp, self._values(point), strict=False))
            return replace(nutpie.compile_pymc_model(flat, var_names=[]), initial_point_func=_seeded(self.start))
        return nutpie_model(tape.log_density, tape.copy_point, *recorded, self.start, self.size, self.size)

    @cached_property
    def sampled(self) -> Any:
        """The nutpie model that chains run on."""
        return self.compiled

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

    def near(self, point: Floats, rng: np.random.Generator, sds: float) -> Floats:
        return point + sds * self.spread[1] * rng.standard_normal(self.size)

    @cached_property
    def centres(self) -> list[Floats]:
        """Where to start: the middle of the hyperpriors. Their tails hold false modes, such as all trials lapsing."""
        return [self.spread[0]]

    def start(self, rng: np.random.Generator) -> Floats:
        return self.near(self.centres[0], rng, 0.3)

    def covariance_root(self, *points: Floats, least: float = 0.5) -> Floats:
        """R such that R Rᵀ inverts the mean −∇² log density, kept to at `least` this share of the hyperprior's."""
        scale = self.spread[1]

        def curvature(point: Floats) -> Floats:
            gradient = self(point)[1]
            return np.array([gradient - self(point + step)[1] for step in np.diag(1e-4 * scale)]) * scale / 1e-4

        self.compiled  # noqa: B018  Once, not in each thread.
        with ThreadPoolExecutor(_THREADS) as pool:
            mean = sum(pool.map(curvature, points), np.zeros((1, 1))) / len(points)
        values, vectors = np.linalg.eigh((mean + mean.T) / 2)
        return scale[:, None] * vectors / np.sqrt(np.abs(values).clip(least)) @ vectors.T

    def climb(self, start: Floats, gradients: int, tolerance: float, across: Floats | None = None) -> Floats:
        """A point uphill, and near a mode if there are enough gradients. No step goes along `across`."""
        scale = self.spread[1]
        barred = np.zeros(self.size) if across is None else across / scale / np.linalg.norm(across / scale)

        def cost(z: Floats) -> tuple[float, Floats]:
            logp, gradient = self(start + scale * z)
            return min(-logp, 1e100), barred * (barred @ (gradient * scale)) - gradient * scale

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


def labelled(model: pm.Model, values: dict[str, Floats]) -> xr.Dataset:
    """Draws of shape (chains, draws, ...) with the model's dimensions, the results before the raw variables."""
    names = sorted(values, key=lambda name: name.endswith("_raw"))
    dims = {name: ("chain", "draw", *model.named_vars_to_dims.get(name, ())) for name in names}
    dataset = xr.Dataset({name: (dims[name], values[name]) for name in names})
    return dataset.assign_coords({d: np.array(model.coords.get(d, range(n))) for d, n in dataset.sizes.items()})


def _unconstrained(model: pm.Model, variable: Any) -> Any:
    transform = model.rvs_to_transforms[variable]
    return variable if transform is None else transform.forward(variable, *variable.owner.inputs)


def nutpie_model(
    log_density: Any, expand: Any, header: Ints, arrays: list[Any], start: Start, size: int, stored_size: int
) -> CompiledPyMCModel:
    """A model made of two callbacks, whose `header` points to `arrays`. Its draws have the one variable POINT."""
    return CompiledPyMCModel(
        compiled_logp_func=log_density,
        compiled_expand_func=expand,
        user_data=header,
        shared_data={"arrays": arrays},  # Keeps them alive.
        initial_point_func=_seeded(start),
        shape_info=([POINT], [slice(0, stored_size)], [(stored_size,)]),
        n_expanded=stored_size,
        _n_dim=size,
        _shapes={POINT: (stored_size,)},
        _coords={},
        dims={},
        shared_var_keys={},
        reparameterized_names=[],
        **dict.fromkeys(["logp_func", "expand_func"]),
    )


def _seeded(start: Start) -> Any:
    return lambda seed: start(np.random.default_rng(seed))
