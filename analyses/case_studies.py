"""The two case studies of Acerbi, Ma and Vijayakumar (2014), as designs.

The paper's noise and loss widths can be read in two units. "weber" takes them in units of ln(1 + (s/s0)^d),
where its σ = 0.10 is the Weber fraction of the timing literature. "literal" takes them in internal units.
"""

import math
from dataclasses import replace

import numpy as np

from bayesobs.models.components import LatticePrior, Mapping, ReportNoise, Shape
from bayesobs.models.design import Condition, Design
from bayesobs.models.observer import Observer

UNITS = ("weber", "literal")
TIMING_RANGES = {"Short": (0.494, 0.847), "Long": (0.847, 1.2)}  # Seconds.
SPEEDS = (0.5, 1.0, 2.0, 4.0, 8.0, 12.0)  # Degrees a second.
_JUST_INSIDE = 1.05  # The paper's values of "about 0" lie this factor above their hyperpriors' lower ends.


def timing_designs(units: str = "weber") -> dict[str, Design]:
    """BSL, the baseline; SRT and LNG, one range each; MAP, a narrow loss; MTR, known report noise."""
    least = _JUST_INSIDE * 0.001 * 1.2
    mapping = Mapping((0.494, 1.2), scale=least)
    unit = _unit(mapping, units)

    def conditions(names: list[str], loss_sd: float = 0.5) -> dict[str, Condition]:
        shared = Observer(
            mapping, Shape(0.1 * unit), None, Shape(loss_sd * unit), report=ReportNoise(least, 0.07), lapse=0.03
        )
        return {
            name: Condition(
                replace(shared, prior=_inside_hyperprior(LatticePrior.uniform(TIMING_RANGES[name], mapping))),
                np.linspace(*TIMING_RANGES[name], 11),
                trials=1000 // len(names),
            )
            for name in names
        }

    both = list(TIMING_RANGES)
    return {
        "BSL": Design(conditions(both), protocol="paper"),
        "SRT": Design(conditions(["Short"]), protocol="paper", prior_by="condition"),
        "LNG": Design(conditions(["Long"]), protocol="paper", prior_by="condition"),
        "MAP": Design(conditions(both, loss_sd=0.1), protocol="paper"),
        "MTR": Design(conditions(both), protocol="paper", known=["report_sd", "report_weber"]),
    }


def speed_designs(units: str = "weber") -> dict[str, Design]:
    """STD, the standard; UNC, a likelihood uncoupled from the noise; FLT, a flat prior."""
    mapping = Mapping((SPEEDS[0], SPEEDS[-1]), scale=0.35)
    unit = _unit(mapping, units)

    def conditions(power: float) -> dict[str, Condition]:
        prior = LatticePrior.from_density(lambda s: (s**2 + 1.0) ** -power, mapping.stimulus_range, mapping)
        shared = Observer(
            mapping, Shape(1.0), _inside_hyperprior(prior), Shape(0.5 * unit), report=ReportNoise(0.3, 0.21)
        )
        return {
            name: Condition(replace(shared, noise=Shape(sd * unit), lapse=lapse), SPEEDS, trials=500)
            for name, sd, lapse in [("High", 0.2, 0.01), ("Low", 0.4, 0.05)]
        }

    uncoupled = dict.fromkeys(("likelihood_sd", "likelihood_skew", "likelihood_kurtosis"), "free")
    return {
        "STD": Design(conditions(2.4), protocol="paper"),
        "UNC": Design(conditions(2.4), protocol="paper", **uncoupled),  # type: ignore[arg-type]
        "FLT": Design(conditions(0.0), protocol="paper"),
    }


STUDIES = {"timing": timing_designs, "speed": speed_designs}


def _unit(mapping: Mapping, units: str) -> float:
    if units not in UNITS:
        raise ValueError(f"units must be 'weber' or 'literal', not {units!r}.")
    low, high = (math.log1p(end / mapping.scale) for end in mapping.stimulus_range)
    return 2.0 / (high - low) if units == "weber" else 1.0


def _inside_hyperprior(prior: LatticePrior) -> LatticePrior:
    least = _JUST_INSIDE * math.exp(-12.0) * prior.weights.max()
    return replace(prior, weights=np.maximum(prior.weights, least))
