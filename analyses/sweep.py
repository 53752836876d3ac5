"""Run many independent, seeded tasks on any executor, keeping finished work."""

import hashlib
import json
import os
import uuid
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from joblib.externals import loky
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from bayesobs.analyses.checkpoints import Checkpoint

type Result = dict[str, Any]

_FRUITLESS_POOLS = 3
_IDLE_SECONDS = 600  # Long enough that workers keep their compiled models from one notebook cell to the next.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def sweep[Task](
    function: Callable[[Task, int], Result],
    tasks: Iterable[Task],
    *,
    seed: int,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    fingerprint: str = "",
    progress: bool = True,
) -> list[Result]:
    """Return `function(task, task_seed)` for each task, in order, as JSON gives it back.

    A task's seed depends only on `seed` and the task's position. `executor` defaults to a pool of processes
    on the local cores. `checkpoint` is a folder in which results are kept as they finish, and from which a
    later call resumes. It is refused if the seed, the function's name, the tasks or `fingerprint` differ, so
    put in `fingerprint` all else that decides the results: what `function` closes over, and any task that
    is not made of JSON values, arrays and dataclasses. Tasks given as a `range` may be extended later.
    """
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a non-negative integer; got {seed!r}.")
    if executor is not None and not isinstance(executor, Executor):
        raise ValueError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass client.get_executor()."
        )
    identity = (tasks.start, tasks.step) if isinstance(tasks, range) else None
    tasks = list(tasks)
    seeds = np.random.SeedSequence(int(seed)).generate_state(len(tasks)).tolist()
    results: dict[int, Result] = {}
    saved = None
    if checkpoint is not None:
        saved = Checkpoint.open(checkpoint, _study(function, identity or tasks, int(seed), fingerprint))
        results = {index: result for index in range(len(tasks)) if (result := saved.load(index)) is not None}
    jobs = {i: _Job(function, task, seeds[i]) for i, task in enumerate(tasks) if i not in results}

    # The limit is undone on leaving, in case the executor ran its jobs in this process.
    with threadpool_limits(1), tqdm(total=len(tasks), initial=len(results), disable=not progress) as bar:

        def keep(index: int, result: Result) -> None:
            if saved is not None:
                saved.store(index, result)
            results[index] = result
            del jobs[index]
            bar.update()

        if executor is None:
            _run_locally(jobs, keep)
        else:
            _run(executor, jobs, keep, cancel=True)
    return [results[index] for index in range(len(tasks))]


@dataclass(frozen=True)
class _Job:
    """One call, in an object that Dask neither looks into nor mistakes for an earlier, cancelled one."""

    function: Callable[[Any, int], Result]
    task: Any
    seed: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self) -> str:
        threadpool_limits(1)  # The number of threads changes how sums are rounded.
        result = self.function(self.task, self.seed)
        if not isinstance(result, dict):
            raise ValueError(f"A sweep's function must return a dict, not {type(result).__name__}.")
        # Always by way of JSON, so that a fresh result equals a resumed one.
        return json.dumps(result, default=_plain)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise ValueError(f"A sweep's results must be JSON values or arrays, not {type(value).__name__}.")


def _run(executor: Executor, jobs: dict[int, _Job], keep: Callable[[int, Result], None], *, cancel: bool) -> None:
    futures: dict[Future[str], int] = {}
    try:
        for index, job in jobs.items():
            futures[executor.submit(job)] = index
        for future in as_completed(futures):
            if error := future.exception():
                error.add_note(f"In task {futures[future]} of the sweep, with seed {jobs[futures[future]].seed}.")
            keep(futures[future], json.loads(future.result()))
    finally:
        # After an error or an interruption, results that have arrived are still worth keeping.
        for future, index in futures.items():
            if cancel:
                future.cancel()
            if index in jobs and future.done() and not future.cancelled() and not future.exception():
                keep(index, json.loads(future.result()))


@cache
def _local_pool() -> Executor:
    # Not loky's shared pool, which would break a user's own joblib.Parallel.
    return loky.ProcessPoolExecutor(timeout=_IDLE_SECONDS, env=dict.fromkeys(_THREAD_LIMITS, "1"))


def _run_locally(jobs: dict[int, _Job], keep: Callable[[int, Result], None]) -> None:
    """Run on the local pool, and replace it whenever a worker is lost."""
    fruitless = 0
    while jobs:
        pool, before = _local_pool(), len(jobs)
        try:
            with warnings.catch_warnings():
                # The pool replaces a worker whose memory has grown, between tasks. Nothing is lost.
                warnings.filterwarnings("ignore", "A worker stopped while some jobs")
                _run(pool, jobs, keep, cancel=False)
        except BaseException as error:
            # Cancelling would leave the running jobs to occupy the cores.
            _local_pool.cache_clear()
            pool.shutdown(kill_workers=True)  # type: ignore[call-arg]
            fruitless = fruitless + 1 if len(jobs) == before else 0
            if not isinstance(error, BrokenExecutor):
                raise
            if fruitless == _FRUITLESS_POOLS:
                raise RuntimeError(
                    f"Workers died {fruitless} times in a row with no task finished; the first unfinished is "
                    f"task {min(jobs)}. If memory is short, pass an executor with fewer workers."
                ) from error


def _study(function: Callable[..., Result], tasks: object, seed: int, fingerprint: str) -> dict[str, Any]:
    def digest(value: object) -> str:
        return hashlib.sha256(json.dumps(value, default=_outline, skipkeys=True).encode()).hexdigest()

    return {"seed": seed, "fingerprint": digest(fingerprint), "function": digest(function), "tasks": digest(tasks)}


def _outline(value: object) -> object:
    """As much of a value as is sure to be the same in another process."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    return getattr(value, "__qualname__", type(value).__qualname__)
