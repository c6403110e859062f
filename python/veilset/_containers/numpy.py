"""The adapter for NumPy arrays, masked or not."""

from collections.abc import Hashable
from typing import Self, override

import numpy as np
from numpy.typing import NDArray

from veilset._containers.base import Container
from veilset._native import Array

_DIGEST_BYTES = {"md5": 16, "sha1": 20, "sha256": 32}


def wrap_numpy(source: object) -> Container:
    """Return the adapter for a NumPy array."""
    if not isinstance(source, np.ndarray) or source.ndim == 0:
        raise TypeError(f"a column must be an iterable of entries, not {type(source).__name__}")
    return NumPyColumn(source)


def _convert_to_objects(data: NDArray[np.generic]) -> list[object]:
    match data.dtype.kind:
        case "S":
            return [entry.decode(errors="surrogateescape") for entry in data.tolist()]
        case "M" | "f" if data.dtype != np.float64:
            # `tolist` would widen a float32, and turn a time in nanoseconds into an integer.
            return list(data)
    entries: list[object] = data.tolist()
    return entries


class NumPyColumn(Container):
    """A NumPy array."""

    def __init__(self, array: NDArray[np.generic]) -> None:
        self._array = array

    @override
    def __len__(self) -> int:
        return len(self._array)

    @override
    def export_entries(self, kind: str) -> object:
        # Conversions do not all keep a mask, so it is applied last.
        data, dtype = np.asarray(self._array), self._array.dtype
        if data.ndim != 1:
            raise TypeError(f"a column must have one dimension, not {data.ndim}")
        if dtype.names or dtype.kind == "m":
            raise TypeError(f"an entry cannot have type {dtype}")
        if dtype.kind == "S" and dtype.itemsize == _DIGEST_BYTES.get(kind):
            # NumPy drops a string's trailing zero bytes, which a digest needs.
            data = data.view(f"V{dtype.itemsize}")
        entries = _convert_to_objects(data)
        for index in np.flatnonzero(np.ma.getmask(self._array)):
            entries[index] = None
        return entries

    @override
    def take_snapshot(self) -> Self:
        return type(self)(self._array.copy())

    @override
    def build_column(self, array: Array) -> object:
        # A fixed-width string type would take the width of the peer's longest item.
        return np.array(array.to_list(), dtype=array.integer_type or object)

    @override
    def build_key_column(self, array: Array, name: Hashable) -> object:
        dtype = self._array.dtype
        if dtype.kind in "SV" and array.fixed_width == dtype.itemsize:
            return np.array(array.to_list(), dtype=dtype)
        return self.build_column(array)

    @override
    def take_rows(self, indices: Array[int | None]) -> object:
        return self._array[np.array(indices.to_list(), dtype=np.intp)]

    @override
    def align_rows(self, indices: Array[int | None], ids: Array[str]) -> object:
        own_indices = indices.to_list()
        is_own = np.array([index is not None for index in own_indices], dtype=bool)
        shape = (len(own_indices), *self._array.shape[1:])
        rows = np.ma.array(np.zeros(shape, self._array.dtype), mask=True)
        rows[is_own] = self._array[[index for index in own_indices if index is not None]]
        return rows
