"""The results of the operations."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol

from veilset._native import Array, ResultItems, RowSelection
from veilset._report import Report, parse_report

if TYPE_CHECKING:
    from veilset._native import RunOutput

type CallerContainer = Any
"""A column or table in the library of the caller's input, which is known only at run time."""

SHARE_COLUMNS = ("member", "length", "item", "value")


class OutputConverter(Protocol):
    """Converts the parts of a result to the container types of the caller's input."""

    @property
    def skipped_count(self) -> int: ...
    def convert_items(self, items: ResultItems) -> object: ...
    def convert_rows(self, rows: RowSelection, ids: Array[str] | None = None) -> object: ...
    def convert_column(self, array: Array) -> object: ...
    def convert_table(self, arrays: dict[str, Array]) -> object: ...


class Result:
    """One side's result. With result="peer", the attributes that hold the output are None."""

    report: Report
    """The record of the run, with what it disclosed to the peer."""
    skipped: int
    """How many of this side's rows were left out as empty, null or invalid."""
    warnings: list[str]
    """Facts to check before using the result, such as very wide networks. They are also logged."""

    def __init__(self, converter: OutputConverter, output: RunOutput) -> None:
        self._converter, self._output = converter, output
        self.report = parse_report(output["report"])
        self.skipped = converter.skipped_count
        self.warnings = output["warnings"]

    def __repr__(self) -> str:
        # Items are private, and must not reach a log by accident.
        keys = ("protocol", "result", "items", "peer_items")
        fields = ", ".join(f"{key}={value!r}" for key, value in self.report.items() if key in keys)
        return f"<veilset.{type(self).__name__}: {fields}>"

    def _convert_items(self, name: Literal["items", "added", "removed", "left_out"]) -> object:
        items = self._output.get(name)
        return None if items is None else self._converter.convert_items(items)


class Union(Result):
    """The result of `union`."""

    @cached_property
    def items(self) -> CallerContainer:
        """The items of any list: canonical, sorted, and in the caller's container type."""
        return self._convert_items("items")

    @cached_property
    def added(self) -> CallerContainer:
        """The items that this side's list lacks or, if `previous` is given, that it lacks."""
        return self._convert_items("added")

    @cached_property
    def removed(self) -> CallerContainer:
        """With `previous`, its items that the union lacks."""
        return self._convert_items("removed")

    @cached_property
    def counts(self) -> CallerContainer:
        """With `with_counts`, how many members have each of `items`."""
        counts = self._output.get("counts")
        return None if counts is None else self._converter.convert_column(counts)

    @cached_property
    def left_out(self) -> CallerContainer:
        """The peer's networks that `widest` left out."""
        return self._convert_items("left_out")


class Intersection(Result):
    """The result of `intersect`."""

    @cached_property
    def items(self) -> CallerContainer:
        """The items of all lists: canonical, sorted, and in the caller's container type."""
        return self._convert_items("items")

    @cached_property
    def rows(self) -> CallerContainer:
        """The caller's own rows or entries that contain one of `items` or match, unchanged."""
        rows = self._output.get("rows")
        return None if rows is None else self._converter.convert_rows(rows)

    @cached_property
    def aligned_rows(self) -> CallerContainer:
        """The caller's first row for each of `items`, so that the two sides' rows line up."""
        rows = self._output.get("aligned_rows")
        return None if rows is None else self._converter.convert_rows(rows)


class Count(Result):
    """The result of `count`."""

    @property
    def count(self) -> int | None:
        """How many items are in both lists."""
        return self._output.get("count")


@dataclass(frozen=True)
class GroupTotals:
    """The totals of one group of a sum."""

    count: int
    """How many of the group's distinct rows match."""
    sums: list[int | Decimal]
    """The sum of each value column over them."""


class Sum(Count):
    """The result of `sum`."""

    @property
    def sum(self) -> int | Decimal | None:
        """The sum of one side's only value column over the items of both lists."""
        return self._output.get("sum")

    @property
    def sums(self) -> list[int | Decimal] | None:
        """The sum of each value column. With `decimals` on either side, each is a `Decimal`."""
        return self._output.get("sums")

    @cached_property
    def groups(self) -> dict[str, GroupTotals] | None:
        """With `group_by`, in place of the other totals: those of each released group, by label."""
        groups = self._output.get("groups")
        return (
            None
            if groups is None
            else {label: GroupTotals(count, sums) for label, count, sums in groups}
        )


class Shares(Result):
    """The result of `shares`."""

    @cached_property
    def table(self) -> CallerContainer:
        """This side's XOR shares, in the columns member, length, item and value."""
        arrays = zip(SHARE_COLUMNS, self._output["shares"], strict=True)
        return self._converter.convert_table(dict(arrays))


class Ids(Result):
    """The result of `id`."""

    @cached_property
    def ids(self) -> CallerContainer:
        """An identifier for each item of the union, in hexadecimal: the same list on both sides."""
        return self._converter.convert_column(self._output["ids"])

    @cached_property
    def rows(self) -> CallerContainer:
        """For each of `ids`, the caller's own row or entry, or nulls if only the peer has it."""
        return self._converter.convert_rows(self._output["rows"], self._output["ids"])
