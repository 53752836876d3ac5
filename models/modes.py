"""Posteriors with separate modes: finding those that matter, and sampling them in their right proportions."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesobs.models.density import Density, nutpie_model
from bayesobs.ops.jit import Floats

_PAIRS_OF_STARTS, _MOST_MODES = 10, 3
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
        for i in np.argsort(-heights):
            if len(modes) < _MOST_MODES and heights[i] >= heights.max() - _RIVAL and self._is_apart(found[i], modes):
                # A climb that stopped short, on a curved ridge, can seem apart.
                point = self.climb(found[i], 600, 1e-9)
                modes += [point] * self._is_apart(point, modes)
        return sorted(modes, key=lambda point: -self(point)[0])

    def _is_apart(self, point: Floats, others: list[Floats]) -> bool:
        lines = ([self(between)[0] for between in np.linspace(point, other, 5)] for other in others)
        return all(min(line) < min(line[0], line[-1]) - _VALLEY for line in lines)

    def start(self, rng: np.random.Generator) -> Floats:
        return self.near(self.centres[rng.integers(len(self.centres))], rng, 0.03)

    @cached_property
    def sampled(self) -> Any:
        if len(self.centres) == 1 or self.size > _OVERLAID_SIZE:
            return super().sampled
        from bayesobs.ops import overlay  # Importing it compiles it.

        frames = self._frames()
        arrays = [np.array(self.centres), frames, np.linalg.slogdet(frames)[1], self._gates()]
        header = overlay.header_of(self.compiled.compiled_logp_func.address, self.compiled.user_data, arrays)

        def start(rng: np.random.Generator) -> Floats:
            return np.append(self.near(np.zeros(self.size), rng, 0.03), rng.standard_normal())

        return nutpie_model(overlay.log_density, overlay.pick_point, header, arrays, start, self.size + 1, self.size)

    def _frames(self) -> Floats:
        """Maps from the surroundings of the best mode to those of each.

        A coordinate is reversed if the modes lie on opposite sides of its hyperprior, as mirror images do.
        """
        sides = np.sign(np.array(self.centres) - self.spread[0])
        mirrors = np.array([np.diag(np.where(side * sides[0] < 0, -1.0, 1.0)) for side in sides])
        if self.size > _CURVED_SIZE:
            return mirrors
        roots = np.array([self.covariance_root(centre, 0.7) for centre in self.centres])
        return np.ascontiguousarray(roots @ mirrors @ np.linalg.inv(roots[0]))

    def _gates(self) -> Floats:
        """Each mode takes the points that are nearest to it, in SDs of the hyperpriors, with soft edges."""
        sd = self.spread[1]
        places = np.array(self.centres) / sd
        squares = np.square(places[:, None] - places).sum(axis=2)
        sharpness = 2.0 * _GATE / squares[squares > 0].min()
        return sharpness * np.column_stack([places / sd, -0.5 * np.square(places).sum(axis=1)])
