"""The cases that figures.py measures, by section."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """Flags for `veilset bench`, the two sizes, and the fastest backend allowed."""

    flags: str
    sizes: tuple[int, int] = (2**20, 2**20)
    backend: str = ""


SMALL_SENDER = (2**20, 2**10)
BALANCED = ["bitshuffle", "dh", "dh-poprf", "elgamal", "lowmc", "ecrg", "mcrg"]
UNBALANCED = ["mcrg-fhe", "pir-ddh", "pir-ps", "pir-elgamal"]


def format_protocol_flags(protocol: str) -> str:
    """Return the flags for a union by this protocol, file to file."""
    return f"--files --protocol {protocol}"


TABLES = {
    "union": [
        Case(""),
        Case("--files"),
        *(Case(f"--files --link {link}") for link in ("1gbit,1ms", "100mbit,80ms")),
        Case("--files --bandwidth 20mbit"),
        *(Case(f"--files --kind {kind}") for kind in ("ip", "ipv4 --ipv4-only", "domain", "url")),
        Case("--files --kind cidr", (2**13, 2**17)),
        *(Case("--files", (size, size)) for size in (1_400_000, 700_001, 2**16, 2**10)),
    ],
    "groups": [
        Case("--members 3"),
        Case("--members 3 --replace 1%"),
        Case("--members 3 --kind ipv4"),
        Case("--members 5", (2**16, 2**16)),
        Case("--members 10", (2**16, 2**16)),
        Case("--members 5 --link 100mbit,40ms", (2**16, 2**16)),
        Case("--members 32", (2**10, 2**10)),
        Case("--members 3 --operation intersect"),
    ],
    "malicious": [
        Case("--files --operation intersect --protocol vole"),
        Case("--files --operation intersect --security malicious"),
        Case("--files --operation intersect --protocol vole", (2**23, 2**23)),
        Case("--files --operation intersect --security malicious", (2**23, 2**23)),
    ],
    "post-quantum": [
        Case("--files --post-quantum"),
        Case("--files", (2**16, 2**16)),
        Case("--files --post-quantum", (2**16, 2**16)),
        Case("--members 3 --post-quantum", (2**16, 2**16)),
    ],
    "policies": [
        Case("--files --min-overlap 10"),
        Case("--files --operation intersect --min-overlap 10"),
        Case("--files --operation count"),
        Case("--files --operation count --min-overlap 10"),
        Case("--files --operation count --match-any 1"),
        Case("--files --operation count --match-any 2"),
        Case("--files --operation sum"),
        Case("--files --operation sum --min-overlap 10"),
        Case("--files --operation sum --group-by 100"),
    ],
    "operations": [
        Case("--files --operation intersect"),
        Case("--files --operation intersect --memory 256MiB"),
        Case("--files --operation intersect", (2**22, 2**22)),
        Case("--files --operation intersect --memory 512MiB", (2**22, 2**22)),
        Case("--files --operation count"),
        Case("--files --operation sum"),
        Case("--files --operation shares"),
        Case("--files --operation id"),
    ],
    "unbalanced": [
        Case(format_protocol_flags("mcrg-fhe"), SMALL_SENDER),
        Case(format_protocol_flags("pir-ddh"), SMALL_SENDER),
        Case(format_protocol_flags("pir-ps"), SMALL_SENDER),
        Case(format_protocol_flags("pir-elgamal"), SMALL_SENDER),
        Case(format_protocol_flags("pir-ddh"), (2**20, 2**4)),
        Case("--files --link 10mbit,80ms", SMALL_SENDER),
        Case("--files", SMALL_SENDER),
    ],
    "serve": [
        Case("--serve --files", SMALL_SENDER),
    ],
    "conditions": [
        *(
            Case("--files", sizes)
            for small in (100, 10**4)
            for sizes in [(2**20, small), (small, 2**20)]
        ),
        *(Case(f"--files --overlap {share}") for share in (0, 1)),
        Case("--files --result both"),
        Case("--files --threads 1"),
        Case("--files --link 10mbit,80ms", (10**5, 10**5)),
        *(Case("--files", backend=backend) for backend in ("avx2-aesni", "portable")),
    ],
}

# Tables of time and traffic. The first row names the columns, and a short row ends in blanks.
SIZES = {"100": 100, "10^4": 10**4, "10^5": 10**5, "10^7": 10**7}
OPERATIONS = ["union", "intersect", "count", "sum", "shares", "id"]


def list_cases_by_size(flags: str, max_size: int) -> dict[str, Case]:
    """Return a row of cases with equal item counts on both sides, up to `max_size`."""
    return {name: Case(flags, (size, size)) for name, size in SIZES.items() if size <= max_size}


GRIDS = {
    "operations-by-size": {
        f"`{operation}`": list_cases_by_size(f"--files --operation {operation}", 10**7)
        for operation in OPERATIONS
    }
    | {
        f"`{operation}` among 3": list_cases_by_size(f"--members 3 --operation {operation}", 10**7)
        for operation in ("union", "intersect")
    },
    "protocols-by-size": {
        f"`{protocol}`": list_cases_by_size(format_protocol_flags(protocol), 10**5)
        for protocol in BALANCED[1:] + UNBALANCED
    },
    "grid": {
        f"`{protocol}`, 2^{receiver}": {
            f"2^{sender}": Case(format_protocol_flags(protocol), (2**receiver, 2**sender))
            for sender in (4, 10)
        }
        for protocol in UNBALANCED
        for receiver in (18, 20)
    },
}

# A plot's own table leaves out the cases that one of the tables above has.
PLOTS = {
    "link-speed": {
        "bitshuffle": Case("--files"),
        "bitshuffle, lean": Case("--files --bandwidth 20mbit"),
        "dh": Case(format_protocol_flags("dh")),
        "dh-poprf": Case(format_protocol_flags("dh-poprf")),
        "elgamal": Case(format_protocol_flags("elgamal")),
        "lowmc": Case(format_protocol_flags("lowmc")),
        "ecrg": Case(format_protocol_flags("ecrg")),
        "mcrg": Case(format_protocol_flags("mcrg")),
    },
    "link-speed-unbalanced": {
        "bitshuffle": Case("--files", SMALL_SENDER),
        **{
            protocol: Case(format_protocol_flags(protocol), SMALL_SENDER)
            for protocol in BALANCED[1:] + UNBALANCED
        },
    },
}

# The planner's choice is compared with every all-or-nothing variant, at these sizes and link rates.
PLANNER_LOG_SIZES = [(8, 8), (14, 14), (8, 16), (17, 5), (18, 12), (20, 10)]
PLANNER_MBITS = [1000, 100, 10]
PLANNER_VARIANTS = {
    "bitshuffle": "--protocol bitshuffle --bandwidth 1000gbit",
    "bitshuffle, lean": "--protocol bitshuffle --bandwidth 1kbit",
    "ecrg": "--protocol ecrg",
    "mcrg": "--protocol mcrg",
    "mcrg-fhe": "--protocol mcrg-fhe",
    "pir-elgamal": "--protocol pir-elgamal",
}
