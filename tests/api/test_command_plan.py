import pandas as pd
import pytest

import bayesobs as bo
from bayesobs.cli import main

DESIGN = """
[observer]
weber_fraction = 0.1
report_sd = 0.04
[analysis]
known = ["mapping_scale", "lapse", "outlier", "report_weber"]
[conditions.all]
stimuli = [0.5, 0.75, 1.0]
prior = "none"
trials = 200
[plan]
target = "report_sd"
control = true
trials = 100
"""


def command(folder, text, *flags):
    (folder / "design.toml").write_text(text)
    return ["plan", str(folder / "design.toml"), "--out", str(folder / "out"), "--quiet", *flags]


def test_a_plan_is_printed_and_written(tmp_path, capsys):
    flags = ["--trials", "300", "--no-frequencies", "--precision", "0.004", "--draws", "60"]
    assert main(command(tmp_path, DESIGN, *flags)) == 0
    assert "trials bring the posterior SD of report_sd to 0.004" in capsys.readouterr().out
    schedule = pd.read_csv(tmp_path / "out" / "schedule.csv")
    assert schedule["trials"].sum() == pytest.approx(300) and "control" in set(schedule["condition"])
    assert bo.load(tmp_path / "out" / "design-planned.nc").attrs["trials"] == pytest.approx(300)
    assert (tmp_path / "out" / "curve.png").exists() and not list((tmp_path / "out").glob(".*"))


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (DESIGN + "contrl = true", [], "[plan]: There is no key 'contrl'"),
        (DESIGN + "frequencies = 'no'", [], "frequencies must be true or false"),
        (DESIGN, ["--design", "other"], "'other'"),
        (DESIGN, ["--precision", "-1"], "precision"),
    ],
)
def test_a_mistake_is_one_message(tmp_path, capsys, text, flags, words):
    assert main(command(tmp_path, text, *flags)) == 2
    message = capsys.readouterr().err
    assert words in message and message.count("\n") == 1
    assert not (tmp_path / "out").exists()
