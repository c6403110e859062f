"""Prepares one party's job from a call's arguments, and builds its result."""

from collections.abc import Mapping

from veilset import _native
from veilset._errors import raise_late_error
from veilset._inputs import Input, get_paths, read_input, read_previous, reject_options
from veilset._options import Items, Options, OutputOptions, get_match_keys
from veilset._progress import log_warnings
from veilset._results import Result


def parse_settings(
    operation: str, kind: str | None, result: str, options: Mapping[str, object]
) -> _native.JobSettings:
    """Validate the options that need no list."""
    if result == "peer":
        reject_options(
            options, OutputOptions.__optional_keys__, 'does not apply with result="peer"'
        )
    if options.get("output") is None:
        reject_options(options, ["output_format"], "needs output")
    if options.get("previous") is None or options.get("with_counts"):
        reject_options(
            options, ["min_members"], "needs previous, and cannot be used with with_counts"
        )
    any_kinds = [any_kind for any_kind, _ in get_match_keys(options)]
    if any_kinds:
        keywords = {**options, "kind": kind}
        reject_options(keywords, ["kind", "column"], "cannot be passed with match_any")
        kind = any_kinds[0]
    return _native.JobSettings(
        {**options, "operation": operation, "kind": kind, "result": result, "any_kinds": any_kinds}
    )


def open_destination(
    items: Items,
    source: Input,
    settings: _native.JobSettings,
    options: Options,
    *,
    is_recoverable: bool,
) -> _native.Destination | None:
    """Open the `output` option, if it is set."""
    if options.get("output") is None:
        return None
    if settings.needs_rows and not get_paths(items):
        reject_options(options, ["match_any"], "with output needs files as the input")
    keys = ("exclude", "secret", "cert", "key", "ca", "group", "identity")
    read_paths = [path for value in (items, *map(options.get, keys)) for path in get_paths(value)]
    return _native.Destination(settings, source.parsed, options, read_paths, is_recoverable)


class PartyJob:
    """A list that has been read, with its settings."""

    def __init__(self, items: Items, settings: _native.JobSettings, options: Options) -> None:
        self._source = source = read_input(items, settings, options)
        previous = read_previous(source, settings, options)
        destination = open_destination(items, source, settings, options, is_recoverable=True)
        self.native = _native.PreparedJob(settings, source.parsed, previous, destination)

    def build_result[ResultT: Result](
        self, result_class: type[ResultT], output: _native.RunOutput
    ) -> ResultT:
        """Return the result, or raise an exception that carries it."""
        result = result_class(self._source, output)
        log_warnings(result.warnings)
        raise_late_error(
            result, result.report, output.get("late_error"), output["policy_violation"]
        )
        return result
