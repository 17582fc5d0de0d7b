"""How a command's facts are shown."""

import math
from typing import Any


def for_json(value: Any) -> Any:
    """JSON has no infinity, so it is written as null."""
    if isinstance(value, dict):
        return {name: for_json(item) for name, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def printable(text: str) -> str:
    """On one line, and without the control codes that a name inside a file could hold."""
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in text)


def show(facts: dict[str, Any]) -> None:
    for name, value in {
        **facts,
        **{k: v for k, v in facts.get("notes", {}).items() if k not in facts},
    }.items():
        if value is not None and not isinstance(value, dict | list):
            style = ".2%" if name == "ood_share" else {int: ",", float: ".6g"}.get(type(value), "")
            print(printable(f"{name:<17} {value:{style}}"))
