"""A simulated timing experiment, to try the library on."""

import numpy as np
import pandas as pd

from bayesobs.models.components import LatticePrior, Mapping, ReportNoise, Shape
from bayesobs.models.observer import Observer
from bayesobs.models.requirements import require_count

BLOCKS = {"short": (0.45, 0.825), "long": (0.75, 1.125)}
"""The range of each block's intervals, in seconds."""
WEBER_FRACTION, REPORT_WEBER, LAPSE = 0.15, 0.06, 0.01

_LEVELS = 6


def example_observer(block: str = "short", weber_fraction: float = WEBER_FRACTION) -> Observer:
    """The observer behind `example_trials`, who has learnt the intervals of a "short" or a "long" block."""
    if block not in BLOCKS:
        raise ValueError(f"block must be 'short' or 'long', not {block!r}.")
    mapping = Mapping((BLOCKS["short"][0], BLOCKS["long"][1]))
    return Observer(
        mapping,
        noise=Shape.from_weber(weber_fraction, mapping),
        prior=LatticePrior.uniform(BLOCKS[block], mapping),
        report=ReportNoise(sd=0.02, weber=REPORT_WEBER),
        lapse=LAPSE,
    )


def example_trials(seed: int | None = 1, *, repeats: int = 50, weber_fraction: float = WEBER_FRACTION) -> pd.DataFrame:
    """One subject reproduces six intervals, each `repeats` times, in a "short" and in a "long" block."""
    require_count("repeats", repeats, 1, 100_000)
    rng, blocks = np.random.default_rng(seed), []
    for block, span in BLOCKS.items():
        stimuli = rng.permutation(np.repeat(np.linspace(*span, _LEVELS).round(3), repeats))
        blocks.append(example_observer(block, weber_fraction).simulate(stimuli, seed=rng).assign(block=block))
    return pd.concat(blocks, ignore_index=True)[["block", "trial", "stimulus", "response"]]


def true_values() -> dict[str, float]:
    """What a fit of `example_trials` should find, under the names that `summary` gives."""
    values = {"weber_fraction": WEBER_FRACTION, "report_weber": REPORT_WEBER}
    for block in BLOCKS:
        observer = example_observer(block)
        assert observer.prior is not None
        values[f"prior_mean[{block}]"], values[f"prior_sd[{block}]"], *_ = observer.prior.moments(observer.mapping)
    return values
