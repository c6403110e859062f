"""Checks the package on an interpreter that has no other package, not even pytest."""

import subprocess
import sys

import veilset

union, _ = veilset.run_locally(veilset.union, ["a", "b"], ["b", "c"], kind="text")
assert (union.items, union.added) == (["a", "b", "c"], ["c"])
members = veilset.run_locally(veilset.union, [["a", "b"], ["b", "c"], ["d"]], kind="text")
assert [member.items for member in members] == [["a", "b", "c", "d"]] * 3
subprocess.run([sys.executable, "-m", "veilset", "demo"], check=True, capture_output=True)
print(f"veilset {veilset.__version__} works on Python {sys.version}")
