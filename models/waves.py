"""The curves that a smooth prior's log weights are made of, beside their trend.

`places` has a row for each lattice: its components' distances from the middle of the stimuli, as shares of their range.
"""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesobs.ops.jit import Floats

WAVES = 8
BUMPS = np.array([-0.45, -0.15, 0.15, 0.45])
_WAVE_LENGTH = 0.2  # Over which the waves are correlated, and a bump's SD.


def _frequencies(places: Floats) -> Floats:
    """Shape (levels, waves). The period outruns the lattice, so that its two ends are not tied."""
    return 2.0 * np.pi * np.arange(1, WAVES + 1) / (np.ptp(places, axis=1)[:, None] + 2.0 * _WAVE_LENGTH)


def wave_basis(places: Floats) -> Floats:
    """Cosines, then sines, with a Matérn spectrum. Shape (levels, 2 × waves, components)."""
    frequency = _frequencies(places)
    resolved = frequency * np.diff(places[:, :2]) < np.pi
    amplitude = resolved / (1.0 + (frequency * _WAVE_LENGTH) ** 2 / 3.0)
    waves = (amplitude / np.linalg.norm(amplitude, axis=1, keepdims=True))[..., None]
    waves = waves * np.exp(1j * frequency[..., None] * places[:, None])
    return _detrended(np.concatenate([waves.real, waves.imag], axis=1), places)


def slid(z: Any, distance: Any, places: Floats) -> Any:
    """The coefficients of waves moved down by a distance. It is a rotation, so standard normals stay so."""
    angles = distance[:, None] * _frequencies(places)
    of_cosine, of_sine, cosine, sine = z[:, :WAVES], z[:, WAVES:], pt.cos(angles), pt.sin(angles)
    return pt.concatenate([of_cosine * cosine + of_sine * sine, of_sine * cosine - of_cosine * sine], axis=1)


def principal_axes(information: Floats) -> tuple[Floats, Floats]:
    """Eigenvalues and eigenvectors, with ties and signs settled, so that rounding does not change them."""
    order = np.arange(1.0, information.shape[-1] + 1)
    values, vectors = np.linalg.eigh(information + np.diag(1e-3 * order))
    return values, vectors * np.where(np.sqrt(order) @ vectors < 0, -1.0, 1.0)[:, None]


def _detrended(curves: Floats, places: Floats) -> Floats:
    """Without their tilt and curvature where the stimuli are. The data pin those, which would tie the curves."""
    u = (places / np.maximum(np.abs(places).max(axis=1, keepdims=True) / 3.3, 1 / math.sqrt(12.0)))[:, None, :]
    powers = u ** np.arange(3)[:, None]
    probes = np.swapaxes(powers * np.exp(-0.5 * u**2), 1, 2)
    trends = powers * np.exp(-0.5 * (u / 2.5) ** 2)
    trends[:, 0] = 1.0
    return curves - curves @ probes @ np.linalg.pinv(trends @ probes) @ trends


def bump_basis(places: Floats) -> Floats:
    return _detrended(np.exp(-0.5 * ((places[:, None, :] - BUMPS[:, None]) / _WAVE_LENGTH) ** 2), places)
