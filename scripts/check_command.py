"""Run a pair and a group with an installed `veilset` command, in a temporary directory.

Each party is a process. The script needs only the standard library, on any platform.
"""

import argparse
import contextlib
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

TIMEOUT_SECONDS = 60
ITEMS_BY_MEMBER = {
    name: {f"host{index}.example" for index in range(start, start + 1000)}
    for name, start in [("north", 0), ("south", 500), ("east", 1200)]
}


def find_free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def run_command(program: Path, arguments: str) -> str:
    return subprocess.check_output([program, *arguments.split()], text=True)


def run_unions(program: Path, flags_by_member: dict[str, str]) -> None:
    """Run one union for each member at the same time, and require that all succeed."""
    common = f"--kind domain --quiet --deadline {TIMEOUT_SECONDS}s"
    processes = [
        subprocess.Popen([program, *f"union {name}.txt {common} {flags}".split()])
        for name, flags in flags_by_member.items()
    ]
    if any(statuses := [process.wait() for process in processes]):
        raise SystemExit(f"the parties exited with the statuses {statuses}")


def check_result(program: Path, file_name: str, expected: set[str]) -> None:
    items = run_command(program, f"convert {file_name} --kind domain --quiet").split()
    if sorted(items) != sorted(expected):
        raise SystemExit(f"{file_name} has {len(items)} items, which are not the expected union")


def check_pair(program: Path) -> None:
    run_command(program, "secret pair.secret")
    address = find_free_address()
    common = "--secret pair.secret --result both"
    flags_by_member = {
        "north": f"{common} --listen {address} --output pair.txt",
        "south": f"{common} --connect {address} --output pair.csv",
    }
    run_unions(program, flags_by_member)
    for file_name in ["pair.txt", "pair.csv"]:
        check_result(program, file_name, ITEMS_BY_MEMBER["north"] | ITEMS_BY_MEMBER["south"])


def check_group(program: Path) -> None:
    with open("group.toml", "w") as group_file:
        for name in ITEMS_BY_MEMBER:
            public_key = run_command(program, f"keygen {name}.key").strip()
            group_file.write(f'[[member]]\nname = "{name}"\npublic_key = "{public_key}"\n')
    address = find_free_address()
    outputs = {"north": "group.rpz", "south": "group.parquet", "east": "group.xlsx"}
    flags_by_member = {
        name: f"--group group.toml --identity {name}.key --relay {address} --output {output}"
        for name, output in outputs.items()
    }
    with subprocess.Popen([program, "relay", "--listen", address, "--quiet"]) as relay:
        try:
            run_unions(program, flags_by_member)
        finally:
            relay.terminate()
    for file_name in outputs.values():
        check_result(program, file_name, set().union(*ITEMS_BY_MEMBER.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the command's name or path")
    program_path = shutil.which(parser.parse_args().program) or parser.error("no such program")
    program = Path(program_path).absolute()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name, items in ITEMS_BY_MEMBER.items():
            Path(f"{name}.txt").write_text("".join(f"{item}\n" for item in items))
        check_pair(program)
        check_group(program)
    print(f"{program} ran a pair and a group")


if __name__ == "__main__":
    main()
