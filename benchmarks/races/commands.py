import tempfile
from pathlib import Path

import numpy as np

from .. import commands, jobs
from ..cases import check
from ..timing import cells, duration, header, race, times_faster


def table():
    yield header("command: ratio (our time)", *(f"n={n:,}" for n in jobs.COUNTS))
    with tempfile.TemporaryDirectory() as folder:
        for command in commands.COMMANDS:
            yield cells(command.split()[0], *(cell(Path(folder), command, n) for n in jobs.COUNTS))


def cell(folder, command, count):
    if not (calls := commands.build(folder, command, count)):
        return ""
    ours, theirs = race(dict(zip(("ours", "script"), calls, strict=True))).values()
    if command.startswith("label"):
        check(np.load(folder / "labels.npy"), *jobs.arrays(count), commands.THRESHOLD)
    return f"{times_faster(theirs / ours)} ({duration(ours)})"
