"""Measuring several designs' precision at once, on any executor."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesobs.analyses.fingerprints import fingerprint
from bayesobs.analyses.identify import identify
from bayesobs.analyses.plan_target import Target
from bayesobs.analyses.screen import screen
from bayesobs.analyses.studies import check_options, quietly
from bayesobs.analyses.sweep import Result, sweep
from bayesobs.models.design import Design

_SCREEN_EFFORT = 5.0


@dataclass(frozen=True, eq=False)
class Runs:
    """How a plan's sweeps run. `options` are for `identify`."""

    target: Target
    seed: int
    executor: Executor | None
    checkpoint: str | os.PathLike[str] | None
    progress: bool
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_options(self.options)

    def screened(self, stage: str, designs: Sequence[Sequence[Design]]) -> pd.DataFrame:
        return self._run(stage, designs, None)

    def sampled(self, stage: str, designs: Sequence[Sequence[Design]], **defaults: Any) -> pd.DataFrame:
        return self._run(stage, designs, defaults | self.options)

    def _run(self, stage: str, designs: Sequence[Sequence[Design]], options: Any) -> pd.DataFrame:
        """A row for each design, given as its version for each reference."""
        tasks = [design for versions in designs for design in versions]
        job, kept = _Measure(self.target, options), self.checkpoint is not None
        found = sweep(
            job,
            tasks,
            seed=self.seed,
            executor=self.executor,
            checkpoint=Path(self.checkpoint or "", stage) if kept else None,
            fingerprint=fingerprint(job, tasks) if kept else "",
            progress=self.progress,
        )
        groups = pd.DataFrame(found).groupby(np.arange(len(tasks)) // len(designs[0]))
        return groups.agg(precision=("precision", lambda p: np.exp(np.log(p).mean())), converged=("converged", "all"))


@dataclass(frozen=True, eq=False)
class _Measure:
    target: Target
    options: dict[str, Any] | None

    def __call__(self, design: Design, seed: int) -> Result:
        if self.options is None:
            draws, converged = screen(design, seed, effort=_SCREEN_EFFORT).posterior, False
        else:
            result, figures = quietly(identify, design, seed, **self.options)
            draws, converged = result["posterior"].to_dataset(), figures["converged"]
        return {"precision": self.target.precision(draws), "converged": converged}
