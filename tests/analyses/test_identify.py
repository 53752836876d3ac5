from dataclasses import replace

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from small_designs import MAPPING, OBSERVER, ODD_NAME, SHORT, identify, little_known, much_known

import bayesobs as bo
from bayesobs.analyses.case_studies import speed_designs, timing_designs
from bayesobs.analyses.design_output import file_stems
from bayesobs.analyses.design_ranking import primacy
from bayesobs.models.power_law import fit_power_law


def test_a_saved_result_has_the_reference_beside_the_draws(tmp_path):
    bo.save(little_known(), tmp_path / "result.nc")
    result = bo.load(tmp_path / "result.nc")
    reference = result["reference"].sel(condition="short")
    assert reference["noise_sd"] == 0.22
    assert reference["weber_fraction"].item() == pytest.approx(OBSERVER.weber_fraction())
    assert reference["prior_sd"].item() == pytest.approx(OBSERVER.prior.moments(MAPPING)[1])
    stimuli = reference["stimulus"].values
    assert reference["prior_density"].values == pytest.approx(OBSERVER.prior.pdf(stimuli, MAPPING))
    assert result["posterior"]["reconstruction_error"].dims == ("chain", "draw", "condition")


def test_the_report_says_what_cannot_be_measured():
    report = bo.design_report(little_known())
    table = report.parameters
    assert table.loc["loss_sd", "verdict"] == "unmeasured"
    assert table.loc["report_weber", "narrowing"] > 0.6
    assert table.loc["noise_sd", "bias"] == table.loc["noise_sd", "median"] - 0.22
    pair = report.trade_offs.query("one == 'noise_sd' and other == 'report_weber'")
    assert pair["correlation"].item() < -0.4
    assert "loss_sd" in repr(report).partition("Cannot measure")[2].partition("\n")[0]
    assert (report.errors["median"] < report.errors["without_data"] / 2).all()
    short = report.predictions.query("condition == 'short'")
    assert short["reference_mean"].values == pytest.approx(OBSERVER.response_moments(SHORT)[0])
    assert report.worst_prediction < 0.2


def test_a_wrong_assumption_is_reported_as_a_miss():
    known = ["mapping_scale", "report_sd", "report_shift", "loss_sd", "lapse", "outlier", "prior_weights"]
    design = bo.Design({"a": bo.Condition(OBSERVER, SHORT, 2000)}, known=known, report_weber=0.04)
    result = identify(design)
    assert result["reference"]["report_weber"] == 0.07
    assert bo.design_report(result).parameters.loc["noise_sd", "verdict"] == "missed"
    with pytest.raises(ValueError, match=r"wrong: .*parameter"):
        bo.compare_designs({"wrong": result})
    table = bo.compare_designs({"wrong": result, "right": little_known()}, parameter="noise_sd")
    assert table.loc["wrong", "error"] == pytest.approx(result["posterior"]["noise_sd"].median() - 0.22)


def test_designs_are_ranked_on_the_prior_that_they_share():
    results = {"little": little_known(), "much": much_known()}
    table = bo.compare_designs(results)
    assert table.index.tolist() == ["much", "little"]
    assert table["primacy"].sum() == pytest.approx(1) and table.loc["much", "primacy"] > 0.7
    errors = little_known()["posterior"]["reconstruction_error"].sel(condition="short")
    assert table.loc["little", ["error", "target", "trials"]].tolist() == [errors.median(), "short", 600]
    with pytest.raises(ValueError, match="much: It has no prior 'short'"):
        bo.compare_designs(results, prior="short")
    assert bo.compare_designs({"a": much_known(), "b": much_known()})["primacy"].tolist() == [0.5, 0.5]


def test_primacy_is_what_a_bootstrap_gives():
    rng = np.random.default_rng(0)
    errors = [rng.lognormal(mean, sd, count) for mean, sd, count in [(0, 1, 50), (0.3, 0.2, 300), (-1, 2, 99)]]
    winners = np.argmin([rng.choice(each, 200_000) for each in errors], axis=0)
    assert primacy(errors) == pytest.approx(np.bincount(winners) / len(winners), abs=0.005)
    assert primacy(errors[:1]) == [1.0]


def test_power_laws_are_fitted_exactly():
    s = np.geomspace(0.5, 12, 48)
    truths = np.array([[2.4, 1.0], [0.7, 0.3], [-1.0, 5.0]])
    fits = fit_power_law(s, 3.0 - truths[:, :1] * np.log(s**2 + truths[:, 1:] ** 2))
    assert fits == pytest.approx(truths, rel=1e-3)
    assert fit_power_law(s, np.ones((1, 48)))[0, 0] == pytest.approx(0, abs=1e-9)


def test_a_wide_range_gets_a_power_law():
    high = speed_designs()["STD"].conditions["High"]
    design = bo.Design({"High": replace(high, trials=50)}, known=["mapping_scale", "loss_sd"])
    result = identify(design, draws=20)
    assert result["reference"]["prior_power"].item() == pytest.approx(2.4, abs=0.05)
    assert result["reference"]["prior_knee"].item() == pytest.approx(1.0, abs=0.05)
    assert "prior_power" in bo.design_report(result).parameters.index


def test_the_case_studies_have_the_papers_parameters():
    sizes = {name: design.density.size for name, design in (timing_designs() | speed_designs()).items()}
    assert sizes == {"BSL": 41, "SRT": 26, "LNG": 26, "MAP": 41, "MTR": 39, "STD": 28, "UNC": 32, "FLT": 28}
    assert timing_designs()["LNG"].conditions["Long"].observer.weber_fraction() == pytest.approx(0.1, abs=1e-3)
    literal = timing_designs("literal")["SRT"].conditions["Short"].observer
    assert literal.weber_fraction() == pytest.approx(0.044, abs=1e-3)


def test_figures_show_labels_as_text_and_arviz_takes_the_results():
    results = {"$\\little{": little_known(), "much": much_known()}
    figure = bo.plot_design(little_known())
    figure.canvas.draw()
    assert ODD_NAME.replace("$", r"\$") in [text.get_text() for text in figure.legends[0].get_texts()]
    boxes = bo.plot_design_errors(results)
    boxes.canvas.draw()
    shares = bo.compare_designs(results)["primacy"][list(results)]
    assert [text.get_text() for text in boxes.axes[0].texts] == [f"P* {share:.2f}" for share in shares]
    forest = az.plot_forest({"a": little_known(), "b": much_known()}, var_names=["lapse", "prior_sd"])
    assert forest.data["model"].values.tolist() == ["a", "b"]
    plt.close("all")


def test_names_become_safe_and_distinct_files():
    assert file_stems(["../a", "A", "a", "?"]) == {"../a": "a", "A": "A-2", "a": "a-3", "?": "unnamed"}
