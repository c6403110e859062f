"""The task and the actor that communicate with the peer."""

import queue
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import pyarrow as pa
import ray
from ray import ObjectRef

from veilset import _native
from veilset._containers.arrow import import_array, import_indices
from veilset._errors import ConnectionLostError
from veilset._options import ConnectionOptions
from veilset._progress import ProgressReporter
from veilset._results import SHARE_COLUMNS
from veilset.ray._job import ADDED_COLUMN, ID_COLUMN, Part, ShardedJob, get_result_names
from veilset.ray._tasks import FinishedShard

if TYPE_CHECKING:
    from veilset._native import ItemlessOutput, RunSummary, ShardOutput

type Conclusion = tuple[RunSummary, ItemlessOutput]
"""The last value that `ConnectionActor.compute_outputs` yields."""

type ShardReference = tuple[ObjectRef[Part]]
"""Ray would resolve a bare reference itself, and skip the call without a trace if that failed."""

_DEFAULT_WAIT_SECONDS = 600.0


def get_wait_timeout(options: ConnectionOptions, default: float = _DEFAULT_WAIT_SECONDS) -> float:
    """Return how many seconds to wait for the peer."""
    candidates = (options.get("wait"), options.get("timeout"), default)
    return next(seconds for seconds in candidates if seconds is not None)


@ray.remote
def attempt_shard(
    options: ConnectionOptions, job: ShardedJob, task: int, shard: Part
) -> tuple[bytes, str]:
    """Connect to the peer and run `task`. Return its checkpoint and the connection's report."""
    deadline = time.monotonic() + get_wait_timeout(options)
    while True:
        connection = _native.Connection()
        connection.open(_native.Endpoint(options), ProgressReporter(None))
        try:
            connection.send_request(job, task)
            return connection.run_attempt(job, task, shard), connection.close(job)
        except ConnectionLostError:
            # A listener accepts one of several simultaneous connections; the rest are no attempts.
            if connection.has_received or time.monotonic() > deadline:
                raise


class ShardStore:
    """Gives the extension module the shards of the last stage, from Ray's object store."""

    def __init__(self) -> None:
        self.shards: Sequence[FinishedShard] = ()
        self._replies: dict[int, ObjectRef[bytes]] = {}

    def load_input(self, shard: int) -> Part:
        return ray.get(self.shards[shard][0])

    def load_checkpoint(self, shard: int) -> tuple[bytes, bytes]:
        _, checkpoint, attempt = self.shards[shard]
        return ray.get(checkpoint), attempt

    def save_reply(self, shard: int, reply: bytes) -> None:
        self._replies[shard] = ray.put(reply)

    def load_reply(self, shard: int) -> bytes | None:
        return ray.get(self._replies[shard]) if shard in self._replies else None


class ConnectionActor:
    """Holds one connection at a time, and runs the steps that the driver calls."""

    def __init__(self, options: ConnectionOptions) -> None:
        self._options, self._reporter = options, ProgressReporter(None)
        self._connection, self._store = _native.Connection(), ShardStore()
        self._endpoint: _native.Endpoint | None = None
        self._attempt_error: BaseException | None = None

    def create_endpoint(self, wait_timeout: float) -> str | None:
        """Prepare `open_connection`. At the listening party, return the worker's own address."""
        options = self._options | {"wait": wait_timeout}
        if options.get("listen") is not None:
            host = ray.util.get_node_ip_address()
            options["listen"] = f"[{host}]:0" if ":" in host else f"{host}:0"
        self._endpoint = _native.Endpoint(options)
        return self._endpoint.start_listening()

    def open_connection(self) -> None:
        """Wait for the peer."""
        if self._endpoint is None:
            raise ConnectionLostError("the worker that waited for the peer was restarted")
        self._connection.open(self._endpoint, self._reporter)
        self._attempt_error = None

    def run_step(self, step: Callable[..., object], *args: object, **kwargs: object) -> object:
        """Call a method of the connection. Ray cannot pickle a signature with type parameters."""
        if self._attempt_error is not None:
            raise self._attempt_error
        return step(self._connection, *args, **kwargs)

    def run_attempt(self, job: ShardedJob, task: int, shard: ShardReference) -> bytes:
        """Run `task`. The driver never fetches the result, so the next step repeats an error."""
        try:
            return self._connection.run_attempt(job, task, ray.get(shard[0]))
        except BaseException as error:
            self._attempt_error = error
            raise

    def close_connection(self, job: ShardedJob) -> str:
        """Return the connection's report."""
        return self._connection.close(job)

    def run_release(self, job: ShardedJob, shards: Sequence[FinishedShard]) -> bool:
        """Run the release and close the connection. Return False if it should be repeated."""
        self._store.shards = shards
        return self._connection.run_release(job, self._store)

    def compute_outputs(self, job: ShardedJob) -> Iterator[pa.Table | Conclusion]:
        """Yield a table for each shard if the result has rows, and then the conclusion."""
        outputs: queue.Queue[ShardOutput | None] = queue.Queue(maxsize=1)

        # The library passes outputs to a callback, which a thread turns into this generator.
        def produce_outputs() -> RunSummary:
            try:
                return self._connection.compute_outputs(job, self._store, outputs.put)
            finally:
                outputs.put(None)

        # Nothing joins the thread: after an error, the driver kills this actor.
        summary = ThreadPoolExecutor(1).submit(produce_outputs)
        totals: ItemlessOutput = {}
        row_count, key_names = 0, get_result_names(job.key_names, job.keywords.get("hash"))
        for output in iter(outputs.get, None):
            if "keys" in output or "shares" in output:
                table = _build_table(output, key_names, row_count)
                row_count += len(table)
                yield table
            else:
                totals = output
        yield summary.result(), totals


def _build_table(output: ShardOutput, key_names: Sequence[str], first_row: int) -> pa.Table:
    if "shares" in output:
        table = pa.Table.from_arrays([*map(import_array, output["shares"])], list(SHARE_COLUMNS))
        return table.add_column(0, "row", pa.arange(first_row, first_row + len(table)))
    table = pa.Table.from_arrays([*map(import_array, output["keys"])], list(key_names))
    if "is_added" in output:
        return table.append_column(ADDED_COLUMN, import_array(output["is_added"]))
    if "ids" in output:
        table = table.take(import_indices(output["key_indices"]))
        return table.add_column(0, ID_COLUMN, import_array(output["ids"]))
    return table
