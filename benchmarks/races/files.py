import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import centroidal

from ..cases import Case
from ..formats import FORMATS
from ..timing import burst, cells, duration, header, race

COMMAND = [sys.executable, "-m", "centroidal"]


def run(*args):
    subprocess.run([*COMMAND, *map(str, args)], check=True, stdout=subprocess.DEVNULL)


def peak_heap(*args):
    """Peak anonymous memory of a command, in MB, sampled every 5 ms (Linux)."""
    process, peak = subprocess.Popen([*COMMAND, *map(str, args)], stdout=subprocess.DEVNULL), 0
    while process.returncode is None:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))])
        try:
            assert process.wait(0.005) == 0
        except subprocess.TimeoutExpired:
            continue
    return f"{peak * 1024 / 1e6:.0f} MB"


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def labelling(folder, case, name):
    """The block is written over and over, to the format's size."""
    model, out, (write, read, megabytes) = folder / "model.npz", folder / "out.npy", FORMATS[name]
    block, centers = case.arrays("float32")
    block, copies = block[: len(block) * min(megabytes, 100) // 100], max(megabytes // 100, 1)
    labeller = centroidal.Labeller(centers).calibrate(block)
    labeller.save(model)
    path, tiny, rows = folder / f"all{name}", folder / f"tiny{name}", np.tile(block, (copies, 1))
    write(path, block, copies)
    write(tiny, block[: 20 if path.is_dir() else 2000], 1)
    calls = {
        "our command": partial(run, "label", model, path, "-o", out),
        "our start": partial(run, "label", model, tiny, "-o", folder / "tiny_out.npy"),
        "our labelling": partial(labeller.label, rows),
    }
    command, start, in_memory = race(calls, 2).values()
    reading = min(burst(partial(read, path), 0) for _ in range(2))
    assert np.array_equal(np.load(out), labeller.label(rows))
    heap = peak_heap("label", model, path, "-o", out)
    remove(path), remove(tiny)
    times = map(duration, (command, start, reading, in_memory))
    ratio = f"{command / (start + reading + in_memory):.2f}"
    return cells(f"{name}, {case._replace(count=len(rows))}", *times, ratio, heap)


def table():
    soap, text = Case("soap", 21, 256, 1_190_476), Case("text", 384, 1024, 65_104)  # 100 MB each
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        parts = ("command", "start-up", "library's read", "labelling in memory")
        yield header("cached file to .npy labels", *parts, "over their sum", "heap")
        for name in FORMATS:
            yield from (labelling(folder, case, name) for case in (soap, text))

        yield "\n" + header("`fit`, patches 200,000 by 128, K=100", "time", "one read")
        rows = Case("patches", 128, 100, 200_000).arrays("float32")[0]
        for name in (".npy", ".parquet", " compressed.npz", " gzip.h5"):
            (write, read, _), path = FORMATS[name], folder / f"all{name}"
            write(path, rows, 1)
            fit = partial(run, "fit", path, "--clusters", 100, "-o", folder / "fitted.npz")
            times = race({"ours": fit, "read": partial(read, path)}, 1)
            yield cells(name, *map(duration, times.values()))
            remove(path)

        yield "\n" + header("SOAP by 21", "heap of `label` to .parquet", "of `pick`", "of `report`")
        block, centers = soap.arrays("float32")
        centroidal.Labeller(centers).calibrate(block).save(model := folder / "model.npz")
        for name, copies in [(".npy", 10), (".npy", 100), (".arrow", 100)]:
            FORMATS[name].write(path := folder / f"all{name}", block, copies)
            yield cells(
                f"{copies // 10} GB {name}",
                peak_heap("label", model, path, "-o", folder / "out.parquet"),
                peak_heap("pick", model, path, "-n", 100, "-o", folder / "out.csv"),
                peak_heap("report", model, path, "-o", folder / "out.png"),
            )
            remove(path)
