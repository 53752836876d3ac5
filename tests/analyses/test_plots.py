import matplotlib.pyplot as plt
import numpy as np
import pytest
from small_fits import SUBJECTS, mode, single, study, tone_trials, tones

import bayesobs as bo
from bayesobs.analyses.figures import panels, save_figure


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_xydata().T


def test_the_prior_is_the_observers_and_stops_where_the_data_do():
    observer = bo.get_observer(mode(), block="short")
    ax = bo.plot_prior(mode()).axes[1]
    x, y = line(ax, "prior")
    assert ax.get_title() == "block: short"
    np.testing.assert_allclose(y, observer.prior.pdf(x, observer.mapping), atol=1e-9)
    reach = observer.mapping.inverse(observer.mapping([0.45, 0.825]) + observer.noise.sd * np.array([-1, 1]))
    np.testing.assert_allclose(x[[0, -1]], reach, rtol=0.01)
    heights, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(edges, 0.4125 + 0.075 * np.arange(7))
    np.testing.assert_allclose(heights, np.array([20, 20, 20, 20, 19, 20]) / 119 / 0.075)  # One trial was missed.


def test_the_points_are_the_datas_bias_and_sd_without_the_wild_response():
    trials = bo.example_trials(repeats=20).drop([3, 7]).query("block == 'short'")
    errors = (trials["response"] - trials["stimulus"]).groupby(trials["stimulus"])
    bias, sd = bo.plot_responses(mode()).axes
    np.testing.assert_allclose(line(bias, "short"), [errors.mean().index, errors.mean()])
    np.testing.assert_allclose(line(sd, "short")[1], errors.std())
    model = bias.lines[2].get_ydata()
    expected = bo.get_observer(mode(), block="short").response_moments(errors.mean().index)[0]
    np.testing.assert_allclose(model, expected - errors.mean().index, atol=0.01)


def test_the_accuracy_is_each_subjects():
    trials = tone_trials()
    correct = (trials["choice"] == (trials["second"] > trials["first"])).groupby(trials["subject"]).mean()
    np.testing.assert_allclose(bo.plot_posterior_predictive(tones()).axes[1].lines[0].get_ydata(), sorted(correct))


@pytest.mark.parametrize(("plot", "fit"), [(bo.plot_prior, study), (bo.plot_responses, tones)])
def test_labels_stay_text(plot, fit, tmp_path):
    with plt.rc_context({"svg.fonttype": "none"}):
        save_figure(plot(fit(), subjects=True), tmp_path / "figure.svg")
    drawn = (tmp_path / "figure.svg").read_text(encoding="utf-8")
    assert all(f">subject: {name}<" in drawn for name in SUBJECTS)


def test_a_label_that_starts_with_an_underscore_is_in_the_legend():
    texts = bo.plot_responses(study(), by="subject").legends[0].get_texts()
    assert any("_Zoë" in text.get_text() for text in texts)


def test_the_group_has_a_line_for_each_subject_who_met_the_level():
    long, short = bo.plot_prior(study(), log=True).axes
    assert len(short.lines) == len(long.lines) + 1


def test_the_hyperpriors_allow_more_than_the_posterior():
    plots = bo.plot_prior_predictive, bo.plot_posterior_predictive
    before, after = (plot(single()).axes[0].collections[0].get_paths()[0].vertices[:, 1] for plot in plots)
    assert before.max() > 1.2 * after.max()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no subject 'nobody'"):
        bo.plot_prior(study(), "nobody")
    with pytest.raises(ValueError, match="no 'subject' column"):
        bo.plot_responses(mode(), [1])
    with pytest.raises(ValueError, match="measure"):
        bo.plot_responses(tones(), measure="sd")
    with pytest.raises(ValueError, match="limit is 100"):
        panels(500)
