from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesobs.models.columns import find_column, levels
from bayesobs.models.stimuli import require_one_distribution, stimulus_range
from bayesobs.models.trials import (
    MAX_TRIALS,
    comparison_trials,
    estimation_trials,
    task_of,
)

quick = settings(derandomize=True, deadline=None, max_examples=60)


def real(name):
    path = Path(__file__).parents[3] / "shared" / "data" / f"{name}.csv"
    if not path.exists():
        pytest.skip("The published data are not distributed with the project.")
    return pd.read_csv(path)


def estimates(**changes):
    return pd.DataFrame({"stimulus": [1, 2, 3, 4, 5], "response": [2, 2, 3, 4, 4]} | changes)


def choices(choice=(1, 0, 1, 0, 1), **changes):
    return pd.DataFrame({"first": [1, 2, 3, 4, 5], "second": [2, 1, 4, 3, 5], "choice": list(choice)} | changes)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "Int64", "Float32", "int64[pyarrow]", object, str, "category"])
def test_any_numeric_type_gives_the_same_table(dtype):
    frame = estimates().astype(dtype)
    before = frame.copy()
    pd.testing.assert_frame_equal(estimation_trials(frame).table, estimates().astype(float).assign(row=range(5)))
    pd.testing.assert_frame_equal(frame, before)


def test_index_levels_become_columns_and_order_is_kept():
    index = pd.MultiIndex.from_arrays([list("bbaaa"), [7, 7, 3, 3, 1]], names=["Subject", None])
    table = estimation_trials(estimates().set_axis(index)).table
    assert table.index.equals(pd.RangeIndex(5))
    assert table[["subject", "stimulus"]].to_dict("list") == {"subject": list("bbaaa"), "stimulus": [1, 2, 3, 4, 5]}


def test_declared_names_win_and_no_column_is_lost():
    frame = estimates(Duration=[5, 4, 3, 2, 1], row=list("vwxyz")).rename(columns={"response": " RESPONSE "})
    table = estimation_trials(frame, columns={"stimulus": "duration"}).table
    assert table["stimulus"].tolist() == table["stimulus_original"].tolist()[::-1] == [5, 4, 3, 2, 1]
    assert table["row"].tolist() == [0, 1, 2, 3, 4]
    assert table[find_column(table, "row")].tolist() == list("vwxyz")
    assert find_column(estimation_trials(estimates(Row=1)).table, "row") == "Row"


def test_missed_trials_are_counted_and_wild_responses_kept():
    frame = pd.DataFrame({"stimulus": [1, None, 2, 3, 4, 5, 6], "response": [0, None, " ", -3, 1e300, "NA", 6]})
    trials = estimation_trials(frame)
    assert (trials.missed, trials.dropped, trials.table["row"].tolist()) == (3, 0, [0, 3, 4, 6])


@pytest.mark.parametrize(
    ("column", "value"),
    [("stimulus", value) for value in (0, -1, np.inf, "x", None, True)] + [("response", "x"), ("response", -np.inf)],
)
def test_invalid_rows_are_named_or_dropped(column, value):
    frame = estimates(**{column: [1, 2, value, 4, value]})
    with pytest.raises(ValueError, match=rf"'{column}' has .* in row 2 .* 2 of 5.*drop_invalid=True"):
        estimation_trials(frame)
    trials = estimation_trials(frame, drop_invalid=True)
    assert (trials.dropped, trials.table["row"].tolist()) == (2, [0, 1, 3])


@pytest.mark.parametrize(
    ("frame", "columns", "message"),
    [
        (estimates().rename(columns={"response": "y"}), None, "no column 'response'.*'stimulus', 'y'"),
        (estimates(Stimulus=1), None, "Duplicate columns"),
        (pd.concat([estimates()] * 2, axis=1), None, "Duplicate columns"),
        (estimates(response=np.nan), None, "no usable trials"),
        (estimates().iloc[:0], None, "no usable trials"),
        (estimates(stimulus=2), None, "single stimulus value, 2"),
        (estimates(stimulus=pd.to_timedelta([1, 2, 3, 4, 5], "s")), None, "'stimulus' has Timedelta"),
        (estimates(id=1), {"id": "subject"}, "our names to yours"),
        (estimates(), {"subject": "id"}, "no column 'id'"),
        ("trials.csv", None, "read_trials"),
    ],
)
def test_unusable_tables(frame, columns, message):
    with pytest.raises(ValueError, match=message):
        estimation_trials(frame, columns=columns)


def test_size_limit():
    with pytest.raises(ValueError, match="limit is 2,000,000"):
        estimation_trials(pd.DataFrame(index=range(MAX_TRIALS + 1)))


@pytest.mark.parametrize("factor", [1000, 0.001, 10, 1 / 60])
def test_other_units_are_refused_even_for_one_subject(factor):
    odd = estimates(subject="b").assign(response=lambda frame: frame["response"] * factor)
    with pytest.raises(ValueError, match="other units"):
        estimation_trials(odd)
    with pytest.raises(ValueError, match="subject b seem to be in other units"):
        estimation_trials(pd.concat([estimates(subject="a")] * 9 + [odd]))


def test_other_units_in_one_block_are_refused():
    odd = estimates(block=2, response=[2000, 2000, 3000, 4000, 4000])
    with pytest.raises(ValueError, match="block 2 seem to be in other units"):
        estimation_trials(pd.concat([estimates(block=1)] * 9 + [odd] * 2))


@pytest.mark.parametrize(
    ("first", "second", "coding"),
    [
        (0, 1, None),
        (False, True, None),
        ("FALSE", "true", None),
        (" First", "SECOND", None),
        ("0", "1.0", None),
        (1, 2, (1, 2)),
        (1, 0, ("1", "0")),
        ("Left", "right", ("left", "right")),
    ],
)
def test_codings(first, second, coding):
    trials = comparison_trials(choices([second, first, None, first, second]), choice_coding=coding)
    assert trials.table["choice"].tolist() == [1, 0, 0, 1]
    np.testing.assert_array_equal(trials.presented[["row", "choice"]].T, [range(5), [1, 0, np.nan, 0, 1]])
    assert (trials.missed, trials.ties) == (1, 1)


@pytest.mark.parametrize("drop_invalid", [False, True])
@pytest.mark.parametrize("choice", [[2, 1, 2, 1, 1], [1] * 5, [1, -1, 1, -1, 1], list("RLRLR"), [2, 1, 2, 1, 0]])
def test_other_codings_must_be_declared(choice, drop_invalid):
    with pytest.raises(ValueError, match=r"choice_coding=\(value_for_first, value_for_second\)"):
        comparison_trials(choices(choice), drop_invalid=drop_invalid)


def test_a_stray_choice_is_invalid_but_one_subjects_coding_is_not():
    stray = choices([1, 0, 1, 0, "?"], subject=1)
    assert comparison_trials(stray, drop_invalid=True).dropped == 1
    with pytest.raises(ValueError, match="Declare the coding"):
        comparison_trials(pd.concat([stray] * 9 + [choices([2, 1, 2, 1, 1], subject=2)]), drop_invalid=True)


def test_reversed_coding():
    frame = pd.concat([choices([0, 1, 0, 1, 1])] * 5)
    with pytest.raises(ValueError, match="looks reversed: only 0 of 20"):
        comparison_trials(frame)
    assert comparison_trials(frame, choice_coding=(1, 0)).table["choice"].sum() == 10


def test_linear_stimuli_may_be_negative_and_the_first_constant():
    frame = choices(first=0, second=[2, -1, 4, -3, 5])
    assert len(comparison_trials(frame, log_scale=False).table) == 5
    with pytest.raises(ValueError, match="'first' has 0 in row 0"):
        comparison_trials(frame)


def test_task_of():
    both = estimates().join(choices())
    assert task_of(estimates()) == "estimation"
    assert task_of(choices().rename(columns={"choice": "response"}), {"choice": "response"}) == "comparison"
    assert task_of(both, {"choice": "choice"}) == "comparison"
    with pytest.raises(ValueError, match="both tasks"):
        task_of(both)
    with pytest.raises(ValueError, match="no column 'choice'"):
        task_of(choices().drop(columns="choice"))


def test_find_column():
    table = pd.DataFrame(columns=["Group ", "a", "A"])
    assert [find_column(table, name) for name in ("group", "A")] == ["Group ", "A"]
    with pytest.raises(ValueError, match="several columns"):
        find_column(table, " a")


@pytest.mark.parametrize(
    ("cells", "codes", "labels"),
    [
        ([10, 2, 10], [1, 0, 1], [2, 10]),
        (pd.array([10, 2], dtype="uint8[pyarrow]"), [1, 0], [2, 10]),
        (np.array([0.1, 0.025], dtype="float32"), [1, 0], [0.025, 0.1]),
        (np.array([2, 0.5], dtype=object), [1, 0], [0.5, 2.0]),
        ([True, False], [1, 0], ["False", "True"]),
        ([1, "a", "1", True], [0, 2, 0, 1], ["1", "True", "a"]),
        (["李", "Zoë"], [1, 0], ["Zoë", "李"]),
        (pd.Categorical(["high", "low"], ["low", "mid", "high"]), [1, 0], ["low", "high"]),
        ([2**70, 2**70 + 1], [0, 1], [str(2**70), str(2**70 + 1)]),
    ],
)
def test_levels_survive_netcdf(cells, codes, labels, tmp_path):
    found_codes, found = levels(pd.DataFrame({"group": cells}), "group")
    assert found_codes.dtype == np.int64
    assert found.dtype == np.array(labels).dtype
    xr.Dataset(coords={"group": found}).to_netcdf(tmp_path / "labels.nc")
    assert (found_codes.tolist(), xr.load_dataset(tmp_path / "labels.nc")["group"].values.tolist()) == (codes, labels)


@pytest.mark.parametrize("subject", [[1, 1, None, 2, 2], ["a", "a", " ", "b", "b"], [1, "a", np.nan, 2, 2]])
def test_a_missing_label_names_the_users_row(subject):
    table = estimation_trials(estimates(subject=subject, response=[None, 2, 3, 4, 4])).table
    with pytest.raises(ValueError, match="'subject' has no label in row 2"):
        levels(table, "subject")


@quick
@given(st.integers(0, 10**6), st.sampled_from([10, 30, 200, 5000]), st.sampled_from([1e-3, 1e3]))
def test_range_of_levels_is_exact_whatever_a_stray_order_or_unit(seed, count, factor):
    rng = np.random.default_rng(seed)
    values = np.r_[0.45, 0.825, rng.choice(np.linspace(0.45, 0.825, 6), count - 2)]
    spoilt = rng.permutation(np.r_[values, 0.6 * factor])
    assert stimulus_range(values) == stimulus_range(spoilt) == (0.45, 0.825)
    assert stimulus_range(spoilt * 1000) == pytest.approx((450, 825))


def test_range_in_other_designs():
    values = np.exp(np.random.default_rng(0).uniform(-1, 3, 5000))
    assert stimulus_range(np.r_[values, 200, 210, 900, 0.01, -1]) == (values.min(), values.max())
    assert stimulus_range([1, 2, 3] * 50 + [3.3]) == (1, 3)
    assert stimulus_range([1, 2, 4, 8, 16]) == (1, 16)
    assert stimulus_range([1] * 9 + [2]) == (1, 2)
    assert stimulus_range([2, 2]) == (1, 4)


@quick
@given(st.integers(0, 10**6), st.sampled_from([(1, 300, 3), (40, 6, 10), (2, 2, 5), (2, 3, 2000)]))
def test_blocks_from_one_distribution_pass_and_shifted_ones_do_not(seed, shape):
    subject, block, _ = np.indices(shape).reshape(3, -1)
    stimulus = np.random.default_rng(seed).integers(1, 7, block.size) + 10.0 * subject
    table = pd.DataFrame({"subject": subject, "block": block, "stimulus": stimulus})
    require_one_distribution(table, ["stimulus"])
    if len(table) > 20:
        with pytest.raises(ValueError, match=r'prior_by="block".*prior_by=\[\]'):
            require_one_distribution(table.assign(stimulus=stimulus + 5 * (block % 2)), ["stimulus"])


@pytest.mark.parametrize(
    ("name", "differing"),
    [("acerbi2012_timing", {*range(1, 11)}), ("ren2021_timing", {*range(14, 26), *range(37, 50)})],
)
def test_real_estimates(name, differing):
    refused = set()
    for subject, frame in real(name).groupby("subject"):
        table = estimation_trials(frame).table
        try:
            require_one_distribution(table, ["stimulus"])
        except ValueError:
            refused.add(subject)
    assert refused == differing


@pytest.mark.parametrize(
    ("name", "missed", "dropped"),
    [("garcia2022_numerosity", 68, 0), ("twotone_uniform", 0, 0), ("stocker2006_speed", 0, 1)],
)
def test_real_choices(name, missed, dropped):
    frame = real(name)
    each = [comparison_trials(rows, drop_invalid=True) for _, rows in frame.groupby("subject")]
    assert (sum(one.missed for one in each), sum(one.dropped for one in each)) == (missed, dropped)
    require_one_distribution(comparison_trials(frame, drop_invalid=True).table, ["first", "second"])
