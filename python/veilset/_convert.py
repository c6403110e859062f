"""Conversion of a list to another format, without a peer."""

from functools import cached_property
from typing import Unpack, cast

from veilset._errors import InputError
from veilset._inputs import Input, get_paths, read_input
from veilset._jobs import open_destination, parse_settings
from veilset._options import ConvertOptions, Items, Kind, Options, reject_unknown_keywords
from veilset._progress import log_warnings
from veilset._results import CallerContainer


class Conversion:
    """The result of `convert`."""

    skipped: int
    """How many rows were left out as empty, null or invalid."""
    warnings: list[str]
    """What the output format could not represent unchanged. These are also logged."""

    def __init__(self, source: Input, warnings: list[str]) -> None:
        self._source, self.skipped, self.warnings = source, source.skipped_count, warnings

    @cached_property
    def items(self) -> CallerContainer:
        """The distinct items: canonical, sorted, and in the caller's container type."""
        return self._source.convert_items(self._source.parsed.load_result_items())


def convert(items: Items, *, kind: Kind, **options: Unpack[ConvertOptions]) -> Conversion:
    """Read a list as an operation would, and write its items to `output` if that is given."""
    reject_unknown_keywords(options, ConvertOptions.__optional_keys__)
    if options.get("keep_rows") and not (get_paths(items) and options.get("output")):
        raise InputError("keep_rows needs files as the input, and output")
    settings, read_options = parse_settings("union", kind, "me", options), cast("Options", options)
    source = read_input(items, settings, read_options)
    # The input still exists after a failed write, so no recovery file is needed.
    destination = open_destination(items, source, settings, read_options, is_recoverable=False)
    subdomains = bool(options.get("subdomains"))
    warnings = [] if destination is None else destination.write_input(source.parsed, subdomains)
    log_warnings(warnings)
    return Conversion(source, warnings)
