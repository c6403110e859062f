"""An exception for each exit status of the command."""

from typing import ClassVar

from veilset._report import Report
from veilset._results import Union


class Error(Exception):
    """A run was rejected, or stopped early."""

    exit_status: ClassVar[int]
    """The command's exit status for the same cause."""
    report: Report | None = None
    """How far the run came, and what it disclosed; None if it failed before connecting."""


class LocalError(Error):
    """This machine failed."""

    exit_status = 1


class InputError(Error, ValueError):
    """This side's options or list cannot be used."""

    exit_status = 2


class NetworkError(Error):
    """The connection failed or timed out, or the other end is not the peer."""

    exit_status = 3


class ConnectionLostError(NetworkError):
    """The connection ended during one step of a run on Ray, which repeats that step."""


class PeerError(Error):
    """The peer disagrees on a setting, or violated the protocol."""

    exit_status = 4


class PolicyError[ResultT = Union](Error):
    """A release policy stopped the run, or a union's additions cover too much to load unchecked."""

    exit_status = 5
    result: ResultT | None = None
    """The union that the call would otherwise have returned; None if a policy withheld it."""


def raise_late_error(
    result: object, report: Report, late_error: BaseException | None, policy_violation: str | None
) -> None:
    """Raise the exception, if any, of a run that has a result. The exception carries `result`."""
    error = late_error or (PolicyError(policy_violation) if policy_violation else None)
    if error is not None:
        vars(error).update(result=result, report=report)
        raise error
