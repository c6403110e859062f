"""Adapters for iterables, sets and mappings of columns."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Self, override

from veilset._containers.base import Container
from veilset._errors import InputError
from veilset._native import Array


class SequenceColumn(Container):
    """The entries of any iterable."""

    def __init__(self, entries: Sequence[object]) -> None:
        self._entries = entries

    @override
    def __len__(self) -> int:
        return len(self._entries)

    @override
    def export_entries(self, kind: str) -> Sequence[object]:
        return self._entries

    @override
    def take_snapshot(self) -> Self:
        return type(self)(tuple(self._entries))

    @override
    def take_rows(self, indices: Array[int | None]) -> object:
        return [None if index is None else self._entries[index] for index in indices.to_list()]


class SetColumn(SequenceColumn):
    """The entries of a set, whose items are returned as a set."""

    is_ordered = False

    @override
    def build_key_column(self, array: Array, name: Hashable) -> object:
        return set(array.to_list())


class MappingTable(Container):
    """A mapping of names to columns of any library."""

    def __init__(
        self, source: Mapping[Hashable, object], wrap_column: Callable[[object], Container]
    ) -> None:
        self._source, self._wrap_column = dict(source), wrap_column
        # A column may be an iterator, which can be read only once.
        self._columns: dict[Hashable, Container] = {}

    @override
    def __len__(self) -> int:
        return max((len(self.get_column(name)) for name in self._source), default=0)

    @override
    def get_column_names(self) -> list[Hashable]:
        return list(self._source)

    @override
    def get_column(self, name: Hashable) -> Container:
        if name not in self._columns:
            self._columns[name] = self._wrap_column(self._source[name])
        return self._columns[name]

    @override
    def take_snapshot(self) -> Self:
        self._columns = {name: self.get_column(name).take_snapshot() for name in self._source}
        check_alignment(list(self._columns.values()))
        return self

    @override
    def build_key_column(self, array: Array, name: Hashable) -> object:
        return self.build_column(array)

    @override
    def take_rows(self, indices: Array[int | None]) -> object:
        return {name: self.get_column(name).take_rows(indices) for name in self._source}

    @override
    def align_rows(self, indices: Array[int | None], ids: Array[str]) -> object:
        return {name: self.get_column(name).align_rows(indices, ids) for name in self._source}


def check_alignment(columns: Sequence[Container]) -> None:
    """Raise InputError unless the entries of `columns` can be matched by index."""
    if len(columns) > 1 and not all(column.is_ordered for column in columns):
        raise InputError("columns and values are matched by position, which a set does not have")
    if len(row_counts := {len(column) for column in columns}) > 1:
        raise InputError(f"one column has {min(row_counts)} rows and another {max(row_counts)}")
