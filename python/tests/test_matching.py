"""Records, decimal values and hashed keys, against plain pandas."""

import hashlib
import random
from datetime import date
from decimal import Decimal

import pandas as pd
import pytest
import veilset
from veilset import run_locally

KEYS = {"match_any": {"email": "mail", "phone": "tel"}, "region": "GB"}


def generate_table(seed, row_count=300):
    """Return rows with null keys, repeats, and keys that belong to one customer or to two."""
    generator = random.Random(seed)

    def generate_row():
        customer = generator.randrange(400)
        line = customer if generator.random() < 0.8 else generator.randrange(400)
        return {
            "mail": f"c{customer}@shop.example" if generator.random() < 0.7 else None,
            "tel": f"020 7946 0{line:03}" if generator.random() < 0.7 else None,
            "shop": generator.choices(["north", "007", "rare", None], [9, 9, 0.3, 3])[0],
            "net": Decimal(generator.randrange(-500, 9000)).scaleb(-2),
            "units": generator.randrange(9),
        }

    return pd.DataFrame([generate_row() for _ in range(row_count)])


def join_rows(table, other):
    """Return the rows of `table` that join a row of `other` on either key."""
    joins = [
        table.reset_index().merge(other[[key]].dropna(), on=key)["index"] for key in ("mail", "tel")
    ]
    assert set(joins[0]) & set(joins[1]), "some rows must match on both keys"
    return table.loc[sorted({*joins[0], *joins[1]})]


@pytest.mark.parametrize("extension", [None, "csv", "parquet"])
def test_results_agree_with_a_pandas_join(extension, tmp_path):
    ours, theirs = generate_table(1), generate_table(2)
    source = theirs
    if extension is not None:
        source = tmp_path / f"theirs.{extension}"
        getattr(theirs, f"to_{extension}")(source, index=False)
    our_rows, their_rows = join_rows(ours, theirs), join_rows(theirs, ours)

    first, second = run_locally(veilset.intersect, ours, source, result="both", **KEYS)
    pd.testing.assert_frame_equal(first.rows, our_rows)
    assert pd.DataFrame(second.rows)["units"].astype(int).tolist() == their_rows["units"].tolist()
    counted, _ = run_locally(veilset.count, ours, source, **KEYS)
    assert counted.count == len(our_rows.drop_duplicates(["mail", "tel"])) < len(our_rows)

    values = {"value_column": ["net", "units"], "decimals": 2}
    total, _ = run_locally(veilset.sum, ours, source, their_options=values, **KEYS)
    assert total.count == len(their_rows.drop_duplicates(["mail", "tel"]))
    assert total.sums == [their_rows["net"].sum(), int(their_rows["units"].sum())]

    values["group_by"] = "shop"
    grouped, _ = run_locally(veilset.sum, ours, source, their_options=values, **KEYS)
    expected = {
        label: veilset.GroupTotals(count, [rows["net"].sum(), int(rows["units"].sum())])
        for label, rows in their_rows.fillna({"shop": ""}).groupby("shop")
        if (count := len(rows.drop_duplicates(["mail", "tel"]))) >= 10
    }
    assert list(grouped.groups.items()) == sorted(expected.items())
    assert "rare" not in expected and "007" in expected


def test_date_keys_match_and_floats_are_rounded():
    days = [date(2026, 1, day) for day in (1, 2, 3)]
    table = pd.DataFrame({"day": pd.to_datetime(days), "net": [0.1 + 0.2, 2.675, 9.0]})
    options = {"column": "day", "value_column": "net", "decimals": 2, "min_overlap": 0}
    total, _ = run_locally(veilset.sum, days[:2], table, kind="text", their_options=options)
    assert (total.count, str(total.sum)) == (2, "2.98")
    options |= {"decimals": None, "skip_invalid": True}
    with pytest.raises(veilset.InputError, match="decimals"):
        run_locally(veilset.sum, days, table, kind="text", their_options=options)


def test_hashed_keys_meet_a_list_of_digests():
    digests = [hashlib.sha256(b"ann@a.example").hexdigest()]
    emails = ["bob@b.example", " Ann@A.example"]
    options = {"kind": "email", "hash": "sha256"}
    ours, _ = run_locally(veilset.intersect, emails, digests, kind="sha256", our_options=options)
    assert (ours.items, ours.rows) == (digests, emails[1:])


def test_aligned_rows_line_up():
    lists = ["c", "a", "x", "a", "b"], ["b", "y", "c", "a"]
    for side in run_locally(veilset.intersect, *lists, kind="text", result="both"):
        assert side.aligned_rows == ["a", "b", "c"]


def test_the_report_records_the_files(tmp_path):
    source, output = tmp_path / "ours.txt", tmp_path / "union.txt"
    source.write_text("a\na\n")
    ours, _ = run_locally(veilset.union, source, ["b"], kind="text", our_options={"output": output})
    (read,), (written,) = ours.report["inputs"], ours.report["outputs"]
    assert (read["sha256"], read["repeated"]) == (hashlib.sha256(b"a\na\n").hexdigest(), 1)
    assert written["sha256"] == hashlib.sha256(output.read_bytes()).hexdigest()
    assert ours.report["version"] == veilset.__version__ and ours.report["started_at"]


def test_exclude_removes_the_rows_with_any_excluded_key():
    ours, theirs, excluded = generate_table(1), generate_table(2), generate_table(3, 60)
    expected = join_rows(ours, theirs).drop(join_rows(ours, excluded).index, errors="ignore")
    assert 0 < len(expected) < len(join_rows(ours, theirs))
    result, _ = run_locally(
        veilset.intersect, ours, theirs, our_options={"exclude": excluded}, **KEYS
    )
    assert result.rows.index.tolist() == expected.index.tolist()
