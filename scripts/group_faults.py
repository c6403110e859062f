"""Run a group of five and its relay in network namespaces, and inject faults.

    sudo python scripts/group_faults.py network    # delay, loss, partitions and relay restarts
    sudo python scripts/group_faults.py kill --trials 200

The members' firewalls accept no inbound connection. The script exits with 0 only if every output
file is exact or unchanged, and every process ends by itself. See `namespaces.py` for what it needs.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from namespaces import Host, create_network, wait_until

MEMBER_NAMES = ("north", "south", "east", "west", "centre")
RELAY = "relay"
PORT = 7000
NETWORK_ERROR_STATUS = 3
# A process that runs this long after a fault has hung: `--wait` and `--timeout` are far shorter.
EXIT_TIMEOUT_SECONDS = 120
EXACT, UNCHANGED = "exact at all members", "unchanged at all members"

type Files = dict[str, str]
"""The text of each output file, by name."""


class CheckError(Exception):
    """The product has not behaved as documented."""


def require(condition: object, description: str) -> None:
    if not condition:
        raise CheckError(description)


def format_items(items: Collection[str]) -> str:
    return "".join(f"{item}\n" for item in sorted(items))


class Group:
    """The hosts, directories and processes of the members and the relay."""

    def __init__(self, hosts: dict[str, Host], directory: Path, args: argparse.Namespace) -> None:
        self.hosts, self._directory = hosts, directory
        self._program: str = args.program
        self._item_count: int = args.items
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._lists: dict[str, set[str]] = {}
        self._previous: set[str] = set()
        self._initial_files: dict[str, Files] = {}
        entries = []
        for name in MEMBER_NAMES:
            (directory / name).mkdir()
            command = [self._program, "keygen", str(directory / f"{name}.key")]
            key = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
            entries.append(f'[[member]]\nname = "{name}"\npublic_key = "{key}"\n')
        (directory / "group.toml").write_text("".join(entries))

    def write_new_lists(self, has_previous: bool = True) -> None:
        """Give each member a random list and, if `has_previous`, the same earlier union."""

        def sample_items() -> set[str]:
            numbers = random.sample(range(4 * self._item_count), self._item_count)
            return {f"host{number}.example" for number in numbers}

        self._previous = sample_items() if has_previous else set()
        for name in MEMBER_NAMES:
            self._lists[name] = sample_items()
            (self._directory / f"{name}.txt").write_text(format_items(self._lists[name]))
            for path in (self._directory / name).iterdir():
                path.unlink()
            if has_previous:
                (self._directory / name / "all.txt").write_text(format_items(self._previous))
            self._initial_files[name] = self._read_files(name)

    def start_relay(self) -> None:
        self.start_process(RELAY, "relay", "--listen", f"0.0.0.0:{PORT}", "--group", "group.toml")
        self.wait_for_message(RELAY, "Listening on")

    def restart_relay(self) -> None:
        self.kill_process(RELAY)
        self.start_relay()

    def start_members(self, names: Collection[str] = MEMBER_NAMES, wait: int = 60) -> None:
        """Start the nightly command of the manual, with shorter timeouts."""
        for name in names:
            arguments = (
                f"union {name}.txt --kind domain --group group.toml --identity {name}.key "
                f"--relay {self.hosts[RELAY].address}:{PORT} --wait {wait}s --timeout 5s "
                f"--min-members 4 --previous {name}/all.txt --output {name}/all.txt "
                f"--added {name}/added.txt --removed {name}/removed.txt --threads 1 --verbose"
            )
            self.start_process(name, *arguments.split())

    def start_process(self, name: str, *arguments: str) -> None:
        command = self.hosts[name].build_command(self._program, *arguments)
        with (self._directory / f"{name}.log").open("w") as log:
            # Without the caller's variables, so that no proxy applies.
            self.processes[name] = subprocess.Popen(
                command, cwd=self._directory, stderr=log, env={"PATH": os.environ["PATH"]}
            )

    def kill_process(self, name: str) -> None:
        self.processes[name].kill()
        self.processes[name].wait()

    def read_log(self, name: str) -> str:
        return (self._directory / f"{name}.log").read_text()

    def wait_for_message(self, name: str, text: str) -> None:
        wait_until(lambda: text in self.read_log(name), f"{text!r} from {name}")

    def wait_for_members(self) -> None:
        for name in MEMBER_NAMES:
            self.processes[name].wait(EXIT_TIMEOUT_SECONDS)

    def check_members(self, victim: str | None = None) -> str:
        """Wait for the members, check their statuses and files, and return the outcome."""
        self.wait_for_members()
        is_reduced = any("ran without" in self.read_log(name) for name in MEMBER_NAMES)
        present_names = [name for name in MEMBER_NAMES if not (is_reduced and name == victim)]
        union = set().union(*(self._lists[name] for name in present_names))
        union |= self._previous if is_reduced else set()
        expected = {
            "all.txt": format_items(union),
            "added.txt": format_items(union - self._previous),
            "removed.txt": format_items(self._previous - union),
        }
        unchanged_names = {
            name for name in present_names if not self._check_member(name, expected, name == victim)
        }
        if not unchanged_names:
            return "exact, in a run of the other four" if is_reduced else EXACT
        if unchanged_names == {victim}:
            return "exact at all but the killed member"
        if unchanged_names == set(present_names):
            return UNCHANGED
        return "exact at some members, and unchanged at the others"

    def check_rerun(self) -> None:
        """Check that the next run gives every member the union, whatever a fault has left."""
        self.start_members()
        self.wait_for_members()
        expected = format_items(set().union(*self._lists.values()))
        for name in MEMBER_NAMES:
            require(self.processes[name].returncode == 0, f"the rerun failed at {name}")
            require(self._read_files(name)["all.txt"] == expected, f"{name} has a wrong union")

    def _check_member(self, name: str, expected: Files, is_victim: bool) -> bool:
        files, initial = self._read_files(name), self._initial_files[name]
        status = self.processes[name].returncode
        if status == 0:
            require(files == expected, f"{name} succeeded with wrong files")
        elif is_victim and status == -signal.SIGKILL:
            # The union is replaced last, so the changes may be there without it.
            changes = {key: text for key, text in files.items() if key != "all.txt"}
            is_whole = changes.items() <= expected.items()
            is_unchanged = files.get("all.txt") == initial.get("all.txt")
            require(files == expected or (is_whole and is_unchanged), f"{name} has partial files")
        else:
            require(status == NETWORK_ERROR_STATUS, f"{name} exited with status {status}")
            require(files == initial, f"{name} failed and changed its files")
        return files == expected

    def _read_files(self, name: str) -> Files:
        return {path.name: path.read_text() for path in (self._directory / name).iterdir()}


@contextlib.contextmanager
def create_group(args: argparse.Namespace) -> Iterator[Group]:
    """Yield a group whose relay is running. All traffic crosses the relay's delayed link."""
    with create_network() as network, tempfile.TemporaryDirectory() as directory:
        hosts = {name: network.add_host(name) for name in MEMBER_NAMES}
        hosts[RELAY] = network.add_host(RELAY, delay_ms=args.delay_ms)
        group = Group(hosts, Path(directory), args)
        try:
            group.start_relay()
            enable_firewalls(group)
            yield group
        except CheckError, TimeoutError, subprocess.TimeoutExpired:
            for name in group.processes:
                print(f"--- {name}\n{group.read_log(name)}", file=sys.stderr)
            raise
        finally:
            for name in group.processes:
                group.kill_process(name)


def enable_firewalls(group: Group) -> None:
    """Block inbound connections to each member, and check that on a port that was reachable."""
    for name in MEMBER_NAMES:
        host = group.hosts[name]
        group.start_process(name, "relay", "--listen", f"0.0.0.0:{PORT}")
        group.wait_for_message(name, "Listening on")
        script = f"exec 3<>/dev/tcp/{host.address}/{PORT}"
        group.hosts[RELAY].run_command("timeout", 30, "bash", "-c", script)
        host.block_inbound_connections()
        probe = group.hosts[RELAY].build_command("timeout", 1, "bash", "-c", script)
        require(subprocess.run(probe).returncode != 0, f"{name} accepts inbound connections")
        group.kill_process(name)


def start_run(group: Group, has_previous: bool = True, wait: int = 60) -> None:
    """Start all members on new lists, with a relay whose log is empty."""
    group.restart_relay()
    group.write_new_lists(has_previous)
    group.start_members(wait=wait)


def run_network_scenarios(group: Group, loss_percent: int) -> None:
    def check_outcome(scenario: str, expected: str, message: str = "") -> None:
        outcome = group.check_members()
        require(outcome == expected, f"{scenario}: the output is {outcome}")
        require(message in group.read_log("north"), f"{scenario}: north did not report {message!r}")
        print(f"{scenario}: {outcome}", flush=True)

    def start_all_but_last() -> None:
        group.write_new_lists()
        group.start_members(MEMBER_NAMES[:-1])
        group.wait_for_message("north", f"Waiting for {MEMBER_NAMES[-1]} (")

    def wait_for_middle_of_run() -> None:
        group.wait_for_message(RELAY, "Started a run")
        time.sleep(run_seconds / 4)

    start_run(group)
    group.wait_for_message(RELAY, "Started a run")
    start_time = time.monotonic()
    check_outcome("Delay", EXACT)
    run_seconds = time.monotonic() - start_time

    with contextlib.ExitStack() as losses:
        for host in group.hosts.values():
            losses.enter_context(host.drop_packets(loss_percent))
        for has_previous, run_name in ((False, "full run"), (True, "update")):
            start_run(group, has_previous)
            check_outcome(f"Delay and loss, {run_name}", EXACT)

        start_all_but_last()
        group.restart_relay()
        group.start_members(MEMBER_NAMES[-1:])
        check_outcome("The relay restarts during the wait", EXACT)

        start_all_but_last()
        with group.hosts[RELAY].disconnect_link():
            group.restart_relay()
            group.start_members(MEMBER_NAMES[-1:])
            time.sleep(8)
        check_outcome("The relay restarts during the wait, and is unreachable for 8 s", EXACT)

        start_run(group)
        wait_for_middle_of_run()
        with group.hosts["south"].disconnect_link():
            time.sleep(1)
        check_outcome("A member's link is down for 1 s during the run", EXACT)

        start_run(group)
        wait_for_middle_of_run()
        group.restart_relay()
        check_outcome("The relay restarts during the run", UNCHANGED, "error: the relay")
        group.check_rerun()

        for name, message in ((RELAY, "error: the relay"), ("south", "error: member south")):
            start_run(group)
            wait_for_middle_of_run()
            with group.hosts[name].disconnect_link():
                check_outcome(f"The link of {name} fails during the run", UNCHANGED, message)
            group.check_rerun()
    retransmission_count = sum(host.read_counter("TcpRetransSegs") for host in group.hosts.values())
    print(f"TCP retransmitted {retransmission_count} segments")


def run_kill_trials(group: Group, trial_count: int) -> None:
    start_run(group)
    start_time = time.monotonic()
    require(group.check_members() == EXACT, "the run without a fault failed")
    run_seconds = time.monotonic() - start_time

    victims, outcomes = (*MEMBER_NAMES, RELAY), Counter[tuple[str, str]]()
    while outcomes.total() < trial_count:
        victim = victims[outcomes.total() % len(victims)]
        start_run(group, has_previous=random.random() < 0.75, wait=4)
        # The start and the end are too short for a uniform choice to reach them often.
        match random.choices(["start", "anywhere", "end"], weights=[1, 3, 2])[0]:
            case "start":
                time.sleep(random.uniform(0, 0.05))
            case "anywhere":
                time.sleep(random.uniform(0, run_seconds))
            case _:
                wait_for_confirmation(group)
                time.sleep(random.expovariate(100))
        group.kill_process(victim)
        # A member may have exited by itself already, which is no trial.
        was_killed = group.processes[victim].returncode == -signal.SIGKILL
        if victim == RELAY:
            group.start_relay()
        outcome = group.check_members(victim)
        if outcome not in (EXACT, UNCHANGED):
            group.check_rerun()
        if was_killed:
            outcomes["the relay" if victim == RELAY else "a member", outcome] += 1
    for (role, outcome), count in sorted(outcomes.items()):
        print(f"{count:4} times {role} was killed, and the output was {outcome}")


def wait_for_confirmation(group: Group) -> None:
    """Return when the first member is about to confirm the result, or has exited."""

    def is_confirming(name: str) -> bool:
        return '"confirm"' in group.read_log(name) or group.processes[name].poll() is not None

    wait_until(lambda: any(map(is_confirming, MEMBER_NAMES)), "the confirmation")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exercise", choices=["network", "kill"])
    parser.add_argument("--program", default="veilset", help="the command to test")
    parser.add_argument("--items", type=int, default=200, help="of each member")
    parser.add_argument("--delay-ms", type=float, default=10, help="between a member and the relay")
    parser.add_argument("--loss", type=int, default=2, help="percent of packets, for `network`")
    parser.add_argument("--trials", type=int, default=200, help="for `kill`")
    arguments = parser.parse_args()
    with create_group(arguments) as test_group:
        if arguments.exercise == "network":
            run_network_scenarios(test_group, arguments.loss)
        else:
            run_kill_trials(test_group, arguments.trials)
