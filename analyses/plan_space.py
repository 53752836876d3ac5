"""What a plan may change, and the designs that this allows."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesobs.analyses.plan_priors import with_learnt_priors
from bayesobs.analyses.plan_references import NOISE, rebuilt
from bayesobs.analyses.plan_target import ADDED_NOISE, BASE, NO_NOISE, Target
from bayesobs.models.components import Mixture
from bayesobs.models.declare import check_names
from bayesobs.models.design import Condition, Design
from bayesobs.models.design_checks import checked_stimuli
from bayesobs.models.requirements import require
from bayesobs.ops.jit import Floats

MAX_KINDS = 600
_FIRST = ("first_sd", "first_likelihood_sd")
_LEAST_CONDITION, _LEAST_STIMULUS = 0.02, 0.02  # Shares of the budget, and of the commonest stimulus's count.


@dataclass(frozen=True, eq=False)
class Freedom:
    """The arguments of `plan` that say what may change."""

    frequencies: bool
    allocation: bool
    stimuli: Any
    added_noise: Any
    control: bool
    prior_follows: bool

    def __post_init__(self) -> None:
        for name in "frequencies", "allocation", "control", "prior_follows":
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name} must be true or false, not {getattr(self, name)!r}.")
        factors = self.added_noise if isinstance(self.added_noise, list | tuple) else [self.added_noise]
        factors = [] if self.added_noise is None else factors
        for factor in factors:
            require("added_noise, a factor on the noise's SD,", factor, 1.0, 100.0, above=True)
        object.__setattr__(self, "added_noise", sorted(set(factors)))
        if self.stimuli is not None and not self.frequencies:
            raise ValueError("Other stimuli need other frequencies: give stimuli, or frequencies=False.")


@dataclass(frozen=True, eq=False)
class Space:
    """A design is a count for each kind of trial: a row of the `pool` or, at fixed frequencies, a condition."""

    design: Design
    freedom: Freedom
    target: Target

    @cached_property
    def _needed(self) -> list[str]:
        """The given conditions that every design keeps."""
        given = self.design.conditions
        levels = {str(level) for part in self.target.parts for level in part.levels.values()}
        hosts = [condition.host(given) for condition in given.values()]
        ordinary = [name for name, host in zip(given, hosts, strict=True) if not host]
        named = [n for n in ordinary if levels & {n, *map(str, given[n].labels.values())}] or ordinary[:1]
        return list(dict.fromkeys([*named, *filter(None, hosts)])) if self.freedom.allocation else list(given)

    @cached_property
    def _options(self) -> dict[str, tuple[Any, str, float]]:
        """Every condition that a design may have, with the given one that it is made from, and its noise factor."""
        given, freedom = self._with_levels(), self.freedom
        options = {name: (condition, name, 1.0) for name, condition in given.items()}

        def add(name: str, *option: Any) -> None:
            options[next(n for i in itertools.count() if (n := name + "'" * i) not in options)] = option

        if freedom.added_noise:
            self._check_noise_can_be_added()
        for (name, condition), factor in itertools.product(given.items(), freedom.added_noise):
            if not condition.host(given):
                noisier = replace(condition, observer=_noisier(condition.observer, factor))
                add(f"{name}, noise x{factor:g}", noisier, name, factor)
        if freedom.control:
            host = given[name := next(name for name in self._needed if not given[name].host(given))]
            if not isinstance(host, Condition):
                raise ValueError("control measures report noise, which a two-interval task does not have.")
            add("control", replace(host, control=True), name, 1.0)
        return options

    def _check_noise_can_be_added(self) -> None:
        design = self.design
        if fixed := [name for name in NOISE if isinstance(design.assumptions.parameters.get(name), Real)]:
            raise ValueError(f"added_noise needs {fixed[0]} to be free or in `known`, not fixed at a number.")
        by = {column for name in NOISE if name in design.sources for column in design.sources[name].grid.columns}
        if by - set(design.table) or {BASE, ADDED_NOISE} & set(design.table):
            raise ValueError(
                "This design's labels already set its noise levels. Instead of added_noise, add the noisier "
                "condition to it: the plan decides how many trials that gets."
            )

    def _with_levels(self) -> dict[str, Any]:
        """The given conditions, also listing the other stimuli that they may show."""
        given, stimuli = dict(self.design.conditions), self.freedom.stimuli
        by_name = stimuli if isinstance(stimuli, Mapping) else dict.fromkeys(given, stimuli)
        check_names(by_name, given, "condition")
        columns = list(self.design.task.stimuli)
        for name, levels in by_name.items() if stimuli is not None else ():
            rows, levels = given[name].rows(), np.unique(checked_stimuli(levels))
            _require_few(len(levels) ** len(columns))
            # A level that differs from a given one only by rounding is that one.
            shown = np.unique(rows[columns])
            nearest = shown[np.abs(levels[:, None] - shown).argmin(axis=1)]
            levels = np.where(np.isclose(levels, nearest, rtol=1e-6, atol=0), nearest, levels)
            more = pd.DataFrame(itertools.product(levels, repeat=len(columns)), columns=columns)
            given[name] = _showing(given[name], pd.concat([rows, more.assign(trials=0.0)]))
        return given

    @cached_property
    def _rows(self) -> pd.DataFrame:
        """Every stimulus of every option, with its `kind` and its `share` of that, and its `usual` share."""
        rows = pd.concat(
            [condition.rows().assign(name=name) for name, (condition, *_) in self._options.items()], ignore_index=True
        )
        rows["usual"] = rows["trials"] / rows.groupby("name")["trials"].transform("sum")
        if not self.freedom.frequencies:
            return rows.assign(kind=pd.factorize(rows["name"])[0], share=rows["usual"])
        _require_few(len(rows))
        return rows.assign(kind=rows.index, share=1.0)

    @cached_property
    def _owners(self) -> pd.Series:
        return self._rows.groupby("kind")["name"].first()

    def pool(self, budget: int) -> Design:
        """The design with every option, and the budget spread evenly over them."""
        return self._design(self._spread(self.even(list(self._options), budget)), learnt=False)

    def selections(self) -> Iterator[list[str]]:
        """The given conditions, with and without the added noise and the control."""
        extra = [name for name in self._options if name not in self.design.conditions]
        groups = [[name for name in extra if (self._options[name][2] > 1) == noisy] for noisy in (True, False)]
        for chosen in itertools.product(*([[], group] if group else [[]] for group in groups)):
            yield [*self.design.conditions, *itertools.chain(*chosen)]

    def even(self, names: Sequence[str], budget: int) -> Floats:
        counts = self._owners.isin(names) / self._owners.map(self._owners.value_counts())
        return (budget * counts / counts.sum()).to_numpy()

    def constrain(self, counts: Floats) -> Floats:
        """Keep the given conditions' proportions, if they may not change."""
        if self.freedom.allocation:
            return counts
        given = self._owners.map({name: c.trials for name, c in self.design.conditions.items()}).to_numpy()
        code = pd.factorize(self._owners)[0]
        wanted = given / self.design.trials * counts[~np.isnan(given)].sum()
        return np.where(np.isnan(given), counts, counts * wanted / np.bincount(code, counts)[code].clip(1e-300))

    def _spread(self, counts: Floats) -> pd.DataFrame:
        return self._rows.assign(trials=counts[self._rows["kind"]] * self._rows["share"])

    def schedule(self, counts: Floats, boldness: float, budget: int) -> pd.DataFrame:
        """Whole trials for each stimulus. With a `boldness` of 0, conditions keep their usual frequencies."""
        rows = self._spread(counts)
        totals = rows.groupby("name")["trials"].transform("sum")
        rows["trials"] = boldness * rows["trials"] + (1 - boldness) * totals * rows["usual"]
        needed, least = rows["name"].isin(self._needed), max(_LEAST_CONDITION * budget, 1.0)
        if self.freedom.allocation:
            rows["trials"] = rows["trials"].where(totals >= least, needed * least * rows["usual"])
        if boldness and self.freedom.frequencies:
            commonest = rows.groupby("name")["trials"].transform("max")
            rows["trials"] *= rows["trials"] >= _LEAST_STIMULUS * commonest
        totals = rows.groupby("name", sort=False)["trials"].sum()
        totals = totals[totals > 0]
        for name, total in zip(totals.index, _whole(totals.to_numpy(), budget), strict=True):
            own, total = rows["name"] == name, max(total, 1)
            shares = rows["trials"][own].to_numpy() / totals[name]
            rows.loc[own, "trials"] = _whole(shares, total) if self.freedom.frequencies else shares * total
        return rows[rows["name"].isin(totals.index)]

    def additions(self, schedule: pd.DataFrame) -> list[str]:
        added = [self._options[name][2] for name in schedule["name"].unique() if name not in self.design.conditions]
        return sorted({"added noise" if factor > 1 else "control" for factor in added})

    def is_given(self, schedule: pd.DataFrame) -> bool:
        """Whether it is the given design, but for rounding."""
        given = self._rows[self._rows["name"].isin(list(self.design.conditions))]["trials"]
        scaled = given * schedule["trials"].sum() / given.sum()
        return bool(schedule["trials"].sub(scaled, fill_value=0.0).abs().max() <= 1.0)

    def realised(self, schedule: pd.DataFrame) -> Design:
        return self._design(schedule, self.freedom.prior_follows)

    def _design(self, rows: pd.DataFrame, learnt: bool) -> Design:
        options, conditions = self._options, {}
        noisy = any(options[name][2] > 1 for name in rows["name"].unique())
        for name, own in rows.groupby("name", sort=False):
            condition, base, factor = options[str(name)]
            labels = {BASE: base, ADDED_NOISE: f"x{factor:g}" if factor > 1 else NO_NOISE} if noisy else {}
            conditions[str(name)] = replace(_showing(condition, own), labels={**condition.labels, **labels})
        if learnt:
            conditions = with_learnt_priors(self.design, conditions, {name: o[1] for name, o in options.items()})
        shown = {name: _showing(c, c.rows().query("trials > 0")) for name, c in conditions.items()}
        return rebuilt(self.design, shown)


def _require_few(count: int) -> None:
    if count > MAX_KINDS:
        raise ValueError(
            f"The plan would choose among {count:,} kinds of trial; the limit is {MAX_KINDS}. Give fewer "
            "stimuli, or keep their frequencies with frequencies=False."
        )


def _showing(condition: Any, rows: pd.DataFrame) -> Any:
    columns = {"stimuli": "stimulus"} if "stimulus" in rows else {"first": "first", "second": "second"}
    stimuli = {field: rows[column].to_numpy() for field, column in columns.items()}
    trials = rows["trials"].to_numpy()
    return replace(condition, **stimuli, trials=float(f"{trials.sum():.12g}"), frequencies=trials)


def _noisier(observer: Any, factor: float) -> Any:
    """An observer who knows of the added noise. Of two intervals, the first gets it."""

    def wider(shape: Any) -> Any:
        if isinstance(shape, Mixture):
            return replace(shape, means=factor * shape.means, sds=factor * shape.sds)
        return shape and replace(shape, sd=factor * shape.sd)

    if hasattr(observer, "first_sd"):
        return replace(
            observer, **{name: factor * getattr(observer, name) for name in _FIRST if getattr(observer, name, None)}
        )
    return replace(observer, noise=wider(observer.noise), likelihood=wider(observer.likelihood))


def _whole(shares: Floats, total: int) -> Floats:
    """Whole numbers in these proportions, by largest remainders."""
    exact = total * shares / shares.sum()
    counts = np.floor(exact)
    counts[np.argsort(counts - exact, kind="stable")[: round(total - counts.sum())]] += 1
    return counts
