"""The operations, over the network or with all parties in one process."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Literal, Unpack, cast, overload

from veilset import _native
from veilset._inputs import reject_options
from veilset._jobs import PartyJob, parse_settings
from veilset._options import (
    ConnectionOptions,
    Items,
    Kind,
    Options,
    PartyOptions,
    Path,
    Recipient,
    RelayOptions,
    reject_unknown_keywords,
)
from veilset._progress import ProgressReporter
from veilset._results import Count, Ids, Intersection, Result, Shares, Sum, Union


def union(
    items: Items, *, kind: Kind, result: Recipient | None = None, **options: Unpack[Options]
) -> Union:
    """Compute the items of any list, without revealing which are shared or who supplied them.

    Args:
        items: An iterable of entries; a NumPy, pandas, Polars or Arrow column; a table of those
            libraries; a path; or a list of `pathlib.Path`.
        kind: The kind of the items.
        result: Who receives the result: "me" pairs with "peer" on the other side, and "both" with
            "both". In a group it is always "both", and may be left out.
        **options: `listen`, `connect` or `relay`, and any other key of `veilset.Options`.

    Raises:
        PolicyError: The peer's additions cover too much. The exception has the result.
    """
    return _run_operation(Union, items, kind, result, options)


def intersect(
    items: Items,
    *,
    kind: Kind | None = None,
    result: Recipient | None = None,
    **options: Unpack[Options],
) -> Intersection:
    """Compute the items of all lists, and the rows that contain them. See `union`."""
    return _run_operation(Intersection, items, kind, result, options)


def count(
    items: Items, *, kind: Kind | None = None, result: Recipient, **options: Unpack[Options]
) -> Count:
    """Count the items of both lists. See `union` for the arguments."""
    return _run_operation(Count, items, kind, result, options)


def sum(
    items: Items, *, kind: Kind | None = None, result: Recipient, **options: Unpack[Options]
) -> Sum:
    """Count the items of both lists, and add up their values.

    Exactly one side passes `values` or `value_column`. See `union` for the other arguments.
    """
    return _run_operation(Sum, items, kind, result, options)


def shares(
    items: Items, *, kind: Kind, result: Literal["both"] = "both", **options: Unpack[Options]
) -> Shares:
    """Compute XOR shares of the items of both lists and their values, for another MPC tool."""
    return _run_operation(Shares, items, kind, result, options)


def id(
    items: Items, *, kind: Kind, result: Literal["both"] = "both", **options: Unpack[Options]
) -> Ids:
    """Run Private-ID: one list of random identifiers for the union, beside each side's rows."""
    return _run_operation(Ids, items, kind, result, options)


def make_secret(path: Path | None = None) -> str:
    """Generate the secret with which two parties authenticate each other, and return its text.

    With `path`, it is also saved in a new file that only its owner can read.
    """
    return _native.generate_secret(path)


def make_identity(path: Path) -> str:
    """Generate a group member's private key, and return its public key.

    The private key is saved in a new file at `path` that only its owner can read.
    """
    return _native.generate_identity(path)


_NETWORK_KEYS = ConnectionOptions.__optional_keys__ | RelayOptions.__optional_keys__
_RESULT_CLASSES: dict[Callable[..., Result], type[Result]] = {
    union: Union,
    intersect: Intersection,
    count: Count,
    sum: Sum,
    shares: Shares,
    id: Ids,
}
_OPERATION_NAMES = {cls: function.__name__ for function, cls in _RESULT_CLASSES.items()}


@overload
def run_locally[ResultT: Result](
    operation: Callable[..., ResultT],
    ours: Items,
    theirs: Items,
    *,
    kind: Kind | None = None,
    result: Recipient | None = None,
    our_options: PartyOptions | Options | None = None,
    their_options: PartyOptions | Options | None = None,
    **options: Unpack[Options],
) -> tuple[ResultT, ResultT]: ...
@overload
def run_locally[ResultT: Result](
    operation: Callable[..., ResultT],
    ours: Sequence[Items],
    /,
    *,
    kind: Kind,
    member_options: Sequence[Options] | None = None,
    **options: Unpack[Options],
) -> tuple[ResultT, ...]: ...
def run_locally[ResultT: Result](
    operation: Callable[..., ResultT],
    ours: Items,
    theirs: Items | None = None,
    *,
    kind: Kind | None = None,
    result: Recipient | None = None,
    our_options: PartyOptions | Options | None = None,
    their_options: PartyOptions | Options | None = None,
    member_options: Sequence[Options] | None = None,
    **options: Unpack[Options],
) -> tuple[ResultT, ...]:
    """Run all parties in this process, without a network, and return each one's result.

    Args:
        operation: `veilset.union`, or another of the operations.
        ours: The first party's items. Without `theirs`, a list with the items of each member of a
            group.
        theirs: The second party's items.
        kind: The kind of the items, unless `match_any` gives the kinds.
        result: The first party's option; by default "me", or "both" where nothing else is possible.
        our_options: Options for the first of two parties only.
        their_options: Options for the second of two parties only, such as its `values`.
        member_options: Options for each member of a group only.
        **options: Options for all parties. `progress` observes the first.
    """
    if operation not in _RESULT_CLASSES:
        raise TypeError("operation must be a function such as veilset.union")
    lists: Sequence[Items]
    own_options: list[Options]
    if theirs is not None and member_options is None:
        lists, own_options = [ours, theirs], [our_options or {}, their_options or {}]
    elif theirs is None and isinstance(ours, list | tuple) and not (our_options or their_options):
        lists, own_options = ours, list(member_options or [{}] * len(ours))
    else:
        raise TypeError(
            "pass two lists with our_options and their_options, "
            "or a list of members with member_options"
        )
    if len(own_options) != len(lists):
        raise TypeError(f"member_options has {len(own_options)} elements for {len(lists)} members")

    all_options = [options | own for own in own_options]
    is_mutual = theirs is None or operation in (shares, id) or any(map(_selects_trie, all_options))
    first_result = result or ("both" if is_mutual else "me")
    other_result = {"me": "peer", "peer": "me"}.get(first_result, first_result)
    jobs: list[PartyJob] = []
    for items, party_options in zip(lists, all_options, strict=True):
        reject_unknown_keywords(party_options, PartyOptions.__optional_keys__)
        reject_options(party_options, _NETWORK_KEYS, "does not apply: a local run has no network")
        keywords = {**party_options, "group": True if theirs is None else None}
        party_kind = cast("PartyOptions", party_options).get("kind", kind)
        settings = parse_settings(
            operation.__name__, party_kind, other_result if jobs else first_result, keywords
        )
        jobs.append(PartyJob(items, settings, party_options))
    reporter = ProgressReporter(all_options[0].get("progress") if jobs else None)
    outputs = _native.run_locally([job.native for job in jobs], reporter)
    result_class = cast("type[ResultT]", _RESULT_CLASSES[operation])
    return tuple(
        job.build_result(result_class, output) for job, output in zip(jobs, outputs, strict=True)
    )


def _selects_trie(options: Options) -> bool:
    """Return whether `options` ask for a run in which every party receives the result."""
    return options.get("protocol") == "trie" or any(
        options.get(key) is not None for key in ("group", "previous")
    )


def _run_operation[ResultT: Result](
    result_class: type[ResultT],
    items: Items,
    kind: str | None,
    result: str | None,
    options: Options,
) -> ResultT:
    reject_unknown_keywords(options, Options.__optional_keys__)
    if result is None and not _selects_trie(options):
        raise TypeError('result is required between two parties: "me", "peer" or "both"')
    settings = parse_settings(_OPERATION_NAMES[result_class], kind, result or "both", options)
    # The endpoint checks the address and the credentials now, but accepts no connection until
    # the job is ready: the time that reading takes would reveal the list's size.
    with closing(_native.Endpoint(options)) as endpoint:
        job = PartyJob(items, settings, options)
        output = job.native.run(endpoint, ProgressReporter(options.get("progress")))
    return job.build_result(result_class, output)
