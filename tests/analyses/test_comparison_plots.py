import matplotlib.pyplot as plt
import numpy as np
import pytest
import small_fits

import bayesobs as bo


def test_the_contraction_table_counts_as_the_definition_says():
    trials = small_fits.tone_trials()
    first, second = np.log(trials["first"]), np.log(trials["second"])
    mean = (first + second).groupby(trials["subject"]).transform("mean") / 2
    widens = abs(first + 1e-6 * (mean - first) - second) > abs(first - second)
    correct = (second > first) == trials["choice"]
    table = bo.contraction_table(small_fits.tones()).set_index("kind")
    assert table["observed"].tolist() == pytest.approx([correct[widens].mean(), correct[~widens].mean()])
    assert table["predicted"].tolist() == pytest.approx(table["observed"].tolist(), abs=0.05)


@pytest.mark.parametrize("plot", [bo.plot_accuracy, bo.plot_psychometric])
def test_each_subject_has_panels_with_their_label_as_text(plot):
    figure = plot(small_fits.tones(), subjects=True)
    figure.canvas.draw()
    titles = " ".join(ax.get_title() for ax in figure.axes)
    assert "=1+1" in titles and "007" in titles
    plt.close(figure)


def test_contraction_has_a_point_for_each_subject_and_needs_choices():
    figure = bo.plot_contraction(small_fits.tones())
    (data,) = (line for line in figure.axes[0].lines if line.get_label() == "data")
    assert len(data.get_xdata()) == len(small_fits.SUBJECTS)
    plt.close(figure)
    with pytest.raises(ValueError, match="ComparisonModel"):
        bo.plot_contraction(small_fits.mode())
