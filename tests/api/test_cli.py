import subprocess
import sys

import pandas as pd
import pytest
from small_fits import tone_trials

import bayesobs as bo
from bayesobs.analyses import report
from bayesobs.cli import build_parser, main
from bayesobs.command_fit import WRITES
from bayesobs.fit_input import read_model

SHORT = ["--draws", "20", "--tune", "40", "--chains", "2", "--quiet"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    timing = pd.concat([bo.example_trials(seed, repeats=10).assign(subject=seed) for seed in (1, 2, 3)])
    timing.to_csv("timing.csv", index=False)
    theirs = timing.rename(columns={"stimulus": "Duration", "block": "range", "subject": "id"})
    theirs.to_csv("theirs.csv", index=False, sep=";", decimal=",")
    timing.assign(response=1000 * timing["response"]).to_csv("units.csv", index=False)
    timing.iloc[130, timing.columns.get_loc("stimulus")] = -1
    timing.to_csv("invalid.csv", index=False)
    tone_trials(each=60).eval("choice = choice + 1").to_csv("tones.csv", index=False)


def model(line):
    return read_model(build_parser().parse_args(["fit", *line.split(), "--out", "out"]))


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bayesobs", "--help"], capture_output=True, text=True
    )
    assert run.returncode == 0 and "example" in run.stdout
    assert "argparse" in run.stderr and "numpy" not in run.stderr


def test_the_example_writes_results_and_a_later_fit_replaces_them_only_if_asked(tmp_path, capsys):
    out = tmp_path / "a" / "b"
    assert main(["example", "--out", str(out), *SHORT]) == 0
    printed = capsys.readouterr().out
    assert "weber_fraction" in printed and "did not converge" in printed
    assert {"prior.png", "responses.png", "draws.csv", "trials.csv"} <= {path.name for path in out.iterdir()}
    summary = pd.read_csv(out / "summary.csv")
    assert list(summary["median"]) == pytest.approx(list(bo.summary(bo.load(out / "fit.nc"))["median"]))

    before = (out / "fit.nc").read_bytes()
    again = ["fit", str(out / "trials.csv"), "--out", str(out), "--observer", "simple", "--map"]
    assert main(again) == 2
    assert "--overwrite" in capsys.readouterr().err and (out / "fit.nc").read_bytes() == before
    assert main([*again, "--overwrite"]) == 0
    assert (out / "trials.csv").exists() and not (out / "prior.png").exists()


def test_choices_are_fitted_too(tmp_path, capsys):
    assert main(["fit", "tones.csv", "--out", "out", "--choice-coding", "1,2", *SHORT]) == 0
    assert "first_sd_group" in capsys.readouterr().out
    assert {"accuracy.png", "contraction.csv"} <= {path.name for path in (tmp_path / "out").iterdir()} <= set(WRITES)


def test_own_names_and_a_spreadsheets_format_give_the_same_model():
    ours = model("timing.csv --prior-by block --where subject=2.0 --where subject=3")
    names = "--column stimulus=duration --column block=range --column subject=id"
    theirs = model(f"theirs.csv {names} --prior-by range --where ID=2,3")
    pd.testing.assert_frame_equal(ours.table, theirs.table)
    assert repr(ours) == repr(theirs) and list(ours.table["row"]) == list(range(120, 360))


def test_flags_reach_the_model():
    fitted = model("invalid.csv --one-prior --drop-invalid --pooling none --set lapse=0 --set noise_sd=1+block")
    structure = fitted.parameters()["structure"]
    assert fitted.dropped == 1 and structure["lapse"] == "fixed at 0" and structure["loss_sd"] == "by subject"
    assert "1+block" in structure["noise_sd"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("absent.csv", "absent.csv"),
        ("timing.csv", "--prior-by 'block' for a prior per block, or --one-prior"),
        ("theirs.csv", "--column stimulus=NAME"),
        ("units.csv", "other units"),
        ("invalid.csv --where subject=2", "data row 131,"),
        ("invalid.csv", "--drop-invalid"),
        ("tones.csv", "--choice-coding 1,2"),
        ("timing.csv --where subject=9", "no row has subject '9'"),
        ("timing.csv --where session=1", "no column 'session'"),
        ("timing.csv --set nois_sd=1", "Did you mean 'noise_sd'"),
        ("timing.csv --set pooling=none", "no parameter 'pooling'"),
        ("timing.csv --one-prior --set lapse=2", "lapse must be"),
        ("timing.csv --set lapse=0 --set lapse=1", "twice"),
        ("timing.csv --observer memory", "for comparison tasks"),
        ("timing.csv --where subject", "NAME=VALUE"),
        ("timing.csv --draws 0", "--draws"),
        ("timing.csv --out units.csv", "is a file"),
        ("timing.csv --out units.csv/below", "Cannot write"),
        ("summary.csv --out . --overwrite", "would replace"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(line, cause, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main(["fit", "--out", "out", *line.split()]))
    message = capsys.readouterr().err
    assert cause in message and message.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_an_interrupt_is_clean(monkeypatch, tmp_path, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(report, "save", interrupt)
    assert main(["fit", "tones.csv", "--out", "out", "--choice-coding", "1,2", "--map"]) == 130
    assert capsys.readouterr().err == "bayesobs: interrupted.\n" and not (tmp_path / "out").exists()
