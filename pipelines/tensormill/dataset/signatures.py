"""Signatures, from which a schema is inferred in a way that does not depend on what was built before.

An item's signature is short JSON text for the narrowest types that hold its own rows. The dataset's schema is
`fold` of all signatures in item order. So it widens when an item needs that, and narrows again when that item goes.

A type is one of these, and `join` gives the narrowest type that holds two others:

    None          no type yet, as for None or for what an empty list holds       null
    a frozenset   the scalar types that were seen, and marks for extreme values  "float64|int64"
    ListOf        a list, or one axis of an array                                [ITEM, SIZE]
    Record        a dict, or a whole row                                         {"name": TYPE}

Joining only ever adds to a type, and a conflict stays a conflict whatever is added. That is why an item loses
against the final signature exactly if it lost against the items before it.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensormill.dataset.schema import Field, struct_dtype

BIG, HUGE, FAR = "big", "huge", "far"
"""Marks for an integer beyond 2**53, one beyond int64, and a time that int64 nanoseconds cannot reach."""

VARIES, UNEVEN = "*", "list"
"""Sizes of a `ListOf`: an axis whose length varies from row to row, and lists that do not form an array."""

_MARKS = {
    HUGE: " with an integer beyond int64",
    BIG: " with an integer beyond 2**53",
    FAR: " with a time outside the years 1678 to 2261",
}
_NUMBERS = ("bool", "int", "uint", "float", "complex")


class ListOf(NamedTuple):
    item: "Type"
    size: int | str


class Record(NamedTuple):
    fields: "tuple[tuple[str, Type], ...]"


Type: TypeAlias = frozenset[str] | ListOf | Record | None


class Conflict(ValueError):
    """Two types cannot share a column."""


@dataclass(frozen=True)
class Folded:
    """The schema that holds all items but those that lose to earlier ones, and those items' merged signature."""

    schema: dict[str, Field]
    signature: str

    def misfit(self, signature: str) -> str | None:
        """Why an item of this signature fails, or None if it does not."""
        try:
            merge(parse(self.signature), parse(signature))
        except Conflict as conflict:
            return str(conflict)
        return None


def fold(signatures: Iterable[str]) -> Folded:
    """Merge signatures in item order. Repeats change nothing, so each need only be given where it first occurs."""
    merged = Record(())
    for signature in dict.fromkeys(signatures):
        try:
            merged = merge(merged, parse(signature))
        except Conflict:
            continue
    return Folded(schema_of(merged), text_of(merged))


def merge(merged: Record, row: Record) -> Record:
    """Add an item's types to those of the items before it, or raise a `Conflict` that says why the item loses."""
    fields = dict(merged.fields)
    for name, own in row.fields:
        before = fields.setdefault(name, None)
        if own is not None and own != before:
            try:
                field_of(joined := join(before, own))
            except Conflict:
                raise Conflict(
                    f'"{name}" is {described(own)}, which does not fit the schema\'s {described(before)}'
                ) from None
            fields[name] = joined
    return Record(tuple(fields.items()))


def join(first: Type, second: Type) -> Type:
    """Only `field_of` says whether the joined scalar types can share a column."""
    if first is None or second is None or first == second:
        return second if first is None else first
    if isinstance(first, frozenset) and isinstance(second, frozenset):
        return first | second
    if isinstance(first, ListOf) and isinstance(second, ListOf):
        sizes = (first.size, second.size)
        size = first.size if first.size == second.size else UNEVEN if UNEVEN in sizes else VARIES
        return ListOf(join(first.item, second.item), size)
    if isinstance(first, Record) and isinstance(second, Record):
        fields = dict(first.fields)
        for name, own in second.fields:
            fields[name] = join(fields.get(name), own)
        return Record(tuple(fields.items()))
    raise Conflict(f"both {described(first)} and {described(second)}")


def array_of(values: Type, tail: Iterable[int | str]) -> ListOf:
    """The type of an array. Its first axis always varies, since one item cannot show that it does not."""
    for size in reversed(list(tail)):
        values = ListOf(values, size)
    return ListOf(values, VARIES)


def schema_of(row: Record) -> dict[str, Field]:
    return {name: field_of(one) for name, one in row.fields}


@lru_cache(maxsize=4096)
def field_of(kind: Type) -> Field:
    """How values of a type are stored. What has no type yet is text, or float64 inside an array."""
    if not isinstance(kind, ListOf) or kind.size == UNEVEN:
        return Field(_column_dtype(kind))
    shape: list[int | None] = []
    while isinstance(kind, ListOf):
        shape.append(kind.size if isinstance(kind.size, int) else None)
        kind = kind.item
    assert not isinstance(kind, Record), "lists of dicts are uneven"
    return Field("float64" if kind is None else _scalar_dtype(kind, in_array=True), tuple(shape))


def described(kind: Type) -> str:
    text = json.dumps(_plain(kind))
    try:
        name = str(field_of(kind))
    except Conflict:
        name = text
    return name + next((words for mark, words in _MARKS.items() if mark in _marks(kind)), "")


def text_of(row: Record) -> str:
    return json.dumps(_plain(row), separators=(",", ":")) if row.fields else ""


@lru_cache(maxsize=256)
def parse(signature: str) -> Record:
    return Record(tuple((name, _typed(one)) for name, one in json.loads(signature or "{}").items()))


def _column_dtype(kind: Type) -> str:
    if isinstance(kind, ListOf):
        return f"list<{_column_dtype(kind.item)}>"
    if isinstance(kind, Record):
        return struct_dtype({name: _column_dtype(one) for name, one in kind.fields})
    return "string" if kind is None else _scalar_dtype(kind, in_array=False)


def _scalar_dtype(seen: frozenset[str], *, in_array: bool) -> str:
    names = sorted(seen.difference(_MARKS))
    numbers = [np.dtype(name) for name in names if name.startswith(_NUMBERS)]
    if not in_array and any(one.kind == "c" or one.itemsize > 8 for one in numbers):
        raise Conflict(f"{' and '.join(names)}, which only an array can hold")
    if len(names) == 1:
        return names[0]
    if len(numbers) == len(names) and (in_array or "bool" not in names):
        whole = reduce(np.promote_types, (one for one in numbers if one.kind in "biu"), np.dtype(bool))
        if fractional := [one for one in numbers if one.kind in "fc"]:
            if BIG not in seen:
                return reduce(np.promote_types, [*fractional, whole]).name
        elif whole.kind != "f":
            return whole.name
        elif HUGE not in seen:  # numpy promotes uint64 and a signed integer to float64.
            return "int64"
    elif all(name.startswith("timestamp") for name in names) and len({"UTC" in name for name in names}) == 1:
        finest = max(names, key=lambda name: "mun".index(name[len("timestamp[")]))
        if FAR not in seen or "[ns" not in finest:
            return finest
    raise Conflict("both " + " and ".join(names) + next((words for mark, words in _MARKS.items() if mark in seen), ""))


def _marks(kind: Type) -> frozenset[str]:
    if isinstance(kind, ListOf):
        return _marks(kind.item)
    if isinstance(kind, Record):
        return frozenset().union(*(_marks(one) for _, one in kind.fields))
    return kind or frozenset()


def _plain(kind: Type) -> Any:
    if isinstance(kind, ListOf):
        return [_plain(kind.item), kind.size]
    if isinstance(kind, Record):
        return {name: _plain(one) for name, one in kind.fields}
    return None if kind is None else "|".join(sorted(kind))


def _typed(plain: Any) -> Type:
    if isinstance(plain, list):
        return ListOf(_typed(plain[0]), plain[1])
    if isinstance(plain, dict):
        return Record(tuple((name, _typed(one)) for name, one in plain.items()))
    return None if plain is None else frozenset(plain.split("|"))
