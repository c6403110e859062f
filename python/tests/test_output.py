"""The allowlist, output files and `convert`."""

import pandas as pd
import pytest
import veilset
from support import run_command, run_union
from veilset import run_locally


@pytest.mark.parametrize("is_file", [False, True])
def test_exclude_applies_to_the_input_and_to_the_result(tmp_path, is_file):
    (tmp_path / "allow.txt").write_text("8.8.8.0/24\n")
    options = {"exclude": tmp_path / "allow.txt" if is_file else ["8.8.8.0/24"]}
    lists = ["8.8.8.8", "1.1.1.1"], ["8.8.8.9", "9.9.9.9"]
    ours, theirs = run_locally(veilset.union, *lists, kind="ip", result="both", our_options=options)
    assert (ours.items, ours.added) == (["1.1.1.1", "9.9.9.9"], ["9.9.9.9"])
    assert theirs.items == ["1.1.1.1", "8.8.8.9", "9.9.9.9"]


def test_exclude_splits_networks_and_decides_the_policy():
    union = run_union(
        [], ["0.0.0.0/1"], "cidr", exclude=["0.0.0.0/2", "64.0.0.0/3", "96.0.0.0/4", "112.0.0.0/5"]
    )
    assert union.items == ["120.0.0.0/5"]


def test_excluded_rows_are_not_returned_and_a_bad_allowlist_is_an_error():
    table = pd.DataFrame({"key": ["a.example", "b.example"], "note": [1, 2]})
    options = {"column": "key", "exclude": table[:1]}
    ours, _ = run_locally(veilset.id, table, [], kind="domain", our_options=options)
    assert ours.rows["note"].tolist() == [2]
    with pytest.raises(veilset.InputError, match=r"^exclude: .*position 0"):
        run_union([], kind="domain", exclude=["not a name"], skip_invalid=True)


def test_an_excluded_name_under_a_listed_domain_gives_a_warning():
    union = run_union(
        ["a.example"],
        kind="domain",
        exclude=["x.a.example"],
        output="/dev/null",
        output_format="dnsmasq",
    )
    assert "x.a.example" in union.warnings[0]


@pytest.mark.parametrize("name", ["all.rpz", "all.hosts", "all.xlsx", "all.parquet", "all.stix"])
def test_an_output_reads_back_in_python_and_in_the_command(tmp_path, name):
    union = run_union(["B.example"], ["a.example"], "domain", output=tmp_path / name)
    assert veilset.convert(tmp_path / name, kind="domain").items == union.items
    assert run_command("convert", tmp_path / name, "--kind=domain").split() == union.items


def test_a_too_wide_union_leaves_the_output_unchanged(tmp_path):
    output = tmp_path / "block.conf"
    output.write_text("old")
    # dnsmasq blocks the names under each domain, even without subdomains.
    with pytest.raises(veilset.PolicyError, match=r"co\.uk.*block\.conf\.held") as raised:
        run_union([], ["co.uk"], "domain", output=output, output_format="dnsmasq")
    assert (output.read_text(), raised.value.result.items) == ("old", ["co.uk"])
    assert "co.uk" in (tmp_path / "block.conf.held").read_text()


def test_convert_does_not_widen_a_public_suffix(tmp_path):
    output = tmp_path / "block.unbound"
    with pytest.raises(veilset.PolicyError, match=r"co\.uk.*subdomains=True"):
        veilset.convert(["co.uk"], kind="domain", output=output)
    assert not output.exists()
    veilset.convert(["co.uk"], kind="domain", output=output, subdomains=True)
    assert "co.uk" in output.read_text()


def test_a_failed_write_raises_an_error_that_has_the_result(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with pytest.raises(veilset.LocalError, match="cannot write") as raised:
        run_union(["a"], ["b"], output="/dev/full")
    assert raised.value.result.items == ["a", "b"]


def test_an_output_that_cannot_work_is_rejected_before_the_run(tmp_path):
    (source := tmp_path / "ours.txt").write_text("a\n")
    for options, message in [
        ({"output": source}, "would replace"),
        ({"output": tmp_path / "missing/all.txt"}, "cannot write"),
        ({"output": tmp_path / "all.rpz"}, 'cannot hold items of kind="text"'),
        ({"output": tmp_path / "all", "output_format": "pdf"}, "is not one of"),
        ({"output_format": "csv"}, "needs output"),
    ]:
        with pytest.raises(veilset.InputError, match=message):
            run_union(source, **options)


def test_convert_writes_columns_and_whole_rows(tmp_path):
    converted = veilset.convert(
        ["*.B.example", None], kind="domain", subdomains=True, output=tmp_path / "a.adblock"
    )
    assert (converted.items, converted.skipped) == (["b.example"], 1)
    assert "||b.example^" in (tmp_path / "a.adblock").read_text()
    (tmp_path / "in.csv").write_text("name,score\na.example,9\n")
    veilset.convert(tmp_path / "in.csv", kind="domain", keep_rows=True, output=tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == "name\tscore\na.example\t9\n"


def test_every_operation_writes_the_result_that_it_returns(tmp_path):
    path = tmp_path / "result.csv"

    def run_operation(operation, **their_options):
        options = {"our_options": {"output": path}, "their_options": their_options}
        ours, _ = run_locally(operation, ["a", "b"], ["b", "c"], kind="text", **options)
        assert ours.report["outputs"][0]["file"] == str(path)
        return ours, [line.split(",") for line in path.read_text().splitlines()]

    assert run_operation(veilset.count)[1] == [["1"]]
    assert run_operation(veilset.sum, values=[5, 7], min_overlap=0)[1] == [["1", "5"]]
    ours, rows = run_operation(veilset.id)
    assert [row[0] for row in rows[-3:]] == ours.ids
    assert sorted(row[1] for row in rows[-3:]) == ["", "a", "b"]
    ours, rows = run_operation(veilset.shares)
    assert (rows[0], len(rows)) == (
        ["member", "length", "item", "value"],
        1 + ours.report["outputs"][0]["rows"],
    )
