"""NUTS on a compiled density, for as long as convergence takes."""

import math
import time
import warnings
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from bayesobs.models.chains import CURVATURE, Chains, Derive, Restart, Settings, Trace
from bayesobs.models.convergence import MAX_DIVERGENT, MIN_ESS, Convergence, ConvergenceWarning
from bayesobs.models.density import Density
from bayesobs.models.frames import whitened
from bayesobs.models.requirements import require, require_count

# Chains are checked only at these lengths, so that the result depends on the seed and not on timing.
_CHECKS = (500, 750, 1000, 1500, 2000, 3000, 4000, 6000, 9000, 12_000, 18_000, 24_000)
OPTIONS = ("draws", "tune", "chains", "target_accept", "adaptation", "progressbar")
_ADAPTATIONS = ("diag", "draw_diag", "low_rank", "flow")  # Those of nutpie.
_MAX_NUMBERS, _MAX_CHAINS = 250_000_000, 256
_ACCEPTANCE = (0.85, 0.94, 0.98)
_CRAWLING, _LONG_DEPTH = 0.04, 7  # Effective draws for each draw made; and the depth of the longest paths.
# Learning correlations pays in small models. In larger ones, tuning is too short to learn them well.
_LOW_RANK_SIZE = 100
_CURVATURE_SIZE = 1500  # Past this, a dense frame costs more than the likelihood.
# Short runs that find where to measure the curvature: shares of the tuning for each, and its number of Hessians.
_PILOTS = ((0.1, 0.02, 4), (0.17, 0.04, 8))
_PILOT_DEPTH, _RESTART_HESSIANS = 5, 16


def sample(
    density: Density,
    seed: int | None = None,
    derive: Derive = lambda draws: draws,
    /,
    *,
    draws: int | None = None,
    tune: int = 300,
    chains: int = 4,
    target_accept: float | None = None,
    adaptation: str | None = None,
    progressbar: bool = True,
) -> Trace:
    """Unless `draws` is given, chains run on until they mix, and start again if they diverge or crawl.

    `derive` adds the variables that follow from the model's own, so that they are checked too.
    """
    require_count("draws", 1 if draws is None else draws)
    require_count("tune", tune)
    require_count("chains", chains, 1, _MAX_CHAINS)
    if target_accept is not None:
        require("target_accept", target_accept, 0.1, 0.999)
    affordable = _MAX_NUMBERS // (chains * density.size)
    lengths = [n for n in _CHECKS if n <= max(affordable // 4, _CHECKS[0])] if draws is None else [draws]
    if lengths[0] + tune > affordable:
        raise ValueError(
            f"{chains} chains of {lengths[0] + tune:,} draws of {density.size:,} variables are over the limit of "
            f"{_MAX_NUMBERS:,} numbers. Ask for fewer draws, or free fewer parameters."
        )
    seed = resolve_seed(seed)
    first = {
        "tune": tune,
        "chains": chains,
        "seed": seed,
        "adaptation": _adaptation(density, adaptation),
        "mindepth": 0,
    }
    settings = first | _with_acceptance(target_accept or _ACCEPTANCE[0])
    remedy = partial(_remedy, keep_acceptance=target_accept is not None) if draws is None else lambda *_: None
    started, bar = time.perf_counter(), partial(tqdm, unit=" draws", disable=not progressbar)

    def attempt(settings: Settings, earlier: Restart | None) -> Trace:
        try:
            target = _target(density, settings, earlier, bar)
            if settings["adaptation"] == CURVATURE:  # The pilots did the rest of the tuning.
                settings = settings | {"tune": math.ceil(tune / 3)}
            with bar(desc="Sampling") as shown:
                outcome = Chains(density, target, settings, lengths, shown).finish(derive, remedy)
        except KeyboardInterrupt:
            if earlier is None:
                raise
            return earlier.trace()
        return outcome if isinstance(outcome, Trace) else attempt(outcome.settings, outcome)

    with threadpool_limits(1):
        trace = attempt(settings, None)
    trace.notes.update(method="nuts", seed=seed, seconds=time.perf_counter() - started)
    if problems := trace.convergence.problems():
        what = "was interrupted before it converged" if trace.notes["interrupted"] else "did not converge"
        warnings.warn(f"The fit {what}: {'; '.join(problems)}.", ConvergenceWarning, stacklevel=4)
    return trace


def _adaptation(density: Density, asked: str | None) -> str:
    if asked is not None:
        if asked not in _ADAPTATIONS:
            raise ValueError(f"adaptation must be one of {', '.join(_ADAPTATIONS)}, not {asked!r}.")
        return asked
    if density.size <= _LOW_RANK_SIZE:
        return "low_rank"
    single = density.has_ridges and density.size <= _CURVATURE_SIZE and len(density.centres) == 1
    return CURVATURE if single else "diag"


def _target(density: Density, settings: Settings, earlier: Restart | None, bar: Any) -> Any:
    """The nutpie model for chains with these settings."""
    if settings["adaptation"] != CURVATURE:
        return density.sampled
    if earlier is not None:
        return whitened(density, earlier.points, _RESTART_HESSIANS)
    target = density.compiled
    for tuning, drawing, hessians in _PILOTS:
        pilot = settings | {"tune": math.ceil(tuning * settings["tune"]), "maxdepth": _PILOT_DEPTH}
        with bar(desc="Tuning", leave=False) as shown:
            points = Chains(density, target, pilot, [math.ceil(drawing * settings["tune"])], shown).points()
            target = whitened(density, points, hessians)
    return target


def _with_acceptance(rate: float) -> Settings:
    # Deeper trees are rarely needed after tuning, and would make up most of its cost.
    return {"target_accept": rate, "maxdepth": 7 + (rate > 0.9) + (rate > 0.95)}


def _remedy(settings: Settings, rough: Convergence, stats: Any, keep_acceptance: bool) -> Settings | None:
    """Settings to start again with, if these chains diverge or crawl and there are others to try."""
    higher = [rate for rate in _ACCEPTANCE if rate > settings["target_accept"] and not keep_acceptance]
    again, steps = settings | {"seed": settings["seed"] + 1}, float(stats["n_steps"].mean())
    if rough.divergent >= MAX_DIVERGENT and higher:
        return again | _with_acceptance(higher[0])
    # NUTS turns back when most directions have. A slow one then diffuses, and gains as the square of a longer path.
    crawling = rough.ess < min(_CRAWLING * stats["n_steps"].size, MIN_ESS / 3)
    # In a frame made from the curvature, though, what is slow is crossing between modes, which long paths do no better.
    if (
        crawling
        and settings["adaptation"] != CURVATURE
        and not settings["mindepth"]
        and steps < 2 ** (_LONG_DEPTH - 0.5)
    ):
        depth = min(round(math.log2(steps + 1)) + 2, _LONG_DEPTH)
        return again | {"mindepth": depth, "tune": max(settings["tune"] // 2, 1)}
    return None


def resolve_seed(seed: Any) -> int:
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**31))
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63, not {seed!r}.")
    return int(seed)
