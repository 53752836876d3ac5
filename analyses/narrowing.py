"""How far each parameter narrowed from its hyperprior, and what it trades off against."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesobs.analyses.scalars import Scalars, reported, stem
from bayesobs.models.columns import group_codes
from bayesobs.models.fitted import Fitted
from bayesobs.ops.jit import Floats

LEAST_NARROWING, LEAST_SHIFT = 0.25, 0.75
"""A parameter that falls short of both is left at its hyperprior."""
TRADE_OFF = 0.6
"""The least rank correlation that counts as one."""

_QUANTILES = (0.1, 0.5, 0.9)
_WIDTH_IN_SDS = 2 * stats.norm.ppf(_QUANTILES[-1])
_SAME_NOISE = {"noise_sd", "weber_fraction", "first_sd", "second_sd"}


def narrowing(result: xr.DataTree) -> pd.DataFrame:
    """A row for each parameter, or for its group value if it has one, indexed by names such as noise_sd[low].

    Columns:
        narrowing: 1 − the width of the posterior's central 80% over the hyperprior's. It is 0 if the data
            said nothing and 1 if they fixed the value. It is taken in the logarithm if that makes the
            hyperprior more symmetric.
        shift: How far the median moved, in SDs of the hyperprior.
        at_hyperprior: Whether it neither narrowed nor moved much.
        trades_off_with, correlation: The parameter that it is most tied to, if the tie is strong.
    """
    if not {"posterior", "prior"} <= set(Fitted(result).result.children):
        raise ValueError("This needs a posterior and its hyperpriors' draws, as `fit` and `identify` give.")
    after, before = (_scalars(Fitted(result, group)) for group in ("posterior", "prior"))
    ends = np.array([np.nanquantile(scalars.pooled, _QUANTILES, axis=0) for scalars in (after, before)])
    positive = (ends[:, 0] > 0).all(axis=0) & ~(before.pooled < 0).any(axis=0)
    # Not for a uniform hyperprior, whose logarithm has a long lower tail that any posterior keeps.
    low, middle, high = ends[1]
    positive &= middle < 0.5 * (np.sqrt(np.abs(low * high)) + 0.5 * (low + high))
    ends[:, :, positive] = np.log(ends[:, :, positive])
    width, was = ends[:, 2] - ends[:, 0]
    was = np.where(was > 0, was, np.nan)
    narrowed, shift = 1 - width / was, _WIDTH_IN_SDS * (ends[0, 1] - ends[1, 1]) / was
    table = after.labels[["parameter"]].assign(
        narrowing=narrowed, shift=shift, at_hyperprior=(narrowed < LEAST_NARROWING) & (np.abs(shift) < LEAST_SHIFT)
    )
    pairs = trade_offs(result)
    both = pd.concat([pairs, pairs.rename(columns={"one": "other", "other": "one"})], ignore_index=True)
    closest = both.sort_values("correlation", key=abs).groupby("one").last()
    return table.join(closest.rename(columns={"other": "trades_off_with"}))


def trade_offs(result: xr.DataTree, least: float = TRADE_OFF) -> pd.DataFrame:
    """The pairs `one` and `other` whose posterior rank `correlation` is `least` or more, strongest first."""
    fitted = Fitted(result)
    scalars = _scalars(fitted)
    stems = np.array([stem(fitted, name) for name in scalars.labels["parameter"]])
    # One noise in two units is no trade-off, and nor are two features of one curve.
    restated = np.isin(stems, list(_SAME_NOISE - set(fitted.sources)))
    family = np.where(np.char.startswith(stems, "prior_"), "prior", stems)
    family = np.array([name.replace("_tails", "_kurtosis") for name in family])
    usable = ~restated & (np.ptp(scalars.pooled, axis=0) > 0)
    subject = group_codes(scalars.labels, ["subject"])
    shared = scalars.labels.reindex(columns=["subject"])["subject"].isna().to_numpy()
    names = scalars.labels.index
    pairs: dict[tuple[str, str], float] = {}
    for code in np.unique(subject):
        among = np.flatnonzero(usable & (shared | (subject == code)))
        correlation = _rank_correlation(scalars.pooled[:, among])
        strong = np.triu((np.abs(correlation) >= least) & (family[among, None] != family[among]))
        pairs |= {(names[among[i]], names[among[j]]): correlation[i, j] for i, j in np.argwhere(strong)}
    table = pd.DataFrame([(*pair, r) for pair, r in pairs.items()], columns=["one", "other", "correlation"])
    table = table.astype({"one": str, "other": str, "correlation": float})
    return table.sort_values("correlation", key=abs, ascending=False, ignore_index=True)


def _scalars(fitted: Fitted) -> Scalars:
    names = reported(fitted, subjects=False)
    return Scalars.of(fitted, [name for name in names if not name.endswith(("_intercept", "_error"))])


def _rank_correlation(draws: Floats) -> Floats:
    ranks = stats.rankdata(draws, axis=0) - (len(draws) + 1) / 2
    ranks /= np.linalg.norm(ranks, axis=0)
    return ranks.T @ ranks
