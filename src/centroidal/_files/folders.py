"""Finds the files of rows under the paths that were given."""

import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .formats import READERS, suffix_of
from .ownership import contents


class Found(NamedTuple):
    files: list[Path]
    not_rows: list[Path]  # in folders
    repeats: list[Path]  # other ways to a file or folder that was found already


def _natural(path: Path) -> tuple[list[Any], str]:
    """Sorts shard2 before shard10."""
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


def find_files(paths: Sequence[Path]) -> Found:
    """Paths in the order given, and a folder's files by name. No link brings a file in twice."""
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist")
    found, seen = Found([], [], []), dict[Path, Path]()
    placed: list[tuple[tuple[int, ...], Path]] = []  # each file, after its place in the order
    waiting = deque[tuple[tuple[int, ...], Path]]()

    def enqueue(place: tuple[int, ...], entries: Sequence[Path]) -> None:
        """Links wait until the end, so that a file goes by its own name where it has one."""
        for number, path in reversed(list(enumerate(entries))):
            (waiting.append if path.is_symlink() else waiting.appendleft)(((*place, number), path))

    enqueue((), paths)
    while waiting:
        place, path = waiting.popleft()
        given, is_folder = len(place) == 1, path.is_dir() and not suffix_of(path)
        if path.resolve() in seen and not (
            given and not is_folder and seen[path.resolve()] == path
        ):
            found.repeats.append(path)
            continue
        seen[path.resolve()] = path
        if is_folder:
            entries = (entry for entry in path.iterdir() if not entry.name.startswith((".", "_")))
            enqueue(place, sorted(entries, key=_natural))
        elif given or (suffix_of(path) in READERS and contents(path) not in ("a model", "labels")):
            placed.append((place, path))
        else:
            found.not_rows.append(path)
    found.files.extend(path for _, path in sorted(placed))
    reached = {place[0] for place, _ in placed}
    for number, path in enumerate(paths):
        if number not in reached and not any(r.is_relative_to(path) for r in found.repeats):
            raise ValueError(f"{path} holds no file in a known format: {', '.join(READERS)}")
    return found
