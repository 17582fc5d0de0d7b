"""How a command's facts are shown."""

import math
from typing import Any

TABLES = ("clusters", "most_novel", "most_ambiguous")
MOST_LINES = 64


def for_json(value: Any) -> Any:
    """JSON has no infinity or NaN, so they are written as null."""
    if isinstance(value, dict):
        return {name: for_json(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(for_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def printable(text: str) -> str:
    """On one line, and without the control codes that a name inside a file could hold."""
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in text)


def _text(name: str, value: Any) -> str:
    if name.endswith("_share"):
        return f"{value:.2%}"
    return printable(format(value, {int: ",", float: ".6g"}.get(type(value), "")))


def _show_table(name: str, lines: list[dict[str, Any]]) -> None:
    shown = lines[:MOST_LINES] if name == "clusters" else lines
    columns = [[printable(key), *(_text(key, line[key]) for line in shown)] for key in lines[0]]
    widths = [max(map(len, column)) for column in columns]
    print(
        f"\n{name}"
        + f" ({len(shown)} of {len(lines):,}; --json has all)" * (len(shown) < len(lines))
    )
    for cells in zip(*columns, strict=True):
        print("  ".join(map(str.rjust, cells, widths)))


def show(facts: dict[str, Any]) -> None:
    notes = {name: value for name, value in facts.get("notes", {}).items() if name not in facts}
    for name, value in (facts | notes).items():
        if value is not None and not isinstance(value, dict | list):
            print(f"{printable(name):<17} {_text(name, value)}")
    for name in TABLES:
        if isinstance(facts.get(name), list) and facts[name]:
            _show_table(name, facts[name])
