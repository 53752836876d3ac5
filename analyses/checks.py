"""One diagnosis of a fit, in plain words."""

import json
import textwrap
from dataclasses import dataclass

import xarray as xr

from bayesobs.analyses.narrowing import narrowing, trade_offs
from bayesobs.models.convergence import Convergence
from bayesobs.models.fitted import Fitted

_MOST_NAMED, _MOST_PAIRS, _WIDTH = 12, 6, 100


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What to know before trusting a fit. Print it to read it."""

    convergence: Convergence
    interrupted: bool
    at_hyperprior: tuple[str, ...]
    """The parameters about which the data said little."""
    trade_offs: tuple[tuple[str, str, float], ...]
    """Pairs of parameters that the data hardly tell apart, with their rank correlation, strongest first."""

    @property
    def converged(self) -> bool:
        return self.convergence.converged

    def __repr__(self) -> str:
        paragraphs = self._on_convergence(), self._on_hyperpriors(), self._on_trade_offs()
        return "\n".join(textwrap.fill(words, _WIDTH, subsequent_indent="  ") for words in paragraphs)

    def _on_convergence(self) -> str:
        found = self.convergence
        opening = "The run was interrupted. " * self.interrupted
        if self.converged:
            return (
                f"{opening}The chains converged: R-hat at most {found.r_hat:.3f}, at least {found.ess:.0f} "
                f"effective draws, {found.divergent:.1%} divergent."
            )
        cure = "more draws" if not found.mixed else "a higher target_accept"
        return (
            f"{opening}The chains did not converge: {'; '.join(found.problems())}. Do not rely on the "
            f"results. Fit again with {cure}, or fix the parameters that the data cannot measure."
        )

    def _on_hyperpriors(self) -> str:
        if not self.at_hyperprior:
            return "The data informed every parameter."
        return (
            f"The data left these near their hyperprior, so do not report them as measured: "
            f"{_some(list(self.at_hyperprior), _MOST_NAMED, ', ')}."
        )

    def _on_trade_offs(self) -> str:
        if not self.trade_offs:
            return "No two parameters trade off strongly."
        pairs = [f"{one} and {other} (r = {r:.2f})" for one, other, r in self.trade_offs]
        return f"These trade off, so the data hardly tell them apart: {_some(pairs, _MOST_PAIRS, '; ')}."


def diagnose(result: xr.DataTree) -> Diagnosis:
    """Check a fit's convergence, which parameters the data left at their hyperprior, and which trade off."""
    fitted = Fitted(result)
    if "sample_stats" not in result.children:
        raise ValueError("Only a sampled posterior can be diagnosed. Pass what `fit` or `identify` returned.")
    table = narrowing(result)
    return Diagnosis(
        Convergence.of(fitted.draws, result["sample_stats"].to_dataset()["diverging"]),
        bool(json.loads(result.attrs["inference"]).get("interrupted")),
        tuple(table.index[table["at_hyperprior"]]),
        tuple(trade_offs(result).itertuples(index=False, name=None)),
    )


def _some(items: list[str], most: int, separator: str) -> str:
    return separator.join(items[:most]) + (f"{separator}and {len(items) - most} more" if len(items) > most else "")
