"""Runs one party's job. The party that connects leads, and the party that listens follows."""

import contextlib
import math
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast, override

import pyarrow as pa
import ray
from ray import ObjectRef
from ray.exceptions import NodeDiedError, OutOfMemoryError, RayActorError, WorkerCrashedError

from veilset import _native
from veilset._errors import ConnectionLostError, NetworkError
from veilset._native import Connection
from veilset._options import ConnectionOptions
from veilset._progress import ProgressReporter
from veilset._report import Report, parse_report
from veilset.ray._actors import RemoteConnection
from veilset.ray._forwarder import PortForwarder
from veilset.ray._job import Part, ShardedJob
from veilset.ray._tasks import TaskTable
from veilset.ray._workers import Conclusion, attempt_shard, get_wait_timeout

_POLL_SECONDS = 1.0
_DEFAULT_RESUME_SECONDS = 30.0
# The failures that a later connection or attempt can repair.
_RECOVERABLE_ERRORS = (
    ConnectionLostError,
    NodeDiedError,
    OutOfMemoryError,
    RayActorError,
    WorkerCrashedError,
)


class Driver(ABC):
    """One party's run, from the handshake to the result."""

    def __init__(
        self,
        settings: _native.JobSettings,
        options: ConnectionOptions,
        job: ShardedJob,
        parts: Sequence[ObjectRef[Part]],
        reporter: ProgressReporter,
    ) -> None:
        self._settings, self._options, self._job = settings, options, job
        self._parts, self._reporter = parts, reporter
        self._thread_count = cast("int", job.keywords["threads"])
        self._wait_timeout = get_wait_timeout(options)
        self._connections: list[RemoteConnection] = []
        self._tasks: TaskTable | None = None
        self._closed_reports: list[str] = []
        self._start_time = time.monotonic()
        self._has_begun_release = False
        self.interruption: BaseException | None = None
        """An exception from the progress callback that came too late to stop the run."""

    def run_job(self) -> tuple[list[ObjectRef[pa.Table]], Conclusion]:
        """Return the result's tables and the conclusion."""
        connection, tasks = self._run_tasks()
        self._report_progress("release")
        self._has_begun_release = True
        # The peer may have finished and left, so the wait for a repetition is short.
        self._wait_timeout = get_wait_timeout(self._options, _DEFAULT_RESUME_SECONDS)
        # This party's result can be complete without a repetition: `compute_outputs` decides.
        with contextlib.suppress(NetworkError):
            while not self._fetch(connection.run_release(self._job, tasks.list_last_shards())):
                self._close_connection(connection)
                self._resume_tasks(connection, tasks)
        # The time that the outputs take depends on the result, so the peer must not observe it.
        self._stop_listening()
        self._report_progress("merge")
        return connection.compute_outputs(self._job)

    def build_report(self, last_report: str | None = None) -> Report | None:
        """Return the report over all connections, or None before the handshake."""
        if self._tasks is None:
            return None
        # Without the last connection's report, assume that a release which began has arrived.
        is_released = self._has_begun_release and self._job.keywords["result"] != "me"
        report = last_report or _native.create_report(self._job, is_released)
        seconds = time.monotonic() - self._start_time
        return parse_report(_native.merge_reports(report, self._closed_reports, seconds))

    def close(self) -> None:
        """Stop every actor and task."""
        for connection in self._connections:
            connection.kill()

    @abstractmethod
    def _run_tasks(self) -> tuple[RemoteConnection, TaskTable]:
        """Negotiate and run all tasks. Return the connection on which the release is next."""

    @abstractmethod
    def _resume_tasks(self, connection: RemoteConnection, tasks: TaskTable) -> None:
        """Reconnect `connection`, and continue until the release is next again."""

    @abstractmethod
    def _stop_listening(self) -> None:
        """Release the port, if this party has one."""

    def _report_progress(self, phase: str, done: int = 0, total: int = 0) -> None:
        try:
            self._settings.check_deadline()
            self._reporter(phase, done, total)
        except BaseException as error:
            if not self._has_begun_release:
                raise
            self.interruption = self.interruption or error

    def _fetch[T](self, ref: ObjectRef[T], phase: str | None = None) -> T:
        """Wait for `ref` until the deadline, and report `phase` each second."""
        while not ray.wait([ref], timeout=_POLL_SECONDS)[0]:
            self._settings.check_deadline()
            if phase is not None:
                self._report_progress(phase)
        return ray.get(ref)

    def _create_connection(self) -> RemoteConnection:
        self._connections.append(RemoteConnection(self._options))
        return self._connections[-1]

    def _negotiate_session(self, connection: RemoteConnection, is_dialer: bool) -> TaskTable:
        self._start_time = time.monotonic()
        ticket = self._fetch(connection.run_step(Connection.negotiate, self._job, is_dialer))
        self._job = replace(self._job, ticket=ticket)
        self._tasks, self._parts = TaskTable(self._job, self._parts), ()
        return self._tasks

    def _reconcile_attempts(self, connection: RemoteConnection, tasks: TaskTable) -> list[int]:
        def exchange_attempts(attempts: list[bytes]) -> list[bytes]:
            return self._fetch(
                connection.run_step(Connection.exchange_attempts, self._job, attempts)
            )

        return tasks.reconcile(exchange_attempts)

    def _close_connection(self, connection: RemoteConnection) -> None:
        with contextlib.suppress(*_RECOVERABLE_ERRORS):
            self._closed_reports.append(self._fetch(connection.close_connection(self._job)))


class Leader(Driver):
    """The party that connects. Each of its tasks opens its own connection."""

    _running: Sequence[ObjectRef[str]] = ()

    @override
    def close(self) -> None:
        for task in self._running:
            ray.cancel(task, force=True)
        super().close()

    @override
    def _run_tasks(self) -> tuple[RemoteConnection, TaskTable]:
        connection = self._create_connection()
        self._connect(connection)
        tasks = self._negotiate_session(connection, is_dialer=True)
        self._resume_tasks(connection, tasks, is_connected=True)
        return connection, tasks

    @override
    def _resume_tasks(
        self, connection: RemoteConnection, tasks: TaskTable, is_connected: bool = False
    ) -> None:
        while pending := self._request_reconciliation(connection, tasks, is_connected):
            self._close_connection(connection)
            is_connected = False
            self._run_attempts(tasks, pending)

    @override
    def _stop_listening(self) -> None:
        pass

    def _connect(self, connection: RemoteConnection) -> None:
        self._fetch(connection.create_endpoint(self._wait_timeout))
        self._fetch(connection.open_connection(), "waiting")

    def _request_reconciliation(
        self, connection: RemoteConnection, tasks: TaskTable, is_connected: bool
    ) -> list[int]:
        deadline = time.monotonic() + self._wait_timeout
        while True:
            try:
                if not is_connected:
                    self._connect(connection)
                self._fetch(connection.run_step(Connection.send_request, self._job, None))
                return self._reconcile_attempts(connection, tasks)
            except _RECOVERABLE_ERRORS:
                if time.monotonic() > deadline:
                    raise
                is_connected = False

    def _run_attempts(self, tasks: TaskTable, pending: Sequence[int]) -> None:
        # Ray does not report its retries, so each one that it may make counts as an attempt. The
        # attempt limit allows one retry in the first round of each stage.
        retry_count = int(not tasks.has_begun(pending[0]))
        remote_function = attempt_shard.options(
            num_cpus=self._thread_count,
            num_returns=2,
            max_retries=retry_count,
            retry_exceptions=[ConnectionLostError],
        )
        running: list[ObjectRef[str]] = []
        self._running = running

        def submit_attempt(task: int, shard: ObjectRef[Part]) -> ObjectRef[bytes]:
            refs = remote_function.remote(self._options, self._job, task, shard)
            checkpoint, report = cast("tuple[ObjectRef[bytes], ObjectRef[str]]", refs)
            running.append(report)
            return checkpoint

        for task in pending:
            tasks.begin_attempt(task, partial(submit_attempt, task), 1 + retry_count)
        while running:
            self._report_progress("shard", tasks.count_ended_tasks(), tasks.task_count)
            for ended in ray.wait([*running], timeout=_POLL_SECONDS)[0]:
                report = running.pop(running.index(cast("ObjectRef[str]", ended)))
                # The next reconciliation finds the tasks that these errors leave unfinished.
                with contextlib.suppress(*_RECOVERABLE_ERRORS):
                    self._closed_reports.append(ray.get(report))


class Follower(Driver):
    """The party that listens. Its actors take turns at the port, each driven by one thread."""

    def __init__(
        self,
        forwarder: PortForwarder,
        settings: _native.JobSettings,
        options: ConnectionOptions,
        job: ShardedJob,
        parts: Sequence[ObjectRef[Part]],
        reporter: ProgressReporter,
    ) -> None:
        super().__init__(settings, options, job, parts, reporter)
        self._forwarder = forwarder
        self._accept_lock, self._thread_lock = threading.Lock(), threading.Lock()
        self._threads: list[threading.Thread] = []
        self._is_stopping = False
        self._outcomes = queue.SimpleQueue[tuple[RemoteConnection, TaskTable] | BaseException]()
        self._open_connections: set[RemoteConnection] = set()
        self._last_contact_time = time.monotonic()

    @override
    def close(self) -> None:
        self._stop_threads()

    @override
    def _run_tasks(self) -> tuple[RemoteConnection, TaskTable]:
        self._forwarder.start_listening()
        self._reporter("listening", note=self._forwarder.address)
        self._add_connections(1)
        connection, tasks = self._wait_for_outcome()
        # Only this actor has the state of the release, so a repetition must reach it.
        self._stop_threads(kept=connection)
        return connection, tasks

    @override
    def _resume_tasks(self, connection: RemoteConnection, tasks: TaskTable) -> None:
        self._open_connections.clear()
        self._last_contact_time, self._is_stopping = time.monotonic(), False
        self._outcomes = queue.SimpleQueue()
        self._start_thread(connection)
        self._wait_for_outcome()

    @override
    def _stop_listening(self) -> None:
        self._forwarder.close()

    def _wait_for_outcome(self) -> tuple[RemoteConnection, TaskTable]:
        while True:
            try:
                outcome = self._outcomes.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self._check_peer()
                continue
            if isinstance(outcome, BaseException):
                raise outcome
            return outcome

    def _check_peer(self) -> None:
        self._settings.check_deadline()
        idle_seconds = time.monotonic() - self._last_contact_time
        if not self._open_connections and idle_seconds > self._wait_timeout:
            raise NetworkError(
                f"no peer at {self._forwarder.address} within {self._wait_timeout:g}s"
            )
        if self._tasks is None:
            self._report_progress("waiting")
        else:
            self._report_progress("shard", self._tasks.count_ended_tasks(), self._tasks.task_count)

    def _add_connections(self, count: int) -> None:
        with self._thread_lock:
            for _ in range(0 if self._is_stopping else count):
                self._start_thread(self._create_connection())

    def _start_thread(self, connection: RemoteConnection) -> None:
        self._threads.append(threading.Thread(target=self._serve, args=[connection], daemon=True))
        self._threads[-1].start()

    def _stop_threads(self, kept: RemoteConnection | None = None) -> None:
        with self._thread_lock:
            self._is_stopping = True
        for connection in self._connections:
            if connection is not kept:
                connection.kill()
        # A thread that outlived the caller's ray.shutdown() would start Ray again.
        for thread in self._threads:
            thread.join()

    def _serve(self, connection: RemoteConnection) -> None:
        """Serve one connection after another, until a reconciliation leaves no task."""
        try:
            while not self._is_stopping:
                try:
                    self._accept_peer(connection)
                    return self._outcomes.put((connection, self._serve_requests(connection)))
                except _RECOVERABLE_ERRORS:
                    if self._tasks is None:
                        raise
                    self._last_contact_time = time.monotonic()
                    self._open_connections.discard(connection)
                    self._close_connection(connection)
        except BaseException as error:
            self._outcomes.put(error)

    def _accept_peer(self, connection: RemoteConnection) -> None:
        # This driver enforces the timeout, since the peer may be busy on another connection.
        address = self._fetch(connection.create_endpoint(math.inf))
        with self._accept_lock:
            self._forwarder.target = address
            try:
                self._fetch(connection.open_connection())
            finally:
                self._forwarder.target = None
        self._open_connections.add(connection)

    def _serve_requests(self, connection: RemoteConnection) -> TaskTable:
        if (tasks := self._tasks) is None:
            tasks = self._negotiate_session(connection, is_dialer=False)
            cpu_count = int(ray.cluster_resources().get("CPU", 1))
            self._add_connections(min(cpu_count // self._thread_count, tasks.shard_count) - 1)
        while True:
            task = self._fetch(connection.run_step(Connection.receive_request, self._job))
            if task is not None:
                tasks.begin_attempt(task, partial(connection.run_attempt, self._job, task))
            elif not self._reconcile_attempts(connection, tasks):
                return tasks
