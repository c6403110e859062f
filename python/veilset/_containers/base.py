"""The interface of every container adapter."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Self

from veilset._native import Array


class Container(ABC):
    """A column or a table of the caller's, which converts results to its own library's types."""

    is_ordered = True
    """Whether the order of the entries is the caller's, so that other columns can align with it."""

    @abstractmethod
    def __len__(self) -> int:
        """Return the row count."""

    def get_column_names(self) -> list[Hashable] | None:
        """Return the names of a table's columns, or None for a column."""
        return None

    def get_column(self, name: Hashable) -> Container:
        """Return the column `name` of a table."""
        raise KeyError(name)

    def list_columns(self) -> list[Container]:
        """Return all columns of a table."""
        return [self.get_column(name) for name in self.get_column_names() or ()]

    def export_entries(self, kind: str) -> object:
        """Return a column's entries as an Arrow array or stream, or else as an iterable."""
        raise TypeError("expected a column, not a table")

    def take_snapshot(self) -> Self:
        """Return a container whose rows are unaffected by the caller's later changes."""
        return self

    def build_column(self, array: Array) -> object:
        """Convert `array` to a column of this library."""
        return array.to_list()

    def build_key_column(self, array: Array, name: Hashable) -> object:
        """Like `build_column`, keeping the name and type of the key column `name` if possible.

        `name` is None if this container is itself the key column.
        """
        if self.get_column_names() is None:
            return self.build_column(array)
        return self.get_column(name).build_key_column(array, None)

    def build_table(self, columns: dict[Hashable, object]) -> object:
        """Combine the results of `build_column` into a table of this library."""
        return columns

    @abstractmethod
    def take_rows(self, indices: Array[int | None]) -> object:
        """Return the rows at `indices`."""

    def align_rows(self, indices: Array[int | None], ids: Array[str]) -> object:
        """Return a row for each of `ids`: the row at its index, or nulls if the index is null."""
        return self.take_rows(indices)
