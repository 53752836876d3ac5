"""Bayesian observer models of perception: fit them to trials, and test whether a design can recover them."""

import importlib
from typing import Any

# Names load on first use: PyMC takes seconds to import, and the command line's help needs none of it.
_MODULES = {
    "models.components": ["LatticePrior", "Mapping", "Mixture", "ReportNoise", "Shape"],
    "models.convergence": ["ConvergenceWarning"],
    "models.estimation": ["EstimationModel"],
    "models.least_squares": ["fit_two_tone_least_squares"],
    "models.observer": ["Observer"],
    "models.parameters": ["Param"],
    "models.reading": ["read_trials"],
    "models.two_tone": ["TwoToneObserver"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in ("analyses", "models", "ops"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
