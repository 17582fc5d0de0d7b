import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import centroidal

from ..cases import Case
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


def write(path, block, copies):
    """Writes the block over and over. Returns the library's own way to read it all."""
    import h5py
    import pyarrow as arrow
    from pyarrow import parquet

    shape = (copies * len(block), block.shape[1])
    if path.suffix == ".parquet":
        table = arrow.table({"v": arrow.FixedSizeListArray.from_arrays(block.ravel(), shape[1])})
        with parquet.ParquetWriter(path, table.schema) as writer:
            for _ in range(copies):
                writer.write_table(table)
        return partial(parquet.read_table, path)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            rows = file.create_dataset("rows", shape, block.dtype)
            for copy in range(copies):
                rows[copy * len(block) : (copy + 1) * len(block)] = block
        return lambda: h5py.File(path)["rows"][:]
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": block.dtype.str, "fortran_order": False, "shape": shape}
        )
        for _ in range(copies):
            block.tofile(file)
    return None


def table():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, out = folder / "model.npz", folder / "out.npy"
        yield header(
            "cached file to .npy labels",
            "command",
            "start-up",
            "library's read",
            "labelling in memory",
            "over their sum",
            "heap",
        )
        for case in [Case("soap", 21, 256, 1_190_476), Case("text", 384, 1024, 65_104)]:  # 100 MB
            block, centers = case.arrays("float32")
            labeller = centroidal.Labeller(centers).calibrate(block)
            labeller.save(model)
            for suffix, copies in [(".npy", 40), (".h5", 20), (".parquet", 10)]:
                path = folder / f"rows{suffix}"
                tiny = folder / f"tiny{suffix}"
                rows = np.tile(block, (copies, 1))
                read = write(path, block, copies)
                write(tiny, block[:2000], 1)
                calls = {
                    "our command": partial(run, "label", model, path, "-o", out),
                    "our start": partial(run, "label", model, tiny, "-o", folder / "tiny_out.npy"),
                    "our labelling": partial(labeller.label, rows),
                }
                command, start, labelling = race(calls, 2).values()
                reading = min(burst(read, 0), burst(read, 0)) if read else 0
                assert np.array_equal(np.load(out), labeller.label(rows))
                yield cells(
                    f"{copies / 10:g} GB {suffix}, {case._replace(count=len(rows))}",
                    *map(duration, (command, start)),
                    *(duration(reading) if read else "", duration(labelling)),
                    f"{command / (start + reading + labelling):.2f}",
                    peak_heap("label", model, path, "-o", out),
                )
                path.unlink()

        yield "\n" + header("SOAP by 21, .npy", "heap of `label` to .parquet", "heap of `report`")
        block, centers = Case("soap", 21, 256, 1_190_476).arrays("float32")
        centroidal.Labeller(centers).calibrate(block).save(model)
        for copies in (10, 100):
            write(folder / "rows.npy", block, copies)
            args = (model, folder / "rows.npy", "-o")
            yield cells(
                f"{copies // 10} GB",
                peak_heap("label", *args, folder / "out.parquet"),
                peak_heap("report", *args, folder / "out.png"),
            )
