"""Adapters for Polars."""

from collections.abc import Hashable
from typing import Self, cast, override

import polars as pl

from veilset._containers.base import Container
from veilset._native import Array


def wrap_polars(source: object) -> Container:
    """Return the adapter for a Series, a DataFrame or a LazyFrame."""
    match source:
        case pl.Series():
            return PolarsColumn(source)
        case pl.DataFrame():
            return PolarsTable(source)
        case pl.LazyFrame():
            return PolarsTable(source.collect())
    raise TypeError(f"expected a Polars Series or DataFrame, not {type(source).__name__}")


class _PolarsContainer(Container):
    @override
    def build_column(self, array: Array) -> pl.Series:
        return pl.Series(array)

    @override
    def build_table(self, columns: dict[Hashable, object]) -> object:
        return pl.DataFrame(cast("dict[str, pl.Series]", columns))


class PolarsColumn(_PolarsContainer):
    """A Series."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series

    @override
    def __len__(self) -> int:
        return len(self._series)

    @override
    def export_entries(self, kind: str) -> object:
        # Arrow would receive the addresses of objects, and has no 128-bit integers.
        is_opaque = self._series.dtype in (pl.Object, pl.Int128, pl.UInt128)
        return self._series.to_list() if is_opaque else self._series

    @override
    def take_snapshot(self) -> Self:
        return type(self)(self._series.clone())

    @override
    def build_key_column(self, array: Array, name: Hashable) -> object:
        return self.build_column(array).alias(self._series.name)

    @override
    def take_rows(self, indices: Array[int | None]) -> object:
        return self._series.gather(self.build_column(indices))


class PolarsTable(_PolarsContainer):
    """A DataFrame."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    @override
    def __len__(self) -> int:
        return len(self._frame)

    @override
    def get_column_names(self) -> list[Hashable]:
        return list(self._frame.columns)

    @override
    def get_column(self, name: Hashable) -> Container:
        return PolarsColumn(self._frame.get_column(str(name)))

    @override
    def take_snapshot(self) -> Self:
        return type(self)(self._frame.clone())

    @override
    def take_rows(self, indices: Array[int | None]) -> object:
        return self._frame.select(pl.all().gather(self.build_column(indices)))
