"""Tells from its first lines how a CSV file was saved. Where that is not plain, it refuses."""

import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .row_file import Selection

HEAD_LINES, HEAD_CHARACTERS = 64, 2**19  # that are looked at, or at least a few lines
LONGEST_LINE = 2**22
DELIMITERS = ";\t,| "  # of two that fit equally well, the earlier is meant
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"]
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
WHOLE = re.compile(r"[-+]?\d+")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
INDEX_NAMES = ("", "Unnamed: 0")  # as pandas and R head their index

Cells = list[str]


class Dialect(NamedTuple):
    delimiter: str
    decimal_point: str
    skipped: int  # lines before the rows
    columns: dict[str, str]  # whether each holds "text", "whole" numbers or a "fraction"
    named: bool  # by the file, and not by their numbers
    index_columns: tuple[str, ...]  # columns that only name the rows


def dialect_of(path: Path, selection: Selection) -> Dialect | None:
    """None for a file with no rows."""
    delimiter, lines = _split(_head(path))
    if not lines:
        return None
    rows = list(lines.values())
    width = _usual_width(rows)
    start = next((i for i, cells in enumerate(rows) if not _is_title(cells, width)), None)
    if start is None:
        raise ValueError(f"its first {len(rows)} lines hold no numbers")
    first, body = rows[start], [cells for cells in rows[start + 1 :] if len(cells) == width]
    has_header = (
        _is_header(first, body, selection) if selection.header is None else selection.header
    )
    if has_header and start + 1 == len(rows):
        return None
    names = [str(j) for j in range(width)]
    if has_header:  # R writes no name above its index, and NumPy writes a comment
        names = [""] * (width - len(first)) + [first[0].removeprefix("#").strip(), *first[1:]]
        if len(names) != width or names[1:2] == [""]:
            raise ValueError(f"its header has {len(first)} names, but its rows have {width} values")
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise ValueError(f"its header has the name {repeated[0]!r} more than once")
    else:
        body.insert(0, first)
        # With no header below it, what looked like a title may be a row that has no values.
        while start and _may_be_a_row(rows[start - 1], first):
            start -= 1
    for number, cells in list(lines.items())[start + has_header : -1]:  # the last may be cut off
        if len(cells) != width:
            raise ValueError(f"line {number + 1} has {len(cells)} values, and others have {width}")
    columns = dict(zip(names, zip(*body, strict=True), strict=True))
    index = tuple(name for name in names[:2] if name in INDEX_NAMES)
    kinds = {name: "text" if name in index else _kind(cells) for name, cells in columns.items()}
    numbers = [cell for name in names if kinds[name] != "text" for cell in columns[name]]
    named = has_header and not _counts([name for name in names if name not in index])
    skipped = list(lines)[start + has_header]
    return Dialect(delimiter, _decimal_point(numbers, delimiter), skipped, kinds, named, index)


def _head(path: Path) -> list[str]:
    lines, size = list[str](), 0
    with path.open(encoding="utf-8-sig") as file:
        for line in iter(lambda: file.readline(LONGEST_LINE), ""):
            if len(line) == LONGEST_LINE:
                raise ValueError(f"line {len(lines) + 1} has over {LONGEST_LINE:,} characters")
            lines.append(line)
            size += len(line)
            filled = len(lines) - lines.count("\n") if line != "\n" else 0
            if filled >= HEAD_LINES or (filled > 8 and size > HEAD_CHARACTERS):
                break
    return lines


def _cells(lines: list[str], delimiter: str) -> dict[int, Cells]:
    """The records that are not blank, by the number of their first line."""
    reader, found, number = csv.reader(lines, delimiter=delimiter), {}, 0
    for cells in reader:
        if cells:
            found[number] = [cell.strip() for cell in cells]
        number = reader.line_num
    return found


def _split(lines: list[str]) -> tuple[str, dict[int, Cells]]:
    """By the delimiter that gives lines of one width, with the most numbers."""
    present = [d for d in DELIMITERS if any(d in line for line in lines[-8:])] or [","]
    splits = {}
    for delimiter in present:
        try:
            splits[delimiter] = _cells(lines, delimiter)
        except csv.Error:  # with the wrong delimiter, a whole line is one overlong field
            if delimiter == present[-1] and not splits:
                raise

    def fitness(delimiter: str) -> tuple[bool, int]:
        rows = list(splits[delimiter].values())
        width = _usual_width(rows) if rows else 0
        fitting = [cells for cells in rows if len(cells) == width]
        numbers = sum(map(_is_number, (c for cells in islice(reversed(fitting), 4) for c in cells)))
        return width > 1 and 2 * len(fitting) > len(rows), numbers

    best = max(splits, key=fitness)
    return best, splits[best]


def _usual_width(rows: list[Cells]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def _is_title(cells: Cells, width: int) -> bool:
    """A comment, or so little text that is no header, and no value of a row."""
    filled = list(filter(None, cells))
    if cells[0].startswith("#") and len(cells) != width:
        return True
    if any(_is_number(cell) or cell in MISSING for cell in filled):
        return False
    return len(filled) < max(width - 1, 1)


def _may_be_a_row(cells: Cells, row: Cells) -> bool:
    pairs = zip(cells, row, strict=False)
    return len(cells) == len(row) and not any(cell and _is_number(value) for cell, value in pairs)


def _kind(cells: tuple[str, ...]) -> str:
    """A stray word is an error later. To take its column for text would drop a feature."""
    filled = [cell for cell in cells if cell not in MISSING]
    numbers = list(filter(_is_number, filled))
    if 2 * len(numbers) < len(filled):
        return "text"
    return "whole" if len(set(numbers)) > 1 and all(map(WHOLE.fullmatch, numbers)) else "fraction"


def _counts(cells: Cells) -> bool:
    """Whether these are the names that pandas gives to columns that have none."""
    return cells == [str(j) for j in range(len(cells))]


def _looks_like_an_axis(cells: Cells) -> bool:
    """As times or wavelengths above curves would."""
    if len(cells) < 2 or not all(map(_is_number, cells)):
        return False
    steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    even = len(steps) > 1 and np.allclose(steps, steps[0], atol=0)
    return len(cells) >= 8 or even or all(map(WHOLE.fullmatch, cells))


@np.errstate(all="ignore")
def _is_header(first: Cells, body: list[Cells], selection: Selection) -> bool:
    if not body:
        return not any(map(_is_number, first))
    if len(first) == len(body[0]) - 1 and not any(map(_is_number, first)):
        return True
    if len(first) != len(body[0]):
        return False
    kinds = list(map(_kind, zip(*body, strict=True)))
    numeric = [j for j, kind in enumerate(kinds) if kind != "text"]
    above = [first[j] for j in numeric]
    words = [cell for cell in above if not (_is_number(cell) or cell in MISSING)]
    if not numeric or (words and not any(map(_is_number, above))):
        return True
    # An index column has no name, or one of its own, before the columns' numbers.
    counted = [cell for cell in above if _is_number(cell)]
    fractions = all(not WHOLE.fullmatch(cell) for cell in body[0][-len(counted) :][:4])
    if _counts(counted) and ((len(counted) > 3 and fractions) or (words and len(counted) > 1)):
        return True
    if _counts(first[1:]) and first[0] in INDEX_NAMES and all(cells[0] for cells in body):
        return True
    places = [j for j in numeric if _is_number(first[j])]
    others = (_looks_like_an_axis([cells[j] for j in places]) for cells in body)
    if words or _counts(counted or [""]) or (_looks_like_an_axis(counted) and not any(others)):
        shown = ", ".join(first[:6]) + ", ..." * (len(first) > 6)
        raise ValueError(
            f"it begins with {shown}, which may be a header or a row; "
            f"say which with {selection.option('header')}"
        )
    return False


def _decimal_point(numbers: Cells, delimiter: str) -> str:
    commas = [cell for cell in numbers if "," in cell]
    if commas and all(map(THOUSANDS.fullmatch, commas)):
        raise ValueError(f"the comma in {commas[0]} may mark thousands or decimals")
    return "," if commas else "."
