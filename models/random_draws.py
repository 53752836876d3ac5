"""Draws from a PyMC model's hyperpriors, with nothing compiled."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import ancestors, vectorize_graph
from pytensor.tensor.random.basic import NormalRV

from bayesobs.models.hyperpriors import is_distribution
from bayesobs.ops.jit import Floats

# Graphs that run a few times are not worth compiling, or even rewriting.
INTERPRETED = pytensor.compile.Mode(linker="py", optimizer="merge")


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
