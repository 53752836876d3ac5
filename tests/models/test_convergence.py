import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

from bayesobs.models.convergence import Convergence


@pytest.mark.parametrize("seed", range(4))
def test_the_worst_figures_are_those_that_arviz_finds_over_every_scalar(seed):
    rng = np.random.default_rng(seed)
    series = [lfilter([1], [1, -r], rng.normal(size=(4, 301))) for r in rng.uniform(-0.3, 0.6, 120)]
    values = np.stack(series, axis=-1)
    values[seed, :, 7] *= 1 + 0.2 * seed  # A chain that differs only in its spread.
    dims = ("chain", "draw", "index")
    posterior = xr.Dataset({"plain": (dims, values[..., :60]), "skewed": (dims, np.exp(3 * values[..., 60:]))})
    found = Convergence.of(posterior.assign(constant=0 * posterior["plain"]), xr.DataArray([0, 0, 0, 1]))
    assert found.r_hat == pytest.approx(az.rhat(posterior).to_dataarray().max().item())
    assert found.ess == pytest.approx(az.ess(posterior).to_dataarray().min().item())
    assert found.divergent == 0.25 and not found.converged
