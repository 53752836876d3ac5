from pathlib import Path

import numpy as np
import pytest

import bayesobs as bo

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "timing.toml"
SINGLE = """
[observer]
noise_sd = 0.2
report_weber = 0.1
prior = { shape = "power_law", power = 2.4, knee = 1.0 }
mapping_scale = 0.35

[analysis]
known = ["report_weber"]
parameters = { lapse = 0.0, loss_sd = { bounds = [0.1, 2] }, likelihood_sd = "free" }

[conditions.high]
stimuli = { range = [0.5, 8], count = 5, spacing = "log" }
frequencies = [1, 1, 2, 2, 4]
trials = 100

[conditions.low]
stimuli = [1, 2]
weber_fraction = 0.5
trials = 50
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return bo.read_designs(tmp_path / "mine.toml")

    return read


def test_the_example_is_the_design_that_python_builds():
    designs = bo.read_designs(EXAMPLE)
    assert {name: design.trials for name, design in designs.items()} == dict.fromkeys(
        ["two-ranges", "one-range", "with-control"], 1000
    )
    mapping = bo.Mapping((0.494, 1.2), 0.05)
    noise, prior = bo.Shape.from_weber(0.1, mapping), bo.LatticePrior.uniform((0.494, 0.847), mapping)
    observer = bo.Observer(mapping, noise, prior, report=bo.ReportNoise(0.01, 0.07), lapse=0.03)
    design = bo.Design({"short": bo.Condition(observer, np.linspace(0.494, 0.847, 11), 1000)})
    point = design.density.start(np.random.default_rng(0))
    assert designs["one-range"].density(point)[0] == design.density(point)[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_with_no_designs_table_is_one_design(read, encoding):
    design = read(SINGLE.replace("\n", "\r\n"), encoding)["mine"]
    high, low = design.conditions.values()
    assert high.stimuli == pytest.approx([0.5, 1, 2, 4, 8])
    assert high.frequencies == pytest.approx([0.1, 0.1, 0.2, 0.2, 0.4])
    assert high.observer.noise.sd == 0.2 and low.observer.weber_fraction() == pytest.approx(0.5)
    assert high.observer.prior == low.observer.prior
    described = design.parameters()
    assert described.loc["loss_sd", "hyperprior"] == "log-uniform from 0.1 to 2"
    assert described.loc[["lapse", "report_weber"], "structure"].tolist() == ["fixed at 0", "fixed at 0.1"]


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("trials = 100", "trails = 100", r"conditions.high.*'trails'.*'trials'"),
        ("trials = 100", "", r"conditions.high.*'trials' is missing"),
        ("trials = 100", "trials = 0", r"conditions.high.*trials"),
        ("trials = 100", 'trials = "100"', r"conditions.high.*trials"),
        ("[1, 1, 2, 2, 4]", "[1, -1, 2, 2, 4]", "frequencies"),
        ("[1, 1, 2, 2, 4]", '[1, "1", 2, 2, 4]', "frequencies"),
        ("noise_sd = 0.2", "noise_sd = 0,2", "not valid TOML.*line 3"),
        ("noise_sd = 0.2", "noise_sd = -1", "noise"),
        ("noise_sd = 0.2", "", "noise_sd"),
        ("[observer]", "[observers]", "'observers'"),
        ("[observer]", "format = 2\n[observer]", "format 2"),
        ("knee = 1.0", "sd = 1.0", "prior.*'sd'"),
        ('"power_law"', '"power"', "prior.*'power'"),
        ('"power_law"', "[1]", "prior.*shape"),
        ('["report_weber"]', '["weber"]', "known.*'weber'"),
        ('["report_weber"]', "[[1]]", "known"),
        ('"free"', '"1 + open(0)"', "likelihood_sd must be a number"),
        ("count = 5", "count = 5000000000", "count"),
        ("stimuli = [1, 2]", "stimuli = [true]", "stimuli"),
        ("[conditions.low]", "[designs.a]\nconditions = ['lo']\n[conditions.low]", "designs.a.*'lo'"),
        ("[conditions.low]", "[designs.a]\nconditions = [['low']]\n[conditions.low]", "designs.a.*conditions"),
    ],
)
def test_a_mistake_names_the_file_and_the_field(read, right, wrong, words):
    with pytest.raises(ValueError, match=f"mine.toml.*{words}"):
        read(SINGLE.replace(right, wrong))


def test_an_unreadable_file_says_why(read, tmp_path):
    with pytest.raises(ValueError, match="UTF-8"):
        read(SINGLE, "utf-16")
    with pytest.raises(ValueError, match="No such file"):
        bo.read_designs(tmp_path / "absent.toml")
