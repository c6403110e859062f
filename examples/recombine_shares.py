"""Recombine the two files of `veilset shares`, and print each shared item with its value.

This shows the format. In real use the files go into another MPC tool and are never combined.
"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path


def xor_fields(first: str, second: str) -> bytes:
    """Return the XOR of two hexadecimal fields of equal length."""
    return bytes(a ^ b for a, b in zip(bytes.fromhex(first), bytes.fromhex(second), strict=True))


def recombine_shares(first: Path, second: Path) -> Iterator[tuple[bytes, int]]:
    """Yield the canonical bytes and the value of each shared item."""
    with first.open(newline="") as ours, second.open(newline="") as theirs:
        for a, b in zip(csv.DictReader(ours), csv.DictReader(theirs), strict=True):
            if a["member"] != b["member"]:
                length = int.from_bytes(xor_fields(a["length"], b["length"]), "big")
                value = int.from_bytes(xor_fields(a["value"], b["value"]), "big", signed=True)
                yield xor_fields(a["item"], b["item"])[:length], value


def main() -> None:
    """Print the items in order, one per line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=Path)
    parser.add_argument("second", type=Path)
    parser.add_argument("--text", action="store_true", help="show items as text, not as hex")
    args = parser.parse_args()
    for item, value in sorted(recombine_shares(args.first, args.second)):
        print(repr(item.decode()) if args.text else item.hex(), value)


if __name__ == "__main__":
    main()
