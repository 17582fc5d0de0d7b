"""Every back end and method gives the definition's bits."""

import ctypes
import mmap
import sys

import differential
import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, blobs, check_labels, near_ties, soap

import centroidal
from centroidal import Labeller, label_rows, nearest

FLOATS = [np.float32, np.float64]


def test_cancellation(engine):
    rows, centers = np.float32([[20000]]), np.float32([[20002], [20001]])
    assert_same(label_rows(rows, centers, diagnostics=True), ([1], [-1], [1]))


def test_far_from_the_origin(engine):
    city = np.float32([48.85, 2.35] + 0.02 * np.random.default_rng(0).standard_normal((5000, 2)))
    check_labels(city[256:], city[:256])


def test_ties_go_to_the_lowest_index(engine):
    found = label_rows([[0.0, 0]], [[5.0, 5], [1, 0], [0, 1], [1, 0]], diagnostics=True)
    assert_same(found, ([1], [-1], [0]))


@pytest.mark.parametrize("edge", [4, 8, 32, 256, 1024, 2048])
def test_twins_across_block_edges(engine, edge):
    rows, centers = blobs(40, 5, 2100)
    centers[[edge, edge + 40]] = centers[edge - 1]
    rows = centers[edge] + 1e-3 * rows
    assert (label_rows(rows, centers) == edge - 1).all()
    assert (nearest(rows, centers, 3)[0] == [edge - 1, edge, edge + 40]).all()


def test_on_the_threshold(engine):
    assert_same(label_rows([[1.0, 1]], [[0.0, 0]], 2, diagnostics=True), ([0], [0], [np.inf]))
    rows, centers = blobs(70, 20, 9)
    for s1 in oracle.nearest(rows, centers)[1][:5, 0]:
        for threshold in (np.nextafter(s1, 0), s1, np.nextafter(s1, np.inf)):
            check_labels(rows, centers, threshold)


@pytest.mark.parametrize("threshold", [5e-324, 1e-60, 1e60, 1.7e308])
def test_extreme_thresholds(engine, threshold):
    rows, centers = blobs(70, 20, 9)
    check_labels(np.vstack([rows, centers]), centers, threshold)


def test_batch_size_and_threads_change_nothing(engine):
    rows, centers = blobs(6000, 21, 300, dtype=np.float32)
    expected, labeller = oracle.label(rows, centers, 3.0), Labeller(centers, 3.0)
    for size in (1, 2, 3, 19, 20, 31, 32, 33, 257, 1025, 6000):
        for threads in (1, 2, 7):
            with centroidal.config(threads=threads):
                found = labeller.label(rows[-size:], diagnostics=True)
            assert_same(found, [part[-size:] for part in expected])


def test_every_small_count_and_width(engine):
    rng = np.random.default_rng(0)
    for width in range(1, 71):
        rows, centers = 5 + rng.standard_normal((2, 70, width))
        every = engine == "numba" or width in (1, 17)
        for count in range(1, 71) if every else (width, 71 - width):
            # Rows near zero, far from every centre, are what zero padding would win.
            check_labels(rows[:35] * np.linspace(0, 1, 35)[:, None], centers[:count])


@pytest.mark.parametrize("width", [127, 128, 129, 255, 257, 824, 1000, 8193, 16_384, 65_536])
def test_order_of_additions_on_wide_rows(engine, width):
    check_labels(*blobs(5, width, 3, spread=1))


def test_integer_sums_hold_the_widest_rows(engine):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], 65_536)
    centers = np.outer([0, 1, -1, 0.999, 0, -0.999], np.ones(65_536))
    check_labels(centers[1:4] * 1.0001, centers)
    check_labels(centers[1:4] * signs, centers * signs)


@pytest.mark.parametrize("width", [61, 64, 130])
def test_short_sums_hold_any_run_of_equal_columns(engine, width):
    for run in (1, 2, 3, 8, 33, width):
        step = np.float32(np.arange(width) >= width - run)
        centers = np.outer([0, 1, -1, 0.9, 0, -0.9, 0], step) + np.outer([0] * 6 + [0.01], 1 - step)
        check_labels(centers[1:4] * 0.97, centers)


@pytest.mark.parametrize("k", [1, 2, 3, 8, 16, 64, 65, 1300])
def test_k_nearest(engine, k):
    rows, centers = near_ties(k, 150, 24, 1300, 0, 0, 1e-8, np.float64)
    assert_same(nearest(rows, centers, k), oracle.nearest(rows, centers, k))


@pytest.mark.parametrize(
    ("scale", "dtype"),
    [(s, np.float32) for s in (1e-42, 1e-30, 1e30, 3e37)]
    + [(s, np.float64) for s in (1e-320, 1e-162, 1e-150, 1e-30, 1e30, 1e150)],
)
def test_range(engine, scale, dtype):
    rows, centers = blobs(100, 18, 40)
    check_labels((rows * scale).astype(dtype), (centers * scale).astype(dtype))


@pytest.mark.parametrize("wild", [1e-30, 1e8, 1e17, 1e19, 1e30, 1e150])
def test_one_wild_row_or_centre(engine, wild):
    rows, centers = blobs(100, 18, 40)
    rows[37] *= wild
    check_labels(rows, centers, 4.0)
    centers[[0, 11]] *= wild
    rows[5] = centers[11]
    check_labels(rows, centers, 4.0)
    assert_same(nearest(rows, centers, 40), oracle.nearest(rows, centers, 40))


def test_degenerate_centres_and_rows(engine):
    rows, centers = blobs(200, 50, 1100)
    check_labels(rows, np.repeat(centers[:1], 1100, axis=0))
    check_labels(rows, np.tile(centers[:11], (100, 1)))
    check_labels(np.zeros_like(rows), centers / np.linalg.norm(centers, axis=1, keepdims=True))
    check_labels(rows * np.r_[1e6, np.ones(49)], centers * np.r_[1e6, np.ones(49)])
    heavy = np.random.default_rng(0).standard_cauchy((700, 50))
    check_labels(heavy[:200], heavy[200:])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize(("width", "column"), [(17, 16), (18, 0)])  # packing reads on past 18
def test_invalid_rows(engine, bad, width, column):
    rows, centers = blobs(3000, width, 20)
    expected = [part.copy() for part in oracle.label(rows, centers, 2.0)]
    rows[[1234, 2900], column] = bad
    for part, value in zip(expected, (-1, np.nan, np.nan), strict=True):
        part[[1234, 2900]] = value
    for call in (label_rows, nearest, lambda *args: label_rows(*args, 2.0)):
        with pytest.raises(ValueError, match=r"row 1234 (holds NaN|is out of range)"):
            call(rows, centers)
    assert_same(label_rows(rows, centers, 2.0, diagnostics=True, on_invalid="ood"), expected)
    assert_same([label_rows(rows, centers, 2.0, on_invalid="ood")], expected[:1])


def test_overflow_is_invalid_rather_than_outside(engine):
    with pytest.raises(ValueError, match="row 0 is out of range"):
        label_rows(np.zeros((40, 2)), [[1e200, 0], [0, 1e200], [-1e200, -1e200]], 1.0)
    check_labels(np.zeros((40, 2)), [[1e200, 0], [1, 1]])


def test_real_rows(engine):
    rows = soap().reshape(-1, 21)
    check_labels(rows[::3], rows[1::7], 0.02)


def test_groups_larger_than_one_load_of_slots(engine):
    rows, centers = blobs(100, 16, 4000)
    centers[:3000] = centers[0] + 1e-9 * centers[:3000]
    rows[:50] = centers[0] + 1e-9 * rows[:50]
    check_labels(rows, centers)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("dtype", FLOATS)
def test_nothing_is_read_past_either_end(engine, dtype):
    def guarded(array, at_end):
        page = mmap.PAGESIZE
        size = -(-array.nbytes // page) * page
        memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
        for offset in (0, page + size):
            address = ctypes.c_void_p(memory.ctypes.data + offset)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
        start = page + (size - array.nbytes) * at_end
        copy = memory[start : start + array.nbytes].view(dtype).reshape(array.shape)
        copy[:] = array
        return copy

    for width in (1, 2, 3, 5, 7, 9, 21, 63, 130):
        for at_end in (False, True):
            check_labels(*(guarded(a, at_end) for a in blobs(37, width, 13, dtype=dtype)))


@settings(max_examples=80)
@given(
    seed=st.integers(0, 2**32),
    width=st.integers(1, 40) | st.integers(41, 300),
    clusters=st.integers(1, 300),
    exponent=st.integers(-100, 90),
    shift=st.sampled_from([0, 3, 1e4]),
    closeness=st.sampled_from([0, 1e-15, 1e-11, 1e-8, 1e-6, 1e-4, 1e-2]),
    dtype=st.sampled_from(FLOATS),
)
def test_planted_near_ties(engine, seed, width, clusters, exponent, shift, closeness, dtype):
    rows, centers = near_ties(seed, 100, width, clusters, exponent, shift, closeness, dtype)
    k = min(clusters, 1 + seed % 5)
    expected = oracle.nearest(rows, centers, k)
    assert_same(nearest(rows, centers, k), expected)
    check_labels(rows, centers, np.quantile(expected[1][:, 0], 0.8, method="lower") or np.inf)


def test_differential_search():
    assert set(differential.search(2e6, seed=0)) == {"plain", "model", "awkward"}
