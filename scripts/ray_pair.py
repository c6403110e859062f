"""Run a union between two separate Ray instances on loopback, killing a worker of each on the way.

    python scripts/ray_pair.py --items 4194304

Exits with 0 only if both workers were killed and the result is exact.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import IO, cast

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import veilset
import veilset.ray
from numpy.typing import NDArray

FILE_COUNT = 4


def generate_keys(first: int, end: int) -> NDArray[np.void]:
    """Distinct digests of 16 bytes that look random: odd factors permute 64-bit numbers."""
    factors = np.array([0x9E3779B97F4A7C15, 0xD1342543DE82EF95], dtype="uint64")
    return np.outer(np.arange(first, end, dtype="uint64"), factors).view("V16").ravel()


def has_digests(column: pa.ChunkedArray[pa.StringScalar], expected: NDArray[np.void]) -> bool:
    """Whether a column of hexadecimal digests holds exactly those `expected`, once each."""
    digits = pa.py_buffer(expected.tobytes().hex().encode())
    expected_text = pa.Array.from_buffers(pa.binary(32), len(expected), [None, digits]).cast(
        column.type
    )
    return bool(column.combine_chunks().sort().equals(expected_text.sort()))


def write_parquet_files(directory: Path, digests: NDArray[np.void]) -> None:
    """Write Parquet files, of which one repeats part of the others."""
    directory.mkdir()
    for index, piece in enumerate([*np.array_split(digests, FILE_COUNT), digests[::16]]):
        column = pa.Array.from_buffers(
            pa.binary(16), len(piece), [None, pa.py_buffer(piece.tobytes())]
        )
        pq.write_table(pa.table({"key": column}), directory / f"{index}.parquet")


def kill_worker(title: str, is_due: threading.Event, killed: list[int]) -> None:
    """Once `is_due` is set, kill the first of this process's own workers that has `title`."""
    is_due.wait()
    while not killed:
        for child in psutil.Process().children(recursive=True):
            try:
                if " ".join(child.cmdline()).startswith(title):
                    child.kill()
                    killed.append(child.pid)
                    return
            except psutil.Error:
                continue
        time.sleep(0.005)


def run_party(args: argparse.Namespace) -> None:
    """Run one party. The one that listens receives the union, and checks it."""
    listens = args.connect is None
    is_due, killed = threading.Event(), list[int]()
    title = "ray::ConnectionActor.run_attempt" if listens else "ray::attempt_shard"
    threading.Thread(target=kill_worker, args=(title, is_due, killed), daemon=True).start()

    def on_progress(event: veilset.Progress) -> None:
        if event.phase == "listening":
            print(event.note, flush=True)
        if event.phase == "shard" and (listens or event.done > 0):
            is_due.set()

    veilset.ray.start_local(num_cpus=2, object_store_memory=2 << 30, log_to_driver=False)
    started = time.monotonic()
    outcome = veilset.ray.union(
        args.directory,
        kind="md5",
        result="me" if listens else "peer",
        listen="127.0.0.1:0" if listens else None,
        connect=args.connect,
        memory=args.memory,
        wait=120,
        progress=on_progress,
    )
    report_keys = ("protocol", "items", "peer_items", "shards", "bytes_sent", "seconds")
    summary: dict[str, object] = {
        key: value for key, value in outcome.report.items() if key in report_keys
    }
    summary |= {"seconds_with_reading": time.monotonic() - started, "killed": len(killed)}
    if outcome.dataset is not None:
        batches = outcome.dataset.iter_batches(batch_size=None, batch_format="pyarrow")
        table = pa.concat_tables(cast("Iterable[pa.Table]", batches))
        own, added = (
            generate_keys(0, args.items),
            generate_keys(args.items, args.items + args.items // 2),
        )
        is_complete = has_digests(table["key"], np.concatenate([own, added]))
        summary["exact"] = is_complete and has_digests(table["key"].filter(table["added"]), added)
    # Ray prints its own notices to standard output, at any time.
    Path(args.directory).with_suffix(".json").write_text(json.dumps(summary))


def run_both_parties(args: argparse.Namespace) -> bool:
    """Run both parties, and return whether the result is exact despite the killed workers."""
    environment = os.environ | {"VEILSET_SECRET": veilset.make_secret()}
    sides: list[subprocess.Popen[str]] = []

    def start_party(directory: Path, first: int, *flags: str) -> IO[str]:
        write_parquet_files(directory, generate_keys(first, first + args.items))
        command = [sys.executable, __file__, *sys.argv[1:], f"--directory={directory}", *flags]
        sides.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True))
        return cast("IO[str]", sides[-1].stdout)

    with tempfile.TemporaryDirectory() as directory:
        try:
            lines = start_party(Path(directory, "north"), 0)
            address = next(line.strip() for line in lines if line.startswith("127.0.0.1:"))
            start_party(Path(directory, "south"), args.items // 2, f"--connect={address}")
            while None in (statuses := [side.poll() for side in sides]) and not any(statuses):
                time.sleep(0.1)
        finally:
            for side in sides:
                side.terminate()
        if any(statuses):
            return False
        paths = (Path(directory, f"{name}.json") for name in ("north", "south"))
        north, south = (json.loads(path.read_text()) for path in paths)
    print(f"listening side: {north}\nconnecting side: {south}")
    return bool(north["exact"] and north["killed"] and south["killed"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--items", type=int, default=1 << 22, help="a side's items; half are shared"
    )
    parser.add_argument("--memory", default="2GiB", help="of one task")
    parser.add_argument("--directory", help=argparse.SUPPRESS)
    parser.add_argument("--connect", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.directory:
        run_party(arguments)
    else:
        sys.exit(0 if run_both_parties(arguments) else 1)
