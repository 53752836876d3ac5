"""Designs side by side: their errors, and how likely each is to have the least."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.analyses.design_report import ERROR, beside_reference, identified
from bayesobs.analyses.intervals import PROBABILITY, interval
from bayesobs.analyses.scalars import Scalars
from bayesobs.models.columns import listing
from bayesobs.models.declare import check_names
from bayesobs.ops.jit import Floats


class Target(NamedTuple):
    """Something that a design is to recover, and each draw's error in it."""

    names: tuple[str, ...]
    errors: Floats
    truth: tuple[float, ...] = ()

    def is_like(self, other: Target) -> bool:
        return bool(set(self.names) & set(other.names)) or np.allclose(self.truth, other.truth, 1e-6, 0.0)


def compare_designs(
    results: Mapping[str, xr.DataTree],
    *,
    prior: str | None = None,
    parameter: str | None = None,
    probability: float = PROBABILITY,
) -> pd.DataFrame:
    """Rank results of `identify`, by name, from the highest `primacy` to the lowest.

    A design's primacy is the probability that its draw has the least error, if each design gives one.
    `error` is the median, between `lower` and `upper`, and `target` says what it is the error of.

    Args:
        prior: The condition whose prior counts. By default, errors are averaged over the priors that
            all the designs have or, if there is none, over each design's own.
        parameter: Rank by the absolute error of this parameter instead.
    """
    targets = design_errors(results, prior=prior, parameter=parameter)
    errors = [target.errors for target in targets.values()]
    lower, median, upper = np.transpose([interval(each, probability) for each in errors])
    columns = {"primacy": primacy(errors), "error": median, "lower": lower, "upper": upper}
    table = pd.DataFrame(columns, pd.Index(list(targets), name="design"))
    table["trials"] = [round(result.attrs.get("trials", 0)) for result in results.values()]
    table["target"] = [", ".join(target.names) for target in targets.values()]
    return table.sort_values(["primacy", "error"], ascending=[False, True], kind="stable")


def primacy(errors: Sequence[Floats]) -> Floats:
    """What a bootstrap over draws converges to, computed exactly. Ties are shared."""
    ordered = [np.sort(each) for each in errors]

    def share_above(draws: Floats, values: Floats) -> Floats:
        return 1.0 - (draws.searchsorted(values, "left") + draws.searchsorted(values, "right")) / (2 * len(draws))

    wins = [
        np.prod([share_above(other, own) for other in ordered if other is not own], axis=0).mean() for own in ordered
    ]
    return np.array(wins) / sum(wins)


def design_errors(
    results: Mapping[str, xr.DataTree], *, prior: str | None = None, parameter: str | None = None
) -> dict[str, Target]:
    """Each design's errors, as `compare_designs` takes them."""
    if not isinstance(results, Mapping) or isinstance(results, xr.DataTree) or not results:
        raise ValueError("results must be a dict of what `identify` returned, by each design's name.")
    if prior is not None and parameter is not None:
        raise ValueError("Rank by a prior or by a parameter, not by both.")
    found = {}
    for name, result in results.items():
        try:
            found[name] = prior_targets(result, prior) if parameter is None else [_parameter(result, parameter)]
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None

    def in_all(target: Target) -> bool:
        return all(any(map(target.is_like, others)) for others in found.values())

    common = {name: list(filter(in_all, own)) for name, own in found.items()}
    return {
        name: Target(tuple(n for t in own for n in t.names), np.mean([t.errors for t in own], axis=0))
        for name, own in (common if all(common.values()) else found).items()
    }


def prior_targets(result: xr.DataTree, prior: str | None = None) -> list[Target]:
    """A result's priors, or the one of this name. One that conditions share goes by each of their names."""
    fitted = identified(result)
    if ERROR not in fitted.draws:
        raise ValueError("It infers no lattice prior. Name a `parameter` to rank the designs by.")
    errors, reference = fitted.draws[ERROR], result["reference"]
    scalars = Scalars.of(fitted, [ERROR])
    names = [(label[len(ERROR) + 1 : -1],) for label in scalars.labels.index]
    if errors.ndim == 2:
        names = [tuple(fitted.table["block"].unique())]
    moments = [reference[name].broadcast_like(errors[0, 0]).values.ravel() for name in ("prior_mean", "prior_sd")]
    targets = list(map(Target, names, scalars.pooled.T, zip(*moments, strict=True), strict=True))
    chosen = [target for target in targets if prior is None or str(prior) in target.names]
    if not chosen:
        raise ValueError(f"It has no prior {prior!r}. It has: {listing([n for own in names for n in own])}.")
    return chosen


def _parameter(result: xr.DataTree, name: str) -> Target:
    fitted = identified(result)
    check_names([name], [str(n) for n in fitted.draws if n in result["reference"]], "free parameter")
    drawn, true = beside_reference(fitted, [name])
    return Target((name,), np.abs(drawn.pooled - true).mean(axis=1))
