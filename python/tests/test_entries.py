"""How entries of each Python and Arrow type become items."""

import ipaddress
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import veilset
from support import DIGEST, run_union, to_list


@pytest.mark.parametrize(
    "column",
    [
        [7, None],
        [7, float("nan")],
        [7, pd.NA],
        [7, pd.NaT],
        np.array([7, np.nan]),
        np.ma.array([7, 8], mask=[False, True]),
        np.ma.array([7.0, 8.0], mask=[False, True], dtype="float32"),
        *(np.ma.array(["7", "8"], mask=[False, True], dtype=dtype) for dtype in "SUO"),
        list(np.ma.array([7, 8], mask=[False, True])),
        [7, np.ma.array(8, mask=True)],
        [7, Decimal("NaN")],
        [7, np.datetime64("NaT", "s")],
        ["7", " "],
        pd.Series([7, None], dtype="Sparse"),
        pc.run_end_encode(pa.array([7, None])),
        pd.Series([7, None]),
        pd.Series([7, None], dtype="Int64"),
        pd.Series(["7", None]),
        pd.Series(["7", np.nan], dtype=object),
        pl.Series([7, None]),
        pl.Series([7.0, float("nan")]),
        pl.Series(["7", None], dtype=pl.Categorical),
        pa.array(["7", None]).dictionary_encode(null_encoding="encode"),
    ],
    ids=lambda column: type(column).__module__,
)
def test_null_keys_are_counted_and_left_out(column, caplog):
    union = run_union(column)
    assert list(map(str, to_list(union.items))) == ["7"]
    assert union.skipped == 1 and "skipped 1" in caplog.text and "position 1" in caplog.text


@pytest.mark.parametrize("dtype", ["S16", "V16"])
def test_masked_digests_do_not_enter_the_run(dtype):
    column = np.ma.array(np.array([DIGEST, b"\1" * 16], dtype), mask=[False, True])
    _, peer = veilset.run_locally(veilset.union, column, [], kind="md5", result="peer")
    assert peer.items == [DIGEST.hex()]


def test_a_null_value_is_rejected_unless_nulls_are_skipped():
    def run_sum(**options):
        options["min_overlap"] = 0
        options["values"] = np.ma.array([5, 6], mask=[False, True])
        keys = ["a", "b"]
        return veilset.run_locally(veilset.sum, keys, keys, kind="text", our_options=options)[0]

    with pytest.raises(veilset.InputError, match=r"position 1, .*null"):
        run_sum()
    assert (run_sum(skip_nulls=True).sum, run_sum(skip_nulls=True).skipped) == (5, 1)


def test_a_null_in_a_compound_key_is_an_empty_field_unless_nulls_are_skipped():
    table, key = {"first": ["a", "b", None], "last": ["x", None, None]}, ["first", "last"]
    for skip_nulls, expected in [(False, ["x", ""]), (True, ["x"])]:
        options = {"kind": "text", "column": key, "skip_nulls": skip_nulls}
        union, _ = veilset.run_locally(veilset.union, table, table, **options)
        assert union.items["last"] == expected


@pytest.mark.parametrize(
    ("kind", "entry", "text"),
    [
        ("text", 42, "42"),
        ("text", np.int8(-4), "-4"),
        ("text", 2**130, str(2**130)),
        ("text", True, "true"),
        ("text", np.False_, "false"),
        ("text", 1.5, "1.5"),
        ("text", np.float32(0.1), "0.1"),
        ("text", Decimal("-1.50"), "-1.50"),
        ("text", Decimal("1.0E+3"), "1000"),
        ("text", date(1969, 12, 31), "1969-12-31"),
        ("text", time(13, 5), "13:05:00"),
        ("text", datetime(2026, 1, 31, 13, 5), "2026-01-31 13:05:00"),
        (
            "text",
            datetime(2026, 1, 1, tzinfo=timezone(-timedelta(hours=2))),
            "2026-01-01 02:00:00+00:00",
        ),
        ("text", pd.Timestamp(1, tz=UTC), "1970-01-01 00:00:00.000000001+00:00"),
        ("text", np.datetime64(-1, "ns"), "1969-12-31 23:59:59.999999999"),
        ("text", np.datetime64("1500-01-02"), "1500-01-02"),
        ("text", uuid.UUID(int=10), str(uuid.UUID(int=10))),
        ("text", 2**70, str(2**70)),
        ("text", "é".encode(), "é"),
        ("domain", bytearray(b"A.example"), "a.example"),
        ("ip", 0xC000021E, "192.0.2.30"),
        ("ip", bytes([192, 0, 2, 30]), "192.0.2.30"),
        ("ip", ipaddress.ip_address("2001:db8::1").packed, "2001:db8::1"),
        ("ip", ipaddress.ip_address("2001:db8::1"), "2001:db8::1"),
        ("cidr", ipaddress.ip_network("192.0.2.0/24"), "192.0.2.0/24"),
        ("cidr", 0xC000021E, "192.0.2.30"),
        ("hash", DIGEST, DIGEST.hex()),
    ],
)
def test_an_entry_is_the_item_of_its_text(kind, entry, text):
    assert run_union([], [entry], kind).items == [text]


@pytest.mark.parametrize(
    ("entry", "types"),
    [
        (True, [pa.bool_()]),
        (0.5, [pa.float32(), pa.float64()]),
        (
            Decimal("-1.50"),
            [pa.decimal32(5, 2), pa.decimal64(5, 2), pa.decimal128(5, 2), pa.decimal256(5, 2)],
        ),
        (date(1969, 12, 31), [pa.date32(), pa.date64()]),
        (time(13, 5, 1), [pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")]),
        (datetime(2026, 1, 31, 13, 5), [pa.timestamp(unit) for unit in ("s", "ms", "us", "ns")]),
        (datetime(2026, 1, 31, tzinfo=UTC), [pa.timestamp("s", "Asia/Tokyo")]),
        (uuid.UUID(int=10), [pa.uuid()]),
    ],
    ids=lambda parameter: type(parameter).__name__,
)
def test_an_arrow_cell_is_the_item_of_its_python_object(entry, types):
    for data_type in types:
        assert to_list(run_union(pa.array([entry], data_type)).items) == run_union([entry]).items


@pytest.mark.parametrize(
    ("kind", "entry", "cause"),
    [
        ("text", 2.0**53, "float"),
        ("text", np.float32(2**24), "float"),
        ("text", b"\xff", "not UTF-8"),
        ("text", "\ud800", "surrogate"),
        ("ip", 2**32, "not an IPv4 address"),
        ("ip", b"192.0.2.30", "packed"),
        ("ip", b"2001:db8::1:2345", "packed"),
        ("ip", "a --kind ip", '"a --kind ip", is not'),
        ("md5", 5, "not an MD5"),
        ("sha1", DIGEST, "raw digest"),
        ("hash", DIGEST.hex().encode(), "raw digest"),
    ],
)
def test_an_ambiguous_entry_is_rejected_or_skipped(kind, entry, cause):
    with pytest.raises(veilset.InputError, match=f"position 0, .*{cause}"):
        run_union([entry], kind=kind)
    assert run_union([entry], kind=kind, skip_invalid=True).items == []


@pytest.mark.parametrize(
    "items",
    [
        [timedelta(1)],
        [["a"]],
        b"bytes",
        {"a": 1},
        np.zeros((2, 2)),
        np.ones(1, "float16"),
        np.zeros(1, "timedelta64[ns]"),
        pa.array([[1]]),
        pd.Series(pd.period_range("2020-01", periods=1)),
    ],
    ids=lambda items: type(items).__name__,
)
def test_other_types_are_rejected(items):
    with pytest.raises(TypeError):
        run_union(items)


def test_items_that_the_input_type_cannot_represent_are_returned_as_text():
    assert run_union([DIGEST.hex()], [bytes(20)], "hash").items == ["00" * 20, DIGEST.hex()]
    assert run_union([7], ["007"]).items == ["007", "7"]
    assert run_union([1], ["2001:db8::1"], "ip").items == ["0.0.0.1", "2001:db8::1"]
    assert run_union([bytes(4)], ["::1"], "ip").items == [bytes(15) + b"\1", bytes(4)]
    assert run_union(np.array([b"192.0.2.1"], "S16"), kind="ip").items.tolist() == ["192.0.2.1"]
