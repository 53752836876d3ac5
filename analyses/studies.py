"""Many fits as one study, which reports on their convergence together."""

import json
import os
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.analyses.fingerprints import fingerprint
from bayesobs.analyses.sweep import Result, sweep
from bayesobs.models import sampling
from bayesobs.models.convergence import Convergence, ConvergenceWarning
from bayesobs.models.declare import check_names
from bayesobs.models.requirements import require_count

MAX_DATASETS = 100_000


def run_study(
    job: Callable[[int, int], Result],
    datasets: int,
    options: dict[str, Any],
    seed: int,
    executor: Executor | None,
    checkpoint: str | os.PathLike[str] | None,
    progress: bool,
) -> tuple[list[Result], pd.DataFrame]:
    """Each data set's result, and a table of how its fits went, which `job` reports under "fit"."""
    require_count("datasets", datasets, 1, MAX_DATASETS)
    check_options(options)
    results = sweep(
        _Guarded(job),
        range(datasets),
        seed=seed,
        executor=executor,
        checkpoint=checkpoint,
        fingerprint="" if checkpoint is None else fingerprint(job),
        progress=progress,
    )
    blank = {"converged": False, "r_hat": np.nan, "ess": np.nan, "divergent": np.nan, "error": ""}
    fits = pd.DataFrame([blank | result["fit"] for result in results]).rename_axis("dataset")
    errors = fits["error"][fits["error"] != ""]
    if len(errors) == datasets:
        raise ValueError(f"No data set could be fitted. {errors.iloc[0]}")
    if not fits["converged"].all():
        warnings.warn(
            f"Of {datasets} data sets, {len(errors)} could not be fitted and are left out, and "
            f"{(~fits['converged']).sum() - len(errors)} did not converge and are kept. See `fits`.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return results, fits


@dataclass(frozen=True, eq=False)
class _Guarded:
    """One impossible data set should not cost a study its others."""

    job: Any

    def __call__(self, position: int, seed: int) -> Result:
        try:
            return self.job(position, seed)
        except (ValueError, RuntimeError) as error:
            return {"fit": {"error": f"{type(error).__name__}: {error}"}}


def check_options(options: dict[str, Any]) -> None:
    check_names(options, [name for name in sampling.OPTIONS if name != "progressbar"], "option")


def quietly(fit: Callable[..., xr.DataTree], *arguments: Any, **options: Any) -> tuple[xr.DataTree, Result]:
    """A fit, and its convergence figures in place of a warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        result = fit(*arguments, progressbar=False, **options)
    notes = json.loads(result.attrs["inference"])
    if notes["interrupted"]:
        raise KeyboardInterrupt  # A part of a fit must not be kept as if it were whole.
    convergence = Convergence(**notes["convergence"])
    return result, {"converged": convergence.converged, **notes["convergence"]}
