"""Private set union, intersection, count, sum and Private-ID between organisations.

Each party calls the same operation on its own list, directly or through a relay.
`run_locally` runs all parties in one process.
"""

from veilset._convert import Conversion, convert
from veilset._errors import Error, InputError, LocalError, NetworkError, PeerError, PolicyError
from veilset._native import VERSION
from veilset._operations import (
    count,
    id,
    intersect,
    make_identity,
    make_secret,
    run_locally,
    shares,
    sum,
    union,
)
from veilset._options import Options
from veilset._progress import Progress
from veilset._report import Report
from veilset._results import Count, GroupTotals, Ids, Intersection, Result, Shares, Sum, Union

__version__ = VERSION

__all__ = [
    "Conversion",
    "Count",
    "Error",
    "GroupTotals",
    "Ids",
    "InputError",
    "Intersection",
    "LocalError",
    "NetworkError",
    "Options",
    "PeerError",
    "PolicyError",
    "Progress",
    "Report",
    "Result",
    "Shares",
    "Sum",
    "Union",
    "convert",
    "count",
    "id",
    "intersect",
    "make_identity",
    "make_secret",
    "run_locally",
    "shares",
    "sum",
    "union",
]
