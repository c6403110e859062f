"""Adapters for pandas, which work with or without PyArrow."""

from collections.abc import Hashable
from importlib.util import find_spec
from typing import Self, cast, override

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from veilset._containers.base import Container
from veilset._native import Array

# From version 3, pandas copies on write.
_NEEDS_DEEP_COPY = int(pd.__version__.partition(".")[0]) < 3
_HAS_PYARROW = find_spec("pyarrow") is not None
if _HAS_PYARROW:
    import pyarrow as pa

    from veilset._containers.arrow import import_array, take_entries


def wrap_pandas(source: object) -> Container:
    """Return the adapter for a DataFrame, a Series, an Index or an extension array."""
    if isinstance(source, pd.DataFrame):
        return PandasTable(source)
    if isinstance(source, pd.Series | pd.Index | ExtensionArray):
        return PandasColumn(pd.Series(source))
    raise TypeError(f"expected a pandas Series or DataFrame, not {type(source).__name__}")


def _build_series(array: Array) -> pd.Series:
    if _HAS_PYARROW:
        return import_array(array).to_pandas()
    return pd.Series(array.to_list(), dtype=array.integer_type)


def _take_arrow_entries(column: pd.Series | pd.Index, indices: Array[int | None]) -> ExtensionArray:
    return pd.arrays.ArrowExtensionArray(take_entries(pa.array(column.array), indices))


def _take_rows(
    frame: pd.DataFrame, indices: Array[int | None], ids: Array[str] | None
) -> pd.DataFrame:
    """Return the rows at `indices`, under their own labels or else under `ids`."""
    row_indices = [-1 if index is None else index for index in indices.to_list()]
    if ids is not None:
        labels = pd.Index(_build_series(ids), name="id")
    elif isinstance(frame.index.dtype, pd.ArrowDtype):
        labels = pd.Index(_take_arrow_entries(frame.index, indices), name=frame.index.name)
    else:
        labels = frame.index.take(row_indices)
    rows, arrow_columns = frame.reset_index(drop=True), {}
    for column_index, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, pd.ArrowDtype):
            # pandas would call PyArrow's `take`, which some types lack.
            arrow_columns[column_index] = _take_arrow_entries(column, indices)
            rows.isetitem(column_index, 0)
        elif ids is not None and column.dtype.kind in "iub":
            # Missing rows would turn integers into floats, and round the large ones.
            rows.isetitem(column_index, column.convert_dtypes().array)
    rows = rows.reindex(row_indices).set_axis(labels)
    for column_index, entries in arrow_columns.items():
        rows.isetitem(column_index, entries)
    return rows


class _PandasContainer(Container):
    @override
    def build_column(self, array: Array) -> object:
        return _build_series(array)

    @override
    def build_table(self, columns: dict[Hashable, object]) -> object:
        return pd.DataFrame(columns)


class PandasColumn(_PandasContainer):
    """A Series."""

    def __init__(self, series: pd.Series) -> None:
        self._series = series

    @override
    def __len__(self) -> int:
        return len(self._series)

    @override
    def export_entries(self, kind: str) -> object:
        dtype = self._series.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            dtype = dtype.categories.dtype
        # Objects may have mixed types, which Arrow would convert or reject.
        is_opaque = dtype == np.dtype(object) or isinstance(dtype, pd.SparseDtype)
        if _HAS_PYARROW and not is_opaque:
            return self._series
        # A NumPy scalar keeps its precision, which decides whether a float is exact.
        return list(self._series.array) if dtype.kind == "f" else self._series.tolist()

    @override
    def take_snapshot(self) -> Self:
        return type(self)(self._series.copy(deep=_NEEDS_DEEP_COPY))

    @override
    def build_key_column(self, array: Array, name: Hashable) -> object:
        if isinstance(self._series.dtype, pd.ArrowDtype):
            entries = pd.arrays.ArrowExtensionArray(import_array(array))
            return pd.Series(entries, name=self._series.name)
        return pd.Series(_build_series(array), name=self._series.name)

    @override
    def take_rows(self, indices: Array[int | None]) -> object:
        return self._take_entries(indices, None)

    @override
    def align_rows(self, indices: Array[int | None], ids: Array[str]) -> object:
        return self._take_entries(indices, ids)

    def _take_entries(self, indices: Array[int | None], ids: Array[str] | None) -> pd.Series:
        rows = _take_rows(self._series.to_frame(), indices, ids)
        column = rows.iloc[:, 0]
        column.name = self._series.name
        return column


class PandasTable(_PandasContainer):
    """A DataFrame."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    @override
    def __len__(self) -> int:
        return len(self._frame)

    @override
    def get_column_names(self) -> list[Hashable]:
        return list(self._frame.columns)

    @override
    def get_column(self, name: Hashable) -> Container:
        return PandasColumn(self._frame[cast("str", name)])

    @override
    def list_columns(self) -> list[Container]:
        return [PandasColumn(column) for _, column in self._frame.items()]

    @override
    def take_snapshot(self) -> Self:
        return type(self)(self._frame.copy(deep=_NEEDS_DEEP_COPY))

    @override
    def take_rows(self, indices: Array[int | None]) -> object:
        return _take_rows(self._frame, indices, None)

    @override
    def align_rows(self, indices: Array[int | None], ids: Array[str]) -> object:
        return _take_rows(self._frame, indices, ids)
