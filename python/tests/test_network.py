"""Runs over loopback TLS: errors, interruption, and the command."""

import os
import signal
import socket
import subprocess
import sys
import threading

import pytest
import veilset
from support import SECRET, find_free_address, forward_connections, run_concurrently, start_command


def make_party(result, items=("a", "b"), **options):
    """Return a function that runs one party of a union."""
    return lambda: veilset.union(
        items, **{"kind": "text", "secret": SECRET, **options}, result=result
    )


def test_two_runs_in_a_row_use_one_port(tmp_path, monkeypatch):
    address, path = find_free_address(), tmp_path / "pair.secret"
    monkeypatch.setenv("VEILSET_SECRET", veilset.make_secret(path))
    for secret, added in ((path, "c"), (None, "d")):
        ours, _ = run_concurrently(
            make_party("me", listen=address, secret=secret),
            make_party("peer", ["b", added], connect=address, secret=str(path)),
        )
        assert ours.result().items == ["a", "b", added]
    with pytest.raises(veilset.InputError, match="already exists"):
        veilset.make_secret(path)


def test_progress_comes_on_the_callers_thread():
    address, events = find_free_address(), []

    def listen():
        make_party(
            "me",
            listen=address,
            progress=lambda event: events.append((event, threading.get_ident())),
        )()
        return threading.get_ident()

    caller, _ = run_concurrently(listen, make_party("peer", connect=address))
    assert {thread for _, thread in events} == {caller.result()}
    assert events[0][0] == veilset.Progress("listening", note=address)
    assert "handshake" in [event.phase for event, _ in events]


def test_each_failure_has_its_class(caplog):
    address = find_free_address()
    for future in run_concurrently(
        make_party("me", listen=address), make_party("me", connect=address)
    ):
        assert isinstance(future.exception(), veilset.PeerError)
        assert "disagree on result" in str(future.exception())
    wrong = veilset.make_secret()
    for future in run_concurrently(
        make_party("me", listen=address, wait=2), make_party("peer", connect=address, secret=wrong)
    ):
        assert isinstance(future.exception(), veilset.NetworkError)
        assert future.exception().exit_status == 3
    assert "different secrets" in caplog.text
    with pytest.raises(veilset.InputError, match="mistyped") as raised:
        make_party("me", listen=address, secret=SECRET[:-1])()
    assert SECRET[20:40] not in str(raised.value)


def test_a_rejected_list_releases_the_port_while_its_exception_exists():
    address = find_free_address()
    with pytest.raises(veilset.InputError) as raised:
        make_party("me", [1e17], listen=address)()
    socket.create_server(("127.0.0.1", int(address.split(":")[1]))).close()
    assert raised.value.report is None


def test_an_exception_from_the_callback_stops_both_sides_with_their_reports():
    def stop(event):
        if event.phase not in ("listening", "waiting", "handshake", "estimate"):
            raise ZeroDivisionError

    address, slow = find_free_address(), {"items": range(20_000), "protocol": "dh", "threads": 1}
    ours, theirs = run_concurrently(
        make_party("me", listen=address, progress=stop, **slow),
        make_party("peer", connect=address, **slow),
    )
    assert isinstance(ours.exception(), ZeroDivisionError)
    assert isinstance(theirs.exception(), veilset.NetworkError)
    assert theirs.exception().report["released"] is False


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_a_run_and_releases_its_port():
    program = """
import socket, sys, veilset
try:
    veilset.count(["a"], kind="text", result="me", listen=sys.argv[1], secret=veilset.make_secret(),
                  progress=lambda event: print(event.phase, flush=True))
except KeyboardInterrupt:
    socket.create_server(("127.0.0.1", int(sys.argv[1].split(":")[1])))
    sys.exit(7)
"""
    with subprocess.Popen(
        [sys.executable, "-c", program, find_free_address()],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        assert [child.stdout.readline() for _ in range(2)] == [b"listening\n", b"waiting\n"]
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == 7


def test_the_command_runs_against_the_library(tmp_path):
    address, path = find_free_address(), tmp_path / "theirs.txt"
    path.write_text("b\nc\n")
    arguments = ["union", path, "--kind=text", "--result=both", f"--listen={address}"]
    peer = start_command(*arguments)
    assert make_party("both", connect=address)().items == ["a", "b", "c"]
    assert peer.communicate()[0] == "a\nb\nc\n"
    assert start_command("union").wait() == 2


def test_the_port_is_closed_while_the_list_is_read():
    address = find_free_address()

    def generate_items():
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address.split(":"))
        yield "a"

    def connect_and_stop(event):
        socket.create_connection(event.note.split(":")).close()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        make_party("me", generate_items(), listen=address, progress=connect_and_stop)()


def test_the_deadline_ends_a_run():
    with pytest.raises(veilset.NetworkError, match="deadline") as raised:
        make_party("me", listen="127.0.0.1:0", deadline=0.2)()
    assert raised.value.report["released"] is False


def test_an_exception_after_the_release_carries_the_result():
    def stop_at_merge(event):
        if event.phase == "merge":
            raise ZeroDivisionError

    address = find_free_address()
    ours, theirs = run_concurrently(
        make_party("me", listen=address, progress=stop_at_merge),
        make_party("peer", ["c"], connect=address),
    )
    assert theirs.result().report["released"]
    assert isinstance(ours.exception(), ZeroDivisionError)
    assert ours.exception().result.items == ["a", "b", "c"]


def test_a_sharded_run_continues_after_a_dropped_connection(caplog):
    address, options = find_free_address(), {"kind": "ip", "memory": "40MiB"}
    with forward_connections(address, drop_after_bytes=1 << 20) as forwarded_address:
        ours, _ = run_concurrently(
            make_party("me", range(100_000), listen=address, **options),
            make_party("peer", range(50_000, 150_000), connect=forwarded_address, **options),
        )
    assert ours.result().items == list(range(150_000))
    assert "the run continues if the peer is back" in caplog.text


def test_a_proxy_password_is_not_echoed():
    with pytest.raises(veilset.InputError, match="proxy") as raised:
        make_party("me", connect=find_free_address(), proxy="ftp://ann:hunter2@127.0.0.1:1")()
    assert "hunter2" not in str(raised.value)
