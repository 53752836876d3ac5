"""What a table's stimuli say about its design: their range, and whether its blocks share a distribution."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from bayesobs.models.columns import group_codes, group_name

_FALSE_ALARMS = 1e-4
_LEAST_EFFECT = 0.05  # Excess chi-square a trial; two blocks with no stimulus in common give 1.


def stimulus_range(values: ArrayLike) -> tuple[float, float]:
    """The least and greatest positive stimulus, without the very few that lie far from all the rest.

    A single value has no range, and gets one from half to twice itself.
    """
    stimuli = np.asarray(values, dtype=np.float64).ravel()
    stimuli = np.sort(stimuli[np.isfinite(stimuli) & (stimuli > 0)])
    if not stimuli.size:
        raise ValueError("There is no positive stimulus to take a range from.")
    if stimuli[0] == stimuli[-1]:
        return float(stimuli[0] / 2), float(stimuli[0] * 2)

    count = stimuli.size
    suspects = int(np.ceil(np.sqrt(count) / 8))  # At each end: 1 of 64, 4 of 1,000, 13 of 10,000.
    logs = np.log(stimuli)
    core = logs[suspects:-suspects]
    if count < 5 or core[0] == core[-1]:
        return float(stimuli[0]), float(stimuli[-1])

    # The fewer the trials, the wider the gaps that a clean design leaves. The constants are not round, so
    # that rounding cannot decide a geometric design differently in other units.
    widest_gap = min(max((core[-1] - core[0]) * max(0.251, 15.1 / count), 14.5 / max(count, 10)), 3.5)
    rarest_level = np.unique(core, return_counts=True)[1].min()

    def kept(outward: np.ndarray) -> int:
        gaps = np.abs(np.diff(outward))
        # Beside levels that are all repeated many times, a rare value is no level, however near it is.
        among_levels = rarest_level >= 15 * np.count_nonzero(outward != outward[0])
        return int(np.cumprod(gaps <= (0 if among_levels else widest_gap)).sum())

    low = suspects - kept(logs[suspects::-1])
    high = count - 1 - suspects + kept(logs[-suspects - 1 :])
    return float(stimuli[low]), float(stimuli[high])


def require_one_distribution(table: pd.DataFrame, stimulus_columns: Sequence[str]) -> None:
    """Refuse to give a subject one prior if their blocks clearly differ in stimulus distribution."""
    if "block" not in table:
        return
    subject, block = group_codes(table, ["subject"]), group_codes(table, ["subject", "block"])
    for column in [stimulus_columns] if isinstance(stimulus_columns, str) else stimulus_columns:
        statistic, freedom, trials = _block_chi_square(table[column].to_numpy(np.float64), subject, block)
        alone = _clearly_differ(statistic, freedom, trials, _FALSE_ALARMS / len(trials))
        # Many short sessions can show together what none shows alone.
        if alone.any() or _clearly_differ(statistic.sum(), freedom.sum(), trials.sum(), _FALSE_ALARMS):
            worst = np.argmax(alone if alone.any() else statistic - freedom)
            whose = group_name(table, ["subject"], int(np.argmax(subject == worst)))
            raise ValueError(
                f"The blocks{whose} clearly differ in their distribution of {column!r}, so the observer's "
                'prior may differ too. Pass prior_by="block" for a prior per block, or prior_by=[] for one '
                "prior regardless."
            )


def _clearly_differ(statistic: np.ndarray, freedom: np.ndarray, trials: np.ndarray, level: float) -> np.ndarray:
    significant = special.chdtrc(np.maximum(freedom, 1), statistic) < level
    return significant & (statistic - freedom > _LEAST_EFFECT * trials)


def _block_chi_square(
    stimuli: np.ndarray, subject: np.ndarray, block: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per subject: Pearson's statistic for blocks against stimulus bins, its degrees of freedom, and n."""
    most_bins = 6
    trials = np.bincount(subject)
    bins = np.clip(trials // 15, 2, most_bins)[subject]
    # Coarse values, so that a display's jitter about a level does not count as a difference.
    by_subject = pd.Series(np.log(stimuli) if (stimuli > 0).all() else stimuli).groupby(subject)
    spread = by_subject.transform("quantile", 0.95) - by_subject.transform("quantile", 0.05)
    coarse = ((by_subject.obj - by_subject.transform("median")) / spread.where(spread > 0, 1) * 15.1).round()
    quantile = (coarse.groupby(subject).rank().to_numpy() - 0.5) / trials[subject]

    observed = np.zeros((block.max() + 1, most_bins))
    np.add.at(observed, (block, (quantile * bins).astype(np.int64)), 1)
    owner = np.zeros(len(observed), dtype=np.int64)
    owner[block] = subject
    share = np.zeros((len(trials), most_bins))
    np.add.at(share, owner, observed / trials[owner, None])
    length = observed.sum(axis=1, keepdims=True)
    # The floor keeps one rare stimulus in a short block from passing for evidence.
    terms = (observed - length * share[owner]) ** 2 / (length * np.maximum(share[owner], 0.05))
    freedom = (np.bincount(owner) - 1) * (np.count_nonzero(share, axis=1) - 1)
    return np.bincount(owner, terms.sum(axis=1)), freedom, trials
