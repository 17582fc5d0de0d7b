"""Estimates, not timings: llvm-mca's cycles for the screens' inner loops. It needs llvm-19."""

import re
import subprocess
from pathlib import Path

from ..timing import cells, header, times_faster

ON_ARM = Path(__file__).parents[2] / "tests" / "on_arm.sh"
# Code that is loaded from the cache has no assembly, so this compiles anew.
ASSEMBLY = """
import os, sys, tempfile
os.environ["NUMBA_CACHE_DIR"] = (folder := tempfile.TemporaryDirectory()).name
import pytest, support
from centroidal._backends.numba.kernels.flat import search_all
support.force_method(pytest.MonkeyPatch(), sys.argv[1])
support.check_labels(*support.blobs(100, 64, 40, dtype="f4"))
print(*search_all._dispatchers[-1].inspect_asm().values())
"""
SCREENS = {"float32": ("fmla", 4), "int8": ("sdot", 16)}  # the instruction, and its products
CPUS = ["neoverse-n1", "neoverse-n2", "neoverse-v1", "neoverse-v2"]


def inner_loop(screen):
    """The loop of one block that has the most of the screen's instruction."""
    command = [ON_ARM, "-c", ASSEMBLY, screen]
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    loops = re.findall(r"(?m)^(\.LBB\w+):\n((?:\t.*\n)*?\t(?:b\.\w+|cbn?z).*\1\n)", text)
    return max(
        (f"{label}:\n{body}" for label, body in loops),
        key=lambda loop: loop.count(SCREENS[screen][0]),
    )


def products_a_cycle(screen, loop, cpu):
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={cpu}", "-iterations=1000"]
    report = subprocess.run(command, input=loop, check=True, capture_output=True, text=True).stdout
    instruction, products = SCREENS[screen]
    return 1000 * loop.count(instruction) * products / int(re.search(r"Cycles: +(\d+)", report)[1])


def table():
    loops = {screen: inner_loop(screen) for screen in SCREENS}
    yield header("estimated products a cycle", *SCREENS, "ratio")
    for cpu in CPUS:
        plain, coarse = (products_a_cycle(screen, loop, cpu) for screen, loop in loops.items())
        yield cells(cpu, f"{plain:.1f}", f"{coarse:.1f}", times_faster(coarse / plain))
