"""Time each operation and format through the Rust library and through Python.

    pip install . pyarrow
    cargo build --release -p veilset-cli -p veilset-python --bins --example baseline
    python scripts/interface_speed.py

It rewrites the sections `interface-operations` and `interface-formats` of docs/benchmarks.md. Runs
through the interfaces alternate, and the fastest through each counts.
"""

import argparse
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path
from typing import cast

import pyarrow as pa
import veilset
from figure_page import PAGE_PATH, ROOT, format_figure, write_section
from veilset._options import Kind

type Column = pa.Array[pa.Scalar[pa.DataType]] | list[str]
type Timing = tuple[float, int]
"""The seconds of a run, and the size of its result."""

DIGEST_BYTES = 16
JOB_SIZES = {"100": 100, "10^4": 10**4, "2^20": 2**20, "10^7": 10**7}
FORMAT_SIZES = {"100": 100, "10^4": 10**4, "10^7": 10**7}
MAX_REPEATED_ITEMS = 2**20
"""Larger cases run once."""
MAX_EXCEL_ROWS = 2**20
RESULT_ATTRIBUTES = {
    "union": "items",
    "intersect": "items",
    "count": "count",
    "sum": "sum",
    "shares": "table",
    "id": "ids",
}
FORMATS: dict[Kind, list[str]] = {
    "ip": ["lines", "csv", "tsv", "jsonl", "parquet", "xlsx", "nftables", "ipset", "stix", "misp"],
    "domain": ["hosts", "adblock", "dnsmasq", "unbound", "rpz"],
}


@dataclass(frozen=True)
class JobCase:
    """A row of the table of operations."""

    label: str
    operation: str = "union"
    input_type: str = "bytes"
    party_count: int = 2
    max_items: int = max(JOB_SIZES.values())


JOB_CASES = [
    *(JobCase(f"`{operation}`", operation) for operation in RESULT_ATTRIBUTES),
    JobCase("`union` among 3", party_count=3),
    JobCase("`intersect` among 3", "intersect", party_count=3),
    JobCase("`union` of Arrow strings", input_type="strings", max_items=2**20),
    JobCase("`union` of lists of `str`", input_type="list", max_items=2**20),
]


def time_rust(build_directory: Path, *arguments: str | Path) -> Timing:
    """Run the example `baseline`, which times itself."""
    command = [build_directory / "examples/baseline", *arguments]
    seconds, size = subprocess.check_output(command, text=True).split()
    return float(seconds), int(size)


def find_fastest(runners: Sequence[Callable[[], Timing]], run_count: int) -> list[float]:
    """Return the least seconds of each runner, all of which must give results of one size."""
    rounds = [[run() for run in runners] for _ in range(run_count)]
    if len({size for timings in rounds for _, size in timings}) > 1:
        raise RuntimeError(f"the sizes of the results differ: {rounds}")
    return [min(seconds for seconds, _ in timings) for timings in zip(*rounds, strict=True)]


def load_column(path: Path, input_type: str) -> Column:
    """Return the digests in a file as a column of this type."""
    data = path.read_bytes()
    if input_type == "bytes":
        digest_type, buffers = pa.binary(DIGEST_BYTES), [None, pa.py_buffer(data)]
        return pa.Array.from_buffers(digest_type, len(data) // DIGEST_BYTES, buffers)
    texts = data.hex(" ", DIGEST_BYTES).split()
    return texts if input_type == "list" else pa.array(texts)


def time_python_job(case: JobCase, columns: list[Column]) -> Timing:
    """Time a job from the columns to the result in their type."""
    values = pa.repeat(1, len(columns[1])) if case.operation == "sum" else None
    operation, start = getattr(veilset, case.operation), time.perf_counter()
    if case.party_count == 2:
        results = veilset.run_locally(
            operation, columns[0], columns[1], kind="md5", their_options={"values": values}
        )
    else:
        results = veilset.run_locally(operation, columns, kind="md5")
    output = getattr(results[0], RESULT_ATTRIBUTES[case.operation])
    return time.perf_counter() - start, output if isinstance(output, int) else len(output)


def measure_jobs(
    item_count: int, run_count: int, build_directory: Path, work_directory: Path
) -> Iterator[str]:
    """Yield each case's cell: Rust's seconds, and the ratio of Python's to them."""
    generate_half = partial(random.randbytes, DIGEST_BYTES * item_count // 2)
    shared, paths = generate_half(), [work_directory / f"party-{index}" for index in range(3)]
    for path in paths:
        path.write_bytes(shared + generate_half())
    for case in JOB_CASES:
        if item_count > case.max_items:
            yield ""
            continue
        party_paths = paths[: case.party_count]
        rust_type = "bytes" if case.input_type == "bytes" else "text"
        columns = [load_column(path, case.input_type) for path in party_paths]
        runners = [
            partial(time_rust, build_directory, case.operation, rust_type, *party_paths),
            partial(time_python_job, case, columns),
        ]
        rust, python = find_fastest(runners, run_count)
        yield f"{format_figure(rust)} s, {python / rust:.2f}"


def measure_formats(
    item_count: int, run_count: int, build_directory: Path, work_directory: Path
) -> Iterator[str]:
    """Yield each format's cell: the seconds through Rust, the command and Python."""
    original, copy = work_directory / "original.txt", work_directory / "copy.txt"

    def convert_in_rust(kind: Kind, source: Path, target: Path, name: str) -> float:
        return time_rust(build_directory, "convert", kind, source, target, name)[0]

    def convert_by_command(kind: Kind, source: Path, target: Path, name: str) -> float:
        flags = [f"--kind={kind}", f"--output={target}", f"--output-format={name}"]
        program, start = build_directory / "veilset", time.perf_counter()
        subprocess.run([program, "convert", source, *flags], check=True, capture_output=True)
        return time.perf_counter() - start

    def convert_in_python(kind: Kind, source: Path, target: Path, name: str) -> float:
        start = time.perf_counter()
        veilset.convert(source, kind=kind, output=target, output_format=name)
        return time.perf_counter() - start

    def time_round_trip(
        convert: Callable[[Kind, Path, Path, str], float], kind: Kind, name: str
    ) -> Timing:
        converted = work_directory / f"list.{name}"
        seconds = convert(kind, original, converted, name) + convert(kind, converted, copy, "lines")
        size = copy.stat().st_size
        converted.unlink()
        copy.unlink()
        return seconds, size

    for kind, names in FORMATS.items():
        # These addresses, from 11.0.0.0 to 99.255.255.255, are all public.
        numbers = random.sample(range(11 << 24, 100 << 24), item_count)
        entries = (IPv4Address(n) if kind == "ip" else f"h{n:x}.example.com" for n in numbers)
        original.write_text("".join(f"{entry}\n" for entry in entries), encoding="utf-8")
        for name in names:
            if name == "xlsx" and item_count >= MAX_EXCEL_ROWS:
                yield ""
                continue
            converters = (convert_in_rust, convert_by_command, convert_in_python)
            runners = [partial(time_round_trip, convert, kind, name) for convert in converters]
            yield ", ".join(map(format_figure, find_fastest(runners, run_count)))


def main() -> None:
    """Measure the chosen sections."""
    sections = {
        "interface-operations": (measure_jobs, JOB_SIZES, [case.label for case in JOB_CASES]),
        "interface-formats": (
            measure_formats,
            FORMAT_SIZES,
            [f"`{name}`, `{kind}`" for kind, names in FORMATS.items() for name in names],
        ),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=list(sections), help="by default both")
    parser.add_argument("--runs", type=int, default=3, help="for each case up to 2^20 items")
    parser.add_argument("--build-directory", type=Path, default=ROOT / "target/release")
    parser.add_argument("--page", type=Path, default=PAGE_PATH)
    parser.add_argument("--max-items", type=int, default=10**7, help="leave out larger sizes")
    args = parser.parse_args()
    for section in cast("list[str]", args.sections) or sections:
        measure, all_sizes, labels = sections[section]
        sizes = {name: size for name, size in all_sizes.items() if size <= args.max_items}
        columns = []
        with tempfile.TemporaryDirectory() as directory:
            for size in sizes.values():
                run_count = args.runs if size <= MAX_REPEATED_ITEMS else 1
                columns.append([*measure(size, run_count, args.build_directory, Path(directory))])
        lines = [f"| | {' | '.join(sizes)} |", "|---|" + "--:|" * len(sizes)]
        lines += [f"| {' | '.join(cells)} |" for cells in zip(labels, *columns, strict=True)]
        method = f"The fastest of {args.runs} runs, and one run above 2^20 items."
        write_section(args.page, section, "\n".join([*lines, "", method]))


if __name__ == "__main__":
    main()
