"""Rough draws from a density in about a thousand gradients.

A Gaussian at the mode misjudges a prior's log weights badly, and a variational Gaussian is too narrow along
curved ridges. So they serve only to find a start and a metric for one short run of Hamiltonian Monte Carlo.
"""

from collections.abc import Callable

import numpy as np

from bayesobs.models.density import Density
from bayesobs.ops.jit import Floats

type LogDensity = Callable[[Floats], tuple[float, Floats]]

_MODE_GRADIENTS, _ROUNDS, _TRAJECTORIES, _STEPS = 100, 2, 24, 28
_MOST_DRAWS = 200


def climb(density: Density, gradients: int, tolerance: float = 1e-6) -> Floats:
    """A point near the mode, from the middle of the hyperpriors."""
    found = density.climb(density.centres[0], gradients, tolerance)
    if not np.isfinite(density(found)[0]):
        raise ValueError("The design cannot be evaluated in the middle of its hyperpriors.")
    return found


def quick_draws(density: Density, rng: np.random.Generator, effort: float = 1.0) -> Floats:
    """Points, one in each row. `effort` multiplies the length of the run."""
    centre = climb(density, round(_MODE_GRADIENTS * effort))
    root = density.covariance_root(centre)
    for _ in range(_ROUNDS):
        centre, root = _refit(density, centre, root, rng)

    def whitened(z: Floats) -> tuple[float, Floats]:
        logp, gradient = density(centre + root @ z)
        return logp, gradient @ root

    draws = _hamiltonian(whitened, density.size, round(_TRAJECTORIES * effort), rng)
    return centre + draws[np.linspace(len(draws) // 6, len(draws) - 1, _MOST_DRAWS).astype(int)] @ root.T


def _refit(density: Density, centre: Floats, root: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Half a step towards the Gaussian whose precision is the mean curvature under itself."""
    size = len(centre)
    offsets = np.linalg.qr(rng.standard_normal((size, size)))[0] * np.sqrt(size)
    ahead, behind = (np.array([density(x)[1] for x in centre + s * offsets @ root.T]) @ root for s in (1, -1))
    slopes = offsets.T @ (behind - ahead) / (2 * size)
    values, vectors = np.linalg.eigh((slopes + slopes.T) / 2)
    values = np.clip(np.abs(values), 0.25, 1e3)
    step = vectors @ ((ahead + behind).mean(axis=0) / 2 @ vectors / np.maximum(values, 1.0))
    moved = centre + 0.5 * root @ step
    return moved if np.isfinite(density(moved)[0]) else centre, root @ vectors / values**0.25


def _hamiltonian(density: LogDensity, size: int, trajectories: int, rng: np.random.Generator) -> Floats:
    """Every step of a trajectory is a proposal from its start, and so gives a draw."""
    start, length, draws = (np.zeros(size), *density(np.zeros(size))), 0.3, []
    for done in range(trajectories):
        (point, logp, gradient), momentum = start, rng.standard_normal(size)
        step, energy, chances = length * rng.uniform(0.7, 1.3), momentum @ momentum / 2 - logp, []
        reached = start
        for threshold in rng.random(_STEPS):
            momentum = momentum + step / 2 * gradient
            point = point + step * momentum
            logp, gradient = density(point)
            momentum = momentum + step / 2 * gradient
            error = momentum @ momentum / 2 - logp - energy
            chances.append(np.exp(-np.maximum(error, 0.0)))
            reached = (point, logp, gradient) if threshold < chances[-1] else start
            draws.append(reached[0])
            if error > 20.0:
                break
        draws += [start[0]] * (_STEPS - len(chances))
        start, length = reached, length * np.exp((sum(chances) / _STEPS - 0.7) / np.sqrt(done + 2))
    return np.array(draws)
