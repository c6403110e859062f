"""The description of a run that the driver passes to every task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

type Part = tuple[bytes, bytes]
"""Some real items and some dummy items, as the extension module encodes them."""

ADDED_COLUMN = "added"
ID_COLUMN = "veilset_id"


def get_result_names(key_names: Sequence[str], hash_name: object) -> Sequence[str]:
    """Return the columns of the items. A hashed compound key has one, named after the hash."""
    return [str(hash_name)] if hash_name is not None and len(key_names) > 1 else key_names


@dataclass(frozen=True)
class ShardedJob:
    """One party's job without its items. The extension module reads these attributes."""

    keywords: Mapping[str, object]
    """The operation and its options."""
    key_names: Sequence[str]
    exclusion: tuple[str, bytes] | None = field(default=None, repr=False)
    """The allowlist, as the extension module encodes it."""
    part_summaries: Sequence[str] = field(default=(), repr=False)
    """The statistics of each part of the list, once it is read."""
    ticket: bytes = field(default=b"", repr=False)
    """The session, which includes the release key, once it is negotiated."""
