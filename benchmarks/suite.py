"""The asv suite: `asv run --python=same`."""

import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np

import centroidal

from . import commands, jobs
from .cases import DTYPES, GRID, threshold


class Grid:
    params, param_names, timeout = (GRID, DTYPES), ("case", "dtype"), 600

    def setup(self, case, dtype):
        self.rows, self.centers = case.arrays(dtype)
        os.environ["CENTROIDAL_BACKEND"] = "numba"
        self.lambda_open = threshold(self.rows, self.centers)
        self.time_labels(case, dtype)

    def time_labels(self, case, dtype):
        centroidal.label_rows(self.rows, self.centers, self.lambda_open)

    def time_diagnostics(self, case, dtype):
        centroidal.label_rows(self.rows, self.centers, self.lambda_open, diagnostics=True)


class Memory:
    """Rows are a broadcast view, so the peak grows only by the two bytes of each label."""

    params, param_names = ([1, 10], ["float32", "int64"]), ("millions of rows", "dtype")

    def peakmem_labels(self, millions, dtype):
        rows, centers = jobs.arrays(1000)
        centroidal.label_rows(
            np.broadcast_to(rows.astype(dtype), (1000 * millions, *rows.shape)), centers
        )


class Sweep:
    params = (list(jobs.JOBS), jobs.COUNTS, ["numba", "numpy"])
    param_names, timeout = ("job", "rows", "back end"), 600

    def setup(self, name, count, backend):
        self.stack = contextlib.ExitStack()
        self.stack.enter_context(centroidal.config(backend=backend))
        calls = jobs.build(name, count)
        if calls is None:
            raise NotImplementedError  # asv's way to skip
        self.call = calls[0]
        self.call()

    def teardown(self, *_):
        self.stack.close()

    def time_call(self, *_):
        self.call()


class Commands:
    params, param_names = (list(commands.COMMANDS), jobs.COUNTS), ("command", "rows")

    def setup(self, command, count):
        self.folder = tempfile.TemporaryDirectory()
        calls = commands.build(Path(self.folder.name), command, count)
        if calls is None:
            raise NotImplementedError
        self.call = calls[0]

    def time_command(self, *_):
        self.call()


class FirstCall:
    params, param_names, timeout = ["empty", "warm"], ("compile cache",), 600

    def timeraw_import_and_label(self, cache):
        setup = (
            "import numpy, os, tempfile; rows = numpy.random.default_rng(0).random((100_000, 21))\n"
        )
        if cache == "empty":
            setup += "folder = tempfile.TemporaryDirectory()\n"
            setup += "os.environ['NUMBA_CACHE_DIR'] = folder.name"
        return "import centroidal; centroidal.label_rows(rows, rows[:64])", setup
