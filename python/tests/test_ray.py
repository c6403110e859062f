"""A real Ray instance against the command, in both roles, and against a second instance."""

import csv
import hashlib
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, closing

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
import veilset
import veilset.ray
from support import (
    ROOT,
    SECRET,
    find_free_address,
    forward_connections,
    read_code_blocks,
    start_command,
)
from veilset.ray._forwarder import PortForwarder

ALL = [f"{number:032x}" for number in range(200_000)]
OURS, THEIRS, SHARED = ALL[:110_000], ALL[90_000:], ALL[90_000:110_000]


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """A directory of Parquet files in which each key has the values 1 and 2."""
    directory = tmp_path_factory.mktemp("ours")
    for value in (1, 2):
        table = pa.table({"key": OURS, "value": [value] * len(OURS)})
        pq.write_table(table, directory / f"{value}.parquet")
    veilset.ray.start_local(num_cpus=2)
    yield directory
    ray.shutdown()


@pytest.fixture
def run_against_command(ours, tmp_path):
    """Runs an operation, and returns our result and the command's rows."""

    def run_operation(operation, listens, drops_release=False, recipient="both", **options):
        address, theirs = find_free_address(), tmp_path / "theirs.txt"
        theirs.write_text("".join(f"{key}\n" for key in THEIRS))
        phases = set()

        def check_event(event):
            phases.add(event.phase)
            if event.phase == "merge":
                # The peer can time nothing from here on: it has ended, and the port is closed.
                peer_outputs.extend(peer.communicate(timeout=60))
                with pytest.raises(ConnectionRefusedError):
                    socket.create_connection(address.split(":"))

        with ExitStack() as stack:
            addresses = {"listen": address, "connect": address}
            if drops_release:
                forwarder = forward_connections(address, should_drop=lambda: "release" in phases)
                addresses["connect"] = stack.enter_context(forwarder)
            our_flag, their_flag = ("listen", "connect") if listens else ("connect", "listen")
            their_result = {"both": "both", "peer": "me"}[recipient]
            flags = ["--kind=md5", f"--result={their_result}"]
            flags.append(f"--{their_flag}={addresses[their_flag]}")
            peer, peer_outputs = stack.enter_context(start_command(operation, theirs, *flags)), []
            stack.callback(peer.kill)
            options |= {
                our_flag: addresses[our_flag],
                "secret": SECRET,
                "memory": options.get("memory", "44MiB"),
                "wait": 120,
            }
            result = getattr(veilset.ray, operation)(
                ours, kind="md5", result=recipient, column="key", progress=check_event, **options
            )
        output, messages = peer_outputs
        assert peer.returncode == 0, messages
        assert drops_release or "if the peer reconnects" not in messages
        assert result.report["shards"] > 1 and result.report["items"] == len(OURS)
        assert "pad_to" not in options or f"{options['pad_to']:,}" in messages
        return result, output.splitlines()

    return run_operation


def collect_columns(result):
    return pa.concat_tables(ray.get(result.dataset.to_arrow_refs())).to_pydict()


def test_union(run_against_command):
    result, theirs = run_against_command("union", listens=True, drops_release=True)
    table = collect_columns(result)
    assert sorted(table["key"]) == theirs == ALL
    assert table["added"] == [key > OURS[-1] for key in table["key"]]


def test_hash_and_exclude(ours, tmp_path):
    def hash_keys(keys):
        return sorted(hashlib.sha256(key.encode()).hexdigest() for key in keys)

    address, theirs = find_free_address(), tmp_path / "theirs.txt"
    theirs.write_text("\n".join(hash_keys(ALL[2:6])))
    flags = ["--kind=sha256", "--result=both", f"--listen={address}"]
    with start_command("union", theirs, *flags) as peer:
        result = veilset.ray.union(
            ray.data.from_arrow(pa.table({"key": ALL[:4]})),
            kind="md5",
            result="both",
            hash="sha256",
            exclude=[ALL[0], ALL[5]],
            connect=address,
            secret=SECRET,
            wait=120,
        )
        assert peer.communicate(timeout=60)[0].splitlines() == hash_keys(ALL[1:6])
    assert sorted(collect_columns(result)["key"]) == hash_keys(ALL[1:5])


def test_intersect(run_against_command):
    result, theirs = run_against_command("intersect", listens=False, drops_release=True)
    assert sorted(collect_columns(result)["key"]) == theirs == SHARED


def test_a_malicious_secure_intersection(run_against_command):
    result, theirs = run_against_command(
        "intersect", listens=True, recipient="peer", security="malicious", memory="48MiB"
    )
    assert (theirs, result.report["security"]) == (SHARED, "malicious")


def test_count(run_against_command):
    result, theirs = run_against_command("count", listens=True, post_quantum=True)
    assert result.report["post_quantum"]
    assert (result.count, result.dataset, theirs) == (len(SHARED), None, [str(len(SHARED))])


def test_sum_adds_up_the_values_of_a_repeated_key(run_against_command):
    result, theirs = run_against_command("sum", listens=False, value_column="value")
    assert (result.count, result.sum, theirs) == (20_000, 60_000, ["20000\t60000"])


def test_a_policy_withholds_the_result(run_against_command):
    with pytest.raises(veilset.PolicyError, match="min_overlap=20001") as raised:
        run_against_command("count", listens=False, min_overlap=len(SHARED) + 1)
    assert not raised.value.report["released"]
    assert "one bit" in raised.value.report["disclosed"][-1]
    assert "secret_fingerprint" in raised.value.report["peer_identity"]


def test_shares(run_against_command):
    result, theirs = run_against_command("shares", listens=False, value_column="value")
    table, theirs, found = collect_columns(result), list(csv.DictReader(theirs)), []
    for row, *share in zip(*table.values(), strict=True):
        share[2] = int.from_bytes(share[2], "big")
        other = (int(field, 16) for field in theirs[row].values())
        member, length, item, value = map(int.__xor__, share, other, strict=False)
        if member:
            found.append((item.to_bytes(length, "big").hex(), value))
    assert sorted(found) == [(key, 3) for key in SHARED]


@pytest.mark.parametrize("listens", [True, False])
def test_id(run_against_command, listens):
    result, theirs = run_against_command("id", listens, **({"pad_to": 120_000} if listens else {}))
    table = collect_columns(result)
    ours = dict(zip(table["veilset_id"], table["key"], strict=True))
    theirs = {line[:32]: line[33:] or None for line in theirs}
    assert ours.keys() == theirs.keys() and len(ours) == len(ALL)
    assert sorted(key for id, key in ours.items() if theirs[id] == key) == SHARED
    assert sorted(key for key in ours.values() if key) == OURS


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ({"key": ["a"]}, {"kind": "ip"}, "skip_invalid=True"),
        ({"key": ["a"], "other": ["b"]}, {}, "pass column="),
        ({"key": ["10.0.0.0/8"]}, {"kind": "cidr"}, "cannot be sharded"),
        ({"key": ["a"]}, {"protocol": "dh"}, "cannot be sharded"),
        ({"key": [f"{n:900}x"[::-1] + "x" for n in range(9000)]}, {}, "mean_item_bytes=1024"),
        ({"added": ["a"]}, {}, "rename"),
    ],
)
def test_what_cannot_run_is_rejected_before_connecting(ours, rows, options, message):
    options = {
        "kind": "text",
        "connect": find_free_address(),
        "secret": SECRET,
        "wait": 5,
    } | options
    with pytest.raises(veilset.InputError, match=message):
        veilset.ray.union(ray.data.from_arrow(pa.table(rows)), result="peer", **options)


@pytest.mark.parametrize(("option", "message"), [("wait", "no peer"), ("deadline", "deadline")])
def test_a_listener_times_out_without_a_peer(ours, option, message):
    with pytest.raises(veilset.NetworkError, match=message):
        veilset.ray.count(
            ray.data.from_items([]),
            kind="ip",
            result="me",
            listen="127.0.0.1:0",
            secret=SECRET,
            **{option: 1},
        )


def test_strangers_do_not_block_the_peer(ours, tmp_path):
    address, strangers, peers = find_free_address(), [], []
    (tmp_path / "theirs.txt").write_text(OURS[0])

    def start_peer(secret):
        flags = ["--kind=md5", "--result=peer", f"--connect={address}"]
        return start_command("count", tmp_path / "theirs.txt", *flags, secret=secret)

    def connect_strangers(event):
        if event.phase == "waiting" and not peers:
            assert "different secrets" in start_peer(veilset.make_secret()).communicate()[1]
            for request in (b"", b"GET / HTTP/1.1\r\n\r\n"):
                strangers.append(socket.create_connection(address.split(":")))
                strangers[-1].sendall(request)
            peers.append(start_peer(SECRET))

    options = {"listen": address, "secret": SECRET, "wait": 120, "progress": connect_strangers}
    assert veilset.ray.count(ours, column="key", kind="md5", result="me", **options).count == 1
    assert peers[0].wait() == 0


def test_the_port_opens_after_reading_and_a_late_exception_carries_the_result(
    ours, tmp_path, caplog
):
    address, peers = find_free_address(), []
    (tmp_path / "theirs.txt").write_text("10.0.0.1")

    def check_port_is_closed(block):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address.split(":"))
        return block

    def handle_event(event):
        if event.phase == "listening":
            flags = ["--kind=ip", "--result=peer", f"--connect={address}"]
            peers.append(start_command("union", tmp_path / "theirs.txt", *flags))
        elif event.phase == "merge":
            raise ZeroDivisionError

    dataset = ray.data.from_arrow(pa.table({"key": ["8.8.8.8"]})).map_batches(check_port_is_closed)
    options = {"listen": address, "secret": SECRET, "wait": 120, "progress": handle_event}
    with pytest.raises(ZeroDivisionError) as raised:
        veilset.ray.union(dataset, kind="ip", result="me", **options)
    result = raised.value.result
    assert sorted(collect_columns(result)["key"]) == ["10.0.0.1", "8.8.8.8"]
    assert "reserved addresses" in result.warnings[0] and result.warnings[0] in caplog.text
    assert peers[0].wait() == 0


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
def test_the_ipv6_wildcard_address_accepts_ipv4():
    with closing(PortForwarder("[::]:0")) as forwarder:
        forwarder.start_listening()
        port = forwarder.address.rpartition(":")[2]
        with socket.create_connection(("127.0.0.1", port)) as client:
            assert client.recv(1) == b""


def test_the_local_cluster_listens_only_on_loopback(ours):
    sockets = []
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        try:
            sockets += [s.laddr.ip for s in process.net_connections() if s.status == "LISTEN"]
        except psutil.NoSuchProcess:
            continue
    assert sockets and set(sockets) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_the_examples_of_the_manual_run(ours, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pair.secret").write_text(SECRET)
    (tmp_path / "theirs.txt").write_text("bo@b.example\ncy@c.example\n")
    (tmp_path / "customers").mkdir()
    customers = pa.table({"email": ["ann@a.example", "Bo@B.example"], "tier": [1, 2]})
    pq.write_table(customers, tmp_path / "customers/0.parquet")
    address = find_free_address()
    line, *codes = (
        re.sub(r"[\w.]+:7000", address, code)
        for code in read_code_blocks("ray.md", "console") + read_code_blocks("ray.md", "python")
    )
    with start_command(*line.replace("\\\n", "").split()[2:]) as peer:
        try:
            # The workers were started in another directory.
            exec("\n".join(codes).replace("shared/", str(tmp_path / "shared")), {})
        finally:
            peer.kill()
    assert pq.read_table(tmp_path / "shared").to_pydict() == {"email": ["bo@b.example"]}
    assert "{'email': 'bo@b.example', 'tier': 2}" in capsys.readouterr().out


def test_two_instances_survive_killed_workers():
    script = [ROOT / "scripts/ray_pair.py", "--items=262144", "--memory=96MiB"]
    subprocess.run([sys.executable, *script], check=True)
