"""Narrow and mixed dtypes give the answers of their float64 values."""

import numpy as np
import pytest
from support import HAS_NUMBA, assert_same, blobs, check_labels

from centroidal import label_rows, nearest


def test_every_float16_value_widens_exactly(backend):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = np.isfinite(halves)
    assert_same(
        [nearest(halves[finite, None], [[1.0]])[1]], [(halves[finite, None] - np.ones(1)) ** 2]
    )
    labels = label_rows(halves[:, None], [[1.0]], on_invalid="ood")
    assert_same([labels], [np.where(finite, 0, -1)])


@pytest.mark.parametrize("dtype", [np.float16, np.uint8, np.int8])
@pytest.mark.parametrize("engine", ["int8"], indirect=True)
@pytest.mark.skipif(not HAS_NUMBA, reason="needs Numba")
def test_narrow_rows_are_quantised_directly(engine, dtype):
    rows, centers = blobs(300, 70, 50)
    check_labels((rows * 20).astype(int).astype(dtype), centers * 20)


def test_float32_rows_against_float64_centres(engine):
    rows, centers = blobs(300, 19, 50)
    check_labels(np.float32(rows * 1e-3 + 1e4 / 3), centers * 1e-3 + 1e4 / 3)
    for scale in (1e-60, 1e45):  # beyond float32
        check_labels(np.float32(rows), centers * scale)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float32_centres_at_the_ends_of_their_range(engine, dtype):
    rows, centers = blobs(300, 17, 64)
    for scale in (1e-43, 1e-38, 1e-37, 1e36, 5e37):
        check_labels((rows * scale).astype(dtype), np.float32(centers * scale))
    centers = np.float32(-1e38 + 1e35 * centers)
    centers[7] = 3e38  # its difference from the others overflows float32
    check_labels(np.full((300, 17), 2e38, dtype), centers)
