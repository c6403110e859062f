"""Test hosts in Linux network namespaces, with no route to this machine or beyond.

It needs root, iproute2 and nftables, and for delay also vde-switch and vde-wirefilter.
"""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path


def wait_until(condition: Callable[[], object], description: str, timeout: float = 60) -> None:
    """Poll `condition`, and raise `TimeoutError` if it does not hold within `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout} s waiting for {description}")
        time.sleep(0.002)


@dataclass(frozen=True)
class Host:
    """A namespace, and the address of its interface `eth0`."""

    namespace: str
    address: str

    def build_command(self, *arguments: object) -> list[str]:
        """Return a command line for this host. `ip` execs the program, which keeps its PID."""
        return ["ip", "netns", "exec", self.namespace, *map(str, arguments)]

    def run_command(self, *arguments: object) -> str:
        """Run a command that must succeed, and return its standard output."""
        return subprocess.check_output(self.build_command(*arguments), text=True)

    def block_inbound_connections(self) -> None:
        """Accept only loopback traffic, and the replies on connections that this host opened."""
        self._add_filter("firewall", "iif lo accept; ct state established,related accept; drop")

    @contextlib.contextmanager
    def drop_packets(self, percent: int) -> Iterator[None]:
        """Drop `percent` of the packets that arrive at this host, until the context exits."""
        table = f"loss{percent}"
        self._add_filter(table, f"iif != lo numgen random mod 100 <= {percent - 1} drop")
        try:
            yield
        finally:
            self.run_command("nft", f"delete table inet {table}")

    @contextlib.contextmanager
    def disconnect_link(self) -> Iterator[None]:
        """Silence this host's link without a TCP reset, until the context exits."""
        self._add_filter("partition", "drop")
        self._add_filter("partition", "drop", hook="output")
        try:
            yield
        finally:
            self.run_command("nft", "delete table inet partition")

    def read_counter(self, name: str) -> int:
        """Return one of the kernel's counters for this host, such as `TcpRetransSegs`."""
        lines = self.run_command("nstat", "--ignore", "--noupdate", "--zeros", name).splitlines()
        return int(lines[-1].split()[1])

    def _add_filter(self, table: str, rules: str, hook: str = "input") -> None:
        chain = f"chain {hook} {{ type filter hook {hook} priority 0; {rules}; }}"
        self.run_command("nft", f"table inet {table} {{ {chain}; }}")


class Network:
    """A bridge in a namespace of its own, whose hosts have addresses in 192.0.2.0/24."""

    def __init__(self, cleanup: contextlib.ExitStack) -> None:
        self._cleanup, self._host_count = cleanup, 0
        self._switch = self._create_namespace("switch", address="")
        self._add_bridge("bridge0")

    def add_host(self, name: str, delay_ms: float = 0) -> Host:
        """Add a host whose link delays each direction by `delay_ms`, with a tenth as jitter."""
        self._host_count += 1
        index = self._host_count
        host = self._create_namespace(name, f"192.0.2.{index}")
        bridge = self._add_delay_line(index, delay_ms) if delay_ms else "bridge0"
        self._configure(f"link add port{index} type veth peer eth0 netns {host.namespace}")
        self._configure(f"link set port{index} master {bridge} up")
        host.run_command("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            host.run_command("ip", "link", "set", device, "up")
        return host

    def _create_namespace(self, name: str, address: str) -> Host:
        host = Host(f"veilset-{os.getpid()}-{name}", address)
        subprocess.run(["ip", "netns", "add", host.namespace], check=True)
        self._cleanup.callback(subprocess.run, ["ip", "netns", "delete", host.namespace])
        return host

    def _configure(self, arguments: str) -> None:
        self._switch.run_command("ip", *arguments.split())

    def _add_bridge(self, name: str) -> None:
        self._configure(f"link add {name} up type bridge")

    def _add_delay_line(self, index: int, delay_ms: float) -> str:
        """Return a bridge that reaches `bridge0` through wirefilter, which needs no netem."""
        bridge, near_tap, far_tap = f"bridge{index}", f"near{index}", f"far{index}"
        self._add_bridge(bridge)
        for tap, master in ((near_tap, bridge), (far_tap, "bridge0")):
            self._configure(f"tuntap add {tap} mode tap")
            self._configure(f"link set {tap} master {master} up")
        socket_directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "hub")
        self._start_service("vde_switch", "--hub", "--tap", near_tap, "--sock", socket_directory)
        wait_until((socket_directory / "ctl").exists, "vde_switch")
        link, delay = f"{socket_directory}:tap://{far_tap}", f"{delay_ms}+{delay_ms / 10}"
        self._start_service("wirefilter", "-v", link, "-d", delay)
        return bridge

    def _start_service(self, *arguments: object) -> None:
        # Both programs exit at the end of their standard input.
        command = self._switch.build_command(*arguments)
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.terminate)


@contextlib.contextmanager
def create_network() -> Iterator[Network]:
    """Yield an empty network, and delete it with its hosts afterwards."""
    with contextlib.ExitStack() as cleanup:
        yield Network(cleanup)
