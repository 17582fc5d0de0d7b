"""Tells from its first lines how a CSV file was saved. Where that is not plain, it refuses."""

import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from .csv_cells import INDEX_NAMES, MISSING, Cells, is_header, is_number, kind_of
from .row_file import Selection

HEAD_LINES, HEAD_CHARACTERS = 64, 2**19  # that are looked at, or at least a few lines
LONGEST_LINE = 2**22
DELIMITERS = ";\t,| "  # of two that fit equally well, the earlier is meant
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
BYTE_ORDER_MARK = "\ufeff"


class Dialect(NamedTuple):
    delimiter: str
    decimal_point: str
    offset: int  # of the first row, in bytes
    columns: dict[str, str]  # the kind of each
    named: bool  # by a header
    index_columns: tuple[str, ...]  # that only name the rows, or have neither name nor values


def dialect_of(path: Path, selection: Selection) -> Dialect | None:
    """None for a file with no rows."""
    head = _head(path)
    delimiter, records = _split([line.removeprefix(BYTE_ORDER_MARK) for line in head])
    if not (rows := list(records.values())):
        return None
    width = _usual_width(rows)
    start, header = _first_row(rows, width, selection)
    if start == len(rows):
        return None
    for number, cells in list(records.items())[start:-1]:  # the last may be cut off
        if len(cells) != width:
            raise ValueError(f"line {number + 1} has {len(cells)} values, and others have {width}")
    columns = list(zip(*(cells for cells in rows[start:] if len(cells) == width), strict=True))
    if not columns:
        raise ValueError(f"its header has {width} names, but its rows do not have as many values")
    names, index = _names(header, columns) if header else (list(map(str, range(width))), ())
    kinds = ["text" if n in index else kind_of(c) for n, c in zip(names, columns, strict=True)]
    for j in range(2, width - 2):  # in the midst of features, zeros are no labels or ids
        kinds[j] = "fraction" if set(columns[j]) == {"0"} else kinds[j]
    numbers = [cell for kind, c in zip(kinds, columns, strict=True) if kind != "text" for cell in c]
    offset = len("".join(head[: list(records)[start]]).encode())
    named = dict(zip(names, kinds, strict=True))
    return Dialect(delimiter, _decimal_point(numbers), offset, named, bool(header), index)


def _head(path: Path) -> list[str]:
    lines, size, filled = list[str](), 0, 0
    with path.open(encoding="utf-8", newline="") as file:
        for line in iter(lambda: file.readline(LONGEST_LINE), ""):
            if len(line) == LONGEST_LINE:
                raise ValueError(f"line {len(lines) + 1} has over {LONGEST_LINE:,} characters")
            lines.append(line)
            size, filled = size + len(line), filled + bool(line.strip())
            if filled >= HEAD_LINES or (filled > 8 and size > HEAD_CHARACTERS):
                break
    return lines


def _records(lines: list[str], delimiter: str) -> dict[int, Cells]:
    """Those that are not blank, by the number of their first line."""
    reader, found, number = csv.reader(lines, delimiter=delimiter), dict[int, Cells](), 0
    for cells in reader:
        if cells:  # NumPy's "# " before a header is a cell of its own between spaces
            own = cells[1:] if delimiter == " " and cells[0] == "#" and cells[1:] else cells
            found[number] = [cell.strip() for cell in own]
        number = reader.line_num
    return found


def _split(lines: list[str]) -> tuple[str, dict[int, Cells]]:
    """By the delimiter that gives lines of one width, with the most numbers."""
    present = [d for d in DELIMITERS if any(d in line for line in lines[len(lines) // 2 :])] or [
        ","
    ]
    splits = {}
    for delimiter in present:
        try:
            splits[delimiter] = _records(lines, delimiter)
        except csv.Error:  # with the wrong delimiter, a whole line is one overlong field
            if delimiter == present[-1] and not splits:
                raise

    def fitness(delimiter: str) -> tuple[bool, int]:
        rows = list(splits[delimiter].values())
        width = _usual_width(rows) if rows else 0
        fitting = [cells for cells in rows if len(cells) == width]
        numbers = sum(map(is_number, (c for cells in islice(reversed(fitting), 4) for c in cells)))
        return width > 1 and 2 * len(fitting) > len(rows), numbers

    best = max(splits, key=fitness)
    return best, splits[best]


def _usual_width(rows: list[Cells]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _first_row(rows: list[Cells], width: int, selection: Selection) -> tuple[int, Cells | None]:
    """Its place, after any title and header; and that header."""
    filled = max(sum(map(bool, cells)) for cells in rows if len(cells) == width)
    start = next((i for i, cells in enumerate(rows) if not _is_title(cells, width, filled)), None)
    if start is None:
        raise ValueError(f"its first {len(rows)} lines hold no numbers")
    first, body = rows[start], [cells for cells in rows[start + 1 :] if len(cells) == width]
    has_header = is_header(first, body) if selection.header is None else selection.header
    if has_header is None:
        shown = ", ".join(first[:6]) + ", ..." * (len(first) > 6)
        raise ValueError(
            f"it begins with {shown}, which may be a header or a row; "
            f"say which with {selection.option('header')}"
        )
    if has_header:
        return start + 1, first
    # With no header below it, what looked like a title may be a row that has no values.
    while start and len(above := rows[start - 1]) == len(first):
        if any(cell and is_number(value) for cell, value in zip(above, first, strict=True)):
            break
        start -= 1
    return start, None


def _is_title(cells: Cells, width: int, usually_filled: int) -> bool:
    """A comment, or so little text that it is no header, and no value of a row."""
    filled = list(filter(None, cells))
    if cells[0].startswith("#") and len(cells) != width:
        return True
    if any(is_number(cell) or cell in MISSING for cell in filled):
        return False
    return len(filled) < max(usually_filled - 1, 1)


def _names(header: Cells, columns: list[tuple[str, ...]]) -> tuple[list[str], tuple[str, ...]]:
    """Of all columns, and of those that are no part of the table's values."""
    names = [header[0].removeprefix("#").strip(), *header[1:]]
    while len(names) < len(columns) and not any(columns[len(names)]):
        names.append("")  # each row ends in a delimiter
    if len(names) == len(columns) - 1 and kind_of(columns[0]) in ("whole", "text"):
        names.insert(0, "")  # R writes no name above its index
    if len(names) != len(columns):
        raise ValueError(f"its header has {len(header)} names, but its rows {len(columns)} values")
    spare = [j for j, name in enumerate(names) if not name and not any(columns[j])]
    # An index may have two levels, but an unnamed column of fractions after it is a feature.
    levels = names[: 2 if names[1:] and kind_of(columns[1]) != "fraction" else 1]
    spare += [j for j, name in enumerate(levels) if name in INDEX_NAMES]
    names = [name or (j > 0) * f"Unnamed: {j}" for j, name in enumerate(names)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"its header has the name {repeated[0]!r} more than once")
    return names, tuple(names[j] for j in spare)


def _decimal_point(numbers: Cells) -> str:
    commas = [cell for cell in numbers if "," in cell]
    if commas and all(map(THOUSANDS.fullmatch, commas)):
        raise ValueError(f"the comma in {commas[0]} may mark thousands or decimals")
    return "," if commas else "."
