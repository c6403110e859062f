"""The operations on Datasets."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Literal, Unpack, cast

import pyarrow as pa
import ray
from ray.exceptions import RayError, RayTaskError

from veilset import _native
from veilset._containers.arrow import ArrowTable, import_array, import_indices
from veilset._errors import Error, InputError, LocalError, raise_late_error
from veilset._inputs import read_exclusion, select_key_columns
from veilset._options import (
    ColumnOptions,
    ConnectionOptions,
    HashOptions,
    JobOptions,
    Kind,
    Path,
    ProgressOptions,
    Recipient,
    get_key_columns,
    get_value_columns,
    reject_unknown_keywords,
)
from veilset._options import Items as LocalItems
from veilset._options import Options as LocalOptions
from veilset._progress import ProgressReporter, log_warnings
from veilset._report import Report
from veilset.ray._cluster import connect_to_cluster
from veilset.ray._driver import Driver, Follower, Leader
from veilset.ray._forwarder import PortForwarder
from veilset.ray._job import ADDED_COLUMN, ID_COLUMN, ShardedJob, get_result_names
from veilset.ray._shuffle import export_block, prepare_parts

if TYPE_CHECKING:
    # Every worker imports this module, and Ray Data takes seconds to import.
    from ray.data import Dataset
    from ray.types import ObjectRef

type Items = Dataset | Path | Sequence[Path]

_TASK_DEFAULTS: dict[str, object] = {"threads": 1, "memory": "2GiB"}


class KeyOptions(ColumnOptions, HashOptions, total=False):
    """How to read the keys of a Dataset."""


class Options(ConnectionOptions, JobOptions, KeyOptions, ProgressOptions, total=False):
    """The keywords of every operation. `threads` and `memory` are those of one task."""

    exclude: LocalItems | None
    """An allowlist on the driver, which is removed from the input and from the result."""


@dataclass(frozen=True)
class Result:
    """One side's result. An attribute that the operation or `result` does not yield is None."""

    report: Report = field(repr=False)
    """The record of the run, with what it disclosed to the peer."""
    skipped: int
    """How many of this side's rows were left out as empty, null or invalid."""
    dataset: Dataset | None = field(repr=False)
    """The rows of the result, in no order."""
    count: int | None = None
    """For `count` and `sum`: how many items are in both lists."""
    sum: int | Decimal | None = None
    """For `sum`: the sum of one side's values over those items."""
    warnings: list[str] = field(default_factory=list, repr=False)
    """Facts to check before using the result, such as reserved addresses. They are also logged."""


def union(items: Items, *, kind: Kind, result: Recipient, **options: Unpack[Options]) -> Result:
    """Compute the items of either list: the key's columns, and whether the peer `added` each."""
    return _run_operation("union", items, kind, result, options)


def intersect(items: Items, *, kind: Kind, result: Recipient, **options: Unpack[Options]) -> Result:
    """Compute the items of both lists, in the key's columns."""
    return _run_operation("intersect", items, kind, result, options)


def count(items: Items, *, kind: Kind, result: Recipient, **options: Unpack[Options]) -> Result:
    """Count the items of both lists."""
    return _run_operation("count", items, kind, result, options)


def sum(items: Items, *, kind: Kind, result: Recipient, **options: Unpack[Options]) -> Result:
    """Count the items of both lists, and add up the `value_column` that one side has."""
    return _run_operation("sum", items, kind, result, options)


def shares(
    items: Items, *, kind: Kind, result: Literal["both"] = "both", **options: Unpack[Options]
) -> Result:
    """Compute XOR shares, in the columns row, member, length, item and value."""
    return _run_operation("shares", items, kind, result, options)


def id(
    items: Items, *, kind: Kind, result: Literal["both"] = "both", **options: Unpack[Options]
) -> Result:
    """Run Private-ID: the column veilset_id, then the key's, which are null for the peer's."""
    return _run_operation("id", items, kind, result, options)


def normalise(items: Items, *, kind: Kind, **options: Unpack[KeyOptions]) -> Dataset:
    """Return the rows with their keys as canonical text, so that a result can be joined to them."""
    reject_unknown_keywords(options, KeyOptions.__optional_keys__ - {"value_column", "decimals"})
    dataset = _open_dataset(items)
    key_names = _select_key_names(dataset, options)

    def normalise_block(batch: object) -> pa.Table:
        block = cast("pa.Table", batch)
        columns = export_block(block, key_names, options)
        keys, row_indices, key_indices = _native.canonicalize_keys(
            {**options, "kind": kind}, columns
        )
        block = cast("pa.Table", ArrowTable(block).take_rows(row_indices))
        for name, key in zip(get_result_names(key_names, options.get("hash")), keys, strict=True):
            column = import_array(key).take(import_indices(key_indices))
            if name in block.column_names:
                block = block.set_column(block.column_names.index(name), name, column)
            else:
                block = block.append_column(name, column)
        return block

    return dataset.map_batches(normalise_block, batch_format="pyarrow", batch_size=None)


def _open_dataset(items: Items) -> Dataset:
    connect_to_cluster()
    if isinstance(items, ray.data.Dataset):
        return items
    paths = [items] if isinstance(items, str | os.PathLike) else items
    if not isinstance(paths, list | tuple):
        raise TypeError("items must be a Ray Dataset, or the paths of Parquet files or directories")
    # Workers have their own working directory.
    names = [name if "://" in name else os.path.abspath(name) for name in map(os.fspath, paths)]
    try:
        return ray.data.read_parquet(names)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the Parquet files: {error}") from error


def _select_key_names(dataset: Dataset, options: ColumnOptions) -> list[str]:
    # A Dataset without rows may have no schema either.
    names = dataset.columns()
    keys = select_key_columns(names, options) if names else get_key_columns(options) or ["item"]
    return [str(key) for key in keys]


def _run_operation(
    operation: str, items: Items, kind: str, result: str, options: Options
) -> Result:
    reject_unknown_keywords(options, Options.__optional_keys__)
    if options.get("subdomains") or (kind == "cidr" and operation != "id"):
        raise InputError(
            f"entries that cover others cannot be sharded: use veilset.{operation}, on one machine"
        )
    if len(get_value_columns(options)) > 1:
        raise InputError("several value columns cannot be sharded: use veilset.sum, on one machine")
    job_keys = JobOptions.__optional_keys__ | KeyOptions.__optional_keys__
    keywords = _TASK_DEFAULTS | {"operation": operation, "kind": kind, "result": result}
    keywords |= {
        key: value for key, value in options.items() if key in job_keys and value is not None
    }
    settings = _native.JobSettings(keywords | {"deadline": options.get("deadline")})
    with closing(_native.Endpoint(options)) as endpoint:
        provenance = {
            "started_at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "peer_identity": json.loads(endpoint.serialize_peer_identity()),
        }
    exclusion = read_exclusion(settings, cast("LocalOptions", options))
    provenance["exclusions"] = json.loads(exclusion.serialize_sources()) if exclusion else []
    connection_options = _resolve_connection_options(options)
    reporter = ProgressReporter(options.get("progress"))

    driver: Driver | None = None
    try:
        with ExitStack() as stack:
            # The port opens only when the list is ready: reading time would reveal its size.
            listen = options.get("listen")
            forwarder = (
                None if listen is None else stack.enter_context(closing(PortForwarder(listen)))
            )
            job, dataset = _select_columns(_open_dataset(items), keywords, options)
            job = replace(job, exclusion=exclusion.encode_items() if exclusion else None)
            job, parts, skipped_count = prepare_parts(job, dataset)
            settings.check_deadline()
            if forwarder is None:
                driver = Leader(settings, connection_options, job, parts, reporter)
            else:
                driver = Follower(forwarder, settings, connection_options, job, parts, reporter)
            # The driver releases the parts once they are split into shards.
            del parts
            tables, (summary, totals) = stack.enter_context(closing(driver)).run_job()
    except BaseException as exception:
        error = _unwrap_exception(exception)
        last_report = (
            json.dumps(error.report) if isinstance(error, Error) and error.report else None
        )
        if driver is not None and (report := driver.build_report(last_report)) is not None:
            vars(error)["report"] = {**report, **provenance, "error": str(error)}
        if error is exception:
            raise
        raise error from exception

    outcome = Result(
        cast("Report", {**(driver.build_report(summary["report"]) or {}), **provenance}),
        skipped_count,
        ray.data.from_arrow_refs(cast("list[ObjectRef[pa.Table | bytes]]", tables))
        if tables
        else None,
        totals.get("count"),
        totals.get("sum"),
        summary["warnings"],
    )
    log_warnings(outcome.warnings)
    raise_late_error(outcome, outcome.report, driver.interruption, summary["policy_violation"])
    return outcome


def _select_columns(
    dataset: Dataset, keywords: dict[str, object], options: Options
) -> tuple[ShardedJob, Dataset]:
    """Validate the job as far as possible without reading, and drop the columns it does not use."""
    job = ShardedJob(keywords, _select_key_names(dataset, options))
    reserved_name = {"union": ADDED_COLUMN, "id": ID_COLUMN}.get(str(keywords["operation"]))
    if reserved_name in job.key_names:
        raise InputError(f"the result has its own column {reserved_name!r}: rename the key column")
    _native.validate_spec(job)
    max_cpu_count = max(node["Resources"].get("CPU", 0) for node in ray.nodes())
    if keywords["threads"] > max_cpu_count > 0:
        raise InputError(
            f"threads applies to one task, and no node has over {max_cpu_count:g} CPUs"
        )
    if not dataset.columns():
        return job, dataset
    names = [*job.key_names, *map(str, get_value_columns(options))]
    return job, dataset.select_columns(list(dict.fromkeys(names)))


def _resolve_connection_options(options: Options) -> ConnectionOptions:
    """Adapt the options to workers, which lack this process's environment."""
    resolved = {key: options.get(key) for key in ConnectionOptions.__optional_keys__}
    files = {"cert": options.get("cert"), "key": options.get("key"), "ca": options.get("ca")}
    paths = {key: os.path.abspath(path) for key, path in files.items() if path}
    credentials = paths or {"secret": _native.load_secret_text(options.get("secret"))}
    return cast("ConnectionOptions", resolved | credentials)


def _unwrap_exception(exception: BaseException) -> BaseException:
    """Return the package's exception for one that came from Ray, and any other as it is."""
    if not isinstance(exception, RayError):
        return exception
    while isinstance(exception, RayTaskError):
        exception = exception.cause
    return exception if isinstance(exception, Error) else LocalError(f"Ray failed: {exception}")
