#!/usr/bin/env python3
"""Measure the manual's figures with `veilset bench`, and rewrite them in docs/benchmarks.md.

Each section's table lies between `<!-- figures: NAME -->` and `<!-- end of figures -->`; a
section without these marks is added at the end. Run this on a machine that is otherwise idle.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NotRequired, Self, TypedDict

from figure_cases import (
    GRIDS,
    PLANNER_LOG_SIZES,
    PLANNER_MBITS,
    PLANNER_VARIANTS,
    PLOTS,
    TABLES,
    Case,
)
from figure_page import PAGE_PATH, ROOT, format_figure, write_section
from figure_plot import ROUND_TRIP_SECONDS, Curve, draw_plot

MIB = 1 << 20


class PhaseFigures(TypedDict):
    """One phase in the output of `veilset bench --json`."""

    name: str
    seconds: float
    bytes_sent: int


class PartyFigures(TypedDict):
    """One party in the output of `veilset bench --json`."""

    phases: list[PhaseFigures]


class BenchFigures(TypedDict):
    """The keys of `veilset bench --json` that this script reads."""

    protocol: str
    backend: str
    seconds: float
    wire_bytes: int
    rounds: int
    peak_memory: int | None
    parties: list[PartyFigures]
    members: NotRequired[int]


@dataclass(frozen=True)
class Measurement:
    """What `veilset bench --json` measured."""

    protocol: str
    backend: str
    seconds: float
    online_seconds: float | None
    wire_mib: float
    online_mib: float | None
    rounds: int
    memory_mib: float | None

    @classmethod
    def from_json(cls, figures: BenchFigures) -> Self:
        """Extract the figures. Only protocols with a set-up phase have online ones."""
        receiver = figures["parties"][0]["phases"]
        phases = [phase for party in figures["parties"] for phase in party["phases"]]
        setup_bytes = sum(phase["bytes_sent"] for phase in phases if is_setup_phase(phase))
        if "members" in figures:
            # A group generates its OTs throughout the run, so it has no online part.
            setup_bytes = 0
        online_seconds = sum(phase["seconds"] for phase in receiver if not is_setup_phase(phase))
        return cls(
            protocol=figures["protocol"],
            backend=figures["backend"],
            seconds=figures["seconds"],
            online_seconds=online_seconds if setup_bytes else None,
            wire_mib=figures["wire_bytes"] / MIB,
            online_mib=(figures["wire_bytes"] - setup_bytes) / MIB if setup_bytes else None,
            rounds=figures["rounds"],
            memory_mib=figures["peak_memory"] and figures["peak_memory"] / MIB,
        )


def is_setup_phase(phase: PhaseFigures) -> bool:
    """Return whether a phase of a report comes before the online ones."""
    return phase["name"].startswith("set-up")


def run_command(*command: str, **variables: str) -> str:
    """Run a command. If it fails, the exception holds its standard error."""
    env = os.environ | variables
    return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout


def measure_unit() -> float:
    """Return U: the seconds that OpenSSL takes for 2^20 X25519 operations on one core."""
    command = ("openssl", "speed", "-mr", "-seconds", "1", "ecdhx25519")
    # The fastest sample counts, since a slow one would flatter every ratio.
    lines = [line for _ in range(5) for line in run_command(*command).splitlines()]
    return 2**20 / max(float(line.split(":")[3]) for line in lines if line.startswith("+F5:"))


class BenchRunner:
    """Runs cases, each only once, however many sections show it."""

    def __init__(self, program: Path, runs: int, max_power: int) -> None:
        self.program, self.runs, self.max_power = program, runs, max_power
        self.results: dict[tuple[str, ...], Measurement] = {}

    def get_flags(self, case: Case) -> tuple[str, ...]:
        """Return the case's flags, with its sizes capped at 2^max_power."""
        sizes = (min(size, 2**self.max_power) for size in case.sizes)
        items, peer_items = (f"2^{n.bit_length() - 1}" if n.bit_count() == 1 else n for n in sizes)
        peer_flags = () if "--members" in case.flags else ("--peer-items", str(peer_items))
        return ("--items", str(items), *peer_flags, *case.flags.split())

    def get_key(self, case: Case) -> tuple[str, ...]:
        """Return a key that is equal for cases that are the same measurement."""
        return (case.backend, *self.get_flags(case))

    def run_case(self, case: Case) -> Measurement:
        """Measure the case."""
        flags, key = self.get_flags(case), self.get_key(case)
        if key not in self.results:
            print("veilset bench", *flags, case.backend, file=sys.stderr)
            command = (str(self.program), "bench", *flags, f"--runs={self.runs}", "--json")
            text = run_command(*command, VEILSET_BACKEND=case.backend)
            self.results[key] = Measurement.from_json(json.loads(text))
        return self.results[key]

    def describe_method(self, case: Case, unit: float) -> str:
        """Return the sentence under a table that begins with this case."""
        runs = "One run" if self.runs == 1 else f"The median of {self.runs} runs"
        backend = self.run_case(case).backend
        return f"{runs}, on the `{backend}` backend, with U = {unit:.1f} s."


def format_online_part(figure: float | None) -> str:
    """Return the online part of a figure, to follow it in its cell."""
    return "" if figure is None else f" ({figure:.2f} online)"


def measure_table(cases: list[Case], bench: BenchRunner, unit: float) -> str:
    """Measure the cases, and return their table."""
    rows = [
        "| `veilset bench` | Protocol | Seconds | U | Wire, MiB | Rounds | Memory, MiB |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for case in cases:
        result = bench.run_case(case)
        cells = [
            f"`{' '.join(bench.get_flags(case))}`" + (case.backend and f", on `{case.backend}`"),
            f"`{result.protocol}`",
            f"{result.seconds:.3f}{format_online_part(result.online_seconds)}",
            f"{result.seconds / unit:.4f}",
            f"{result.wire_mib:.2f}{format_online_part(result.online_mib)}",
            str(result.rounds),
            "" if result.memory_mib is None else f"{result.memory_mib:.0f}",
        ]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join([*rows, "", bench.describe_method(cases[0], unit)])


def measure_grid(rows: dict[str, dict[str, Case]], bench: BenchRunner, unit: float) -> str:
    """Measure rows of cases, and return a table with the seconds and MiB of each."""
    first = next(iter(rows.values()))
    lines = [f"| | {' | '.join(first)} |", "|---|" + "--:|" * len(first)]
    for name, cases in rows.items():
        results = [bench.run_case(case) for case in cases.values()]
        cells = [f"{format_figure(r.seconds)} s, {format_figure(r.wire_mib)} MiB" for r in results]
        lines.append(f"| {' | '.join([name, *cells, *[''] * (len(first) - len(cells))])} |")
    return "\n".join([*lines, "", bench.describe_method(next(iter(first.values())), unit)])


def measure_plot(name: str, bench: BenchRunner, unit: float, output_directory: Path) -> str:
    """Measure a plot's cases, write its SVG file into `output_directory`, and return its text."""
    cases = PLOTS[name]
    results = {label: bench.run_case(case) for label, case in cases.items()}
    curves = [Curve(label, r.seconds, r.wire_mib * MIB, r.rounds) for label, r in results.items()]
    _, items, _, peer_items, *_ = bench.get_flags(next(iter(cases.values())))
    title = f"Union of {items} and {peer_items} 128-bit items, file to file"
    (output_directory / f"{name}.svg").write_text(draw_plot(title, curves), encoding="utf-8")
    shown = {bench.get_key(case) for others in TABLES.values() for case in others}
    return (
        f"![{title}: time against link speed]({name}.svg)\n\n"
        "The curves are calculated, not measured: the time on loopback, "
        f"plus the bytes at the link's speed, plus {ROUND_TRIP_SECONDS * 1000:g} ms a "
        "round.\n\n"
        + measure_table(
            [case for case in cases.values() if bench.get_key(case) not in shown],
            bench,
            unit,
        )
    )


def measure_planner(bench: BenchRunner, unit: float) -> str:
    """Measure `auto` against every variant that could be faster, and return their table."""
    rows = [
        "| Receiver, sender | Link | `auto` picks | Seconds | Fastest | Seconds | Ratio |",
        "|---|---|---|--:|---|--:|--:|",
    ]
    for log_sizes, mbits in product(PLANNER_LOG_SIZES, PLANNER_MBITS):
        sizes = (2 ** log_sizes[0], 2 ** log_sizes[1])
        link = f"{mbits}mbit,{1 if mbits >= 1000 else 80}ms"
        # These go first, so that `auto` is not the only run with cold page faults.
        on_loopback = {
            name: bench.run_case(Case(flags, sizes)) for name, flags in PLANNER_VARIANTS.items()
        }
        auto = bench.run_case(Case(f"--link {link}", sizes))
        times = {"`auto`": auto.seconds}
        for name, flags in PLANNER_VARIANTS.items():
            # A variant takes at least its time on loopback, and that of half its bytes on the link.
            local = on_loopback[name]
            if max(local.seconds, local.wire_mib * MIB * 4 / (mbits * 1e6)) < auto.seconds:
                times[name] = bench.run_case(Case(f"{flags} --link {link}", sizes)).seconds
        best = min(times, key=times.__getitem__)
        rows.append(
            f"| 2^{log_sizes[0]}, 2^{log_sizes[1]} | `{link}` | `{auto.protocol}` "
            f"| {auto.seconds:.3f} | {best} | {times[best]:.3f} "
            f"| {auto.seconds / times[best]:.2f} |"
        )
    return "\n".join([*rows, "", bench.describe_method(Case(f"--link {link}", sizes), unit)])


def main() -> int:
    """Measure the chosen sections. One with a failed case is left as it was, and is an error."""
    names = [*TABLES, *GRIDS, *PLOTS, "planner"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"by default all: {', '.join(names)}")
    parser.add_argument("--page", type=Path, default=PAGE_PATH)
    parser.add_argument("--program", type=Path, help="by default, a release build is made")
    parser.add_argument("--runs", type=int, default=3, help="for each case (default: 3)")
    parser.add_argument("--max-power", type=int, default=30, help="cap sizes at 2^this")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(names):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    if args.program is None:
        subprocess.run(["cargo", "build", "--release", "-p", "veilset-cli"], check=True, cwd=ROOT)
    bench = BenchRunner(args.program or ROOT / "target/release/veilset", args.runs, args.max_power)

    unit, status = measure_unit(), 0
    for name in args.sections or names:
        try:
            if name in TABLES:
                text = measure_table(TABLES[name], bench, unit)
            elif name in GRIDS:
                text = measure_grid(GRIDS[name], bench, unit)
            elif name in PLOTS:
                text = measure_plot(name, bench, unit, args.page.parent)
            else:
                text = measure_planner(bench, unit)
        except subprocess.CalledProcessError as failure:
            print(f"section {name} failed:\n{failure.stderr}", file=sys.stderr)
            status = 1
            continue
        write_section(args.page, name, text)
    return status


if __name__ == "__main__":
    sys.exit(main())
