"""Helpers for all tests."""

import contextlib
import math
import os
import re
import select
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import veilset

ROOT = Path(__file__).parents[2]
SECRET = veilset.make_secret()
# NumPy would drop the trailing zero byte of a string.
DIGEST = bytes(range(200, 215)) + b"\0"


def read_code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def find_free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def run_concurrently(first, second):
    """Call two functions at once, and return their futures when both have ended."""
    with ThreadPoolExecutor(2) as executor:
        return executor.submit(first), executor.submit(second)


def start_command(*arguments, secret=SECRET):
    """Start the veilset command, with `secret` in its environment."""
    environment = os.environ | {"VEILSET_SECRET": secret}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-m", "veilset", *map(str, arguments)], **pipes, env=environment
    )


def run_command(*arguments):
    """Run the veilset command, which must succeed, and return its standard output."""
    with start_command(*arguments) as process:
        output, messages = process.communicate()
    assert process.returncode == 0, messages
    return output


def run_union(ours, theirs=(), kind="text", **our_options):
    """Return our result of a local union."""
    options = {"kind": kind, "our_options": our_options}
    return veilset.run_locally(veilset.union, ours, list(theirs), **options)[0]


def to_list(column):
    """Convert a column of any library to a list."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            return getattr(column, method)()
    return column


@contextlib.contextmanager
def forward_connections(target, drop_after_bytes=math.inf, should_drop=lambda: False):
    """Forward a new loopback port to `target`, and drop one connection on either condition."""
    has_dropped = threading.Event()

    def forward(client):
        byte_count = 0
        with (
            client,
            contextlib.suppress(OSError),
            socket.create_connection(target.split(":")) as server,
        ):
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                byte_count += len(data)
                if not has_dropped.is_set() and (byte_count > drop_after_bytes or should_drop()):
                    return has_dropped.set()
                (server if source is client else client).sendall(data)

    def accept_connections():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=forward, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_connections, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
    assert has_dropped.is_set()
