"""Linear changes of variables, under which a posterior is easier to sample. None changes the posterior."""

from typing import Any

import numpy as np

from bayesobs.models.density import Density, Start, nutpie_model
from bayesobs.ops.jit import Floats


def overlaid(density: Density, centres: Floats, frames: Floats, gates: Floats, start: Start) -> Any:
    """A nutpie model of z, where a point near each centre is centre + frame @ z (see `ops.overlay`)."""
    from bayesobs.ops import overlay  # Importing it compiles it.

    arrays = [np.ascontiguousarray(each) for each in (centres, frames, np.linalg.slogdet(frames)[1], gates)]
    header = overlay.header_of(density.compiled.compiled_logp_func.address, density.compiled.user_data, arrays)

    def start_with_picker(rng: np.random.Generator) -> Floats:
        return np.append(start(rng), rng.standard_normal())

    size = density.size
    return nutpie_model(overlay.log_density, overlay.pick_point, header, arrays, start_with_picker, size + 1, size)


def whitened(density: Density, draws: Floats, count: int) -> Any:
    """A nutpie model whose mean curvature is 1 in every direction, at about `count` of these chains' draws.

    A few Hessians give the correlations of hundreds of variables, which tuning would need thousands of draws for.
    """
    chosen = np.linspace(draws.shape[1] - 1, 0, -(-count // len(draws))).astype(int)
    points = draws[:, chosen].reshape(-1, density.size)
    centre, frame = points.mean(axis=0), density.covariance_root(*points)

    def start(rng: np.random.Generator) -> Floats:
        # Chains that began at the draws would share their history, and could agree for that reason alone.
        return np.linalg.solve(frame, density.start(rng) - centre)

    return overlaid(density, centre[None], frame[None], np.zeros((1, density.size + 1)), start)
