"""Moves a Dataset's items into Ray's object store: first without duplicates, then by shard."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import pyarrow as pa
import ray
from ray import ObjectRef

from veilset import _native
from veilset._inputs import TableColumns
from veilset._options import ColumnOptions, get_value_columns
from veilset._progress import log_skipped_rows
from veilset.ray._job import Part, ShardedJob

if TYPE_CHECKING:
    from ray.data import Dataset

type _Skipped = tuple[int, str | None]

_PART_ITEMS = 1 << 20


def export_block(block: pa.Table, key_names: Sequence[str], options: ColumnOptions) -> TableColumns:
    """Return the columns of `block` that `options` select."""

    def export_column(name: str) -> _native.Column:
        # A block without rows may have no columns either.
        return _native.Column(block[name] if len(block) else [])

    return TableColumns(
        [export_column(name) for name in key_names],
        [export_column(str(name)) for name in get_value_columns(options)],
        None,
        [],
        options.get("skip_nulls", False),
        options.get("skip_invalid", False),
    )


# Ray does not unpack a single return value, so each task that scatters returns one extra value.
@ray.remote
def _partition_block(job: ShardedJob, block: pa.Table, part_count: int) -> list[Part | _Skipped]:
    columns = export_block(block, job.key_names, cast("ColumnOptions", job.keywords))
    parts, skipped_count, skipped_cause = _native.partition_block(job, columns, part_count)
    return [*parts, (skipped_count, skipped_cause)]


@ray.remote
def _split_part(
    job: ShardedJob, part: Part, checkpoint: bytes | None, attempt: bytes
) -> list[Part | None]:
    finished = None if checkpoint is None else (checkpoint, attempt)
    return [*_native.split_part(job, part, finished), None]


@ray.remote
def _merge_parts(job: ShardedJob, stage: int, *parts: Part) -> Part:
    return _native.merge_parts(job, stage, parts)


@ray.remote
def _summarize_part(job: ShardedJob, part: Part) -> str:
    return _native.summarize_part(job, part)


@ray.remote
def _generate_padding(job: ShardedJob) -> Iterator[Part]:
    # Ray sends values into a generator, which `yield from` would pass on to this iterator.
    for part in _native.PaddingParts(job, _PART_ITEMS):  # noqa: UP028
        yield part


def _get_part_refs(task_result: object) -> list[ObjectRef[Part]]:
    """Ray types the result of a generator, or of a task with several returns, as one reference."""
    return list(cast("Iterator[ObjectRef[Part]]", task_result))


def _gather_parts(
    job: ShardedJob, stage: int, scattered: Sequence[list[ObjectRef[Part]]], part_count: int
) -> list[ObjectRef[Part]]:
    return [
        _merge_parts.remote(job, stage, *(parts[index] for parts in scattered))
        for index in range(part_count)
    ]


def prepare_parts(
    job: ShardedJob, dataset: Dataset
) -> tuple[ShardedJob, list[ObjectRef[Part]], int]:
    """Parse, deduplicate, validate and pad the list.

    Returns the job with the list's statistics, the parts, and the number of skipped rows.
    """
    dataset = dataset.materialize()
    part_count = max(1, math.ceil(dataset.count() / _PART_ITEMS))
    partition = _partition_block.options(num_returns=part_count + 1)
    scattered = [
        _get_part_refs(partition.remote(job, block, part_count))
        for block in dataset.to_arrow_refs()
    ]
    skipped = cast("list[_Skipped]", ray.get([parts[-1] for parts in scattered]))
    skipped_count = sum(row_count for row_count, _ in skipped)
    log_skipped_rows(skipped_count, next((cause for _, cause in skipped if cause), None))

    parts = _gather_parts(job, 0, scattered, part_count)
    job = replace(
        job, part_summaries=ray.get([_summarize_part.remote(job, part) for part in parts])
    )
    _native.validate_spec(job)
    if job.keywords.get("pad_to") is not None:
        parts += _get_part_refs(_generate_padding.remote(job))
    return job, parts, skipped_count


def split_by_shard(
    job: ShardedJob,
    parts: Sequence[ObjectRef[Part]],
    shard_count: int,
    finished: Sequence[tuple[ObjectRef[bytes], bytes]] | None = None,
) -> list[ObjectRef[Part]]:
    """Return the shards of `parts` or, with their checkpoints and attempts, of the next stage."""
    split = _split_part.options(num_returns=shard_count + 1)
    scattered = [
        _get_part_refs(split.remote(job, part, *(finished[index] if finished else (None, b""))))
        for index, part in enumerate(parts)
    ]
    return _gather_parts(job, 1 if finished else 0, scattered, shard_count)
