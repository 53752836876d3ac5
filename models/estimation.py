"""The estimation observer as a model of trials."""

import math
from collections.abc import Mapping as Table
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesobs.models import stimuli
from bayesobs.models.columns import group_codes
from bayesobs.models.components import Mapping
from bayesobs.models.declare import Declarer, check_names
from bayesobs.models.estimation_task import EstimationTask
from bayesobs.models.lines import response_lines
from bayesobs.models.model import Model
from bayesobs.models.priors import declare_priors
from bayesobs.models.requirements import positive_range, require
from bayesobs.models.sources import Declaration, Fixed
from bayesobs.models.trials import estimation_trials

# Responses locate a prior's peak precisely. On a coarser lattice it sticks to components, and chains mix slowly.
_RESOLUTION = 0.075
_ALWAYS = ("report_sd", "report_weber", "report_shift", "report_gain", "lapse", "outlier")
PARAMETER_NAMES = (
    "mapping_scale",
    "mapping_exponent",
    *(f"{stem}_{part}" for stem in ("noise", "likelihood", "loss") for part in ("sd", "skew", "kurtosis")),
    "weber_fraction",
    "loss_scale",
    "loss_exponent",
    "prior_weights",
    *_ALWAYS,
)


class EstimationModel(Model):
    """A Bayesian observer of trials with a `stimulus` and a `response`.

    Args:
        trials: A table with a row for each trial. A `subject` column makes the model hierarchical.
        prior_by: The column or columns whose levels have priors of their own.
        prior: False is an observer with no prior.
        pooling: How subjects share parameters that have no formula: "partial", "none" or "full".
        columns: Our names for your columns, as in {"stimulus": "duration"}.
        drop_invalid: Leave out and count invalid rows, instead of refusing them.
        stimulus_range: What the mapping takes to [−1, 1]. By default, the range of the stimuli.
        loss_space: "internal", "task", or "free" for a mapping with its own `loss_scale` and `loss_exponent`.
        prior_components: The size of the lattice. By default it follows the range and the noise.
        prior_margin: How far the lattice reaches past the stimuli, in internal units.
        refinement: A factor on the number of quadrature nodes.
        **parameters: Each a number (fixed), a PyMC distribution (its hyperprior), a formula, "free" or a `Param`.
    """

    def __init__(
        self,
        trials: pd.DataFrame,
        *,
        prior_by: str | Sequence[str] | None = None,
        prior: bool = True,
        pooling: str = "partial",
        columns: Table[str, str] | None = None,
        drop_invalid: bool = False,
        stimulus_range: tuple[float, float] | None = None,
        loss_space: str | None = None,
        prior_components: int | None = None,
        prior_margin: float | None = None,
        refinement: float = 1.0,
        **parameters: Any,
    ) -> None:
        check_names(parameters, PARAMETER_NAMES)
        require("refinement", refinement, 0.5, 16.0)
        checked = estimation_trials(trials, columns=columns, drop_invalid=drop_invalid)
        table = checked.table
        span = stimuli.stimulus_range(table["stimulus"]) if stimulus_range is None else stimulus_range
        span = positive_range("stimulus_range", span)
        declarer = Declarer(table, units_of(span), pooling)
        declared = declare_observer(declarer, parameters, loss_space)
        if prior:
            mapping = typical_mapping(declarer, span, declared)
            declared += declare_priors(
                declarer,
                ["stimulus"],
                mapping,
                _rough_noise(table, mapping),
                _information,
                _RESOLUTION,
                prior_by=prior_by,
                prior_weights=parameters.get("prior_weights"),
                prior_components=prior_components,
                prior_margin=prior_margin,
            )
        elif parameters.get("prior_weights") is not None:
            raise ValueError("prior_weights was given, but prior=False is an observer with no prior.")
        elif not any(name.startswith("loss") for name in parameters):
            # With no prior and a symmetric posterior, the loss's width changes nothing.
            declared = [Fixed.at("loss_sd", 1.0) if d.source.name == "loss_sd" else d for d in declared]
        task = EstimationTask(span, tuple(d.source.name for d in declared), refinement)
        super().__init__(task, table, declared, {"missed": checked.missed, "dropped": checked.dropped})


def units_of(span: tuple[float, float]) -> dict[str, float]:
    """The scales of the default hyperpriors: a typical stimulus, and the internal SD of a Weber fraction of 1."""
    return {"stimulus": math.sqrt(span[0] * span[1]), "internal": 2.0 / math.log(span[1] / span[0])}


def declare_observer(declarer: Declarer, given: Table[str, Any], loss_space: str | None = None) -> list[Declaration]:
    """Every parameter but the prior's."""
    given = {name: spec for name, spec in given.items() if spec is not None}
    if {"noise_sd", "weber_fraction"} <= set(given):
        raise ValueError("noise_sd and weber_fraction are the same noise in two units. Give one of them.")
    own_space = bool({"loss_scale", "loss_exponent"} & set(given))
    if loss_space not in (None, "free") + (() if own_space else ("internal", "task")):
        raise ValueError(
            f"loss_space must be 'internal', 'task' or, to take loss_scale and loss_exponent, 'free'; "
            f"not {loss_space!r}."
        )
    if loss_space == "task":
        given["loss_scale"] = math.inf
    names = ["mapping_scale", "mapping_exponent", "weber_fraction" if "weber_fraction" in given else "noise_sd"]
    names += ["likelihood_sd"] * ("likelihood_sd" in given) + ["loss_sd"]
    names += ["loss_scale", "loss_exponent"] * (own_space or loss_space in ("task", "free"))
    declared = [declarer(name, given.get(name)) for name in names]
    shaped = []
    for stem in "noise", "likelihood", "loss":
        skew, kurtosis = given.get(f"{stem}_skew"), given.get(f"{stem}_kurtosis")
        shape = declarer.shape(stem, skew, kurtosis)
        gaussian = all(d.source.fixed and not np.any(d.source.fixed) for d in shape)
        differs_from_noise = stem == "likelihood" and "noise" in shaped and (skew, kurtosis) != (None, None)
        if not gaussian or differs_from_noise:
            declared += shape
            shaped.append(stem)
    declared += [declarer(name, given.get(name)) for name in _ALWAYS]
    _require_report_noise({d.source.name: d.source.fixed for d in declared})
    return declared


def _require_report_noise(fixed: dict[str, Any]) -> None:
    if all(fixed[name] and np.min(fixed[name]) == 0 for name in ("report_sd", "report_weber")):
        raise ValueError("report_sd and report_weber cannot both be 0: responses would have no density.")


def typical_mapping(declarer: Declarer, span: tuple[float, float], declared: Sequence[Declaration]) -> Mapping:
    """The mapping where it is fixed, and otherwise the middle of its default hyperprior."""
    fixed = {d.source.name: float(np.median(d.source.fixed)) for d in declared if d.source.fixed}
    scale = fixed.get("mapping_scale", declarer.kind("mapping_scale").centre)
    return Mapping(span, scale, fixed.get("mapping_exponent", 1.0))


def _information(ratio: Any) -> Any:
    return 0.5 * ratio / (1.0 + ratio) ** 2


def _rough_noise(table: pd.DataFrame, mapping: Mapping) -> float:
    """A generous guess at the noisier subjects' sensory SD, from the responses' scatter and slope."""
    lines = response_lines(table, mapping, group_codes(table, ["subject", "block"]))
    unit = float(mapping.weber_unit())
    noise = lines["scatter"] / lines["slope"].clip(0.5, 1.0)
    weber = float(np.clip(0.8 * noise.quantile(0.9) / unit, 0.05, 0.6))
    # On a coarse ladder, so that a few trials more or less do not move the lattice.
    return unit * 0.05 * 1.25 ** math.ceil(math.log(weber / 0.05, 1.25))
