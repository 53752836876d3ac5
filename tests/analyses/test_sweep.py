import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bayesobs.analyses.sweep import sweep


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def drawing(crash_marker=None):
    """A local function, which workers get by value, as they get a notebook's."""

    def draw(task, seed):
        if crash_marker and task == 3 and not crash_marker.exists():
            crash_marker.touch()
            os._exit(1)
        return {"task": task, "draws": np.random.default_rng(seed).normal(size=2), "bounds": (0, np.inf)}

    return draw


def test_seeds_differ_by_task_and_sweep_and_progress_shows(threads, capsys):
    def seeds(seed, count):
        return [each["seed"] for each in sweep(lambda _, s: {"seed": s}, range(count), seed=seed, executor=threads)]

    assert len({*seeds(1, 5), *seeds(2, 5)}) == 10
    assert seeds(1, 3) == seeds(1, 5)[:3]
    assert "5/5" in capsys.readouterr().err


def test_the_default_pool_survives_a_lost_worker(threads, tmp_path):
    results = sweep(drawing(tmp_path / "crashed"), range(6), seed=1)
    assert (tmp_path / "crashed").exists()
    assert [result["task"] for result in results] == list(range(6))
    assert results == sweep(drawing(), range(6), seed=1, executor=threads)


def test_workers_last_between_sweeps_and_have_one_thread():
    def describe(task, seed):
        from threadpoolctl import threadpool_info

        return {"pid": os.getpid(), "threads": max(pool["num_threads"] for pool in threadpool_info())}

    (first,), (second,) = (sweep(describe, [0], seed=seed) for seed in (1, 2))
    assert first == second
    assert first["pid"] != os.getpid()
    assert first["threads"] == 1


def test_a_task_that_always_kills_its_worker_ends_the_sweep():
    with pytest.raises(RuntimeError, match=r"Workers died 3 times.*task 0"):
        sweep(lambda task, seed: os._exit(1), [0], seed=1)


def test_dask_gives_the_same_results_despite_a_lost_worker(threads, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1, "threads_per_worker": 1}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**local, scheduler_kwargs=quiet) as cluster, distributed.Client(cluster) as client:
        results = sweep(drawing(tmp_path / "crashed"), range(6), seed=1, executor=client.get_executor())
    assert (tmp_path / "crashed").exists()
    assert results == sweep(drawing(), range(6), seed=1, executor=threads)


SCRIPT = """
import json, pathlib, sys, time
import numpy as np
from bayesobs.analyses.sweep import sweep

def draw(task, seed):
    with open("calls", "a") as calls:
        calls.write(str(task))
    if task == 3 and pathlib.Path("stall").exists():
        time.sleep(120)
    return {"task": task, "draws": np.random.default_rng(seed).normal(size=2), "bounds": (0, np.inf)}

print(json.dumps(sweep(draw, range(6), seed=1, checkpoint="kept")))
"""


@pytest.mark.skipif(os.name != "posix", reason="Kills a process group.")
def test_a_killed_script_resumes(threads, tmp_path):
    (tmp_path / "study.py").write_text(SCRIPT)
    (tmp_path / "stall").touch()
    command = [sys.executable, "study.py"]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True) as run:
        try:
            while len(list(tmp_path.glob("kept/result-*.json"))) < 3:
                assert run.poll() is None
                time.sleep(0.05)
        finally:
            os.killpg(run.pid, signal.SIGKILL)
    (tmp_path / "stall").unlink()
    (tmp_path / "calls").write_text("")
    resumed = json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=120))
    assert (tmp_path / "calls").read_text() == "345"
    assert resumed == sweep(drawing(), range(6), seed=1, executor=threads)


@pytest.mark.parametrize("local", [False, True])
def test_an_error_names_its_task_and_loses_no_finished_work(local, threads, tmp_path):
    with pytest.raises(ZeroDivisionError, match="In task 2"):
        executor = None if local else threads
        sweep(lambda task, _: {"x": 1 / task}, [1, 2, 0], seed=1, executor=executor, checkpoint=tmp_path)
    assert [json.loads(path.read_text())["result"]["x"] for path in sorted(tmp_path.glob("result-*"))] == [1, 0.5]


def test_only_damaged_results_are_computed_again(threads, tmp_path):
    calls = []

    def record(task, seed):
        calls.append(task)
        return {"seed": seed}

    first = sweep(record, range(3), seed=1, executor=threads, checkpoint=tmp_path)
    (tmp_path / "result-000001.json").write_text('{"format_')
    assert sweep(record, range(3), seed=1, executor=threads, checkpoint=tmp_path) == first
    assert calls == [0, 1, 2, 1]


@pytest.mark.parametrize("change", [{"seed": 2}, {"fingerprint": "b"}, {"tasks": [0, 2]}, {"function": lambda *_: {}}])
def test_another_studys_checkpoint_is_refused(change, threads, tmp_path):
    study = {"function": drawing(), "tasks": [0, 1], "seed": 1, "fingerprint": "a"}
    sweep(**study, executor=threads, checkpoint=tmp_path)
    with pytest.raises(ValueError, match=f"different study: it differs in {next(iter(change))}\\."):
        sweep(**study | change, executor=threads, checkpoint=tmp_path)


def test_bad_arguments(threads, tmp_path):
    (tmp_path / "study.json").write_text('{"format_version": 99}')
    for arguments, message in [
        ({"seed": None}, "seed must"),
        ({"executor": 4}, "get_executor"),
        ({"checkpoint": tmp_path}, "format version 99"),
        ({"checkpoint": tmp_path / "study.json"}, "must be a folder"),
        ({"function": lambda *_: {"x": object()}}, "JSON"),
    ]:
        with pytest.raises(ValueError, match=message):
            sweep(**{"function": drawing(), "tasks": [0], "seed": 1, "executor": threads} | arguments)
