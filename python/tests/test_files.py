"""Lists from files, and the agreement of files with tables in memory."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import veilset
from support import run_command, run_union, to_list
from veilset import run_locally


def test_files_are_read_as_by_the_command(tmp_path):
    table, lines = tmp_path / "table.csv", tmp_path / "lines.txt"
    table.write_text("name;type;n\nA.example;domain;4\nb.example;other;5\nc.example;domain;6\n")
    lines.write_text("# a comment\na.example\nb.example\n")
    reading = {"column": "name", "where": {"type": "domain"}}
    ours, theirs = run_locally(
        veilset.intersect, str(table), [lines], kind="domain", result="both", our_options=reading
    )
    assert ours.rows == [{"name": "A.example", "type": "domain", "n": "4"}]
    assert theirs.items == ["a.example"]
    values = {"column": 1, "value_column": "n", "min_overlap": 0}
    assert run_locally(veilset.sum, lines, table, kind="domain", their_options=values)[0].sum == 9
    with pytest.raises(veilset.InputError, match=r"line 2(.|\n)* skip_invalid"):
        run_union(lines, kind="ip")


TYPED_COLUMNS = {
    "dates": (pa.array([date(2026, 1, 31), None]), ["2026-01-31"]),
    "midnights": (pa.array([datetime(2026, 1, 31), None]), ["2026-01-31"]),
    "timestamps": (pa.array([datetime(2026, 1, 31, 13, 5), None]), ["2026-01-31 13:05:00"]),
    "instants": (
        pa.array([datetime(2026, 1, 31, tzinfo=UTC), None]),
        ["2026-01-31 00:00:00+00:00"],
    ),
    "integers": (pa.array([2**62 + 1, None]), [str(2**62 + 1)]),
    "whole decimals": (pa.array([Decimal(1001), None], pa.decimal128(38, 0)), ["1001"]),
    "decimals": (pa.array([Decimal("1.50"), None]), ["1.50"]),
    "floats": (pa.array([0.25, None]), ["0.25"]),
    "text": (pa.array(["a", None]), ["a"]),
}


def write_table(table, directory):
    """Return `table` as files and as the tables of each library."""
    frame = table.to_pandas(integer_object_nulls=True)
    frame.to_csv(directory / "table.csv", index=False)
    pq.write_table(table, directory / "table.parquet")
    files = [directory / "table.csv", directory / "table.parquet"]
    return [*files, table, frame, pl.from_arrow(table), table.to_pydict()]


@pytest.mark.parametrize(("column", "expected"), TYPED_COLUMNS.values(), ids=TYPED_COLUMNS)
def test_a_table_has_the_same_keys_in_memory_as_csv_and_as_parquet(column, expected, tmp_path):
    for source in write_table(pa.table({"key": column, "note": ["x", "y"]}), tmp_path):
        union = run_union(source, column="key")
        assert (list(map(str, to_list(union.items))), union.skipped) == (expected, 1), type(source)


def test_large_floats_are_rejected_in_memory_and_in_files(tmp_path):
    for source in write_table(pa.table({"key": [1e17], "note": ["x"]}), tmp_path):
        with pytest.raises(veilset.InputError, match="skip_invalid=True"):
            run_union(source, column="key")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (b"k,n\na,5\nb,50\nc,80\n", {"column": "k", "where": ["n>=10", "k!=c"]}, ["b"]),
        (b"k,d\na,2026-01-31\nb,2026-02-01\n", {"column": "k", "where": "d<2026-02-01"}, ["a"]),
        (b"k,n\n\xe9,1\n", {"column": "k", "encoding": "windows-1252"}, ["\xe9"]),
        (b'[{"source": {"k": "a"}}]', {"column": "source.k", "format": "json"}, ["a"]),
    ],
)
def test_python_and_the_command_read_the_same_items(tmp_path, content, options, expected):
    (path := tmp_path / ("list" if "format" in options else "list.csv")).write_bytes(content)
    flags = [
        f"--{name}={value}"
        for name, values in options.items()
        for value in ([values] if isinstance(values, str) else values)
    ]
    assert veilset.convert(path, kind="text", **options).items == expected
    assert run_command("convert", path, "--kind=text", *flags).split() == expected


def test_sheet_selects_a_worksheet(tmp_path):
    veilset.convert(["a.example"], kind="domain", output=tmp_path / "list.xlsx")
    assert veilset.convert(tmp_path / "list.xlsx", kind="domain", sheet=1).items == ["a.example"]
    with pytest.raises(veilset.InputError, match="Missing"):
        veilset.convert(tmp_path / "list.xlsx", kind="domain", sheet="Missing")
