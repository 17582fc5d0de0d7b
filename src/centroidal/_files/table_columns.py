"""Decides which columns of a table are the rows. Where that is not plain, it refuses."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .._backends.protocol import Array
from .._rows.adapters.pyarrow import is_number, is_vector
from .._rows.columns import is_key
from .row_file import Selection, Table, listing

HEAD_ROWS = 1024  # that are looked at, to tell what a column holds


def feature_columns(path: Path, table: Table, selection: Selection) -> list[str]:
    """One list column, or several numeric ones."""
    schema = table.schema
    index = [*table.index_columns, *(schema.pandas_metadata or {}).get("index_columns", [])]
    types = {f.name: f.type for f in schema if f.name not in (*selection.id_columns, *index)}
    lists = [name for name, kind in types.items() if is_vector(kind)]
    numbers = [name for name, kind in types.items() if is_number(kind)]
    if selection.key is not None:
        names = [selection.key] if selection.key in schema.names else selection.key.split(",")
        if len(names) == 1 and names[0] in lists:
            return names
        if set(names) <= set(numbers):
            return list(selection.columns) if set(names) == set(selection.columns) else names
        problem = f"has no list column or numeric columns {selection.key!r}"
    elif selection.columns and set(selection.columns) <= set(numbers):
        return list(selection.columns)
    elif selection.columns and not lists:
        problem = f"lacks the columns {listing(c for c in selection.columns if c not in numbers)}"
    elif not (problem := _doubt(table, types, lists, numbers, selection.option("id"))):
        return lists or numbers
    if not (lists or numbers):
        raise ValueError(f"{path} {problem}; it has: {listing(schema.names)}")
    raise ValueError(
        f"{path} {problem}; choose one column or several, as A,B, with {selection.option('key')} "
        f"from: {listing(lists + numbers)}"
    )


@np.errstate(invalid="ignore")
def _doubt(
    table: Table, types: dict[str, Any], lists: list[str], numbers: list[str], option: str
) -> str:
    """Why the only list column, or else all numeric columns, may not be the rows."""
    if len(lists) > 1:
        return "has several list columns"
    if lists and _is_fraction(types[lists[0]].value_type):
        return ""
    fractions = [name for name in numbers if _is_fraction(types[name])]
    others = [name for name in types if name not in (*lists, *fractions)]
    head = next(table.batches(HEAD_ROWS, others)) if others else {}
    for name in others:
        if name not in numbers and _may_hold_numbers(head[name]):
            return f"may hold rows in the column {name!r}, but {types[name]} is not read as numbers"
    if lists:
        quantised = types[lists[0]].value_type.bit_width <= 8
        return (
            ""
            if quantised or not fractions
            else f"has floats beside the integer lists {lists[0]!r}"
        )
    if not numbers:
        return "has no list or numeric column"
    if fractions and (whole := [name for name in numbers if name in others]):
        return f"mixes floats with integers, such as {whole[0]!r}, that may be ids (see {option})"
    named = [name for name in fractions if is_key(name, np.zeros(1))]
    if named:
        head = next(table.batches(HEAD_ROWS, named))
    for name in named if fractions else numbers:
        values = np.asarray(head[name].drop_null())
        if name in others and values.dtype.kind == "f" and not (values % 1 > 0).any():
            values = values.clip(-(2**62), 2**62).astype(np.int64)  # CSV's are parsed as floats
        if is_key(name, values) or (not table.named and _counts_rows(values)):
            return f"has the column {name!r}, which looks like an id (see {option})"
    return ""


def _counts_rows(values: Array) -> bool:
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _is_fraction(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale > 0))


def _nests_numbers(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    inner = (kind.field(i).type for i in range(kind.num_fields))
    return is_number(kind) or any(map(_nests_numbers, inner))


def _may_hold_numbers(column: Any) -> bool:
    """Structs, lists of lists, bytes, text that spells numbers, or nothing but nulls."""
    if pa.types.is_null(column.type) or _nests_numbers(column.type):
        return True
    first = next(iter(column.drop_null()[:1].to_pylist()), None)
    text = first[0] if isinstance(first, list) and first else first
    if not isinstance(text, str):
        return isinstance(text, bytes)
    words = [word for word in re.split(r"[\s,;()\[\]{}]+|array|tensor", text[:200]) if word][:4]
    spelt = all(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", word) for word in words)
    return spelt and (len(words) > 1 or "." in text)
