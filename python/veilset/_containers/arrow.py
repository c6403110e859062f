"""Adapters for PyArrow, and for other producers of the Arrow PyCapsule interface."""

from collections.abc import Callable, Hashable
from typing import cast, override

import pyarrow as pa

from veilset._containers.base import Container
from veilset._native import Array

type _Array = pa.Array[pa.Scalar[pa.DataType]]
type _ChunkedArray = pa.ChunkedArray[pa.Scalar[pa.DataType]]

_LARGE_TYPES: dict[pa.DataType, pa.DataType] = {
    pa.string(): pa.large_string(),
    pa.binary(): pa.large_binary(),
}
_MAX_32_BIT_OFFSET = (1 << 31) - 1


def wrap_arrow(source: object) -> Container:
    """Return the adapter for an object with `__arrow_c_array__` or `__arrow_c_stream__`."""
    if isinstance(source, pa.Table | pa.RecordBatch):
        return ArrowTable(source)
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return ArrowColumn(source)
    column: _Array | _ChunkedArray
    if hasattr(source, "__arrow_c_array__"):
        column = import_array(source)
    else:
        column = pa.chunked_array(cast("_ChunkedArray", source))
    if pa.types.is_struct(column.type):
        return ArrowTable(pa.Table.from_struct_array(cast("pa.StructArray", column)))
    return ArrowColumn(column)


def import_array(array: object) -> _Array:
    """Convert an object with `__arrow_c_array__` to PyArrow, without a copy."""
    # PyArrow's stubs have no overload for such an object without a `type`.
    return cast("Callable[[object], _Array]", pa.array)(array)


def import_indices(indices: Array[int | None]) -> pa.Int64Array:
    """Like `import_array`, for the argument of `take`."""
    return cast("pa.Int64Array", import_array(indices))


def take_entries(
    column: _Array | _ChunkedArray, indices: Array[int | None]
) -> _Array | _ChunkedArray:
    """Return the entries at `indices`, with a null for each null index."""
    try:
        return column.take(import_indices(indices))
    except pa.ArrowNotImplementedError:
        # PyArrow has no kernel for views and run-end encoding, or for types that contain them.
        return _match_chunking(import_array(indices.take_from(column)), column)


def _match_chunking(array: _Array, original: _Array | _ChunkedArray) -> _Array | _ChunkedArray:
    return pa.chunked_array([array]) if isinstance(original, pa.ChunkedArray) else array


class _ArrowContainer(Container):
    @override
    def build_column(self, array: Array) -> object:
        return import_array(array)

    @override
    def build_table(self, columns: dict[Hashable, object]) -> object:
        return pa.table(cast("dict[str, _Array]", columns))


class ArrowColumn(_ArrowContainer):
    """An array or a chunked array."""

    def __init__(self, column: _Array | _ChunkedArray) -> None:
        self._column = column

    @override
    def __len__(self) -> int:
        return len(self._column)

    @override
    def export_entries(self, kind: str) -> object:
        return self._column

    @override
    def build_key_column(self, array: Array, name: Hashable) -> object:
        column, key_type = import_array(array), self._column.type
        if _LARGE_TYPES.get(key_type) == column.type and column.nbytes <= _MAX_32_BIT_OFFSET:
            column = column.cast(key_type)
        return _match_chunking(column, self._column)

    @override
    def take_rows(self, indices: Array[int | None]) -> object:
        return take_entries(self._column, indices)


class ArrowTable(_ArrowContainer):
    """A table or a record batch."""

    def __init__(self, table: pa.Table | pa.RecordBatch) -> None:
        self._table = table

    @override
    def __len__(self) -> int:
        return self._table.num_rows

    @override
    def get_column_names(self) -> list[Hashable]:
        return list(self._table.column_names)

    @override
    def get_column(self, name: Hashable) -> Container:
        return ArrowColumn(self._table.column(str(name)))

    @override
    def list_columns(self) -> list[Container]:
        return [ArrowColumn(column) for column in self._table.columns]

    @override
    def take_rows(self, indices: Array[int | None]) -> object:
        columns = [take_entries(column, indices) for column in self._table.columns]
        schema = self._table.schema
        if isinstance(self._table, pa.Table):
            return pa.Table.from_arrays(columns, schema=schema)
        return pa.RecordBatch.from_arrays(cast("list[_Array]", columns), schema=schema)

    @override
    def align_rows(self, indices: Array[int | None], ids: Array[str]) -> object:
        # A null in a field that is declared non-nullable fails when the table is written.
        fields = [field.with_nullable(True) for field in self._table.schema]
        schema = pa.schema(fields, metadata=self._table.schema.metadata)
        return ArrowTable(self._table.cast(schema)).take_rows(indices)
