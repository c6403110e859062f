"""The keyword arguments of the operations."""

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Literal, Protocol, TypedDict

from veilset._progress import Progress


class _ArrowArray(Protocol):
    def __arrow_c_array__(self) -> object: ...


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class _LazyFrame(Protocol):
    def collect(self) -> object: ...


type Path = str | os.PathLike[str]
type Column = Iterable[object] | _ArrowArray | _ArrowStream
type Items = Column | _LazyFrame | Path
type Kind = Literal[
    "text", "ip", "cidr", "domain", "url", "email", "phone", "hash", "md5", "sha1", "sha256"
]
type ColumnNames = str | int | Sequence[str | int]
type Recipient = Literal["me", "peer", "both"]


class ConnectionOptions(TypedDict, total=False):
    """How to connect to the peer."""

    listen: str | None
    """Wait for the peer at an address like "0.0.0.0:7000", for one run."""
    connect: str | None
    """Connect to the peer at an address like "host:7000", retrying until it answers."""
    secret: Path | None
    """The pair's secret, or the path of its file. The default is the text in VEILSET_SECRET."""
    cert: Path | None
    """Instead of a secret: the path of this side's certificate chain, in PEM."""
    key: Path | None
    """The path of that certificate's private key."""
    ca: Path | None
    """The path of the certificates that may sign the peer's."""
    peer_name: str | None
    """The name on the peer's certificate."""
    proxy: str | None
    """Connect through an HTTP proxy like "http://host:3128"."""
    timeout: float | None
    """Fail if the connection is silent for this many seconds; 30 by default."""
    wait: float | None
    """Fail if the peer has not connected after this many seconds; `timeout`, or else 600."""
    deadline: float | None
    """Fail if the run has not finished this many seconds after the call began."""


class RelayOptions(TypedDict, total=False):
    """How to connect through a relay, and to the members of a group."""

    relay: str | None
    """Connect to a relay at an address like "host:7000", as all other parties do."""
    group: Path | Mapping[str, str] | None
    """The path of the group file, or a mapping of the members' names to their public keys."""
    identity: Path | None
    """This member's private key, or the path of its file. The default is in VEILSET_IDENTITY."""
    topic: str | None
    """The name of the list, if the group shares several. Only members with the same topic meet."""
    min_members: int | None
    """With `previous`, run after `wait` with the members present, if there are at least so many."""


class PolicyOptions(TypedDict, total=False):
    """The conditions under which this side releases a result, and the noise in it."""

    min_overlap: int | None
    """Release only if at least so many items are shared; 10 with an exact sum's values, else 0."""
    max_new: int | str | None
    """Release a union only if it reveals at most so many of this side's items, like 500 or "5%"."""
    min_peer_items: int | None
    """Release only if the peer has at least this many items, not counting its padding."""
    max_peer_items: int | None
    """Stop at the handshake if the peer announces more items than this."""
    epsilon: float | Decimal | None
    """Add differentially private noise with this budget to a count or a sum."""
    max_value: float | Decimal | None
    """For a sum with noise, clamp each item's value to this magnitude, in the values' own units."""


class JobOptions(PolicyOptions, total=False):
    """How to run the operation."""

    protocol: str | None
    """By default "auto": the fastest that is all or nothing. Both sides must name any other."""
    security: Literal["semi-honest", "malicious"] | None
    """The peer to be secure against. The stronger of the two sides' values applies."""
    post_quantum: bool
    """Let nothing rest on an elliptic curve alone. It applies if any side passes it."""
    bandwidth: str | None
    """The link's bandwidth, like "100mbit", from which "auto" computes the cost of traffic."""
    round_trip: float | None
    """The link's round-trip time in seconds, from which "auto" computes the cost of a round."""
    pad_to: int | None
    """Announce this many items, to hide the true count."""
    mean_item_bytes: int | None
    """A public bound on the items' mean length, for a list that exceeds the kind's default."""
    subdomains: bool
    """Let a domain cover the names under it; both sides must pass this."""
    max_labels: int | None
    """With `subdomains`, a public bound on the labels of the receiver's domains."""
    ipv4_only: bool
    """Announce that this list of addresses or networks has no IPv6, for a cheaper run."""
    widest: int | None
    """Leave out of a union the peer's networks with a shorter prefix; 0 accepts any coverage."""
    threads: int | None
    """The number of worker threads; by default one for each core."""
    memory: int | str | None
    """The memory limit of the run: a byte count, or a size like "2GiB"."""


class ColumnOptions(TypedDict, total=False):
    """Which columns and rows of a table to read."""

    column: ColumnNames | None
    """The key column, or several for a compound key."""
    value_column: ColumnNames | None
    """For `sum` and `shares`, on one side only: a column of numbers. A sum takes several."""
    decimals: int | None
    """The values have up to this many decimal places; floats are rounded to them."""
    region: str | None
    """The country of telephone numbers that have no country code, like "GB"."""
    skip_nulls: bool
    """Also leave out the rows with a null value, or a null in a part of a compound key."""
    skip_invalid: bool
    """Leave out the rows with invalid keys, which otherwise stop the run before it connects."""


class FileOptions(TypedDict, total=False):
    """How to read files."""

    where: Mapping[str, str | int | Sequence[str | int]] | str | Sequence[str] | None
    """Keep only some rows: conditions like "score>=80", or each column's accepted values."""
    header: bool | None
    """Whether tables have a header, where their rows do not show it."""
    format: str | None
    """The input format, such as "csv" or "stix", where extension and syntax do not show it."""
    sheet: str | int | None
    """The worksheet of an Excel workbook, by name or by number from 1."""
    encoding: str | None
    """The text encoding, such as "windows-1252"; UTF-8 by default."""


class OutputOptions(TypedDict, total=False):
    """Where to also write a result or a conversion, as the command does."""

    output: Path | None
    """The path of a file, which is replaced atomically."""
    output_format: str | None
    """Its format, such as "rpz"; by default the one that its extension names."""


class HashOptions(TypedDict, total=False):
    """Whether to replace each key by a digest."""

    hash: Literal["sha256"] | None
    """Hash each normalised key, to meet a peer that passes kind="sha256"."""


class InputOptions(ColumnOptions, FileOptions, HashOptions, total=False):
    """How to read a list."""

    exclude: Items | None
    """An allowlist, which is removed from the input before the run and from the result after it."""
    spill_dir: Path | None
    """The directory for encrypted temporary files, if the work exceeds `memory`."""


class ConvertOptions(InputOptions, OutputOptions, total=False):
    """The keywords of `convert`."""

    subdomains: bool
    """Let a domain cover the names under it."""
    keep_rows: bool
    """Write the whole rows of tables that are read from files, and not only their keys."""
    memory: int | str | None
    """The memory limit: a byte count, or a size like "2GiB"."""


class ProgressOptions(TypedDict, total=False):
    """How to observe a run."""

    progress: Callable[[Progress], object] | None
    """Receives each event, on the caller's thread. An exception from it stops the run."""


class Options(
    ConnectionOptions,
    RelayOptions,
    JobOptions,
    InputOptions,
    OutputOptions,
    ProgressOptions,
    total=False,
):
    """The keywords of every operation, named after the command's flags."""

    values: Column | None
    """Instead of `value_column`: a number for each entry, matched by position."""
    match_any: Mapping[Kind, ColumnNames] | None
    """Instead of `kind` and `column`: the columns of each kind. A row matches if any key does."""
    group_by: str | int | None
    """With the values of a sum: the column whose labels divide the totals into groups."""
    previous: Items | None
    """The group's last union, as its `items` or its `output`, so that only changes are computed."""
    with_counts: bool
    """Also reveal how many members have each item of a union; all members must pass this."""


class PartyOptions(Options, total=False):
    """The keywords of one party of `run_locally`."""

    kind: Kind
    """This party's kind, if it differs from the other's because of `hash`."""


def reject_unknown_keywords(names: Iterable[str], known_names: Collection[str]) -> None:
    """Raise TypeError, as Python does for a keyword that a function lacks."""
    for name in names:
        if name not in known_names:
            raise TypeError(f"unexpected keyword argument {name!r}")


def get_key_columns(options: ColumnOptions) -> list[Hashable]:
    """Return the columns of `match_any` or else of `column`, as a list."""
    any_columns = [column for _, column in get_match_keys(options)]
    return any_columns or _list_columns(options.get("column"))


def get_value_columns(options: ColumnOptions) -> list[Hashable]:
    """Return the `value_column` option as a list."""
    return _list_columns(options.get("value_column"))


def get_match_keys(options: Mapping[str, object]) -> list[tuple[str, Hashable]]:
    """Return each kind and column of the `match_any` option."""
    keys = options.get("match_any") or {}
    if not isinstance(keys, Mapping):
        raise TypeError('match_any must map kinds to columns, like {"email": "mail"}')
    return [(kind, column) for kind, columns in keys.items() for column in _list_columns(columns)]


def _list_columns(columns: ColumnNames | None) -> list[Hashable]:
    if columns is None:
        return []
    return [columns] if isinstance(columns, str | int) else list(columns)
