"""The record of a run, with the keys of the Rust library's `Report`."""

import json
from typing import NotRequired, TypedDict


class Phase(TypedDict):
    """The figures of one phase of a run."""

    name: str
    seconds: float
    bytes_sent: int
    bytes_received: int
    rounds: int


class PeerIdentity(TypedDict, total=False):
    """The credential that the other parties have proved. It has one key."""

    secret_fingerprint: str
    certificate_name: str
    member_names: list[str]


class InputReport(TypedDict):
    """One file that was read, or the rows in memory. Each line is in one of the last counts."""

    file: str
    format: str
    sha256: str | None
    lines: int
    accepted: int
    repeated: int
    comments: int
    headers: int
    filtered: int
    empty_keys: int
    ignored: int
    bad: int


class OutputReport(TypedDict):
    """One result that was written."""

    file: str
    sha256: str | None
    rows: int


class Report(TypedDict):
    """The record of a run, as the command's --report writes it.

    A key is missing or None if the run ended before its value was known.
    """

    operation: str
    version: str
    started_at: str | None
    peer_identity: PeerIdentity | None
    inputs: list[InputReport]
    exclusions: list[InputReport]
    outputs: list[OutputReport]
    warnings: list[str]
    protocol: str | None
    security: NotRequired[str]
    post_quantum: NotRequired[bool]
    kind: NotRequired[str]
    result: NotRequired[str]
    role: NotRequired[str]
    items: int | None
    peer_items: int | None
    batch: NotRequired[int]
    bytes_sent: int | None
    bytes_received: int | None
    rounds: NotRequired[int]
    seconds: float | None
    phases: list[Phase]
    shards: NotRequired[int]
    policies: dict[str, str]
    released: bool
    disclosed: list[str]
    members: NotRequired[list[str]]
    absent_members: NotRequired[list[str]]
    opened_items: NotRequired[int]
    error: str | None


def parse_report(text: str) -> Report:
    """Parse the JSON of a report from the extension module."""
    report: Report = json.loads(text)
    return report
