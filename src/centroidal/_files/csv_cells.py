"""What the cells of a CSV file hold, and whether its first row is a header."""

import re
from collections.abc import Sequence

import numpy as np

from .._backends.protocol import Array

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None"]
FLAGS = ("True", "False", "TRUE", "FALSE", "true", "false")
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
WHOLE = re.compile(r"[-+]?\d+")
PLACEHOLDER = re.compile(r"\W+|#[A-Z/0]+[!?]")  # such as "?", or a spreadsheet's "#DIV/0!"
UNITS = "%$€£ "
INDEX_NAMES = ("", "Unnamed: 0")  # as pandas and R head their index

Cells = Sequence[str]


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell in FLAGS


def _are_whole(cells: Cells) -> bool:
    return all(map(WHOLE.fullmatch, cells))


def kind_of(column: Cells) -> str:
    """One of text, flag, whole and fraction.

    A stray word or unit is an error later. To take its column for text would drop a feature.
    """
    filled = [cell for cell in column if cell not in MISSING and not PLACEHOLDER.fullmatch(cell)]
    if filled and all(cell in FLAGS for cell in filled):
        return "flag"
    numbers = [cell for cell in filled if is_number(cell.strip(UNITS))]
    whole, words = _are_whole(numbers), set(filled) - set(numbers)
    if 2 * len(numbers) < len(filled) and (whole or len(words) > 2):
        return "text"
    return "whole" if numbers and whole else "fraction"


def _counts(cells: Cells) -> bool:
    """Whether these are the names that pandas gives to columns that have none."""
    return list(cells) == [str(j) for j in range(len(cells))]


def _floats(cells: Cells) -> Array:
    return np.array([float(c.replace(",", ".")) if is_number(c) else np.nan for c in cells])


def _may_be_names(first: Cells, body: Sequence[Cells]) -> bool:
    """Whether numbers stand out from those below, as columns' numbers or wavelengths would."""
    if len(set(first)) < 2:
        return False
    if _counts(first) or (_are_whole(first) and not any(map(_are_whole, body))):
        return True
    rows = np.array(list(map(_floats, [first, *body])))
    steps = np.diff(rows)
    ordered = np.asarray((steps > 0).all(axis=1) | (steps < 0).all(axis=1))
    even = np.isclose(steps, steps[:, :1], atol=0).all(axis=1) & (len(first) > 2)
    whole = np.array(list(map(_are_whole, [first, *body])))
    axes = np.asarray(ordered & (even | whole | (len(first) >= 8)))
    low, high = np.fmin.reduce(rows[1:]), np.fmax.reduce(rows[1:])
    far = len(body) >= 8 and (np.abs(rows[0] - (low + high) / 2) > high - low).all()
    return bool((axes[0] and not axes[1:].any()) or (ordered[0] and far))


@np.errstate(all="ignore")
def is_header(first: Cells, body: Sequence[Cells]) -> bool | None:
    """None if it may be either."""
    if not body or len(first) != len(body[0]):
        return not any(map(is_number, first)) or (len(first) > 2 and _counts(first))
    numeric = [j for j, column in enumerate(zip(*body, strict=True)) if kind_of(column) != "text"]
    words = [j for j in numeric if not (_is_value(first[j]) or first[j] in MISSING)]
    places = [j for j in numeric if is_number(first[j])]
    if not numeric or (words and not places):
        return True
    numbers, below = [first[j] for j in places], [[cells[j] for j in places] for cells in body]
    # An index column has no name, or one of its own, before the columns' numbers.
    indexed = bool(words) or (first[0] in INDEX_NAMES and all(cells[0] for cells in body))
    fractions = len(numbers) > 3 and not any(map(WHOLE.fullmatch, below[0][:4]))
    if len(numbers) > 1 and _counts(numbers) and (indexed or fractions):
        return True
    return None if words or _may_be_names(numbers, below) else False
