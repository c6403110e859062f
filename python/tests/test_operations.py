"""Each operation against plain set arithmetic."""

import random
import re
import runpy

import pandas as pd
import pytest
import veilset
from support import ROOT, SECRET, run_union
from veilset import run_locally
from veilset._report import Phase


@pytest.mark.parametrize("sizes", [(0, 0), (0, 5), (1, 1), (129, 0), (700, 257)])
def test_results_are_those_of_python_sets(sizes):
    rng = random.Random(sum(sizes))
    ours, theirs = (rng.choices(range(-300, 600), k=size) for size in sizes)
    values = [rng.randrange(-1000, 1000) for _ in theirs]
    shared = set(ours) & set(theirs)

    def run_operation(operation, **options):
        return run_locally(operation, ours, theirs, kind="text", **options)

    union, sender = run_operation(veilset.union)
    assert list(map(str, union.items)) == sorted(map(str, {*ours, *theirs}))
    assert set(map(int, union.added)) == set(theirs) - set(ours)
    assert sender.items is None and sender.added is None
    assert (union.report["items"], sender.report["items"]) == (len({*ours}), len({*theirs}))

    for side, own in zip(
        run_operation(veilset.intersect, result="both"), (ours, theirs), strict=True
    ):
        assert set(side.items) == shared
        assert side.rows == [entry for entry in own if entry in shared]
    assert [side.count for side in run_operation(veilset.count, result="peer")] == [
        None,
        len(shared),
    ]
    total, _ = run_operation(veilset.sum, their_options={"values": values, "min_overlap": 0})
    assert total.sum == sum(v for key, v in zip(theirs, values, strict=True) if key in shared)

    first, second = run_operation(veilset.id)
    assert first.ids == second.ids == sorted(set(first.ids))
    pairs = list(zip(first.rows, second.rows, strict=True))
    assert len(pairs) == len({*ours, *theirs})
    assert {a for a, b in pairs if a == b} == shared
    assert all(a == b or None in (a, b) for a, b in pairs)


def test_shares_recombine_to_the_shared_items_and_their_values():
    theirs = {"name": ["bo", "cy", "bo"], "cents": [5, 7, -9]}
    options = {"column": "name", "value_column": "cents"}
    sides = run_locally(veilset.shares, ["ann", "bo"], theirs, kind="text", their_options=options)
    first, second = (zip(*side.table.values(), strict=True) for side in sides)
    found = []
    for (m, n, item, v), (m2, n2, item2, v2) in zip(first, second, strict=True):
        if m ^ m2:
            found.append((bytes(map(int.__xor__, item, item2, strict=False))[: n ^ n2], v ^ v2))
    assert found == [(b"bo", -4 % 2**64)]


def test_networks_and_subdomains_cover_what_lies_within():
    theirs = ["10.1.0.0/16", "0.0.0.0/1", "192.0.2.0/24"]
    options = {"kind": "cidr", "our_options": {"widest": 8}}
    union, _ = run_locally(veilset.union, ["10.0.0.0/8"], theirs, **options)
    assert (union.items, union.left_out) == (["10.0.0.0/8", theirs[2]], ["0.0.0.0/1"])
    names = ["x.a.example", "b.example"]
    covered, _ = run_locally(
        veilset.intersect, ["a.example"], names, kind="domain", subdomains=True
    )
    assert covered.items == ["x.a.example"]


def test_ipv4_only_is_disclosed_and_rejects_ipv6():
    options = {"kind": "ip", "their_options": {"ipv4_only": True}}
    union, sender = run_locally(veilset.union, ["2001:db8::1"], ["192.0.2.1"], **options)
    assert union.items == ["192.0.2.1", "2001:db8::1"]
    assert "that this side has no IPv6 entry" in sender.report["disclosed"]
    with pytest.raises(veilset.InputError, match="ipv4_only=True does not allow"):
        run_locally(veilset.union, [], ["2001:db8::1"], **options)


def test_very_wide_networks_from_the_peer_give_warnings(caplog):
    def list_warnings(theirs, **options):
        caplog.clear()
        union, sender = run_locally(veilset.union, [], theirs, kind="cidr", our_options=options)
        assert union.warnings == caplog.messages and sender.warnings == []
        return union.warnings

    assert list_warnings(["8.0.0.0/9"]) == []
    assert list_warnings(["8.0.0.0/7", "2a00::/16"]) == [
        "the union added 2 very wide networks (8.0.0.0/7, 2a00::/16); "
        "widest leaves such networks out"
    ]
    assert list_warnings(["8.0.0.0/7", "10.1.0.0/16"], widest=8) == [
        "the union added private or reserved addresses, in 1 item (10.1.0.0/16)",
        "widest left out 1 network (8.0.0.0/7)",
    ]


def test_settings_reach_the_library():
    options = {"protocol": "dh", "threads": 1, "memory": "1GiB", "bandwidth": "10mbit"}
    _, sender = run_locally(
        veilset.count, ["a"], ["a"], kind="text", our_options={"pad_to": 64}, **options
    )
    assert (sender.report["protocol"], sender.report["peer_items"]) == ("dh", 64)


def test_the_report_type_has_the_keys_of_the_rust_type():
    source = (ROOT / "crates/veilset/src/report.rs").read_text()
    for name, python_type in [("Report", veilset.Report), ("PhaseReport", Phase)]:
        body = source.partition(f"pub struct {name} {{")[2].partition("\n}")[0]
        fields = re.findall(r"(skip_serializing_if.*\s*)?pub (\w+):", body)
        assert {key for skip, key in fields if skip} == python_type.__optional_keys__
        assert {key for skip, key in fields if not skip} == python_type.__required_keys__
    report = run_union(["a"]).report
    assert (
        veilset.Report.__required_keys__ <= report.keys() <= veilset.Report.__annotations__.keys()
    )


@pytest.mark.parametrize(
    ("kind", "entry", "options"),
    [("cidr", "0.0.0.0/0", {}), ("domain", "co.uk", {"subdomains": True})],
)
def test_too_wide_additions_raise_an_error_that_has_the_result(kind, entry, options):
    with pytest.raises(veilset.PolicyError, match="widest=0 accepts") as raised:
        run_locally(veilset.union, [], [entry], kind=kind, **options)
    error = raised.value
    assert (error.exit_status, error.result.added, error.report["error"]) == (
        5,
        [entry],
        str(error),
    )
    options["our_options"] = {"widest": 0}
    assert run_locally(veilset.union, [], [entry], kind=kind, **options)[0].items == [entry]


def test_a_run_that_does_not_fit_in_memory_is_sharded():
    sets = range(100_000), range(50_000, 150_000)
    union, _ = run_locally(veilset.union, *sets, kind="ip", memory="40MiB")
    assert union.report["shards"] > 1 and union.items == list(range(150_000))


@pytest.mark.parametrize("operation", [veilset.union, veilset.intersect, veilset.id])
def test_a_list_beyond_the_memory_limit_is_spilled(operation, tmp_path):
    ours, theirs = [f"{number:0500}" for number in range(24_000)], [f"{5:0500}", "new"]
    options = {"memory": "40MiB", "mean_item_bytes": 512, "spill_dir": tmp_path}
    result, _ = run_locally(operation, ours, theirs, kind="text", **options)
    assert result.report["shards"] > 1
    if operation is veilset.union:
        assert result.items == [*ours, "new"]
    elif operation is veilset.intersect:
        assert result.rows == [ours[5]]
    else:
        assert sorted(result.rows, key=str) == [*ours, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "postcode"}, "is not a kind"),
        ({"result": "all"}, "choose one of me, peer, both"),
        ({"threads": 0}, "at least 1"),
        ({"threads": 1025}, "threads is from 1 to 1024"),
        ({"pad_to": -1}, "pad_to=-1 is out of range"),
        ({"memory": "lots"}, "2GiB"),
        ({"widest": 8}, 'widest is for the side that receives a union with kind="cidr"'),
        ({"spill_dir": "/nonexistent"}, "spill_dir: "),
        ({"values": [1]}, "union takes no values"),
        ({"column": "a"}, "only to tables and files"),
        ({"header": True}, "only to files"),
        ({"listen": "127.0.0.1:0"}, "no network"),
    ],
)
def test_options_that_do_not_fit_are_rejected(options, message):
    with pytest.raises(veilset.InputError, match=message):
        run_locally(veilset.union, ["a"], ["b"], **{"kind": "text", **options})


def test_a_misspelled_keyword_is_rejected():
    with pytest.raises(TypeError, match="pad_too"):
        veilset.union(["a"], kind="text", result="me", pad_too=5)


@pytest.mark.parametrize("option", [{"listen": 7000}, {"timeout": "30s"}, {"bandwidth": 100}])
def test_an_option_of_the_wrong_type_is_named(option):
    options = {"listen": "127.0.0.1:0", "secret": SECRET, "wait": 0} | option
    with pytest.raises(TypeError, match=f"^{min(option)} has the wrong type: .*(int|str)"):
        veilset.union(["a"], kind="text", result="me", **options)


def test_the_advice_on_a_missing_secret_is_python(monkeypatch):
    monkeypatch.delenv("VEILSET_SECRET", raising=False)
    with pytest.raises(veilset.InputError, match=r'pass secret="pair\.secret" or'):
        veilset.union(["a"], kind="text", result="me", listen="127.0.0.1:0")


def test_a_sum_that_could_overflow_is_rejected():
    with pytest.raises(veilset.InputError, match="64-bit"):
        run_locally(veilset.sum, [], ["a", "b"], kind="text", their_options={"values": [2**62] * 2})


def test_the_example_aligns_two_tables():
    shop, publisher = runpy.run_path(str(ROOT / "examples/align_tables.py"))["align_tables"]()
    joined = pd.concat([shop, publisher], axis=1)
    assert shop.index.equals(publisher.index) and len(joined) == 4
    assert sorted(joined.dropna()[["spent", "views"]].values.tolist()) == [[45, 3], [300, 8]]


def test_either_party_can_require_a_post_quantum_run():
    options = {"kind": "text", "their_options": {"post_quantum": True}}
    ours, _ = veilset.run_locally(veilset.union, ["a"], ["b"], **options)
    assert (ours.items, ours.report["post_quantum"]) == (["a", "b"], True)
    with pytest.raises(veilset.InputError, match="post_quantum=True forbids"):
        veilset.run_locally(veilset.union, ["a"], ["b"], protocol="dh", **options)


def test_one_side_makes_an_intersection_malicious_secure():
    options = {"kind": "text", "protocol": "vole", "their_options": {"security": "malicious"}}
    receiver, sender = run_locally(veilset.intersect, ["a", "b"], ["b", "c"], **options)
    assert list(receiver.items) == ["b"]
    assert receiver.report["security"] == sender.report["security"] == "malicious"
    with pytest.raises(veilset.InputError, match="security does not apply to this union"):
        run_locally(veilset.union, ["a"], ["b"], kind="text", security="malicious")
