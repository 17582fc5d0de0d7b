"""Decides which columns of a Parquet file are the rows. Where that is not plain, it refuses."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .._rows.adapters.pyarrow import is_number, is_vector
from .._rows.columns import is_key
from .row_file import Selection, listing

HEAD_ROWS = 1024  # that are looked at, to tell what a column holds


def feature_columns(path: Path, file: Any, selection: Selection) -> list[str]:
    """One list column, or several numeric ones."""
    schema = file.schema_arrow
    index = [
        n for n in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(n, str)
    ]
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
    elif not (problem := _doubt(file, types, lists, numbers)):
        return lists or numbers
    if not (lists or numbers):
        raise ValueError(f"{path} {problem}; it has: {listing(schema.names)}")
    raise ValueError(
        f"{path} {problem}; choose with --key NAME or --key A,B,... "
        f"from: {listing(lists + numbers)}"
    )


def _doubt(file: Any, types: dict[str, Any], lists: list[str], numbers: list[str]) -> str:
    """Why the only list column, or else all numeric columns, may not be the rows."""
    if len(lists) > 1:
        return "has several list columns"
    if lists and _is_fraction(types[lists[0]].value_type):
        return ""
    fractions = [name for name in numbers if _is_fraction(types[name])]
    others = [name for name in types if name not in (*lists, *fractions)]
    head = next(file.iter_batches(HEAD_ROWS, columns=others)) if others else {}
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
    if 0 < len(fractions) < len(numbers):
        return "mixes integer columns, which may be ids (see --id-column), with floats"
    named = [name for name in fractions if is_key(name, np.zeros(1))]
    if named:
        head = next(file.iter_batches(HEAD_ROWS, columns=named))
    for name in named if fractions else numbers:
        if is_key(name, np.asarray(head[name].drop_null())):
            return f"has the column {name!r}, which looks like an id (see --id-column)"
    return ""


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
