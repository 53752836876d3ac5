import numpy as np
import pytest
import xarray as xr
from small_fits import mode, single, study, tones

import bayesobs as bo
from bayesobs.analyses.narrowing import narrowing, trade_offs


def invented(divergent=0.0, **posterior):
    """A result whose every hyperprior is a standard log-normal, with these logarithms as its posterior."""
    rng = np.random.default_rng(0)

    def draws(logs):
        return xr.Dataset({name: (("chain", "draw"), np.exp(values)) for name, values in logs.items()})

    groups = {
        "posterior": draws(posterior),
        "prior": draws({name: rng.normal(size=(1, 4000)) for name in posterior}),
        "sample_stats": xr.Dataset({"diverging": (("chain", "draw"), rng.random((4, 1000)) < divergent)}),
        "/": xr.Dataset(attrs=single().attrs),
    }
    return xr.DataTree.from_dict(groups)


A, B, C, D = np.random.default_rng(1).normal(size=(4, 4, 1000))


def test_narrowing_and_trade_offs_have_their_known_values():
    result = invented(
        noise_sd=0.1 * A, weber_fraction=0.1 * A - 1, report_weber=0.5 * (0.6 * B - 0.8 * A), loss_sd=C, lapse=D + 2
    )
    table = narrowing(result).loc[["noise_sd", "report_weber", "loss_sd", "lapse"]]
    np.testing.assert_allclose(table["narrowing"], [0.9, 0.5, 0, 0], atol=0.06)
    np.testing.assert_allclose(table["shift"], [0, 0, 0, 2], atol=0.12)
    assert list(table["trades_off_with"].fillna("")) == ["report_weber", "noise_sd", "", ""]
    diagnosis = bo.diagnose(result)
    assert diagnosis.converged and diagnosis.at_hyperprior == ("loss_sd",)
    spearman = 6 / np.pi * np.arcsin(-0.8 / 2)
    assert diagnosis.trade_offs == (("noise_sd", "report_weber", pytest.approx(spearman, abs=0.02)),)
    assert "noise_sd and report_weber" in " ".join(str(diagnosis).split())


def test_poor_convergence_is_put_in_words():
    apart = bo.diagnose(invented(noise_sd=A + np.arange(4)[:, None], lapse=B))
    assert not apart.converged and "the chains disagree on noise_sd" in str(apart)
    diverged = bo.diagnose(invented(0.05, noise_sd=A))
    assert not diverged.converged and "diverged" in str(diverged) and "target_accept" in str(diverged)


def test_a_real_fit_knows_its_noise_but_not_its_loss():
    left = bo.diagnose(single()).at_hyperprior
    assert "loss_sd" in left and "weber_fraction" not in left


@pytest.mark.parametrize("fit", [study, tones])
def test_a_study_is_diagnosed_by_its_group_values(fit):
    assert "noise_sd_group" in set(narrowing(fit())["parameter"])
    assert not trade_offs(fit(), least=0.0)["one"].str.contains("007").any()
    assert "did not converge" in str(bo.diagnose(fit()))


def test_a_point_estimate_cannot_be_diagnosed():
    with pytest.raises(ValueError, match="sampled posterior"):
        bo.diagnose(mode())
