import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesobs as bo
from bayesobs.analyses.fingerprints import fingerprint
from bayesobs.analyses.truths import truth_of

pytestmark = pytest.mark.filterwarnings("ignore::bayesobs.models.convergence.ConvergenceWarning")

SPAN = (0.5, 1.2)
OBSERVER = bo.Observer(bo.Mapping(SPAN), bo.Shape(0.3), bo.LatticePrior.uniform(SPAN), report=bo.ReportNoise(0.05))
TRIALS = OBSERVER.simulate(np.tile(np.linspace(*SPAN, 4), 10), seed=1)
KNOWN = {"mapping_scale": 0, "report_sd": 0.05, "report_weber": 0, "lapse": 0, "outlier": 0}
QUICK = {"draws": 100, "tune": 60, "chains": 1, "progress": False, "seed": 3}


def small(trials=TRIALS, **changes):
    return bo.EstimationModel(trials, **{"prior": False, **KNOWN, **changes})


@pytest.fixture(scope="module")
def quick():
    with ThreadPoolExecutor(1) as executor:
        yield QUICK | {"executor": executor}


@pytest.fixture(scope="module")
def study(quick):
    return bo.recover(small(), 8, **quick)


def test_estimates_follow_truths_drawn_from_the_hyperpriors(study):
    assert set(study.table["parameter"]) == {"noise_sd", "weber_fraction", "report_shift"}
    noise = study.table.query("parameter == 'noise_sd'")
    assert noise["truth"].nunique() == 8
    assert np.corrcoef(noise["truth"], noise["mean"])[0, 1] > 0.9
    assert ((noise["rank"] > 49) == (noise["truth"] > noise["median"])).all()
    summary = study.summary().loc["noise_sd"]
    assert summary["bias"] == pytest.approx((noise["mean"] - noise["truth"]).mean())
    assert summary["coverage"] == noise.eval("low <= truth <= high").mean()
    assert study.uniformity()["uniform"].all()
    assert len(study.plot().axes) == 3
    assert len(study.plot_ranks("noise_sd").axes) == 1
    plt.close("all")


def test_given_values_make_the_trials_and_hide_what_they_override():
    model = small(pd.concat([TRIALS.assign(subject=name) for name in "ab"]), report_shift=0)
    simulated, values = truth_of(model, {"noise_sd": {"b": 1.0, "a": 0.01}}).simulate(np.random.default_rng(1))
    scatter = simulated.table.eval("response - stimulus").groupby(simulated.table["subject"]).std()
    assert scatter["a"] < 0.07 < 0.2 < scatter["b"]
    np.testing.assert_allclose(values["weber_fraction"], np.array([0.01, 1.0]) * np.log(2.4) / 2)
    assert not {"noise_sd_group", "noise_sd_subject_sd", "weber_fraction_group"} & set(values)

    given = {"noise_sd_group": 0.2, "noise_sd_subject_sd": 1e-6}
    _, values = truth_of(model, given).simulate(np.random.default_rng(1))
    np.testing.assert_allclose(values["noise_sd"], 0.2, rtol=1e-4)


def test_an_observer_or_a_result_as_the_truth(quick):
    found = bo.recover(small(), 1, truth=OBSERVER, **quick)
    assert found.summary()["truth"].to_dict() == pytest.approx(
        {"noise_sd": 0.3, "report_shift": 0, "weber_fraction": 0.3 * np.log(2.4) / 2}
    )
    with pytest.raises(ValueError, match="only if the truths come from"):
        found.uniformity()
    pilot = small().sample_prior(3, seed=1)
    truths = bo.recover(small(), 2, truth=pilot, **quick).table.query("parameter == 'noise_sd'")["truth"]
    assert set(truths) <= set(pilot["prior"]["noise_sd"].values.ravel())


def test_a_design_is_its_own_truth(quick, tmp_path):
    known = [*KNOWN, "loss_sd", "report_shift"]
    design = bo.Design({"only": bo.Condition(OBSERVER, [0.5, 0.8, 1.2], 300)}, known=known)
    found = bo.recover(design, 1, checkpoint=tmp_path, **quick)
    noise = found.summary().loc["noise_sd"]
    assert noise["truth"] == 0.3
    assert abs(noise["bias"]) < 4 * noise["posterior_sd"] < 0.2
    assert 0 < found.fits["reconstruction_error"].item() < 1
    assert fingerprint(design) != fingerprint(design.with_trials(301))


def test_the_fingerprint_sees_data_values_and_the_last_digit_of_a_hyperprior():
    models = [
        small(),
        small(TRIALS.assign(stimulus=TRIALS["stimulus"][::-1].to_numpy())),
        small(lapse=1e-7),
        small(noise_sd=pm.LogNormal.dist(-1, 1)),
        small(noise_sd=pm.LogNormal.dist(-1, 1.0001)),
    ]
    assert len(set(map(fingerprint, models))) == len(models)
    assert fingerprint(small()) == fingerprint(models[0])


def test_a_checkpoint_is_extended_but_refuses_other_options(study, quick, tmp_path):
    bo.recover(small(), 1, checkpoint=tmp_path, **quick)
    more = bo.recover(small(), 2, checkpoint=tmp_path, **quick)
    pd.testing.assert_frame_equal(more.table, study.table.query("dataset < 2"))
    with pytest.raises(ValueError, match="different study"):
        bo.recover(small(), 2, checkpoint=tmp_path, **quick | {"tune": 61})


SCRIPT = """
import pickle, bayesobs as bo
from concurrent.futures import ThreadPoolExecutor
model, options = pickle.loads(open("study.pickle", "rb").read())
bo.recover(model, 8, checkpoint="kept", executor=ThreadPoolExecutor(1), **options)
"""


def wait_for_results(folder, count, alive):
    while len(list(folder.glob("result-*.json"))) < count:
        assert alive()
        time.sleep(0.01)


@pytest.mark.skipif(os.name != "posix", reason="Sends SIGKILL.")
def test_a_study_that_is_killed_and_then_loses_a_dask_worker_gives_the_same_results(study, tmp_path):
    distributed, kept = pytest.importorskip("distributed"), tmp_path / "kept"
    (tmp_path / "study.pickle").write_bytes(pickle.dumps((small(), QUICK)))
    with subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=tmp_path) as run:
        try:
            wait_for_results(kept, 2, lambda: run.poll() is None)
        finally:
            run.kill()
    finished = {path: path.stat().st_mtime_ns for path in kept.glob("result-*.json")}
    assert len(finished) < 6

    local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1, "threads_per_worker": 1}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**local, scheduler_kwargs=quiet) as cluster,
        distributed.Client(cluster) as client,
        ThreadPoolExecutor(1) as background,
    ):
        (worker,) = client.run(os.getpid).values()
        resumed = background.submit(bo.recover, small(), 8, checkpoint=kept, executor=client.get_executor(), **QUICK)
        wait_for_results(kept, len(finished) + 1, lambda: not resumed.done())
        os.kill(worker, signal.SIGKILL)
        pd.testing.assert_frame_equal(resumed.result().table, study.table, check_exact=True)
        assert worker not in client.run(os.getpid).values()
    assert finished == {path: path.stat().st_mtime_ns for path in finished}


def test_loo_tells_a_shifted_observer_from_a_plain_one(quick):
    models = {"shift $": small(), "none": small(report_shift=0)}
    truth = {"shift $": {"report_shift": 0.2, "noise_sd": 0.1}, "none": {"noise_sd": 0.1}}
    found = bo.recover_models(models, 2, truth=truth, **quick)
    assert list(found.table["generated"]) == ["shift $", "shift $", "none", "none"] * 2
    clear = found.confusion(margin=2)
    assert clear.loc["shift $", "shift $"] == 1
    assert clear.loc["none", "shift $"] == 0
    np.testing.assert_allclose(found.confusion().sum(axis=1), 1)
    found.plot().canvas.draw()
    plt.close("all")


def test_bad_arguments(quick):
    for arguments, message in [
        ({"datasets": 0}, "datasets must"),
        ({"truth": {"noise": 1}}, "Did you mean 'noise_sd'"),
        ({"truth": {"noise_sd": -1}}, "truth of noise_sd must be finite"),
        ({"truth": {"noise_sd": [1, 2]}}, "shape"),
        ({"truth": 3}, "truth must be"),
        ({"truth": bo.Observer(bo.Mapping((0.1, 2)), bo.Shape(0.3))}, r"stimulus_range=\(0.1, 2.0\)"),
        ({"drows": 5}, "Did you mean 'draws'"),
        ({"draws": -1}, "No data set could be fitted.*draws must"),
        ({"model": TRIALS}, "needs a model"),
    ]:
        with pytest.raises(ValueError, match=message):
            bo.recover(**{"model": small(), "datasets": 1} | quick | arguments)
    with pytest.raises(ValueError, match="different trials"):
        bo.recover_models({"all": small(), "half": small(TRIALS[:20])})
