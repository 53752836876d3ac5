"""Declaring a model's lattice priors from its `prior_*` arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import formulae
import numpy as np

from bayesobs.models.components import LatticePrior, Mapping
from bayesobs.models.declare import Declarer
from bayesobs.models.factors import Grid, columns_of
from bayesobs.models.lattice import Lattice, prior_levels
from bayesobs.models.parameters import Param
from bayesobs.models.smooth_prior import NAME, declare_weights
from bayesobs.models.sources import Declaration
from bayesobs.ops.jit import Floats


def declare_priors(
    declarer: Declarer,
    stimuli: Sequence[str],
    mapping: Mapping,
    noise_sd: float,
    information: Callable[[Floats], Floats],
    resolution: float,
    *,
    prior_by: Any = None,
    prior_weights: Any = None,
    prior_components: int | None = None,
    prior_margin: float | None = None,
) -> list[Declaration]:
    """The lattices' extents and weights.

    `mapping` and `noise_sd` are rough guesses. `information` is what a trial tells of the prior's precision,
    given the ratio of the noise's variance to the stimuli's. `resolution` is as in `Lattice.covering`.
    """
    table = declarer.table
    if isinstance(prior_weights, LatticePrior):
        lattice = Lattice(Grid(), [prior_weights], mapping)
        return [*lattice.extent(), declare_weights(declarer, lattice, prior_weights.weights, 0.0)]
    if more := _columns_named(prior_weights):
        prior_by = [*columns_of(table, [] if prior_by is None else prior_by, "prior_by"), *more]
    levels = prior_levels(table, prior_by, stimuli)
    if isinstance(prior_weights, list | tuple | np.ndarray) and np.ndim(prior_weights):
        prior_components = prior_components or np.shape(prior_weights)[-1]
    values = np.concatenate([table[column].to_numpy() for column in stimuli])
    level = np.tile(levels.locate(table), len(stimuli))
    lattice = Lattice.covering(values, level, levels, mapping, noise_sd, resolution, prior_components, prior_margin)
    ratio = 12.0 * (noise_sd / lattice.widths()) ** 2
    return [*lattice.extent(), declare_weights(declarer, lattice, prior_weights, information(ratio))]


def _columns_named(spec: Any) -> list[str]:
    """The columns of a formula for the weights. A prior is a whole curve, so each of their levels gets its own."""
    param = Param(spec) if isinstance(spec, str) and spec != "free" else spec
    if not isinstance(param, Param):
        return []
    columns = [param.by] if isinstance(param.by, str) else list(param.by)
    if param.formula is None:
        return columns
    try:
        description = formulae.model_description(param.formula)
    except Exception as error:  # formulae raises many types.
        raise ValueError(f"The formula of {NAME}, {param.formula!r}, cannot be read: {error}") from None
    if any(term.name.casefold() != "1|subject" for term in description.group_terms):
        raise ValueError(f"The only group term that {NAME} takes is (1 | subject), not {param.formula!r}.")
    return columns + sorted({word for term in description.common_terms for word in term.var_names})
