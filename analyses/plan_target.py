"""What an experiment is to measure, and one number for how well a posterior measures it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from bayesobs.analyses.scalars import element_labels
from bayesobs.models import results
from bayesobs.models.declare import check_names
from bayesobs.models.design import Design
from bayesobs.ops.jit import Floats

ERROR = "reconstruction_error"
# The labels that a plan gives its conditions when it adds noisier copies of some.
BASE, ADDED_NOISE, NO_NOISE = "base_condition", "added_noise", "none"


def named_draws(design: Design, points: Floats) -> xr.Dataset:
    """What `identify` reports for each draw, at points of the design's density: (chains, draws, size)."""
    draws = results.with_derived(design, design.density.variables(points))
    if "prior_weights" in draws:
        draws[ERROR] = design.reconstruction_error(draws)
    return draws[[name for name in draws if not str(name).endswith("_raw")]]


def width(values: Floats) -> Floats:
    """Half the central 68% of the draws along the first axis: a normal's SD, but steady under long tails."""
    return np.subtract(*np.quantile(values, [0.8413, 0.1587], axis=0)) / 2


class Part(NamedTuple):
    label: str
    variable: str
    levels: dict[str, Any]

    def select(self, array: xr.DataArray) -> xr.DataArray:
        """From a variable of the design that was given, or of one planned from it."""
        if BASE in array.dims and BASE not in self.levels:
            array = array.rename({BASE: "condition"})
        levels = {ADDED_NOISE: NO_NOISE} | self.levels
        return array.sel({dim: level for dim, level in levels.items() if dim in array.dims})


@dataclass(frozen=True)
class Target:
    """Some scalars. A prior counts by its median reconstruction error, and a parameter by its `width`."""

    parts: tuple[Part, ...]

    @classmethod
    def of(cls, design: Design, names: str | Sequence[str] | None, draws: xr.Dataset | None = None) -> Self:
        """From names such as "prior", "prior[Short]" or "noise_sd". None is the prior, or else everything."""
        if not isinstance(design, Design):
            raise ValueError(f"This needs a Design, not {type(design).__name__}.")
        if draws is None:
            draws = named_draws(design, design.density.hyperprior_draws[None, :2])
        every = list(_parts(draws))
        if names is None:
            names = ["prior"] if ERROR in draws else [name for name in draws if name in design.sources]
        names = [names] if isinstance(names, str) else names
        if not isinstance(names, Sequence) or not names or not all(isinstance(n, str) for n in names):
            raise ValueError(f"target must be a name, such as 'prior' or 'noise_sd', or a list; not {names!r}.")
        names = [name.replace(ERROR, "prior", name.startswith(ERROR)) for name in names]
        stems = [part.label.partition("[")[0] for part in every]
        check_names(names, dict.fromkeys([*stems, *(part.label for part in every)]), "free target")
        return cls(tuple(p for p, stem in zip(every, stems, strict=True) if {stem, p.label} & set(names)))

    def precision(self, draws: xr.Dataset) -> float:
        """The geometric mean over the parts. Less is better."""
        logs = []
        for part in self.parts:
            values = part.select(draws[part.variable]).values
            values = values.reshape(-1, int(np.prod(values.shape[2:])))
            logs.append(np.log(np.median(values, axis=0) if part.variable == ERROR else width(values)).mean())
        return float(np.exp(np.mean(logs)))

    def __str__(self) -> str:
        if len(self.parts) > 1:
            return f"geometric mean precision of {', '.join(part.label for part in self.parts)}"
        (part,) = self.parts
        return f"{'reconstruction error' if part.variable == ERROR else 'posterior SD'} of {part.label}"


def _parts(draws: xr.Dataset) -> Iterator[Part]:
    for name, array in draws.items():
        if "component" not in array.dims:
            dims, labels = array.dims[2:], element_labels(array.rename("prior" if name == ERROR else name))
            for label, index in zip(labels, np.ndindex(array.shape[2:]), strict=True):
                levels = {str(dim): array[dim].values.tolist()[i] for dim, i in zip(dims, index, strict=True)}
                yield Part(label, str(name), levels)
