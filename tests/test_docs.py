"""The manual and the notebooks run as written, if with short chains."""

import json
import re
import runpy
import shlex
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pymc as pm
import pytensor
import pytest

import bayesobs as bo
from bayesobs.analyses import sweep
from bayesobs.cli import build_parser
from bayesobs.models import sampling
from bayesobs.models.random_draws import INTERPRETED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(path, language="python"):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        return ["".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    trials = bo.example_trials(repeats=2)
    trials.to_csv("data/one.csv", index=False)
    trials.rename(columns={"stimulus": "duration"}).assign(id=1).to_csv("timing.csv", index=False)
    for name, value in {"draws": 50, "tune": 15, "chains": 2}.items():
        monkeypatch.setitem(sampling.sample.__kwdefaults__, name, value)
    monkeypatch.setattr(pm, "sample", partial(pm.sample, draws=40, tune=40, nuts_sampler="pymc", cores=1))
    with ThreadPoolExecutor(1) as executor, pytensor.config.change_flags(mode=INTERPRETED):
        monkeypatch.setattr(sweep, "_local_pool", lambda: executor)
        yield
    plt.close("all")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("users_folder")
@pytest.mark.parametrize(
    "path", [*filter(blocks, PAGES), *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=lambda p: p.name
)
def test_the_examples_run(path):
    names = {"__name__": "example"}
    for block in blocks(path):
        exec(compile(block, path.name, "exec"), names)
    assert names.get("bo", bo) is bo and len(names) > 2


def test_the_commands_are_valid():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if re.search(r"(^|run )bayesobs ", line)]
    assert len(commands) > 5
    for words in commands:
        assert callable(build_parser().parse_args(words[words.index("bayesobs") + 1 :]).run)


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                text = (page.parent / target).read_text(encoding="utf-8")
                assert anchor in [title.lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)]


def test_the_generated_pages_are_current():
    for page, write in runpy.run_path(str(ROOT / "docs" / "build.py"))["PAGES"].items():
        assert (ROOT / "docs" / page).read_text(encoding="utf-8") == write(), "Run python docs/build.py."
