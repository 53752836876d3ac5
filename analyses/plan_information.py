"""A design's precision as a cheap, smooth function of its trial counts.

About one observer, the posterior's precision matrix is the hyperprior's plus each kind of trial's Fisher
information times its count, and the target is linear. The logarithm of the result is averaged over observers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import pandas as pd
from scipy import special

from bayesobs.analyses.plan_target import ERROR, Target
from bayesobs.models import results
from bayesobs.models.design import Design
from bayesobs.models.design_condition import Condition, response_window
from bayesobs.models.design_grid import response_grid
from bayesobs.models.fitted import Fitted
from bayesobs.models.task_space import prior_density
from bayesobs.ops.jit import Floats

_STEP = 0.005  # Of central differences, in SDs of the hyperprior.
_STAND_INS = 40  # The most rows that represent a whole condition.
_UPDATES = 300


@dataclass(frozen=True, eq=False)
class Information:
    """Each matrix is square in the coordinates of the design's density, and has a first axis of observers."""

    hyperprior: Floats
    per_trial: Floats
    """A matrix for each kind of trial."""
    forms: Floats
    """For each part of the target, the quadratic form whose mean is its variance or its error."""
    powers: Floats
    """½ for a variance, and 1 for an error."""

    @classmethod
    def of(cls, design: Design, points: Floats, target: Target, *, by_row: bool) -> Self:
        """The kinds of trial are the rows of the design's table or, if not `by_row`, its conditions."""
        middle, scale = design.density.spread
        steps = _STEP * np.diag(scale)
        around = points[:, None] + np.concatenate([steps, -steps])
        draws = results.with_derived(design, design.density.variables(around))

        def slopes(values: Floats) -> Floats:
            ahead, behind = np.split(values.reshape(*around.shape[:2], -1), 2, axis=1)
            return (ahead - behind) / (2 * _STEP * scale[:, None])

        fitted = Fitted(results.bare(design, draws))
        fitted.table = _outcome_nodes(design, by_row)
        logp = fitted.log_likelihood().values
        per_trial = _fisher(fitted.table, logp.mean(axis=1), slopes(logp))
        forms = []
        for part in target.parts:
            if part.variable == ERROR:
                # Near zero, the symmetric KL divergence is four times the squared Hellinger distance.
                density = part.select(prior_density(fitted))
                shares = density.values * np.gradient(density["stimulus"].values)
                jacobian = slopes(2 * np.sqrt(shares / shares.sum(axis=-1, keepdims=True)))
            else:
                jacobian = slopes(part.select(draws[part.variable]).values)
            forms.append(jacobian @ jacobian.mT)
        root = design.with_trials(1e-9).density.covariance_root(middle, least=0.2)
        powers = np.array([1.0 if part.variable == ERROR else 0.5 for part in target.parts])
        return cls(np.linalg.inv(root @ root.T), per_trial, np.stack(forms, axis=1), powers)

    def covariance(self, counts: Floats, known: Sequence[int] = ()) -> Floats:
        """Given these trials and the true values of the `known` coordinates."""
        precision = self.hyperprior + np.tensordot(counts, self.per_trial, (0, 1))
        free = np.ones(len(self.hyperprior))
        free[list(known)] = 0.0
        return np.linalg.inv(precision * np.outer(free, free) + np.diag(1.0 - free)) * np.outer(free, free)

    def _means(self, covariance: Floats) -> Floats:
        return np.maximum(np.einsum("kpij,kij->kp", self.forms, covariance), 1e-300)

    def log_precision(self, counts: Floats, known: Sequence[int] = ()) -> float:
        return float((self.powers * np.log(self._means(self.covariance(counts, known)))).mean())

    def gains(self, counts: Floats) -> Floats:
        """How fast `log_precision` falls with each count."""
        covariance = self.covariance(counts)
        form = np.einsum("kp,kpij->kij", self.powers / self._means(covariance), self.forms)
        pull = (covariance @ form @ covariance).reshape(len(form), -1, 1)
        gains = self.per_trial.reshape(*self.per_trial.shape[:2], -1) @ pull
        return gains.mean(axis=0)[:, 0] / len(self.powers)


def best_counts(informations: Sequence[Information], start: Floats, constrain: Callable[[Floats], Floats]) -> Floats:
    """Move trials to where they gain most, by the multiplicative algorithm. A count of 0 stays 0."""
    counts = start
    for _ in range(_UPDATES):
        gains = np.maximum(sum(each.gains(counts) for each in informations), 0.0)
        if not counts @ gains > 1e-9:  # No trial tells anything of the target.
            break
        counts = constrain(counts * np.sqrt(gains / gains.max() + 1e-6))
        counts = counts * start.sum() / counts.sum()
    return counts


def _outcome_nodes(design: Design, by_row: bool) -> pd.DataFrame:
    """Every outcome of each `row`, with its quadrature `width`, and the row's `share` of its `kind`."""
    blocks = []
    for number, (name, rows) in enumerate(design.table.groupby("block", sort=False)):
        condition = design.conditions[str(name)]
        if by_row:
            rows = rows.assign(kind=rows["row"], share=1.0)
        else:
            rows = _stand_ins(rows[rows["trials"] > 0]).assign(kind=number)
        outcomes, widths = np.array([0.0, 1.0]), np.ones(2)
        if isinstance(condition, Condition):
            window = response_window(design.assumptions, cast(list[Condition], list(design.conditions.values())))
            outcomes, widths, _ = response_grid(condition.responder, tuple(rows["stimulus"]), window, 1.0)
        nodes = {design.task.outcome: np.tile(outcomes, len(rows)), "width": np.tile(widths, len(rows))}
        blocks.append(rows.iloc[np.repeat(np.arange(len(rows)), len(outcomes))].assign(**nodes))
    return pd.concat(blocks, ignore_index=True)


def _stand_ins(rows: pd.DataFrame) -> pd.DataFrame:
    shares = rows["trials"].to_numpy() / rows["trials"].sum()
    if len(rows) > _STAND_INS:
        picked = np.searchsorted(shares.cumsum(), (np.arange(_STAND_INS) + 0.5) / _STAND_INS)
        shares = np.bincount(picked, minlength=len(rows)) / _STAND_INS
    return rows.assign(share=shares)[shares > 0]


def _fisher(nodes: pd.DataFrame, logp: Floats, scores: Floats) -> Floats:
    """The covariance of the scores. Renormalising and centring them allows for a response window."""
    fisher = np.zeros((len(logp), nodes["kind"].max() + 1, scores.shape[1], scores.shape[1]))
    for _, row in nodes.groupby("row"):
        mass = special.softmax(logp[:, row.index] + np.log(row["width"].to_numpy()), axis=1)[:, None]
        own = scores[:, :, row.index]
        own = own - (mass * own).sum(axis=2, keepdims=True)
        fisher[:, row["kind"].iloc[0]] += row["share"].iloc[0] * (mass * own) @ own.mT
    return fisher
