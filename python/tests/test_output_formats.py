"""The command's output files, read with the libraries that their users read them with."""

import datetime
import decimal
import hashlib
import math
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pymisp
import pytest
import stix2
from stix2.pattern_visitor import create_pattern_object

DIGESTS = {
    name: hashlib.new(name, b"x").hexdigest()
    for name in ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")
}
# For each kind: an item, its STIX object path and its MISP attribute type.
INDICATORS = {
    "cidr": [
        ("192.0.2.0/24", "ipv4-addr:value", "ip-dst"),
        ("2001:db8::1", "ipv6-addr:value", "ip-dst"),
    ],
    "domain": [("bad.example", "domain-name:value", "domain")],
    "url": [("http://bad.example/it's#a\\b", "url:value", "url")],
    "email": [("o'neil@bad.example", "email-addr:value", "email-src")],
    "hash": [
        (digest, "file:hashes." + ("MD5" if name == "md5" else f"'SHA-{name[3:]}'"), name)
        for name, digest in DIGESTS.items()
    ],
}


def run_convert(*arguments, text=None):
    command = [sys.executable, "-m", "veilset", "convert", "--quiet", *map(str, arguments)]
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def convert_items(kind, items, output_format):
    text = "".join(item + "\n" for item in items)
    return run_convert("-", "--kind", kind, "--output-format", output_format, text=text)


@pytest.mark.parametrize("kind", INDICATORS)
def test_stix2_parses_the_bundle(kind):
    bundle = stix2.parse(convert_items(kind, [row[0] for row in INDICATORS[kind]], "stix"))
    patterns = [create_pattern_object(item.pattern, version="2.1") for item in bundle.objects]
    expected = [f"[{path} = {stix2.StringConstant(item)}]" for item, path, _ in INDICATORS[kind]]
    assert sorted(map(str, patterns)) == sorted(expected)


def test_stix2_parses_an_empty_bundle():
    assert "objects" not in stix2.parse(convert_items("ip", [], "stix"), version="2.1")


@pytest.mark.parametrize("kind", INDICATORS)
def test_pymisp_loads_the_event(kind):
    event = pymisp.MISPEvent()
    event.load(convert_items(kind, [row[0] for row in INDICATORS[kind]], "misp"))
    attributes = sorted((attribute.value, attribute.type) for attribute in event.attributes)
    assert attributes == sorted((item, name) for item, _, name in INDICATORS[kind])
    assert (event.distribution, event.published) == (0, False)
    valid_types = event.describe_types["category_type_mappings"]
    assert all(item.to_ids and item.type in valid_types[item.category] for item in event.attributes)


def test_a_workbook_holds_text_as_text_and_exact_numbers_as_numbers(tmp_path):
    rows = '{"key":"=1+1","n":7}\n{"key":"_x0041_","n":12345678901234567}\n'
    (tmp_path / "a.jsonl").write_text(rows)
    flags = ["--kind", "text", "--column", "key", "--keep-rows", "--output", tmp_path / "a.xlsx"]
    run_convert(tmp_path / "a.jsonl", *flags)
    _, first, second = openpyxl.load_workbook(tmp_path / "a.xlsx").active.rows
    assert [(cell.value, cell.data_type) for cell in first] == [("=1+1", "s"), (7, "n")]
    assert second[1].value == "12345678901234567"


@pytest.mark.parametrize("uses_int96", [False, True])
def test_parquet_output_keeps_types_and_values(tmp_path, uses_int96):
    moment = datetime.datetime(2026, 1, 31, 13, 5, 0, 250, tzinfo=datetime.UTC)
    record = pa.struct([("when", pa.date32()), ("tags", pa.list_(pa.binary()))])
    columns = {
        "id": pa.array([1001, 1002, 1003], pa.decimal128(38, 0)),
        "required": pa.array([2**64 - 1, 0, 1], pa.uint64()),
        "price": pa.array([decimal.Decimal("-1.50"), None, 2], pa.decimal128(9, 2)),
        "ratio": pa.array([math.inf, None, 1e300]),
        "small": pa.array([0.5, None, -3], pa.float32()),
        "flag": pa.array([True, None, False]),
        "moment": pa.array([moment, None, moment], pa.timestamp("us", "UTC")),
        "name": pa.array(["", None, "x"]),
        "numbers": pa.array([list(range(3000)), None, [None]], pa.list_(pa.int16())),
        "record": pa.array([{"when": moment.date(), "tags": [b"\xff"]}, None, {}], record),
        "counts": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int32())),
    }
    table = pa.table(columns)
    table = table.cast(table.schema.set(1, table.schema.field(1).with_nullable(False)))
    source, output = tmp_path / "a.parquet", tmp_path / "b.parquet"
    pq.write_table(table, source, store_schema=False, use_deprecated_int96_timestamps=uses_int96)
    run_convert(source, "--kind", "text", "--column", "id", "--keep-rows", "--output", output)
    expected, actual = pq.read_table(source), pq.read_table(output)
    assert actual.schema.types == expected.schema.types
    assert actual.to_pylist() == expected.to_pylist()


def test_a_column_whose_type_differs_between_files_becomes_text(tmp_path):
    paths = [tmp_path / name for name in ("a.parquet", "b.parquet", "out.parquet")]
    pq.write_table(pa.table({"id": [1], "mixed": [7], "only": [1.5]}), paths[0])
    pq.write_table(pa.table({"mixed": [True], "id": [2]}), paths[1])
    run_convert(*paths[:2], "--kind", "text", "--column", "id", "--keep-rows", "-o", paths[2])
    assert pq.read_table(paths[2]).to_pydict() == {
        "id": [1, 2],
        "mixed": ["7", "true"],
        "only": [1.5, None],
    }
