"""Unions and intersections among the members of a group, and runs through a relay."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import veilset
from support import SECRET, find_free_address, run_concurrently, start_command
from veilset import run_locally

NAMES = ("north", "south", "east")


@pytest.fixture(scope="module")
def relay():
    address = find_free_address()
    with start_command("relay", f"--listen={address}") as process:
        yield address
        process.terminate()


@pytest.fixture
def public_keys(tmp_path):
    return {name: veilset.make_identity(tmp_path / f"{name}.key") for name in NAMES}


def test_results_are_those_of_python_sets():
    rng = random.Random(1)
    lists = [rng.choices(range(12), k=size) for size in (20, 30, 9, 25)]
    holder_counts = Counter(item for own in lists for item in set(own))
    unions = run_locally(veilset.union, [*lists[:3], set(lists[3])], kind="text", with_counts=True)
    for union, own in zip(unions, lists, strict=True):
        assert dict(zip(union.items, union.counts, strict=True)) == holder_counts
        assert set(union.added) == holder_counts.keys() - set(own) and union.removed is None
    shared = set.intersection(*map(set, lists))
    for result, own in zip(run_locally(veilset.intersect, lists, kind="text"), lists, strict=True):
        assert shared and set(result.items) == shared
        assert result.rows == [entry for entry in own if entry in shared]


@pytest.mark.parametrize(("name", "with_counts"), [("all.txt", True), ("all.csv", False)])
def test_an_output_is_the_previous_union_of_the_next_run(tmp_path, name, with_counts):
    paths = [tmp_path / f"{member}-{name}" for member in NAMES]
    options = {"kind": "domain", "with_counts": with_counts}
    options["member_options"] = [{"previous": path, "output": path} for path in paths]
    first = run_locally(veilset.union, [["a.example"], ["b.example"], []], **options)[0]
    assert (first.added, first.removed) == (["a.example", "b.example"], [])
    assert "previous is missing" in first.warnings[0]
    second = run_locally(veilset.union, [["a.example"], [], ["c.example"]], **options)[0]
    assert (second.added, second.removed, second.warnings) == (["c.example"], ["b.example"], [])


def test_two_parties_update_a_previous_union_in_memory():
    options = {"kind": "text", "previous": pd.Series(["a", "b"])}
    for union in run_locally(veilset.union, ["a"], ["c"], **options):
        assert (union.items, union.added, union.removed) == (["a", "c"], ["c"], ["b"])
        assert union.report["protocol"] == "trie"


def test_python_members_and_the_command_meet_at_a_relay(relay, public_keys, tmp_path):
    group = tmp_path / "group.toml"
    group.write_text(
        "".join(
            f'[[member]]\nname = "{name}"\npublic_key = "{key}"\n'
            for name, key in public_keys.items()
        )
    )
    (tmp_path / "east.txt").write_text("c\n")
    flags = [
        f"--group={group}",
        f"--identity={tmp_path}/east.key",
        f"--relay={relay}",
        "--topic=letters",
        "--wait=60s",
    ]
    options = {"kind": "text", "relay": relay, "topic": "letters", "wait": 60}
    north_key, south_key = tmp_path / "north.key", (tmp_path / "south.key").read_text()
    with start_command("union", tmp_path / "east.txt", "--kind=text", *flags) as east:
        futures = run_concurrently(
            lambda: veilset.union(["a"], group=group, identity=north_key, **options),
            lambda: veilset.union(["b"], group=public_keys, identity=south_key, **options),
        )
        assert east.communicate()[0] == "a\nb\nc\n"
    for future in futures:
        assert future.result().items == ["a", "b", "c"]
        assert sorted(future.result().report["members"]) == sorted(NAMES)


def test_an_absent_member_is_named_and_its_items_stay(relay, public_keys, tmp_path):
    notes = []

    def run_member(name, items):
        options = {"group": public_keys, "identity": tmp_path / f"{name}.key", "relay": relay}
        options |= {"previous": ["a", "e"], "min_members": 2, "wait": 2}
        return veilset.union(
            items, kind="text", progress=lambda event: notes.append(event.note), **options
        )

    with ThreadPoolExecutor() as executor:
        for union in executor.map(run_member, NAMES[:2], [["a"], ["b"]]):
            assert (union.items, union.report["absent_members"]) == (["a", "b", "e"], ["east"])
            assert "ran without east" in union.warnings[0]
    assert "waiting for east" in notes


def test_two_parties_meet_at_a_relay(relay):
    options = {"kind": "text", "relay": relay, "secret": SECRET, "wait": 60}
    ours, _ = run_concurrently(
        lambda: veilset.count(["a", "b"], result="me", **options),
        lambda: veilset.count(["b"], result="peer", **options),
    )
    assert ours.result().count == 1


@pytest.mark.parametrize(
    ("operation", "lists", "options", "message"),
    [
        (veilset.union, [[[]]], {}, "2 to 32 members, not 1"),
        (veilset.count, [[[], []]], {}, "count"),
        (veilset.union, [[[], []]], {"protocol": "dh"}, "union uses trie"),
        (veilset.union, [[[], []]], {"pad_to": 9}, "pad_to"),
        (veilset.union, [[[], []]], {"min_overlap": 1}, "min_overlap does not apply"),
        (veilset.intersect, [[[], []]], {"security": "malicious"}, "security does not apply"),
        (veilset.intersect, [[[], []]], {"previous": []}, "only a union"),
        (veilset.union, [[], []], {"with_counts": True}, "with_counts=True .* needs group"),
        (veilset.union, [[], []], {"protocol": "trie", "result": "me"}, 'result="both"'),
        (veilset.union, [[], []], {"our_options": {"protocol": "trie"}}, "only one party"),
    ],
)
def test_options_that_do_not_fit_a_group_are_rejected(operation, lists, options, message):
    with pytest.raises(veilset.InputError, match=message):
        run_locally(operation, *lists, kind="text", **options)


def test_keys_are_neither_overwritten_nor_echoed(public_keys, tmp_path):
    with pytest.raises(veilset.InputError, match="already exists"):
        veilset.make_identity(tmp_path / "north.key")
    private_key = (tmp_path / "north.key").read_text().strip()
    for options in (
        {"identity": private_key[:-1]},
        {"group": public_keys | {"north": private_key}},
    ):
        with pytest.raises(veilset.InputError) as raised:
            veilset.union(
                [], kind="ip", relay=find_free_address(), **{"group": public_keys} | options
            )
        assert private_key[20:50] not in str(raised.value)
