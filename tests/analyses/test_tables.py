import arviz as az
import numpy as np
import pandas as pd
import pytest
from small_fits import mode, single, study, tones

import bayesobs as bo


@pytest.mark.parametrize("fit", [single, study, tones])
def test_the_summary_agrees_with_arviz(fit):
    ours = bo.summary(fit())
    theirs = az.summary(fit(), round_to="none", ci_kind="eti").loc[ours.index]
    np.testing.assert_allclose(
        ours[["mean", "sd", "lower", "upper", "ess_bulk", "r_hat"]],
        theirs[["mean", "sd", "eti89_lb", "eti89_ub", "ess_bulk", "r_hat"]].astype(float),
    )


def test_subjects_are_listed_only_at_the_levels_that_they_met():
    table = bo.summary(study())
    assert list(table.query("parameter == 'prior_sd' and subject == '007'")["block"]) == ["short"]
    assert list(table.query("parameter == 'prior_sd_group'")["block"]) == ["long", "short"]
    assert "subject" not in bo.summary(study(), subjects=False)


def test_each_tidy_draw_keeps_its_labels():
    draws = bo.tidy_draws(study(), "prior_mean", draws=6)
    assert len(draws) == 6 * 7
    for row in draws.itertuples():
        labels = {name: getattr(row, name) for name in ("chain", "draw", "subject", "block")}
        assert row.value == study().posterior["prior_mean"].sel(labels)


def test_the_prior_table_holds_densities():
    table = bo.prior_table(study())
    assert table["subject"].isna().sum() == 2 * table["stimulus"].nunique()
    for block, curve in bo.prior_table(mode()).groupby("block"):
        observer = bo.get_observer(mode(), block=block)
        np.testing.assert_allclose(curve["mean"], observer.prior.pdf(curve["stimulus"], observer.mapping), atol=1e-9)


def test_a_point_estimate_claims_no_interval():
    assert not {"sd", "lower", "r_hat"} & set(bo.summary(mode()))


def test_a_written_summary_holds_no_formula(tmp_path):
    bo.write_table(bo.summary(study()), tmp_path / "summary.csv")
    assert "'=1+1" in set(pd.read_csv(tmp_path / "summary.csv")["subject"])


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="Did you mean 'noise_sd'"):
        bo.summary(single(), "noise_SD")
    with pytest.raises(ValueError, match="probability"):
        bo.summary(single(), probability=95)
    with pytest.raises(ValueError, match="not a bayesobs result"):
        bo.summary("fit.nc")
