"""The coordinates in which a model of responses is sampled. `guide` and `total_noise` have the reasons."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from bayesobs.models.guide import Guide
from bayesobs.models.smooth_prior import NAME, SmoothPrior
from bayesobs.models.sources import Declaration
from bayesobs.models.total_noise import about_total


def guided(declared: Mapping[str, Declaration], table: pd.DataFrame) -> Mapping[str, Declaration]:
    """With a smooth prior and the noises guided by the table's responses, if it has any."""
    prior = declared.get(NAME)
    if not isinstance(prior, SmoothPrior) or "response" not in table:
        return declared
    sources = {name: declaration.source for name, declaration in declared.items()}
    others = {name: declaration for name, declaration in declared.items() if name != NAME}
    others |= about_total(declared, table, prior.lattice.mapping, prior.source.grid.locate(table))
    return {**others, NAME: replace(prior, guide=partial(Guide.of, prior.lattice, sources, table))}
