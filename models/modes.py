"""Posteriors with separate modes: finding those that matter, and sampling them in their right proportions."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesobs.models.density import Density
from bayesobs.models.frames import overlaid
from bayesobs.ops.jit import Floats

_PAIRS_OF_STARTS, _MOST_TRIED, _MOST_MODES = 10, 7, 3
_RIVAL = 8.0  # A mode that is lower than the best by more nats than this is left out.
_VALLEY = 0.3  # Two points are in different modes if the density dips by this many nats between them.
_GATE = 4.0  # At one mode, the log odds against the gate of its nearest neighbour.
# A larger model is hierarchical, and the curvature at its mode says little of where its mass lies.
_CURVED_SIZE = 100
_OVERLAID_SIZE = 2000


class MultimodalDensity(Density):
    """Chains rarely cross between modes, so they sample them laid over one another (see `ops.overlay`)."""

    @cached_property
    def centres(self) -> list[Floats]:
        """The modes that may matter, best first."""
        middle, sd = self.spread
        offsets = 0.6 * sd * np.random.default_rng(0).standard_normal((_PAIRS_OF_STARTS, self.size))
        found = [self.climb(start, 120, 1e-6) for start in middle + np.vstack([offsets, -offsets])]
        heights = np.array([self(point)[0] for point in found])
        modes: list[Floats] = []
        tried: list[Floats] = []
        for i in np.argsort(-heights):
            room = len(modes) < _MOST_MODES and len(tried) < _MOST_TRIED
            if room and heights[i] >= heights.max() - _RIVAL and all(self._dips(found[i], t, 0) for t in tried):
                tried.append(self.climb(found[i], 600, 1e-9))
                modes += [tried[-1]] * all(self._dips(tried[-1], mode, 150) for mode in modes)
        return sorted(modes, key=lambda point: -self(point)[0])

    def _dips(self, one: Floats, other: Floats, gradients: int) -> bool:
        """Whether a valley lies between two points, even if the path may bend for this many gradients a step."""
        floor = min(self(one)[0], self(other)[0]) - _VALLEY
        low = [point for point in np.linspace(one, other, 5)[[2, 1, 3]] if self(point)[0] < floor]
        bent = (self.climb(point, gradients, 1e-7, other - one) if gradients else point for point in low)
        return any(self(point)[0] < floor for point in bent)

    def start(self, rng: np.random.Generator) -> Floats:
        return self.near(self.centres[rng.integers(len(self.centres))], rng, 0.03)

    @cached_property
    def sampled(self) -> Any:
        if len(self.centres) == 1 or self.size > _OVERLAID_SIZE:
            return super().sampled
        centres, origin = np.array(self.centres), np.zeros(self.size)
        return overlaid(self, centres, self._frames(), self._gates(), lambda rng: self.near(origin, rng, 0.03))

    def _frames(self) -> Floats:
        """Maps from the surroundings of the best mode to those of each.

        A coordinate is reversed if the modes lie on opposite sides of its hyperprior, as mirror images do.
        """
        sides = np.sign(np.array(self.centres) - self.spread[0])
        mirrors = np.array([np.diag(np.where(side * sides[0] < 0, -1.0, 1.0)) for side in sides])
        if self.size > _CURVED_SIZE:
            return mirrors
        roots = np.array([self.covariance_root(centre, least=0.7) for centre in self.centres])
        return roots @ mirrors @ np.linalg.inv(roots[0])

    def _gates(self) -> Floats:
        """Each mode takes the points that are nearest to it, in SDs of the hyperpriors, with soft edges."""
        sd = self.spread[1]
        places = np.array(self.centres) / sd
        squares = np.square(places[:, None] - places).sum(axis=2)
        sharpness = 2.0 * _GATE / squares[squares > 0].min()
        return sharpness * np.column_stack([places / sd, -0.5 * np.square(places).sum(axis=1)])
