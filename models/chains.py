"""One set of NUTS chains, run in the background and checked at set lengths."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import nutpie
import pyarrow
import xarray as xr

from bayesobs.models.convergence import MIN_ESS, Convergence
from bayesobs.models.density import POINT, Density
from bayesobs.ops.jit import Floats

type Settings = dict[str, Any]
type Derive = Callable[[xr.Dataset], xr.Dataset]

CURVATURE = "curvature"
"""An adaptation of our own: nutpie's diagonal one, in a frame made from the posterior's curvature."""

# A chain's budget lasts until it is past both of these.
_ENOUGH_DRAWS, _ENOUGH_GRADIENTS = 3000, 400_000
_DIMS = ("chain", "draw")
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


@dataclass(frozen=True, eq=False)
class Restart:
    """Chains that were given up, for these better settings."""

    settings: Settings
    points: Floats
    trace: Callable[[], Trace]
    """Their draws, in case the next chains are interrupted before they have any."""


def _is_futile(length: int, steps: float, ess: float) -> bool:
    """Whether the chains have had their budget, or a quarter of it at a pace that would end far short."""
    spent = min(length / _ENOUGH_DRAWS, length * steps / _ENOUGH_GRADIENTS)
    return spent >= 1.0 or (spent >= 0.25 and ess / spent < MIN_ESS / 5)


class _Chain:
    """One chain, on a sampler of its own, because nutpie pauses all of a sampler's chains or none."""

    def __init__(self, target: Any, settings: Settings, draws: int) -> None:
        self.tune, self.most, self.running = settings["tune"], settings["tune"] + draws, True
        self.whole: Any = None
        self.made = made = [0]

        def note(chains: list[Any]) -> None:  # Not a method: the sampler would then keep itself alive.
            made[0] = sum(chain.finished_draws for chain in chains)

        self.sampler = nutpie.sample(
            target,
            draws=draws,
            blocking=False,
            progress_bar=False,
            progress_callback=note,
            progress_rate=20,
            return_raw_trace=True,
            **settings | {"chains": 1, "cores": 1, "adaptation": settings["adaptation"].replace(CURVATURE, "diag")},
        )

    def approach(self, goal: int) -> int:
        """Run toward `goal` draws, tuning included, and pause there to leave the cores to slower chains.

        Returns how many of them are ready.
        """
        if self.whole is not None:
            return goal
        short = self.made[0] < goal or goal == self.most
        if short != self.running:
            (self.sampler.resume if short else self.sampler.pause)()
            self.running = short
        if short:
            with suppress(TimeoutError):
                self.whole = self.sampler.wait(timeout=0.005).get_arrow_trace()
        return min(self.made[0], goal - short)

    def draws(self) -> dict[str, Any]:
        """The points so far, after tuning, and their statistics."""
        batches = self.whole or self.sampler.inspect().get_arrow_trace()
        points, stats = (pyarrow.record_batch(batch).slice(self.tune) for (batch,) in batches)
        columns = {ours: stats[name].to_numpy(zero_copy_only=False) for name, ours in _STATS.items()}
        return columns | {POINT: points[POINT].flatten().to_numpy()}

    def stop(self) -> None:
        if self.whole is None:
            self.sampler.cancel()


class Chains:
    """Chains on `target`, which is the density's nutpie model in some frame. All run at once, on however few cores."""

    def __init__(self, density: Density, target: Any, settings: Settings, lengths: list[int], bar: Any) -> None:
        self.density, self.settings, self.lengths, self.bar = density, settings, lengths, bar
        seeds = np.random.SeedSequence(settings["seed"]).generate_state(settings["chains"]).tolist()
        self.chains = [_Chain(target, settings | {"seed": seed}, lengths[-1]) for seed in seeds]

    def points(self) -> Floats:
        """Run to the end, unchecked."""
        try:
            return self._reach(self.lengths[-1])[POINT].values
        finally:
            self._stop()

    def finish(self, derive: Derive, remedy: Callable[..., Settings | None]) -> Trace | Restart:
        """Run until the chains mix, or until `remedy` has new settings."""
        try:
            for length in self.lengths:
                raw = self._reach(length)
                rough = Convergence.of(raw[[POINT]], raw["diverging"])
                if again := remedy(self.settings, rough, raw):
                    return Restart(again, raw[POINT].values, partial(self._trace, derive, raw, length, True))
                stop = length == self.lengths[-1] or _is_futile(length, float(raw["n_steps"].mean()), rough.ess)
                if stop or rough.mixed:
                    trace = self._trace(derive, raw, length)
                    if stop or trace.convergence.mixed:
                        break
            return trace
        except KeyboardInterrupt:
            draws = [chain.draws() for chain in self.chains]
            made = np.array([len(each["lp"]) for each in draws])
            if made.max() == 0:
                raise
            kept = np.flatnonzero(made >= made.max() / 2)
            length = int(made[kept].min())
            return self._trace(derive, self._stack([draws[i] for i in kept], length), length, interrupted=True)
        finally:
            self._stop()

    def _stop(self) -> None:
        for chain in self.chains:
            chain.stop()

    def _reach(self, length: int) -> xr.Dataset:
        goal = self.settings["tune"] + length
        self.bar.total, ready = goal * len(self.chains), 0
        while ready < self.bar.total:
            ready = sum(chain.approach(goal) for chain in self.chains)
            self.bar.update(ready - self.bar.n)
        return self._stack([chain.draws() for chain in self.chains], length)

    def _stack(self, draws: list[dict[str, Any]], length: int) -> xr.Dataset:
        """Chains that had to run long are thinned, which loses little, so that the result stays small."""
        size = self.density.size
        most = np.clip(1_000_000 // size, 1000, 6000) if len(self.lengths) > 1 else length
        kept = slice(0, length, math.ceil(length / most))
        stats = {name: (_DIMS, np.stack([each[name][kept] for each in draws])) for name in _STATS.values()}
        points = np.stack([each[POINT].reshape(-1, size)[kept] for each in draws])
        return xr.Dataset(stats | {POINT: ((*_DIMS, "coordinate"), points)})

    def _trace(self, derive: Derive, raw: xr.Dataset, length: int, interrupted: bool = False) -> Trace:
        posterior = derive(self.density.variables(raw[POINT].values))
        stats = raw.drop_vars(POINT).assign_coords({dim: posterior[dim] for dim in _DIMS})
        convergence = Convergence.of(posterior, stats["diverging"])
        notes = self.settings | {"draws_made": length, "interrupted": interrupted, "convergence": asdict(convergence)}
        return Trace(posterior, stats, convergence, notes)
