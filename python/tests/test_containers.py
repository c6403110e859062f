"""The containers in which items are passed and results are returned."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import veilset
from support import DIGEST, run_union, to_list
from veilset import run_locally

COLUMNS = {
    "list": list,
    "numpy": np.array,
    "pandas": lambda entries: pd.Series(entries, name="key", index=range(len(entries), 0, -1)),
    "pandas objects": lambda entries: pd.Series(entries, dtype=object),
    "pandas categories": lambda entries: pd.Series(entries, dtype="category"),
    "polars": lambda entries: pl.Series("key", entries),
    "arrow": pa.array,
    "arrow slice": lambda entries: pa.array(entries[:1] + entries)[1:],
    "arrow chunks": lambda entries: pa.chunked_array([entries[:1], entries[1:]]),
    "arrow runs": lambda entries: pc.run_end_encode(pa.array(entries)),
    "arrow dictionary": lambda entries: pa.array(entries).dictionary_encode(),
}


@pytest.mark.parametrize("build", COLUMNS.values(), ids=COLUMNS)
@pytest.mark.parametrize(
    ("kind", "entries", "theirs", "expected"),
    [
        ("domain", ["B.example", "a.example", "b.example"], ["a.example", "c.example"], None),
        ("text", [2**62 + 1, -3, 2**62 + 1], ["-3", "7"], [-3, 2**62 + 1, 7]),
        ("md5", [b"\1" * 16, DIGEST, b"\1" * 16], [DIGEST.hex()], [b"\1" * 16, DIGEST]),
    ],
)
def test_results_have_the_type_of_the_input_column(build, kind, entries, theirs, expected):
    column = build(entries)
    expected = expected or ["a.example", "b.example", "c.example"]
    items = run_union(column, theirs, kind).items
    assert isinstance(items, pa.Array if isinstance(column, pa.Array) else type(column))
    assert getattr(items, "name", None) == getattr(column, "name", None)
    assert to_list(items) == to_list(
        build(expected) if isinstance(column, np.ndarray) else expected
    )
    own = to_list(column)
    assert to_list(run_locally(veilset.intersect, column, theirs, kind=kind)[0].rows) == [own[1]]
    aligned = to_list(run_locally(veilset.id, column, theirs, kind=kind)[0].rows)
    assert len(aligned) == len(expected)
    assert {entry for entry in aligned if not pd.isna(entry)} == set(own[:2])


def test_any_iterable_is_accepted():
    assert run_union({"b", "a"}, ["c"]).items == {"a", "b", "c"}
    assert run_union(word for word in ("b", "a")).items == ["a", "b"]
    assert run_union(pd.Index(["b", "a"])).items.tolist() == ["a", "b"]


@pytest.mark.parametrize("build", [dict, pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_results_contain_the_rows_of_the_input_table(build):
    table = build({"first": ["x", "xy", "p"], "last": ["yz", "z", "q"], "big": [2**62 + 1, 2, 3]})
    options = {"kind": "text", "column": ["first", "last"]}
    theirs = {"first": ["x", "m"], "last": ["yz", "n"]}
    shared, _ = run_locally(veilset.intersect, table, theirs, **options)
    assert type(shared.rows) is type(table) and to_list(shared.rows["big"]) == [2**62 + 1]
    assert (to_list(shared.items["first"]), to_list(shared.items["last"])) == (["x"], ["yz"])
    ours, other = run_locally(veilset.id, table, theirs, **options)
    numbers = [None if pd.isna(number) else number for number in to_list(ours.rows["big"])]
    assert set(zip(numbers, other.rows["first"], strict=True)) == {
        (2**62 + 1, "x"),
        (2, None),
        (3, None),
        (None, "m"),
    }


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_an_empty_table_is_an_empty_list(build):
    table = build({"key": ["a"], "n": [1]})
    options = {"kind": "text", "column": "key"}
    assert len(run_locally(veilset.intersect, table[:0], table, **options)[0].rows) == 0
    aligned = run_locally(veilset.id, table[:0], table, **options)[0].rows
    assert [pd.isna(number) for number in to_list(aligned["n"])] == [True]


def test_a_table_needs_a_key_column_and_for_id_distinct_keys():
    table = pd.DataFrame({"key": ["a", "a"], "note": [1, 2]})
    with pytest.raises(veilset.InputError, match="pass column="):
        run_union(table)
    with pytest.raises(veilset.InputError, match="one column 'Key'"):
        run_union(table, column="Key")
    with pytest.raises(veilset.InputError, match="position 1 has the key of the row at 0"):
        run_locally(veilset.id, table, table, kind="text", column="key")
    ours, _ = run_locally(veilset.id, table, table, kind="text", column="key", skip_invalid=True)
    assert ours.rows["note"].tolist() == [1] and ours.skipped == 1


def test_each_library_works_without_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import veilset
assert not {"numpy", "pandas", "polars", "ray", "typing_extensions"} & sys.modules.keys()
import pandas, polars
for library in (pandas, polars):
    table = library.DataFrame({"key": ["a", "b"], "n": [1, 2]})
    ours, _ = veilset.run_locally(veilset.id, table, table[1:], kind="text", column="key")
    assert sorted(ours.rows["n"]) == [1, 2] and len(ours.ids) == 2
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("build", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_id_accepts_identical_rows_as_it_does_in_files(build):
    def run_id(notes, days):
        table = build({"key": ["a", "b", "a"], "note": notes, "day": days})
        return run_locally(veilset.id, table, {"key": []}, kind="text", column="key")[0]

    assert sorted(to_list(run_id([1, 2, 1], ["x", "y", "x"]).rows["key"])) == ["a", "b"]
    for notes, days in [(["1", "", "1x"], ["xy", "", "y"]), ([[1], [2], [3]], ["x", "y", "x"])]:
        with pytest.raises(veilset.InputError, match="position 2 has the key of the row at 0"):
            run_id(notes, days)


TEXT_VIEWS = pa.array(["a", "b"], pa.string_view())
# PyArrow's `take` has no kernel for these.
ARRAYS_WITHOUT_TAKE = [
    TEXT_VIEWS,
    pa.array([b"a", b"b"], pa.binary_view()),
    pc.run_end_encode(pa.array(["a", "b"])),
    pa.array(["1", "2"], pa.json_(pa.string_view())),
    pa.array([["a"], ["b"]], pa.list_(pa.string_view())),
    pa.StructArray.from_arrays([TEXT_VIEWS], ["name"]),
]


@pytest.mark.parametrize("other", ARRAYS_WITHOUT_TAKE, ids=lambda array: str(array.type))
@pytest.mark.parametrize(
    "build",
    [
        pa.table,
        pa.record_batch,
        lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    ],
    ids=["table", "batch", "pandas"],
)
def test_rows_are_returned_for_every_arrow_type(build, other):
    table = build({"key": TEXT_VIEWS, "other": other})
    options = {"kind": "text", "our_options": {"column": "key"}}
    shared = run_locally(veilset.intersect, table, ["b", "c"], **options)[0].rows
    assert type(shared) is type(table)
    assert pa.table(shared).select(["key", "other"]).to_pydict() == {
        "key": ["b"],
        "other": other.to_pylist()[1:],
    }
    assert pa.table(shared)["other"].type == other.type
    aligned = pa.table(run_locally(veilset.id, table, ["b", "c"], **options)[0].rows).to_pydict()
    assert dict(zip(aligned["key"], aligned["other"], strict=True)) == {
        **dict(zip("ab", other.to_pylist(), strict=True)),
        None: None,
    }


def test_rows_of_a_view_column_keep_their_view_index():
    views = pd.arrays.ArrowExtensionArray(TEXT_VIEWS)
    rows = run_locally(veilset.intersect, pd.Series(views, index=views), ["b"], kind="text")[0].rows
    assert rows.tolist() == rows.index.tolist() == ["b"]


def test_aligned_rows_make_required_fields_nullable():
    table = pa.table({"key": ["a"]}, pa.schema([pa.field("key", pa.string(), nullable=False)]))
    rows = run_locally(veilset.id, table, ["b"], kind="text")[0].rows
    assert rows.schema.field("key").nullable and rows["key"].null_count == 1


@pytest.mark.parametrize(
    "build",
    [iter, np.array, lambda entries: np.array(entries, "T"), pd.Series, pl.Series, pa.array],
)
def test_a_mapping_may_have_columns_of_any_library(build):
    table = {"key": build(["a", "b"]), "note": build(["x", "y"])}
    rows = run_locally(veilset.id, table, {"key": ["c"]}, kind="text", column="key")[0].rows
    pairs = zip(to_list(rows["key"]), to_list(rows["note"]), strict=True)
    assert sorted(pair for pair in pairs if not pd.isna(pair[0])) == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize(
    ("other", "message"), [([1], "1 rows and another 2"), ({1, 2}, "a set does not have")]
)
def test_a_mapping_with_unaligned_columns_is_rejected_before_the_run(other, message):
    table = {"key": ["a", "b"], "other": other}
    with pytest.raises(veilset.InputError, match=message):
        run_locally(veilset.intersect, table, {"key": []}, kind="text", column="key")


@pytest.mark.parametrize("build", [list, np.array, pd.Series, pl.Series])
def test_rows_are_unaffected_by_later_changes_to_the_input(build):
    column = build([1, 2])
    shared, _ = run_locally(veilset.intersect, column, [2], kind="text")
    column[1] = 3
    assert to_list(shared.rows) == [2]
