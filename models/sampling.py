"""NUTS on a compiled density, for as long as convergence takes."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any

import numpy as np
import nutpie
import xarray as xr
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from bayesobs.models.components import require
from bayesobs.models.convergence import MAX_DIVERGENT, Convergence, ConvergenceWarning, may_have_mixed
from bayesobs.models.density import POINT, Density

# Chains are checked only at these lengths, so that the result depends on the seed and not on timing.
_CHECKS = (500, 750, 1000, 1500, 2000, 3000, 4000, 6000, 9000, 12_000, 18_000, 24_000)
# A chain stops at the first check past both of these, mixed or not.
_ENOUGH_DRAWS, _ENOUGH_GRADIENTS = 3000, 400_000
OPTIONS = ("draws", "tune", "chains", "target_accept", "adaptation", "progressbar")
_MAX_NUMBERS = 250_000_000
_ACCEPTANCE = (0.85, 0.94, 0.98)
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
    """Unless `draws` or `target_accept` is given, chains run on until they mix, and again if they diverge.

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
    rates = [target_accept] if target_accept else _ACCEPTANCE if draws is None else _ACCEPTANCE[:1]
    started, trace = time.perf_counter(), None
    for attempt, rate in enumerate(rates):
        settings: dict[str, Any] = {"tune": tune, "chains": chains, "target_accept": rate, "seed": seed + attempt}
        settings["adaptation"] = adaptation or ("low_rank" if density.size <= _LOW_RANK_SIZE else "diag")
        # Deeper trees are rarely needed after tuning, and would make up most of its cost.
        settings["maxdepth"] = 7 + (rate > 0.9) + (rate > 0.95)
        with tqdm(desc="Sampling", unit=" draws", disable=not progressbar) as bar, threadpool_limits(1):
            trace = _Run(density, derive, settings, lengths, bar).finish(attempt == len(rates) - 1, trace)
        if trace.convergence.divergent < MAX_DIVERGENT or trace.notes["interrupted"]:
            break
    assert trace is not None
    trace.notes.update(method="nuts", seed=seed, seconds=time.perf_counter() - started)
    if problems := trace.convergence.problems():
        what = "was interrupted before it converged" if trace.notes["interrupted"] else "did not converge"
        warnings.warn(f"The fit {what}: {'; '.join(problems)}.", ConvergenceWarning, stacklevel=4)
    return trace


def resolve_seed(seed: Any) -> int:
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**31))
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63, not {seed!r}.")
    return int(seed)


class _Run:
    """One set of chains, running in the background."""

    def __init__(self, density: Density, derive: Any, settings: dict[str, Any], lengths: list[int], bar: Any) -> None:
        self.density, self.settings, self.lengths, self.bar = density, settings, lengths, bar
        self.derive = derive
        self.whole: xr.DataTree | None = None
        self.done = done = [0] * settings["chains"]

        def note(chains: list[Any]) -> None:
            done[:] = [chain.finished_draws for chain in chains]

        # Every chain runs at once, however few the cores, so that all can be checked at the same length.
        self.sampler = nutpie.sample(
            density.compiled,
            draws=lengths[-1],
            cores=settings["chains"],
            blocking=False,
            progress_bar=False,
            progress_callback=note,
            progress_rate=20,
            save_warmup=False,
            **settings,
        )

    def finish(self, last: bool, earlier: Trace | None) -> Trace:
        """Run until the chains mix or, unless this is the `last` attempt, diverge."""
        try:
            for length in self.lengths:
                raw = self._kept(self._reach(length), length)
                stats = raw["sample_stats"]
                spent = length >= _ENOUGH_DRAWS and length * stats["n_steps"].mean() >= _ENOUGH_GRADIENTS
                stop = spent or length == self.lengths[-1] or (not last and stats["diverging"].mean() >= MAX_DIVERGENT)
                if stop or may_have_mixed(raw["posterior"][POINT].values):
                    trace = self._trace(raw, length)
                    if stop or trace.convergence.mixed:
                        break
            return trace
        except KeyboardInterrupt:
            raw = self._so_far()
            made = np.isfinite(raw["posterior"][POINT].values[:, :, 0]).sum(axis=1)
            if made.max(initial=0) > 0:
                kept = np.flatnonzero(made >= made.max() / 2)
                length = int(made[kept].min())
                return self._trace(self._kept(raw.isel(chain=kept), length), length, interrupted=True)
            if earlier is None:
                raise
            earlier.notes["interrupted"] = True
            return earlier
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
