"""The operations on a Ray cluster, for lists that are too large for one machine.

Each organisation runs its own cluster, or the command line. The arguments are those of
`veilset.union` and the other operations, and the items are a Ray Dataset or Parquet paths.
"""

from veilset.ray._cluster import start_local
from veilset.ray._operations import (
    Options,
    Result,
    count,
    id,
    intersect,
    normalise,
    shares,
    sum,
    union,
)

__all__ = [
    "Options",
    "Result",
    "count",
    "id",
    "intersect",
    "normalise",
    "shares",
    "start_local",
    "sum",
    "union",
]
