import csv

import numpy as np
import pandas as pd
import pytest

from bayesobs.models.files import replace_atomically, write_table


def test_an_interrupted_write_leaves_the_good_file(tmp_path):
    path = tmp_path / "fit.nc"
    path.write_text("good")
    with pytest.raises(KeyboardInterrupt), replace_atomically(path) as temporary:
        temporary.write_text("ha")
        raise KeyboardInterrupt
    assert path.read_text() == "good"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_are_the_usual_ones_or_those_of_the_file_replaced(tmp_path):
    usual, new, private, link = (tmp_path / name for name in ("usual", "new", "private", "link"))
    usual.touch()
    private.touch(0o600)
    link.symlink_to(private)
    for path in (new, link):
        with replace_atomically(path) as temporary:
            temporary.write_text("written")
    assert new.stat().st_mode == usual.stat().st_mode
    assert (private.read_text(), private.stat().st_mode & 0o777) == ("written", 0o600)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"no folder .*absent"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "absent" / "table.csv")


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("label", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\n=1"])
def test_no_cell_can_run_as_a_formula(label, dtype, tmp_path):
    frame = pd.DataFrame({label: pd.array([label], dtype=dtype), "mean": [-1.5]}, pd.Index([label], name="=x"))
    write_table(frame, tmp_path / "table.csv")
    assert frame.iloc[0, 0] == label
    for separator in ",;\t":
        with (tmp_path / "table.csv").open(newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row if cell != "-1.5"]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]
    assert pd.read_csv(tmp_path / "table.csv").iloc[0, 1].replace("'", "") == label


def test_numbers_and_plain_labels_are_untouched(tmp_path):
    frame = pd.DataFrame({"x": [-1 / 3, np.nan, -np.inf], "label": ["Zoë", 'a, "b"', "a-b"], "n": [-1, 0, 1]})
    write_table(frame.astype({"n": object}), tmp_path / "table.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "table.csv"), frame)
