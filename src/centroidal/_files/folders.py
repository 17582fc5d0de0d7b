"""Finds the files of rows under the paths that were given."""

import json
import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .formats import READERS, TEXT_SUFFIXES, suffix_of
from .ownership import contents

SHARDS = "_data_files"


class Found(NamedTuple):
    files: list[Path]
    not_rows: list[Path]  # in folders
    repeats: list[Path]  # other ways to a file or folder that was found already


def _natural(path: Path) -> tuple[list[Any], str]:
    """Sorts shard2 before shard10."""
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


def _entries(folder: Path) -> list[Path]:
    """A saved Hugging Face dataset lists its shards, beside which it may keep other rows."""
    if (folder / "dataset_info.json").exists() and (state := folder / "state.json").exists():
        try:
            return [folder / shard["filename"] for shard in json.loads(state.read_bytes())[SHARDS]]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{state} does not list a dataset's files: {error!r}") from None
    return sorted((e for e in folder.iterdir() if not e.name.startswith((".", "_"))), key=_natural)


def find_files(paths: Sequence[Path], besides: Path | None = None) -> Found:
    """Paths in the order given, and a folder's files by name. No link brings a file in twice."""
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist")
    found, seen, left_out = Found([], [], []), dict[Path, Path](), besides and besides.resolve()
    placed: list[tuple[tuple[int, ...], Path]] = []  # each file, after its place in the order
    waiting = deque[tuple[tuple[int, ...], Path, Path]]()  # and each path's real one

    def enqueue(place: tuple[int, ...], entries: Sequence[Path], folder: Path | None) -> None:
        """Links wait until the end, so that a file goes by its own name where it has one."""
        for number, path in reversed(list(enumerate(entries))):
            link = path.is_symlink()
            real = folder / path.name if folder and not link else path.resolve()
            (waiting.append if link else waiting.appendleft)(((*place, number), path, real))

    enqueue((), paths, None)
    while waiting:
        place, path, real = waiting.popleft()
        given, is_folder = len(place) == 1, path.is_dir() and not suffix_of(path)
        if real in seen and not (given and not is_folder and seen[real] == path):
            found.repeats.append(path)
            continue
        seen[real] = path
        if is_folder:
            enqueue(place, _entries(path), real)
        elif real == left_out and not given:
            continue
        elif given or (suffix_of(path) in READERS and contents(path) not in ("a model", "labels")):
            placed.append((place, path))
        else:
            found.not_rows.append(path)
    # Beside files of other formats, a CSV file is their metadata.
    text = {
        path for place, path in placed if len(place) > 1 and path.suffix.lower() in TEXT_SUFFIXES
    }
    mixed = {place[0] for place, path in placed if path not in text}
    for place, path in sorted(placed):
        (found.not_rows if path in text and place[0] in mixed else found.files).append(path)
    reached = {place[0] for place, _ in placed}
    for number, path in enumerate(paths):
        if number not in reached and not any(r.is_relative_to(path) for r in found.repeats):
            raise ValueError(f"{path} holds no file in a known format: {', '.join(READERS)}")
    return found
