"""The driver's references to shards and checkpoints. It never loads their contents."""

import threading
from collections.abc import Callable, Sequence

import ray
from ray import ObjectRef
from ray.exceptions import RayError

from veilset import _native
from veilset.ray._job import Part, ShardedJob
from veilset.ray._shuffle import split_by_shard

type FinishedShard = tuple[ObjectRef[Part], ObjectRef[bytes], bytes]
"""A shard's input, its checkpoint, and the attempt that produced the checkpoint."""


@ray.remote
def _read_attempt_id(checkpoint: bytes) -> bytes:
    return _native.read_attempt_id(checkpoint)


class TaskTable:
    """The objects of each task that the library's scheduler tracks. It is thread-safe."""

    def __init__(self, job: ShardedJob, parts: Sequence[ObjectRef[Part]]) -> None:
        self._job, self._scheduler = job, _native.ShardScheduler(job)
        self.shard_count, self.task_count = self._scheduler.shard_count, self._scheduler.task_count
        self._shards = split_by_shard(job, parts, self.shard_count)
        self._checkpoints: dict[int, ObjectRef[bytes]] = {}
        self._lock = threading.Lock()

    def begin_attempt(
        self, task: int, submit: Callable[[ObjectRef[Part]], ObjectRef[bytes]], try_count: int = 1
    ) -> None:
        """Account for `try_count` attempts, and call `submit` with the task's input."""
        with self._lock:
            stage = self._scheduler.stage
            if self._scheduler.begin_attempt(task, try_count):
                finished = [shard[1:] for shard in self._list_finished_shards(stage)]
                self._shards = split_by_shard(self._job, self._shards, self.shard_count, finished)
            self._checkpoints[task] = submit(self._shards[task % self.shard_count])

    def has_begun(self, task: int) -> bool:
        """Return whether there has been an attempt at `task`."""
        return task in self._checkpoints

    def count_ended_tasks(self) -> int:
        """Return the number of tasks whose latest attempt has ended."""
        refs = list(self._checkpoints.copy().values())
        return len(ray.wait([*refs], num_returns=len(refs) or 1, timeout=0, fetch_local=False)[0])

    def reconcile(self, exchange_attempts: Callable[[list[bytes]], list[bytes]]) -> list[int]:
        """Wait for running attempts, compare them with the peer's, and return the tasks left.

        The attempts are read from the object store, so that a lost checkpoint counts as unfinished.
        """
        with self._lock:
            probes = {
                task: _read_attempt_id.remote(checkpoint)
                for task, checkpoint in self._checkpoints.items()
                if task // self.shard_count == self._scheduler.stage
            }
            for task, probe in probes.items():
                try:
                    self._scheduler.record_attempt(task, ray.get(probe))
                except RayError:
                    self._scheduler.record_attempt(task, None)
            return self._scheduler.reconcile(exchange_attempts(self._scheduler.attempts))

    def list_last_shards(self) -> list[FinishedShard]:
        """Return the shards of the last stage, after a reconciliation has left no task."""
        with self._lock:
            return self._list_finished_shards(self._scheduler.stage)

    def _list_finished_shards(self, stage: int) -> list[FinishedShard]:
        attempts = self._scheduler.attempts
        tasks = enumerate(self._shards, start=stage * self.shard_count)
        return [(shard, self._checkpoints[task], attempts[task]) for task, shard in tasks]
