"""The driver's typed handle to a `ConnectionActor`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Concatenate, cast

import pyarrow as pa
import ray
from ray import ObjectRef
from ray.actor import ActorHandle

from veilset._native import Connection
from veilset._options import ConnectionOptions
from veilset.ray._job import Part, ShardedJob
from veilset.ray._tasks import FinishedShard
from veilset.ray._workers import Conclusion, ConnectionActor


class RemoteConnection:
    """Submits the methods of a new `ConnectionActor`, which Ray itself leaves untyped."""

    def __init__(self, options: ConnectionOptions) -> None:
        # The actor reserves no CPU: it mostly waits, at times for tasks that need one.
        actor_class = ray.remote(ConnectionActor).options(
            num_cpus=0, max_restarts=-1, scheduling_strategy="SPREAD"
        )
        self._actor = cast("ActorHandle[ConnectionActor]", actor_class.remote(options))

    def create_endpoint(self, wait_timeout: float) -> ObjectRef[str | None]:
        # Retrying waits for an actor that is restarting.
        ref: object = self._actor.create_endpoint.options(max_task_retries=-1).remote(wait_timeout)
        return cast("ObjectRef[str | None]", ref)

    def open_connection(self) -> ObjectRef[None]:
        return cast("ObjectRef[None]", self._actor.open_connection.remote())

    def run_step[**P, T](
        self, step: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> ObjectRef[T]:
        return cast("ObjectRef[T]", self._actor.run_step.remote(step, *args, **kwargs))

    def run_attempt(self, job: ShardedJob, task: int, shard: ObjectRef[Part]) -> ObjectRef[bytes]:
        return cast("ObjectRef[bytes]", self._actor.run_attempt.remote(job, task, (shard,)))

    def close_connection(self, job: ShardedJob) -> ObjectRef[str]:
        return cast("ObjectRef[str]", self._actor.close_connection.remote(job))

    def run_release(self, job: ShardedJob, shards: Sequence[FinishedShard]) -> ObjectRef[bool]:
        return cast("ObjectRef[bool]", self._actor.run_release.remote(job, shards))

    def compute_outputs(self, job: ShardedJob) -> tuple[list[ObjectRef[pa.Table]], Conclusion]:
        """Wait for the result's tables and the conclusion."""
        generator = cast("Iterator[ObjectRef[pa.Table]]", self._actor.compute_outputs.remote(job))
        *tables, last = generator
        # After a failure, the last object is the error.
        return tables, cast("Conclusion", ray.get(last))

    def kill(self) -> None:
        ray.kill(self._actor)
