"""The planner on problems whose answers are known."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import small_designs

import bayesobs as bo

pytestmark = pytest.mark.filterwarnings("ignore::bayesobs.models.convergence.ConvergenceWarning")

# With no prior and a linear mapping, a response is Gaussian about its stimulus, with an SD of 0.05.
LINEAR = bo.Mapping((1.0, 2.0), np.inf)
PLAIN = bo.Observer(LINEAR, bo.Shape(0.08), None, report=bo.ReportNoise(sd=0.03))
STIMULI = np.linspace(1.0, 2.0, 5)
NEVER_FREE = ["mapping_scale", "lapse", "outlier", "report_weber"]


def plain_design(*known, trials=400, **freed):
    return bo.Design({"all": bo.Condition(PLAIN, STIMULI, trials)}, known=[*NEVER_FREE, *known], **freed)


@pytest.fixture(scope="module")
def quick():
    with ThreadPoolExecutor(1) as executor:
        yield {"executor": executor, "progress": False, "draws": 400, "tune": 150, "chains": 1}


def test_the_screen_finds_the_standard_error_of_a_mean():
    assert bo.screen(plain_design("report_sd")).precision("report_shift") == pytest.approx(0.05 / 20, rel=0.3)


def test_the_screen_leaves_what_the_data_cannot_tell_at_its_hyperprior():
    screened = bo.screen(plain_design("report_sd", loss_sd="free"))
    assert np.log(screened.posterior["loss_sd"]).std() == pytest.approx(1.0, rel=0.3)


def test_trials_needed_follow_the_square_root_law(quick):
    # Trials go as the posterior's variance, which 400 draws give only to about 13%.
    curve = bo.precision_curve(plain_design("report_sd"), "report_shift", **quick | {"draws": 4000})
    assert curve.trials_needed(0.001).trials == pytest.approx(2500, rel=0.2)
    plt.close(curve.plot(0.001))


def test_no_number_of_trials_separates_two_noises_that_add(quick):
    answer = bo.precision_curve(plain_design(), "report_sd", **quick).trials_needed(0.001)
    assert answer.trials is None and "trades off against noise_sd" in answer.explanation


def test_a_control_task_is_what_measures_report_noise(quick):
    found = bo.plan(plain_design(), "report_sd", 600, control=True, frequencies=False, curve=False, **quick)
    assert found.best.conditions["control"].trials > 300 and found.best.trials == pytest.approx(600)
    assert found.table["relative"].iloc[0] < 0.3


def test_a_slope_is_measured_at_the_ends_of_the_range(quick):
    design = plain_design("report_sd", report_gain="free")
    trials = bo.plan(design, "report_gain", curve=False, **quick).schedule().set_index("stimulus")["trials"]
    assert trials.sum() == 400 and trials[[1.0, 2.0]].sum() > 260


def test_priors_follow_the_stimuli_and_references_are_averaged(quick):
    span, mapping = (0.5, 0.85), small_designs.MAPPING
    observer = replace(small_designs.OBSERVER, prior=bo.LatticePrior.uniform(span, mapping))
    design = bo.Design({"short": bo.Condition(observer, small_designs.SHORT, 300)}, known=NEVER_FREE)
    references = [observer, replace(observer, noise=bo.Shape(0.3))]
    short = quick | {"draws": 30, "tune": 40}
    found = bo.plan(design, references=references, confirm=1, curve=False, **short)
    assert found.prior_follows
    condition = found.designs["new frequencies"].conditions["short"]
    assert condition.observer.prior != observer.prior and condition.observer.noise == observer.noise
    mean = condition.observer.prior.moments(mapping)[0]
    assert mean == pytest.approx(condition.stimuli @ condition.frequencies, abs=0.05)


def test_a_comparison_is_planned_near_threshold(quick):
    listener = bo.TwoToneObserver(0.05, 0.05, (0.0, np.inf), (0.0, np.inf), lapse=0.02)
    condition = bo.ComparisonCondition(listener, 1.0, np.exp([0.005, 0.1, 0.6]), 300)
    design = bo.Design({"all": condition}, known=["noise_ratio", "lapse"])
    schedule = bo.plan(design, "noise_sd", curve=False, **quick).schedule()
    assert schedule.loc[schedule["trials"].idxmax(), "second"] == pytest.approx(np.exp(0.1))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"target": "nois_sd"}, "'noise_sd'"),
        ({"trials": 0}, "trials"),
        ({"added_noise": 0.5}, "added_noise"),
        ({"stimuli": [-1.0]}, "stimuli"),
        ({"references": []}, "references"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        bo.plan(plain_design(), **arguments)
