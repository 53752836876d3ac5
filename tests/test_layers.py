"""Imports point one way: api, analyses, models, ops."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OWN_LAYERS = {"ops": {"ops"}, "models": {"ops", "models"}, "analyses": {"ops", "models", "analyses"}}
UNKNOWN_TO = {
    "ops": {"pymc", "pandas", "xarray", "matplotlib"},
    "models": {"matplotlib"},
    "analyses": {"numba"},
    "api": {"numba", "pytensor", "scipy"},
}


def imports_of(folder):
    for path in sorted((ROOT / folder).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


def is_allowed(folder, name):
    package, layer = [*name.split("."), ""][:2]
    if package != "bayesobs":
        return package not in UNKNOWN_TO[folder]
    if layer == "ops" and folder in ("analyses", "api"):
        return name in ("bayesobs.ops.jit.Floats", "bayesobs.ops.jit.Ints")
    return folder == "api" or layer in OWN_LAYERS[folder]


@pytest.mark.parametrize("folder", list(UNKNOWN_TO))
def test_imports_point_down(folder):
    found = list(imports_of(folder))
    assert len(found) > 20
    assert [(file, name) for file, name in found if not is_allowed(folder, name)] == []
