from pathlib import Path

import pandas as pd
import pytest

import bayesobs as bo
from bayesobs.cli import main

EXAMPLE = str(Path(__file__).parents[2] / "docs" / "examples" / "timing.toml")


def test_a_file_of_designs_is_run_ranked_and_drawn(tmp_path, capsys):
    only = ["--only", "one-range", "--only", "with-control"]
    command = ["identify", EXAMPLE, "--out", str(tmp_path), "--draws", "20", "--quiet", *only]
    assert main(command) == 0
    assert "Cannot measure" in capsys.readouterr().out
    ranking = pd.read_csv(tmp_path / "ranking.csv", index_col="design")
    results = {name: bo.load(tmp_path / f"design-{name}.nc") for name in ranking.index}
    assert ranking["primacy"].tolist() == pytest.approx(bo.compare_designs(results)["primacy"].tolist())
    endings = {path.name.partition(".")[2] for path in tmp_path.glob("design-with-control.*")}
    assert endings == {"nc", "png", "checks.png", "parameters.csv", "predictions.csv", "prior.csv"}
    assert main(command) == 2 and "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["timming"], "neither a case study"),
        (["absent.toml"], "absent.toml"),
        (["timing", "--only", "BLS"], "'BLS'"),
        ([EXAMPLE, "--units", "literal"], "--units"),
    ],
)
def test_a_mistake_is_one_message(tmp_path, capsys, arguments, words):
    assert main(["identify", *arguments, "--out", str(tmp_path / "out")]) == 2
    message = capsys.readouterr().err
    assert words in message and message.count("\n") == 1
