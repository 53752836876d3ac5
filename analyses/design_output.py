"""Designs' results as a folder of files, and as a few lines of text."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
import xarray as xr

from bayesobs.analyses.design_plots import plot_design, plot_design_checks, plot_design_errors
from bayesobs.analyses.design_ranking import compare_designs, prior_targets
from bayesobs.analyses.design_report import ERROR, design_report
from bayesobs.analyses.export import save
from bayesobs.analyses.figures import save_figure
from bayesobs.analyses.plan import Plan
from bayesobs.analyses.tables import prior_table
from bayesobs.models.files import replace_atomically, write_table


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """A safe stem for each name, distinct even where a file system ignores case."""
    stems: dict[str, str] = {}
    for name in names:
        stem = base = re.sub(r"[^\w-]+", "-", name).strip("-")[:40] or "unnamed"
        for number in range(2, len(stems) + 2):
            if stem.casefold() in map(str.casefold, stems.values()):
                stem = f"{base}-{number}"
        stems[name] = stem
    return stems


def write_design(name: str, result: xr.DataTree, folder: Path, stem: str) -> str:
    """Write one design's result, tables and figures. Returns its verdicts."""
    save(result, folder / f"design-{stem}.nc")
    report = design_report(result)
    tables = {"parameters": report.parameters.reset_index(names="name"), "predictions": report.predictions}
    if ERROR in result["posterior"]:
        tables["prior"] = prior_table(result)
    for what, table in tables.items():
        write_table(table, folder / f"design-{stem}.{what}.csv")
    save_figure(plot_design(result, name), folder / f"design-{stem}.png")
    save_figure(plot_design_checks(result, name), folder / f"design-{stem}.checks.png")
    return report.verdicts()


def write_ranking(results: Mapping[str, xr.DataTree], folder: Path) -> str:
    """Rank the designs on each prior that several have, or else on their own. Returns the tables as text."""
    results = {name: result for name, result in results.items() if ERROR in result["posterior"]}
    if not results:
        return ""
    owners: dict[str, list[str]] = {}
    for name, result in results.items():
        for target in prior_targets(result):
            for prior in target.names:
                owners.setdefault(prior, []).append(name)
    contests: dict[str | None, list[str]] = {prior: names for prior, names in owners.items() if len(names) > 1}
    one_each = all(result["posterior"][ERROR].ndim == 2 for result in results.values())
    if one_each or {name for names in contests.values() for name in names} != set(results):
        contests = {None: list(results)}
    stems, tables = file_stems(filter(None, contests)), []
    for chosen, names in contests.items():
        entrants = {name: results[name] for name in names}
        tables.append(compare_designs(entrants, prior=chosen))
        suffix = f"-{stems[chosen]}" if chosen else ""
        save_figure(plot_design_errors(entrants, prior=chosen), folder / f"ranking{suffix}.png")
    write_table(pd.concat(tables).reset_index(), folder / "ranking.csv")
    formats = dict.fromkeys(("error", "lower", "upper"), "{:.3g}".format) | {"primacy": "{:.2f}".format}
    return "\n\n".join(table.rename_axis(None).to_string(formatters=formats) for table in tables)


def write_plan(plan: Plan, expected: xr.DataTree, precision: float | None, folder: Path) -> str:
    """Write a plan, with what `identify` `expected` of its best design. Returns it as text."""
    curves = pd.concat({name: curve.table for name, curve in plan.curves.items()}, names=["design", None])
    write_table(plan.table.reset_index(), folder / "plan.csv")
    write_table(plan.schedule(), folder / "schedule.csv")
    write_table(curves.reset_index("design"), folder / "curve.csv")
    save_figure(plan.plot(precision), folder / "curve.png")
    answer = [] if precision is None else [str(plan.trials_needed(precision))]
    text = "\n\n".join([str(plan), write_design(plan.table.index[0], expected, folder, "planned"), *answer])
    with replace_atomically(folder / "plan.txt") as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")
    return text
