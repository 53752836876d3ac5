"""NUTS on a compiled density, for as long as convergence takes."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import nutpie
import xarray as xr
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from bayesobs.models.components import require
from bayesobs.models.convergence import MAX_DIVERGENT, MIN_ESS, Convergence, ConvergenceWarning
from bayesobs.models.density import POINT, Density

type Settings = dict[str, Any]

# Chains are checked only at these lengths, so that the result depends on the seed and not on timing.
_CHECKS = (500, 750, 1000, 1500, 2000, 3000, 4000, 6000, 9000, 12_000, 18_000, 24_000)
# A chain stops at the first check past both of these, mixed or not.
_ENOUGH_DRAWS, _ENOUGH_GRADIENTS = 3000, 400_000
OPTIONS = ("draws", "tune", "chains", "target_accept", "adaptation", "progressbar")
_MAX_NUMBERS = 250_000_000
_ACCEPTANCE = (0.85, 0.94, 0.98)
_CRAWLING, _LONG_DEPTH = 0.04, 7  # Effective draws for each draw made; and the depth of the longest paths.
# Learning correlations pays in small models. In larger ones, tuning is too short to learn them well.
_LOW_RANK_SIZE = 100
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "n_steps": "n_steps",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


@dataclass(frozen=True, eq=False)
class Trace:
    posterior: xr.Dataset
    stats: xr.Dataset
    convergence: Convergence
    notes: dict[str, Any]


def sample(
    density: Density,
    seed: int | None = None,
    derive: Callable[[xr.Dataset], xr.Dataset] = lambda draws: draws,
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
    for name, value in ("draws", 1 if draws is None else draws), ("tune", tune), ("chains", chains):
        if not isinstance(value, Integral) or value < 1:
            raise ValueError(f"{name} must be a positive whole number, not {value!r}.")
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
    adaptation = adaptation or ("low_rank" if density.size <= _LOW_RANK_SIZE else "diag")
    first = {"tune": tune, "chains": chains, "seed": seed, "adaptation": adaptation, "mindepth": 0}
    settings: Settings | None = first | _with_acceptance(target_accept or _ACCEPTANCE[0])
    remedy = partial(_remedy, keep_acceptance=target_accept is not None) if draws is None else lambda *_: None
    started, trace = time.perf_counter(), None
    while settings:
        with tqdm(desc="Sampling", unit=" draws", disable=not progressbar) as bar, threadpool_limits(1):
            trace, settings = _Run(density, derive, settings, lengths, bar).finish(remedy, trace)
    assert trace is not None
    trace.notes.update(method="nuts", seed=seed, seconds=time.perf_counter() - started)
    if problems := trace.convergence.problems():
        what = "was interrupted before it converged" if trace.notes["interrupted"] else "did not converge"
        warnings.warn(f"The fit {what}: {'; '.join(problems)}.", ConvergenceWarning, stacklevel=4)
    return trace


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
    if crawling and not settings["mindepth"] and steps < 2 ** (_LONG_DEPTH - 0.5):
        depth = min(round(math.log2(steps + 1)) + 2, _LONG_DEPTH)
        return again | {"mindepth": depth, "tune": max(settings["tune"] // 2, 1)}
    return None


def resolve_seed(seed: Any) -> int:
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**31))
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63, not {seed!r}.")
    return int(seed)


class _Run:
    """One set of chains, running in the background."""

    def __init__(self, density: Density, derive: Any, settings: Settings, lengths: list[int], bar: Any) -> None:
        self.density, self.settings, self.lengths, self.bar = density, settings, lengths, bar
        self.derive = derive
        self.whole: xr.DataTree | None = None
        self.done = done = [0] * settings["chains"]

        def note(chains: list[Any]) -> None:
            done[:] = [chain.finished_draws for chain in chains]

        # Every chain runs at once, however few the cores, so that all can be checked at the same length.
        self.sampler = nutpie.sample(
            density.sampled,
            draws=lengths[-1],
            cores=settings["chains"],
            blocking=False,
            progress_bar=False,
            progress_callback=note,
            progress_rate=20,
            save_warmup=False,
            **settings,
        )

    def finish(self, remedy: Callable[..., Settings | None], earlier: Any) -> tuple[Any, Settings | None]:
        """Run until the chains mix, and return their trace and None; or until `remedy` has new settings.

        Those come with a function that makes the trace, which is the next run's `earlier`, in case it is interrupted.
        """
        try:
            for length in self.lengths:
                raw = self._kept(self._reach(length), length)
                stats = raw["sample_stats"]
                rough = Convergence.of(raw["posterior"].to_dataset(), stats["diverging"])
                if again := remedy(self.settings, rough, stats):
                    return partial(self._trace, raw, length, interrupted=True), again
                spent = length >= _ENOUGH_DRAWS and length * stats["n_steps"].mean() >= _ENOUGH_GRADIENTS
                stop = spent or length == self.lengths[-1]
                if stop or rough.mixed:
                    trace = self._trace(raw, length)
                    if stop or trace.convergence.mixed:
                        break
            return trace, None
        except KeyboardInterrupt:
            raw = self._so_far()
            made = np.isfinite(raw["posterior"][POINT].values[:, :, 0]).sum(axis=1)
            if made.max(initial=0) > 0:
                kept = np.flatnonzero(made >= made.max() / 2)
                length = int(made[kept].min())
                return self._trace(self._kept(raw.isel(chain=kept), length), length, interrupted=True), None
            if earlier is None:
                raise
            return earlier(), None
        finally:
            if self.whole is None:
                self.sampler.cancel()

    def _reach(self, length: int) -> Any:
        goal = self.settings["tune"] + length
        self.bar.total = goal * len(self.done)
        if self.whole is None:
            self.sampler.resume()  # `wait` is documented to do this, but does not.
        while self.whole is None and (min(self.done) < goal or length == self.lengths[-1]):
            with suppress(TimeoutError):
                self.whole = self.sampler.wait(timeout=0.02)
            self.bar.update(sum(min(count, goal) for count in self.done) - self.bar.n)
        self.bar.update(self.bar.total - self.bar.n)
        if self.whole is None:
            self.sampler.pause()
        return self._so_far()

    def _so_far(self) -> Any:
        return self.sampler.inspect() if self.whole is None else self.whole

    def _kept(self, raw: Any, length: int) -> Any:
        """Chains that had to run long are thinned, which loses little, so that the result stays small."""
        most = np.clip(1_000_000 // self.density.size, 1000, 6000) if len(self.lengths) > 1 else length
        return raw.isel(draw=slice(0, length, math.ceil(length / most)))

    def _trace(self, raw: Any, length: int, interrupted: bool = False) -> Trace:
        posterior = self.derive(self.density.variables(raw["posterior"][POINT].values))
        stats = xr.Dataset(
            {ours: (("chain", "draw"), raw["sample_stats"][name].values) for name, ours in _STATS.items()},
            {dim: posterior[dim] for dim in ("chain", "draw")},
        )
        convergence = Convergence.of(posterior, stats["diverging"])
        notes = self.settings | {"draws_made": length, "interrupted": interrupted, "convergence": asdict(convergence)}
        return Trace(posterior, stats, convergence, notes)
