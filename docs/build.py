"""Write the parts of the manual that come from the source: the parameter table and the API reference."""

import inspect
import re
from pathlib import Path

import bayesobs as bo
from bayesobs.models.hyperpriors import describe_base
from bayesobs.models.parameters import PARAMETERS

DOCS = Path(__file__).parent


def parameters() -> str:
    lines = ["| name | symbol | meaning | link | unless freed | hyperprior | unit | mean SD between subjects |"]
    lines.append("|---" * 8 + "|")
    for kind in PARAMETERS.values():
        fixed = "" if kind.fixed is None else f"{kind.fixed:g}"
        cells = f"`{kind.name}`", kind.symbol, kind.meaning, kind.link, fixed, describe_base(kind, None), kind.unit
        lines.append(f"| {' | '.join(map(str, cells))} | {kind.between:g} |")
    page = (DOCS / "parameters.md").read_text(encoding="utf-8")
    return re.sub(r"(?s)(<!-- table.*?-->\n).*(<!-- end)", lambda m: m[1] + "\n".join(lines) + "\n" + m[2], page)


def signature(function) -> str:
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in given]))


def entry(name: str, value) -> str:
    if inspect.isclass(value) and issubclass(value, Warning):
        return f"## `{name}`\n\n{value.__doc__}\n"
    text, _, arguments = inspect.getdoc(value).partition("\nArgs:\n")
    parts = [f"## `{name}`", f"`{name}{signature(value)}`", text.strip()]
    parts += [f"```text\n{arguments}\n```"] * bool(arguments)
    methods = [
        f"- `{method}{signature(function)}`: {inspect.getdoc(function).splitlines()[0]}"
        for method, function in (inspect.getmembers(value, inspect.isroutine) if inspect.isclass(value) else ())
        if not method.startswith("_") and function.__doc__ and callable(function)
    ]
    return "\n\n".join(parts + ["\n".join(methods)] * bool(methods)) + "\n"


def reference() -> str:
    public = {name: getattr(bo, name) for name in sorted(bo.__all__, key=str.casefold)}
    entries = [entry(name, value) for name, value in public.items() if callable(value)]
    return "\n".join(["# API reference\n\n<!-- written by docs/build.py -->\n", *entries])


PAGES = {"parameters.md": parameters, "api.md": reference}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (DOCS / page).write_text(write(), encoding="utf-8")
