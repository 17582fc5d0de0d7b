"""The public calls: arguments, results and errors."""

import pickle
import tracemalloc

import numpy as np
import oracle
import pytest
from support import assert_same, blobs, check_labels, soap

import centroidal
from centroidal import Labeller, label_rows, nearest

ROWS, CENTERS = blobs(600, 6, 12)


def test_frames_order_and_offset(backend):
    frames, order = soap(), np.random.default_rng(0).permutation(40)
    args = (frames[0, :40], 0.03, order, 7)
    expected = oracle.label(frames, *args)
    assert 0 < (expected[0] == -1).mean() < 1
    for chunk in (1, 32, np.int64(10**6)):
        assert_same(label_rows(frames, *args, chunk=chunk, diagnostics=True), expected)
    assert nearest(frames, args[0], 3)[0].shape == (*frames.shape[:2], 3)


@pytest.mark.parametrize(
    ("largest", "dtype"),
    [
        (2**15 - 1, np.int16),
        (2**15, np.int32),
        (2**31 - 1, np.int32),
        (2**31, np.int64),
        (2**63 - 1, np.int64),
    ],
)
def test_label_dtype(backend, largest, dtype):
    labels = label_rows(ROWS, CENTERS, 0.6, offset=largest - 11)
    assert labels.dtype == dtype
    assert_same([labels], oracle.label(ROWS, CENTERS, 0.6, None, largest - 11)[:1])


def test_labels_past_int64():
    with pytest.raises(OverflowError, match="int64"):
        label_rows(ROWS, CENTERS, offset=2**63 - 11)


@pytest.mark.parametrize("shape", [(0, 6), (0, 5, 6), (5, 0, 6)])
def test_no_rows(backend, shape):
    found = label_rows(np.empty(shape), CENTERS, diagnostics=True)
    assert [(a.shape, a.dtype) for a in found] == [(shape[:-1], t) for t in ("i2", "f8", "f8")]
    assert nearest(np.empty(shape), CENTERS, 2)[1].shape == (*shape[:-1], 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": ROWS[0]}, "at least two axes"),
        ({"z": ROWS[:, :5]}, "5 columns, but 6"),
        ({"z": [[1, 2], [3]]}, "rectangular"),
        ({"z": np.broadcast_to(0.0, (2, 65_537))}, "65,536"),
        ({"centers": CENTERS[0]}, r"shape \(K, d\)"),
        ({"centers": CENTERS[:0]}, "at least one centre"),
        ({"centers": np.where(CENTERS[3, 1] == CENTERS, np.nan, CENTERS)}, "centers: row 3"),
        ({"centers": np.broadcast_to(0.0, (2**24 + 1, 60_000))}, "limits"),
        *[({"lambda_open": bad}, "lambda_open") for bad in (0, -1, np.nan, None, "2")],
        *[({"local_of_old": bad}, "permutation") for bad in ([0] * 12, range(11), range(1, 13))],
        *[({"offset": bad}, "offset") for bad in (-1, 1.5)],
        *[({"chunk": bad}, "chunk") for bad in (0, -3, 2.5, True, "32")],
        ({"on_invalid": "skip"}, "on_invalid"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        label_rows(**{"z": ROWS, "centers": CENTERS, **change})


@pytest.mark.parametrize("k", [0, 13, 1.0])
def test_bad_k(k):
    with pytest.raises(ValueError, match="k must be"):
        nearest(ROWS, CENTERS, k)


def test_the_first_invalid_row_of_millions_is_named(backend):
    rows = np.zeros((2000, 1000, 2), np.float32)
    rows[[1500, 1999], [7, 3], 1] = np.nan
    with (
        centroidal.config(threads=4),
        pytest.raises(ValueError, match=r"row \(1500, 7\) holds NaN"),
    ):
        label_rows(rows, np.float32([[0, 1], [2, 2]]))


def test_labeller_is_immutable_and_picklable(backend):
    centers, order = CENTERS.copy(), np.arange(12)[::-1].copy()
    labeller = Labeller(centers, 0.6, order, 3)
    expected = oracle.label(ROWS, CENTERS, 0.6, order, 3)
    centers[:], order[:] = 0, 0
    for model in (labeller, pickle.loads(pickle.dumps(labeller))):
        assert_same(model.label(ROWS, diagnostics=True), expected)
        assert (model.lambda_open, model.offset, model.local_of_old[0]) == (0.6, 3, 11)
        with pytest.raises(AttributeError):
            model.lambda_open = 2
        with pytest.raises(ValueError, match="read-only"):
            model.centers[0] = 0


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_memory_stays_small(backend, dtype):
    rows, centers = (np.asarray(1000 * a, dtype) for a in blobs(250_000, 2, 6000))
    label_rows(rows[:50_000], centers)
    tracemalloc.start()
    labels = label_rows(rows, centers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6
    assert_same([labels[-500:]], oracle.label(rows[-500:], centers)[:1])


def test_a_million_centres(backend):
    check_labels(*blobs(9, 2, 2**20, dtype=np.float32))


def test_photograph_patches(backend):
    images = pytest.importorskip("sklearn.datasets").load_sample_images().images
    windows = np.lib.stride_tricks.sliding_window_view(np.float32(images[0][..., 0]), (8, 16))
    patches = windows[::3, ::3].reshape(-1, 128)
    centers = patches[::28][:1024]
    found, expected = label_rows(patches, centers), oracle.label(patches[::20], centers)[0]
    assert_same([found[::20]], [expected])
