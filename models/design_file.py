"""Designs from a TOML file. It holds only names and numbers: nothing in it is evaluated."""

import math
import os
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bayesobs.models.components import LatticePrior, Mapping, ReportNoise, Shape
from bayesobs.models.declare import check_names
from bayesobs.models.design import Condition, Design
from bayesobs.models.design_checks import MAX_STIMULI, checked_stimuli
from bayesobs.models.estimation import PARAMETER_NAMES
from bayesobs.models.observer import Observer
from bayesobs.models.parameters import Param
from bayesobs.models.requirements import positive_range, require
from bayesobs.ops.jit import Floats

type Table = dict[str, Any]

FORMAT, MAX_BYTES, MAX_DESIGNS = 1, 5_000_000, 100
_SECTIONS = ("format", "observer", "analysis", "conditions", "designs", "plan")
_OBSERVER = ("prior", *(name for name in PARAMETER_NAMES if name != "prior_weights"))
_CONDITION = ("stimuli", "trials", "frequencies", "labels", "control")
_ANALYSIS = ("known", "shared", "per_condition", "protocol", "window", "prior_by", "refinement", "parameters")
_PRIOR_KEYS = {"uniform": (), "normal": ("mean", "sd"), "power_law": ("power", "knee"), "lattice": ("weights",)}


def read_designs(path: str | os.PathLike[str]) -> dict[str, Design]:
    """A file's designs, by name. With no `designs` table there is one, named after the file."""
    document = read_document(path)
    with within(Path(path).name):
        return designs_of(document, Path(path).stem)


def read_document(path: str | os.PathLike[str]) -> Table:
    file = Path(path).expanduser()
    try:
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"Cannot read {path}: it is over the limit of {MAX_BYTES:,} bytes.")
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise ValueError(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"Cannot read {path}: it is not valid TOML. {error}.") from None


@contextmanager
def within(place: str) -> Iterator[None]:
    """Say where in the file a mistake is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def checked_table(given: Any, keys: Collection[str] | None, required: Collection[str] = ()) -> Table:
    """A table with only these `keys` or, if that is None, with any."""
    if not isinstance(given, dict):
        raise ValueError(f"This must be a table of keys and values, not {given!r}.")
    check_names(given, given if keys is None else keys, "key")
    if missing := [key for key in required if key not in given]:
        raise ValueError(f"The key {missing[0]!r} is missing.")
    return given


def designs_of(document: Table, name: str = "design") -> dict[str, Design]:
    checked_table(document, _SECTIONS, ["conditions"])
    if document.get("format", FORMAT) != FORMAT:
        raise ValueError(f"It has format {document['format']!r}; this bayesobs reads format {FORMAT}.")
    with within("[observer]"):
        observer = checked_table(document.get("observer", {}), ("stimulus_range", *_OBSERVER))
    with within("[analysis]"):
        analysis = checked_table(document.get("analysis", {}), _ANALYSIS)
    conditions = {}
    for label, given in _named(document, "conditions").items():
        with within(f"[conditions.{label}]"):
            checked_table(given, (*_CONDITION, *_OBSERVER), ["stimuli"])
            _numbers("frequencies", given.get("frequencies", []))
            conditions[label] = given | {"stimuli": _stimuli(given["stimuli"])}
    # One range for the whole file, so that every design has the same observer.
    shown = np.concatenate([condition["stimuli"] for condition in conditions.values()])
    observer = {"stimulus_range": [shown.min(), shown.max()]} | observer
    if "designs" not in document:
        return {name: _design({}, observer, analysis, conditions)}
    if len(_named(document, "designs")) > MAX_DESIGNS:
        raise ValueError(f"It has more designs than the limit of {MAX_DESIGNS}.")
    designs = {}
    for label, given in document["designs"].items():
        with within(f"[designs.{label}]"):
            checked_table(given, ("conditions", "trials", "observer", *_ANALYSIS))
            designs[label] = _design(given, observer, analysis, conditions)
    return designs


def _named(document: Table, section: str) -> Table:
    tables = document[section]
    if not (isinstance(tables, dict) and tables and all(isinstance(t, dict) for t in tables.values())):
        raise ValueError(f"Each of the {section} needs a table with a name, such as [{section}.first].")
    return tables


def _design(given: Table, observer: Table, analysis: Table, conditions: Table) -> Design:
    names = given.get("conditions", list(conditions))
    if not isinstance(names, list) or len({n for n in names if isinstance(n, str)}) != len(names):
        raise ValueError(f"conditions must be a list of different names, not {names!r}.")
    check_names(names, conditions, "condition")
    with within("trials"):
        trials = checked_table(given.get("trials", {}), names)
    with within("observer"):
        changes = checked_table(given.get("observer", {}), _OBSERVER)
    built = {}
    for name in names:
        with within(f"[conditions.{name}]"):
            own = _overlaid(observer, conditions[name], changes)
            own |= {"trials": trials[name]} if name in trials else {}
            if own.get("control") is True:
                own.setdefault("prior", "none")
            checked_table(own, None, ["trials", "prior"])
            has_own_prior = "prior" in conditions[name]
            span = (own["stimuli"].min(), own["stimuli"].max()) if has_own_prior else own["stimulus_range"]
            built[name] = Condition(_observer(own, span), **{key: own[key] for key in _CONDITION if key in own})
    options = {key: value for key, value in (analysis | given).items() if key in _ANALYSIS}
    with within("parameters"):
        specs = checked_table(options.pop("parameters", {}), PARAMETER_NAMES)
        parameters = {name: _parameter(name, spec) for name, spec in specs.items()}
    return Design(built, **options, **parameters)


def _overlaid(*tables: Table) -> Table:
    """Later tables win, even where they give the noise in its other unit."""
    merged: Table = {}
    for table in tables:
        units = {"noise_sd", "weber_fraction"}
        if units <= set(table):
            raise ValueError("noise_sd and weber_fraction are the same noise in two units. Give one of them.")
        merged = {k: v for k, v in merged.items() if not (k in units and units & set(table))} | table
    return merged


def _numbers(name: str, given: Any) -> Any:
    if not isinstance(given, list) or not all(type(value) in (int, float) for value in given):
        raise ValueError(f"{name} must be a list of numbers, not {given!r}.")
    return given


def _stimuli(given: Any) -> Floats:
    if not isinstance(given, dict):
        return checked_stimuli(_numbers("stimuli", given))
    with within("stimuli"):
        checked_table(given, ("range", "count", "spacing"), ["range", "count"])
        if type(given["count"]) is not int or not 2 <= given["count"] <= MAX_STIMULI:
            raise ValueError(f"count must be a whole number from 2 to {MAX_STIMULI:,}.")
        if (spacing := given.get("spacing", "linear")) not in ("linear", "log"):
            raise ValueError(f"spacing must be 'linear' or 'log', not {spacing!r}.")
        spaced = np.geomspace if spacing == "log" else np.linspace
        return spaced(*positive_range("range", given["range"]), given["count"])


def _observer(given: Table, prior_range: Any) -> Observer:
    for name in set(given) & set(PARAMETER_NAMES):
        if not (name.endswith("_scale") and given[name] == math.inf):
            require(name, given[name])
    if not {"noise_sd", "weber_fraction"} & set(given):
        raise ValueError("The observer needs a noise_sd or a weber_fraction.")

    def mapping_of(stem: str) -> Mapping:
        with within(f"{stem}_scale and {stem}_exponent"):
            return Mapping(span, given.get(f"{stem}_scale", 0.0), given.get(f"{stem}_exponent", 1.0))

    def shape(stem: str, like: Shape) -> Shape:
        with within(stem):
            return Shape(**{part: given.get(f"{stem}_{part}", value) for part, value in vars(like).items()})

    span = positive_range("stimulus_range", given["stimulus_range"])
    mapping = mapping_of("mapping")
    noise = shape("noise", Shape.from_weber(given.get("weber_fraction", 1.0), mapping))
    with within("prior"):
        prior = _prior(given["prior"], prior_range, mapping)
    return Observer(
        mapping,
        noise,
        prior,
        shape("loss", Shape(1.0)),
        shape("likelihood", noise) if any(key.startswith("likelihood") for key in given) else None,
        ReportNoise(**{key.removeprefix("report_"): given[key] for key in given if key.startswith("report_")}),
        given.get("lapse", 0.0),
        given.get("outlier", 0.0),
        mapping_of("loss") if {"loss_scale", "loss_exponent"} & set(given) else None,
    )


def _prior(given: Any, default_range: Any, mapping: Mapping) -> LatticePrior | None:
    if given == "none":
        return None
    given = checked_table({"shape": given} if isinstance(given, str) else given, None, ["shape"])
    check_names([given["shape"]], _PRIOR_KEYS, "shape")
    kind, needed = given["shape"], _PRIOR_KEYS[given["shape"]]
    checked_table(given, ("shape", "range", "margin", *needed, *["components"] * (kind != "lattice")), needed)
    span = positive_range("range", given.get("range", default_range))
    if kind == "lattice":
        return LatticePrior(_numbers("weights", given["weights"]), span, given.get("margin"))
    lattice = {key: given[key] for key in ("components", "margin") if key in given}
    if kind == "uniform":
        return LatticePrior.uniform(span, mapping, **lattice)
    require(needed[0], first := given[needed[0]])
    require(needed[1], second := given[needed[1]], 0.0, above=True)

    def density(s: Floats) -> Floats:
        return np.exp(-0.5 * ((s - first) / second) ** 2) if kind == "normal" else (s**2 + second**2) ** -first

    return LatticePrior.from_density(density, span, mapping, **lattice)


def _parameter(name: str, spec: Any) -> Any:
    if spec == "free" or type(spec) in (int, float):
        return spec
    if not isinstance(spec, dict):
        raise ValueError(f"{name} must be a number, 'free' or a table of bounds, axis and by, not {spec!r}.")
    with within(name):
        given = checked_table(spec, ("bounds", "axis", "by"))
        if "bounds" in given and len(_numbers("bounds", given["bounds"])) != 2:
            raise ValueError(f"bounds must be two numbers, not {given['bounds']!r}.")
        if not isinstance(given.get("by", ""), str | list):
            raise ValueError(f"by must be a label's name or a list of them, not {given['by']!r}.")
        return Param(**given)
