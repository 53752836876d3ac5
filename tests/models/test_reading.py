import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesobs.models import grids
from bayesobs.models.reading import read_trials

CLEAN = "subject,stimulus,response,contrast\n1,0.45,0.5,0.1\n1,1.125,,0.25\n2,1200.5,-1.25,0.1\n"
EXPECTED = pd.DataFrame(
    {
        "subject": [1, 1, 2],
        "stimulus": [0.45, 1.125, 1200.5],
        "response": [0.5, None, -1.25],
        "contrast": [0.1, 0.25, 0.1],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def saved(folder, text, name="trials.csv", encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        "sep=;\n" + EUROPEAN.replace("1200", "1.200"),
        EUROPEAN.replace(";", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",,", ",NA,").replace(",", "  "),
        CLEAN.replace("1200.5", '"1,200.5"').replace("-", "−"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("stimulus", " Stimulus ").replace(",", ", "),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",\n"),
        'Stimulus and response, pilot, day one, room two, 27" screen\nSubject,3\n\n' + CLEAN,
        CLEAN.replace("\n2", "\n\ufeffsubject,stimulus,response,contrast\n2"),
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    pd.testing.assert_frame_equal(read_trials(saved(tmp_path, text)), EXPECTED)


def test_own_names_under_a_title(tmp_path):
    path = saved(tmp_path, "Pilot, day one\n" + EUROPEAN.replace("stimulus", "Shown").replace("response", "y"))
    pd.testing.assert_frame_equal(read_trials(path, columns={"stimulus": "shown", "response": "y"}), EXPECTED)
    assert read_trials(path)["Shown"].tolist() == [0.45, 1.125, 1200.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("stimulus,response\n", "no rows"),
        (CLEAN.split("\n", 1)[1], "no header"),
        (CLEAN.replace(".", ","), "line 2 has 7 cells.*decimal comma"),
        (CLEAN + "2,0.4", "line 5 has 2 cells"),
        (CLEAN + "Mean,0.5,0.5,\n", "line 5 .* summary"),
        (CLEAN.replace("1.125", '"1.125'), "line 3 .* quotation mark"),
        (CLEAN.replace("contrast", "response"), "Duplicate columns"),
        (EUROPEAN.replace("0,45", "0.45"), "mixes decimal points, '0.45'"),
        (EUROPEAN.replace("1,125", "1.125"), "'1.125' in column 'stimulus' on line 3 may be a thousand"),
        ("first;second;choice\n1.382;950;0\n", "'1.382' .* decimal="),
    ],
)
def test_doubtful_files_name_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=rf"trials\.csv: .*{message}"):
        read_trials(saved(tmp_path, text))


def test_decimal_settles_the_doubt(tmp_path):
    path = saved(tmp_path, "first;second;choice\n1.382;950;0\n")
    assert [read_trials(path, decimal=mark)["first"][0] for mark in ".,"] == [1.382, 1382]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(encoding, tmp_path):
    path = saved(tmp_path, "subject,stimulus,response\nZoë,1,2\n", encoding=encoding)
    with pytest.raises(ValueError, match="encoding="):
        read_trials(path)
    assert read_trials(path, encoding=encoding)["subject"][0] == "Zoë"


@pytest.mark.parametrize("column", ["subject", "group"])
@pytest.mark.parametrize(
    "labels", [["007", "7"], ["NA", "AB"], ["1.1", "1.10"], ["1e3", "1000"], ["inf", "1"], ["none", "1"]]
)
def test_labels_stay_as_typed(column, labels, tmp_path):
    text = f"{column},stimulus,response\n" + "".join(f"{label},1,2\n" for label in labels)
    assert read_trials(saved(tmp_path, text))[column].tolist() == labels


def test_na_is_a_subject_but_a_missing_number(tmp_path):
    frame = read_trials(saved(tmp_path, "id,age,stimulus,response\nNA,NA,1,NA\n1,30,2,2\n"), columns={"subject": "id"})
    assert frame["subject"].tolist() == ["NA", "1"]
    assert frame.isna().iloc[0].tolist() == [False, True, False, True]


def test_excel_and_parquet(tmp_path):
    EXPECTED.set_index("subject").to_parquet(tmp_path / "trials.parquet")
    with pd.ExcelWriter(tmp_path / "trials.xlsx") as book:
        pd.DataFrame({"note": ["pilot"], "room": [2]}).to_excel(book, sheet_name="notes", index=False)
        EXPECTED.to_excel(book, sheet_name="trials", index=False, startrow=2, startcol=1)
    for name in ("trials.parquet", "trials.xlsx"):
        pd.testing.assert_frame_equal(read_trials(tmp_path / name), EXPECTED, check_like=True)
    both = read_trials([tmp_path / "trials.parquet", tmp_path / "trials.xlsx"])
    assert both["subject"].tolist() == [1, 1, 2] * 2


def test_a_workbooks_numbers_are_certain_but_its_text_is_not(tmp_path):
    path = tmp_path / "trials.xlsx"
    pd.DataFrame({"stimulus": [1.382], "response": [2]}).to_excel(path, index=False)
    assert [read_trials(path, decimal=mark)["stimulus"][0] for mark in (None, ",")] == [1.382, 1.382]
    pd.DataFrame({"stimulus": ["1.382"], "response": [2]}).to_excel(path, index=False)
    with pytest.raises(ValueError, match="may be a thousand"):
        read_trials(path)


def test_a_covariate_spelt_in_two_ways_is_still_a_number(tmp_path):
    text = "stimulus,response,contrast\n1,1,0.5\n1,1,0.50\n1,1,1\n1,1,1.0\n"
    assert read_trials(saved(tmp_path, text))["contrast"].tolist() == [0.5, 0.5, 1, 1]


def test_several_sheets_of_trials_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "trials.xlsx") as book:
        EXPECTED.iloc[:1].to_excel(book, sheet_name="one", index=False)
        EXPECTED.to_excel(book, sheet_name="two", index=False)
    with pytest.raises(ValueError, match=r"'one', 'two'.*sheet="):
        read_trials(tmp_path / "trials.xlsx")
    pd.testing.assert_frame_equal(read_trials(tmp_path / "trials.xlsx", sheet="two"), EXPECTED)


@pytest.mark.parametrize("name", ["trials.xlsx", "trials.parquet", "trials.xls"])
def test_unreadable_and_missing_files(name, tmp_path):
    for path in (saved(tmp_path, CLEAN, name), tmp_path / f"no_{name}"):
        with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
            read_trials(path)


def test_several_files(tmp_path):
    one = saved(tmp_path, "stimulus,response,Hand\n0.5,1,left\n", "007.csv")
    two = saved(tmp_path, "hand;RESPONSE;stimulus\nright;2;1,5\n", "7.csv")
    assert read_trials([one, two], columns={"subject": "file"}).to_dict("list") == {
        "stimulus": [0.5, 1.5],
        "response": [1, 2],
        "Hand": ["left", "right"],
        "subject": ["007", "7"],
    }
    namesakes = [saved(tmp_path, CLEAN, f"{folder}/trials.csv") for folder in "ab"]
    assert read_trials(namesakes)["file"].unique().tolist() == ["a/trials.csv", "b/trials.csv"]
    with pytest.raises(ValueError, match="listed twice"):
        read_trials([one, one])
    with pytest.raises(ValueError, match="no column 'response'"):
        read_trials([one, saved(tmp_path, "stimulus,answer\n1,2\n")])


@pytest.mark.parametrize("copies", [1, 3])
def test_too_many_rows_are_refused_before_any_is_parsed(tmp_path, copies):
    paths = [tmp_path / f"{i}.csv" for i in range(copies)]
    for path in paths:
        path.write_text('stimulus,response\n"unclosed\n' + "1,1\n" * (2_010_000 // copies))
    with pytest.raises(ValueError, match="limit of 2,000,000"):
        read_trials(paths)


def test_empty_rows_do_not_count_toward_the_limit(tmp_path):
    (tmp_path / "padded.csv").write_text("stimulus,response\n1,2\n" + ",\n" * 2_010_000)
    assert len(read_trials(tmp_path / "padded.csv")) == 1


def test_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(grids, "MAX_TRIALS", 2)
    with pytest.raises(ValueError, match="limit of 2"):
        read_trials(saved(tmp_path, CLEAN))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from([",.", ";,", "\t.", "\t,"]))
def test_numbers_come_back_exactly(tmp_path_factory, values, style):
    frame = pd.DataFrame({"stimulus": 0.5, "response": values})
    path = saved(tmp_path_factory.mktemp("exact"), frame.to_csv(index=False, sep=style[0], decimal=style[1]))
    pd.testing.assert_frame_equal(read_trials(path), frame, check_exact=True)
