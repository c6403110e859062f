"""Run unions between a Ray cluster of two nodes and the command, in network namespaces.

    sudo python scripts/ray_nodes.py --items 262144

The cluster listens, then connects, and then loses its second node during a run in each role. The
script exits with 0 only if each result is exact, or absent after that loss, and no host has tried
to reach an address outside the test network. See `namespaces.py` for what it needs.
"""

import argparse
import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import ray
import veilset
import veilset.ray
from namespaces import Host, create_network, wait_until
from ray._private.node import Node
from ray._private.parameter import RayParams
from veilset.ray._cluster import NODE_RESOURCES, disable_outside_queries

PORT = 7000
FILE_COUNT = 4
OBJECT_STORE_BYTES = 512 << 20
TIMEOUT_SECONDS = 900


def format_items(first: int, end: int) -> list[str]:
    return [f"host{number}.example" for number in range(first, end)]


def run_second_node(address: str, cluster_address: str) -> None:
    """Join the cluster with the precautions of `start_local`, until standard input ends."""
    parameters = RayParams(
        node_ip_address=address,
        gcs_address=cluster_address,
        num_cpus=1,
        object_store_memory=OBJECT_STORE_BYTES,
        resources=NODE_RESOURCES,
        include_dashboard=False,
    )
    with disable_outside_queries():
        Node(parameters, head=False)
    sys.stdin.read()


def kill_process_tree(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        process.kill()


@contextlib.contextmanager
def start_process(host: Host, *arguments: object) -> Iterator[subprocess.Popen[bytes]]:
    """Run Python on `host`, and kill it with its descendants afterwards."""
    command = host.build_command(sys.executable, *arguments)
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            kill_process_tree(process)


def run_union(
    args: argparse.Namespace, hosts: list[Host], listens: bool, loses_node: bool
) -> tuple[bool, str]:
    """Run one union from the first node. Return whether it passed, and its outcome."""
    head, second, peer = hosts
    address = f"{(head if listens else peer).address}:{PORT}"
    node_arguments = [__file__, "--join", second.address, ray.get_runtime_context().gcs_address]
    peer_arguments = (
        "-m veilset union theirs.txt --kind domain --result peer --threads 1 --wait 5m --quiet "
        f"{'--connect' if listens else '--listen'} {address}"
    )
    with (
        start_process(second, *node_arguments) as node,
        start_process(peer, *peer_arguments.split()),
    ):
        wait_until(lambda: ray.cluster_resources()["CPU"] == 2, "the second node", timeout=300)
        initial_bytes = second.read_counter("IpExtInOctets")

        def on_progress(event: veilset.Progress) -> None:
            if loses_node and event.phase == "shard" and event.done > 1:
                kill_process_tree(node)

        try:
            union = veilset.ray.union(
                Path("ours").absolute(),
                kind="domain",
                result="me",
                listen=address if listens else None,
                connect=None if listens else address,
                memory=args.memory,
                deadline=TIMEOUT_SECONDS,
                progress=on_progress,
            )
            assert union.dataset is not None
            rows = {(row["key"], row["added"]) for row in union.dataset.take_all()}
        except veilset.Error as error:
            return loses_node and "deadline" not in str(error), f"absent ({error})"
        was_killed = node.poll() is not None
    wait_until(lambda: ray.cluster_resources()["CPU"] == 1, "the second node's exit", timeout=300)
    items = format_items(0, args.items + args.items // 2)
    is_exact = rows == {(item, index >= args.items) for index, item in enumerate(items)}
    received_mib = (second.read_counter("IpExtInOctets") - initial_bytes) >> 20
    outcome = f"{'exact' if is_exact else 'WRONG'}, in {union.report['shards']} shards"
    details = f"; the second node received {received_mib} MiB"
    return is_exact and was_killed == loses_node, outcome + details


def run_driver(args: argparse.Namespace, hosts: list[Host]) -> bool:
    """Start the first node in this process, and run every scenario."""
    Path("ours").mkdir()
    for index in range(FILE_COUNT):
        items = format_items(0, args.items)[index::FILE_COUNT]
        pq.write_table(pa.table({"key": items}), f"ours/{index}.parquet")
    their_items = format_items(args.items // 2, args.items + args.items // 2)
    Path("theirs.txt").write_text("\n".join(their_items))
    os.environ["VEILSET_SECRET"] = veilset.make_secret()
    veilset.ray.start_local(
        num_cpus=1, object_store_memory=OBJECT_STORE_BYTES, _node_ip_address=hosts[0].address
    )
    has_passed = True
    for loses_node, listens in itertools.product([False, True], [True, False]):
        is_correct, outcome = run_union(args, hosts, listens, loses_node)
        scenario = ("listens" if listens else "connects") + " and loses a node" * loses_node
        print(f"The cluster {scenario}: {outcome}", flush=True)
        has_passed &= is_correct
    return has_passed


def run_in_namespaces() -> bool:
    with create_network() as network, tempfile.TemporaryDirectory() as directory:
        hosts = [network.add_host(name) for name in ("head", "second", "peer")]
        host_arguments = [f"{host.namespace}={host.address}" for host in hosts]
        script = Path(__file__).absolute()
        arguments = [script, *sys.argv[1:], "--directory", directory, "--hosts", *host_arguments]
        with start_process(hosts[0], *arguments) as driver:
            status = driver.wait()
        unrouted_count = sum(host.read_counter("IpOutNoRoutes") for host in hosts)
    print(f"{unrouted_count} attempts to reach an address outside the test network")
    return status == 0 and unrouted_count == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1 << 18, help="of a side; half are shared")
    parser.add_argument("--memory", default="64MiB", help="of one task")
    parser.add_argument("--directory", help=argparse.SUPPRESS)
    parser.add_argument("--hosts", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("--join", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.join:
        run_second_node(*arguments.join)
    elif arguments.hosts:
        os.chdir(arguments.directory)
        test_hosts = [Host(*text.split("=")) for text in arguments.hosts]
        sys.exit(0 if run_driver(arguments, test_hosts) else 1)
    else:
        sys.exit(0 if run_in_namespaces() else 1)
