"""Progress events, for the caller's callback and for the log."""

import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

LOGGER = logging.getLogger("veilset")
_MAX_LOGGED_REJECTIONS = 5


class Progress(NamedTuple):
    """One progress event."""

    phase: str
    """A phase of the run, or a connection event such as "listening" or "waiting"."""
    done: int = 0
    """The finished units of the phase's work."""
    total: int = 0
    """The total units, or 0 if the phase does not count them."""
    note: str = ""
    """For "listening", the address. Otherwise a cause or a detail, if there is one."""


class ProgressReporter:
    """Passes events to a callback, and logs those that a caller without one must not miss."""

    def __init__(self, callback: Callable[[Progress], object] | None) -> None:
        self._callback = callback
        self._rejection_count = 0

    def __call__(self, phase: str, done: int = 0, total: int = 0, note: str = "") -> None:
        if phase == "wrong credentials":
            self._rejection_count += 1
            if self._rejection_count <= _MAX_LOGGED_REJECTIONS:
                LOGGER.warning("%s; still waiting", note)
        elif phase == "reconnecting":
            LOGGER.warning("%s", note)
        if self._callback is not None:
            self._callback(Progress(phase, done, total, note))


def log_skipped_rows(row_count: int, cause: str | None) -> None:
    """Log that `row_count` rows were left out, unless it is 0."""
    if row_count:
        LOGGER.warning("skipped %d of the rows, for example because %s", row_count, cause)


def log_warnings(warnings: Iterable[str]) -> None:
    """Log the warnings of a finished run."""
    for warning in warnings:
        LOGGER.warning("%s", warning)
