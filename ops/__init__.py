"""Observers' likelihoods for your own models. Arrays give an array, and tensors a differentiable tensor."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesobs.ops.comparison import two_tone_logp
    from bayesobs.ops.responses import Observers, expected_logp, observers, optimal_estimate, response_logp
    from bayesobs.ops.shapes import unit_mixtures

__all__ = [
    "Observers",
    "expected_logp",
    "observers",
    "optimal_estimate",
    "response_logp",
    "two_tone_logp",
    "unit_mixtures",
]
_HOMES = dict.fromkeys(__all__, "responses") | {"two_tone_logp": "comparison", "unit_mixtures": "shapes"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that importing one kernel's module does not import them all.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
