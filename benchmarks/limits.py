"""What this machine can do at best: multiply-adds in registers, and reads from memory."""

import numpy as np
from numba import njit

from centroidal._backends.numba.cpu import STEP, TILE
from centroidal._backends.numba.simd import as_sums, dot_words, full, item_bytes, load, store
from centroidal._runtime.pool import map_ranges

from .timing import burst

ROUNDS = 2_000_000


@njit(nogil=True)
def _multiply(lines, words):
    sums = as_sums(full(np.float32(0), TILE, STEP), words)
    for turn in range(ROUNDS):
        at = turn & 7
        sums = dot_words(
            sums, load(lines, at * TILE, TILE), words, at * STEP * 4 // item_bytes(words)
        )
    store(lines, 0, sums)


def products_per_second(bits):
    words = np.zeros(32 * STEP, {32: np.float32, 16: np.int16, 8: np.int8}[bits])

    def multiply(start, stop):
        raw = np.zeros(8 * TILE + 16, np.float32)
        _multiply(raw[-raw.ctypes.data % 64 // 4 :], words)

    multiply(0, 0)
    return 8 * ROUNDS * TILE * STEP * (32 // bits) / burst(lambda: map_ranges(multiply, 8, 1), 0.2)


def bytes_per_second():
    values = np.ones(2**27, np.float32)
    seconds = burst(lambda: map_ranges(lambda a, b: values[a:b].max(), len(values), 2**21), 0.2)
    return values.nbytes / seconds


def per_second(limit):
    """`limit` is "memory" or a number of bits."""
    return bytes_per_second() if limit == "memory" else products_per_second(limit)
