"""Reads the caller's list, and converts results to the caller's container types."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple, cast, override

from veilset import _native
from veilset._containers import wrap_container
from veilset._containers.base import Container
from veilset._containers.builtin import SequenceColumn, SetColumn, check_alignment
from veilset._errors import InputError
from veilset._native import Array, Exclusion, JobSettings, ParsedInput, ResultItems, RowSelection
from veilset._options import (
    ColumnOptions,
    FileOptions,
    Items,
    Options,
    Path,
    get_key_columns,
    get_match_keys,
    get_value_columns,
)
from veilset._progress import log_skipped_rows


class TableColumns(NamedTuple):
    """The argument of `ParsedInput.from_columns`."""

    key_columns: list[_native.Column]
    value_columns: list[_native.Column]
    group_column: _native.Column | None
    compared_columns: list[_native.Column]
    skip_nulls: bool
    skip_invalid: bool | None
    """None if the caller has no such option, so that an error does not suggest it."""


class Input(ABC):
    """A parsed list, which is also the `OutputConverter` of its results."""

    parsed: ParsedInput

    @property
    def skipped_count(self) -> int:
        return self.parsed.skipped_count

    @abstractmethod
    def convert_items(self, items: ResultItems) -> object:
        """Convert canonical items to a column or, for a compound key, to a table."""

    @abstractmethod
    def convert_rows(self, rows: RowSelection, ids: Array[str] | None = None) -> object:
        """Look up the caller's rows; with `ids`, there is one for each identifier."""

    def convert_column(self, array: Array) -> object:
        return array.to_list()

    def convert_table(self, arrays: dict[str, Array]) -> object:
        return {name: array.to_list() for name, array in arrays.items()}


def get_paths(items: object) -> Sequence[Path]:
    """Return the paths that `items` names; there are none if it is a column or a table."""
    match items:
        case str() | os.PathLike():
            return [items]
        case [os.PathLike(), *_]:
            return cast("Sequence[Path]", items)
    return []


def read_input(items: Items, settings: JobSettings, options: Options) -> Input:
    """Read a path, a list of paths, a column or a table, and subtract `exclude` from it."""
    exclusion = read_exclusion(settings, options)
    source: Input
    if paths := get_paths(items):
        source = _FileInput(paths, settings, options, exclusion)
    else:
        source = _ColumnInput(_wrap_items(items, options), settings, options, exclusion)
    log_skipped_rows(source.parsed.skipped_count, source.parsed.skipped_cause)
    return source


def read_previous(source: Input, settings: JobSettings, options: Options) -> ParsedInput | None:
    """Read the `previous` option, if it is set."""
    previous = options.get("previous")
    if isinstance(previous, str | os.PathLike):
        return source.parsed.read_previous(settings, previous, options)
    if previous is None:
        return None
    # An earlier result has been hashed already.
    kind = options.get("hash") or settings.kind
    return _parse_keys("previous", previous, kind, options | {"hash": None})


def read_exclusion(settings: JobSettings, options: Options) -> Exclusion | None:
    """Read the `exclude` option, if it is set."""
    if (exclude := options.get("exclude")) is None:
        return None
    if paths := get_paths(exclude):
        return Exclusion.from_files(settings, paths, _convert_file_options(options))
    # Networks can be excluded from a list of addresses.
    is_plain_key = len(get_key_columns(options)) < 2 and options.get("hash") is None
    kind = "cidr" if settings.kind == "ip" and is_plain_key else settings.kind
    return _parse_keys("exclude", exclude, kind, options).to_exclusion(settings)


def _parse_keys(name: str, items: object, kind: str, options: Options) -> ParsedInput:
    """Parse a column, or a table with the key columns of the main list. No row may be invalid."""
    table = _wrap_items(items, options)
    is_table = table.get_column_names() is not None
    if not is_table and len(get_key_columns(options)) > 1:
        raise InputError(f"{name} must be a table or a file, since the key is compound")
    keywords = {key: options.get(key) for key in ("subdomains", "region", "hash")}
    keywords["any_kinds"] = [any_kind for any_kind, _ in get_match_keys(options)]
    settings = JobSettings({**keywords, "operation": "union", "kind": kind, "result": "me"})
    key_options: Options = {
        "column": options.get("column") if is_table else None,
        "match_any": options.get("match_any"),
    }
    try:
        return _ColumnInput(table, settings, key_options, None, is_main_list=False).parsed
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _wrap_items(items: object, options: Options) -> Container:
    return wrap_container(items, is_table=bool(get_key_columns(options)))


def _convert_file_options(options: Options) -> dict[str, object]:
    """Return `options` with its columns and conditions as the text of the command's flags."""
    group_by, conditions = options.get("group_by"), options.get("where") or []
    if isinstance(conditions, Mapping):
        conditions = [
            f"{column}={value}"
            for column, values in conditions.items()
            for value in ([values] if isinstance(values, str | int) else values)
        ]
    return {
        **options,
        "column": [str(column) for column in get_key_columns(options)],
        "value_column": [str(column) for column in get_value_columns(options)],
        "group_by": None if group_by is None else str(group_by),
        "where": [conditions] if isinstance(conditions, str) else conditions,
    }


def reject_options(options: Mapping[str, object], names: Collection[str], reason: str) -> None:
    """Raise InputError if one of the options `names` is set."""
    for name in sorted(names):
        if options.get(name) is not None:
            raise InputError(f"{name} {reason}")


def select_key_columns(column_names: Sequence[Hashable], options: ColumnOptions) -> list[Hashable]:
    """Return a table's key columns, after checking that it has each column in `options` once."""
    group_by = cast("Options", options).get("group_by")
    others = [*get_value_columns(options), *([] if group_by is None else [group_by])]
    keys = get_key_columns(options) or [name for name in column_names if name not in others]
    if not keys or (not get_key_columns(options) and len(keys) > 1):
        raise InputError(f"pass column= to select which of {column_names} contains the items")
    for name in [*keys, *others]:
        if column_names.count(name) != 1:
            raise InputError(f"the table needs exactly one column {name!r}, and has {column_names}")
    return keys


class _FileInput(Input):
    def __init__(
        self,
        paths: Sequence[Path],
        settings: JobSettings,
        options: Options,
        exclusion: Exclusion | None,
    ) -> None:
        reject_options(options, ["values"], "does not apply to files: pass value_column")
        if options.get("skip_nulls"):
            raise InputError("skip_nulls does not apply to files: pass skip_invalid")
        self.parsed = ParsedInput.from_files(
            settings, paths, _convert_file_options(options), exclusion
        )

    @override
    def convert_items(self, items: ResultItems) -> object:
        columns = [array.to_list() for array in items.to_arrays()]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

    @override
    def convert_rows(self, rows: RowSelection, ids: Array[str] | None = None) -> object:
        cells, header = rows.read_cells(), self.parsed.header
        if header is None:
            return cells
        return [None if row is None else dict(zip(header, row, strict=False)) for row in cells]


class _ColumnInput(Input):
    def __init__(
        self,
        table: Container,
        settings: JobSettings,
        options: Options,
        exclusion: Exclusion | None,
        *,
        is_main_list: bool = True,
    ) -> None:
        reject_options(options, FileOptions.__optional_keys__, "applies only to files")
        if options.get("with_counts") and isinstance(table, SetColumn):
            # The counts are matched to the items by position, which a set does not have.
            table = SequenceColumn(table.export_entries(settings.kind))
        # Rows are looked up after the call, when the caller may have changed its container.
        self._table = table = table.take_snapshot() if settings.needs_rows else table
        column_names = table.get_column_names()
        values = [] if (given := options.get("values")) is None else [wrap_container(given)]
        if column_names is None:
            table_options = ["column", "value_column", "group_by", "match_any"]
            reject_options(options, table_options, "applies only to tables and files")
            self._key_names: list[Hashable] = [None]
            keys = [table]
        else:
            self._key_names = select_key_columns(column_names, options)
            keys = [table.get_column(name) for name in self._key_names]
            if value_names := get_value_columns(options):
                reject_options(options, ["values"], "cannot be passed with value_column")
                values = [table.get_column(name) for name in value_names]
        groups = [] if (name := options.get("group_by")) is None else [table.get_column(name)]
        check_alignment([*keys, *values, *groups])
        kinds = [kind for kind, _ in get_match_keys(options)] or [settings.kind] * len(keys)
        self._is_hashed = options.get("hash") is not None

        columns = TableColumns(
            [
                _native.Column(key.export_entries(kind))
                for key, kind in zip(keys, kinds, strict=True)
            ],
            [_native.Column(column.export_entries("text")) for column in values],
            _native.Column(groups[0].export_entries("text")) if groups else None,
            [],
            options.get("skip_nulls", False),
            options.get("skip_invalid", False) if is_main_list else None,
        )
        self.parsed = ParsedInput.from_columns(settings, columns, exclusion)
        has_other_columns = len(column_names or ()) > len(keys)
        if settings.operation == "id" and has_other_columns and self.parsed.has_duplicates:
            columns.compared_columns.extend(map(_export_for_comparison, table.list_columns()))
            self.parsed = ParsedInput.from_columns(settings, columns, exclusion)

    @override
    def convert_items(self, items: ResultItems) -> object:
        if self._is_hashed:
            return self.convert_column(items.to_arrays()[0])
        columns = {
            name: self._table.build_key_column(array, name)
            for name, array in zip(self._key_names, items.to_arrays(), strict=True)
        }
        return self._table.build_table(columns) if len(columns) > 1 else columns.popitem()[1]

    @override
    def convert_rows(self, rows: RowSelection, ids: Array[str] | None = None) -> object:
        if ids is None:
            return self._table.take_rows(rows.find_indices())
        return self._table.align_rows(rows.find_indices(), ids)

    @override
    def convert_column(self, array: Array) -> object:
        return self._table.build_column(array)

    @override
    def convert_table(self, arrays: dict[str, Array]) -> object:
        columns = {name: self.convert_column(array) for name, array in arrays.items()}
        return self._table.build_table(dict(columns.items()))


def _export_for_comparison(column: Container) -> _native.Column:
    try:
        return _native.Column(column.export_entries("text"))
    except TypeError:
        # Cells of other types, such as lists, are treated as all different.
        return _native.Column(range(len(column)))
