"""Adapters for the containers in which the caller passes items and receives results.

A library's adapter is imported only when the caller has passed one of that library's objects.
"""

from collections.abc import Iterable, Mapping

from veilset._containers.base import Container
from veilset._containers.builtin import MappingTable, SequenceColumn, SetColumn

_LIBRARIES = ("numpy", "pandas", "polars", "pyarrow")


def wrap_container(source: object, *, is_table: bool = False) -> Container:
    """Return the adapter for a column or a table. A mapping is accepted only if `is_table`."""
    modules = (ancestor.__module__.partition(".")[0] for ancestor in type(source).__mro__)
    library = next((module for module in modules if module in _LIBRARIES), None)
    if library == "numpy":
        from veilset._containers.numpy import wrap_numpy

        return wrap_numpy(source)
    if library == "pandas":
        from veilset._containers.pandas import wrap_pandas

        return wrap_pandas(source)
    if library == "polars":
        from veilset._containers.polars import wrap_polars

        return wrap_polars(source)
    if hasattr(source, "__arrow_c_array__") or hasattr(source, "__arrow_c_stream__"):
        from veilset._containers.arrow import wrap_arrow

        return wrap_arrow(source)
    if isinstance(source, Mapping):
        if not is_table:
            raise TypeError("a mapping is a table of columns: pass column=, or its keys()")
        return MappingTable(source, wrap_container)
    if isinstance(source, set | frozenset):
        return SetColumn(list(source))
    if isinstance(source, Iterable) and not isinstance(
        source, str | bytes | bytearray | memoryview
    ):
        return SequenceColumn(source if isinstance(source, list | tuple) else list(source))
    raise TypeError(f"a column must be an iterable of entries, not {type(source).__name__}")
