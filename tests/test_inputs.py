"""Dtypes, layouts and containers all give the answers of a contiguous float64 copy."""

import os

import numpy as np
import oracle
import pytest
from support import assert_same, blobs, check_labels

from centroidal import label_rows

ROWS, CENTERS = blobs(1200, 6, 12)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "g"])
def test_dtypes(backend, dtype):
    rows = np.abs(ROWS * 20).astype(dtype)
    check_labels(rows, np.abs(CENTERS * 20))
    check_labels(np.abs(ROWS * 20), rows[:9])


def test_large_integers_round_as_float64_does(backend):
    check_labels(np.array([[2**62 + 1], [2**62 + 2000]]), np.array([[2**62], [2**62 + 1024]]))


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


LAYOUTS = {
    "strided": lambda a: np.repeat(a, 2, axis=1)[::2, ::2],
    "reversed": lambda a: a[::-1, ::-1],
    "fortran": np.asfortranarray,
    "broadcast": lambda a: np.broadcast_to(a[0], a.shape),
    "unaligned": unaligned,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "read-only": lambda a: np.frombuffer(a.tobytes()).reshape(a.shape),
    "list": lambda a: a.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(backend, layout):
    check_labels(layout(ROWS), layout(CENTERS))
    check_labels(layout(ROWS[:2]), CENTERS)


def test_transposed_frames_in_small_blocks(backend, monkeypatch):
    monkeypatch.setattr("centroidal._rows.rows.COPY_BYTES", 7000)
    check_labels(ROWS.reshape(4, 10, 30, 6).transpose(2, 0, 1, 3), CENTERS)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda a: a.astype(complex), "complex"),
        (lambda a: a.astype(object), "objects"),
        (lambda a: a.astype(str), "strings"),
        (lambda a: a.astype("m8[s]"), "timedelta"),
        (np.ma.masked_invalid, "masked"),
        (lambda a: "rows.npy", "open_rows"),
    ],
)
def test_not_numbers(make, cause):
    for args in [(make(ROWS), CENTERS), (ROWS, make(CENTERS))]:
        with pytest.raises(TypeError, match=cause):
            label_rows(*args)


def test_past_two_to_the_31_values(backend, tmp_path):
    rows = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=(2**21 + 5, 1024))
    rows[-1] = 3
    labels = label_rows(rows, np.outer([9.0, 0, 3], np.ones(1024)))
    assert (labels[:-1] == 1).all()
    assert labels[-1] == 2


def containers(rows):
    pandas, polars, arrow = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    lists = arrow.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    return [
        pandas.DataFrame(rows, index=np.arange(len(rows))[::-1]),
        pandas.DataFrame(rows).convert_dtypes(),
        polars.DataFrame(rows, orient="row"),
        pandas.Series(list(rows)),
        pandas.DataFrame({"embedding": rows.tolist()}),
        arrow.FixedShapeTensorArray.from_numpy_ndarray(rows),
        polars.Series(rows),
        lists,
        arrow.chunked_array([lists[:5], lists[5:]]),
        arrow.array(rows.tolist()),
        arrow.table({"embedding": lists}),
        arrow.table({str(j): column for j, column in enumerate(rows.T)}),
    ]


def test_frames_and_arrow():
    expected = oracle.label(ROWS, CENTERS)
    for rows, centers in zip(containers(ROWS), containers(CENTERS), strict=True):
        assert_same(label_rows(rows, centers, diagnostics=True), expected)


def test_missing_values_and_text_in_frames():
    pandas, polars, arrow = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    holed = {"a": [1, 2, None], "b": [1.0, 2, 3]}
    lists = [arrow.array([[1, 2], [3, 4], last]) for last in (None, [5, None])]
    for rows in [
        pandas.DataFrame(holed).convert_dtypes(),
        polars.DataFrame(holed),
        arrow.table(holed),
        pandas.Series([[1, 2], [3, 4], None]),
        *lists,
    ]:
        with pytest.raises(ValueError, match="row 2 holds NaN"):
            label_rows(rows, [[0.0, 0]])
    for frame in (pandas.DataFrame, polars.DataFrame, arrow.table):
        with pytest.raises(TypeError, match="column 'name'"):
            label_rows(frame({"a": [1.0], "name": ["x"]}), [[0.0, 0]])
    with pytest.raises(ValueError, match="row 1 has 3 values, not 2"):
        label_rows(arrow.array([[1, 2], [3, 4, 5], [6]]), [[0.0, 0]])


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float32, torch.bfloat16):
        tensor = torch.tensor(ROWS, dtype=dtype, requires_grad=True)
        expected = oracle.label(tensor.detach().double().numpy(), CENTERS)
        assert_same(label_rows(tensor, CENTERS, diagnostics=True), expected)


def test_stored_arrays_stream_in_and_out(backend, tmp_path, monkeypatch):
    h5py, zarr = pytest.importorskip("h5py"), pytest.importorskip("zarr")
    monkeypatch.setattr("centroidal._rows.rows.COPY_BYTES", 20_000)
    frames, dtypes = ROWS.reshape(40, 30, 6), ("i4", "f8", "f8")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        makers = [
            lambda name, shape, dtype: file.create_dataset(
                name, shape, dtype, chunks=(3, *shape[1:])
            ),
            lambda name, shape, dtype: zarr.create_array(
                tmp_path / f"{name}.zarr", shape=shape, dtype=dtype, chunks=(7, *shape[1:])
            ),
            lambda name, shape, dtype: np.lib.format.open_memmap(
                tmp_path / name, "w+", dtype, shape
            ),
        ]
        for make in makers:
            rows = make("rows", frames.shape, "f8")
            rows[:] = frames
            out = tuple(make(f"out{i}", (40, 30), dtype) for i, dtype in enumerate(dtypes))
            found = label_rows(rows, CENTERS, 0.6, diagnostics=True, out=out)
            assert all(a is b for a, b in zip(found, out, strict=True))
            assert_same([array[:] for array in out], oracle.label(frames, CENTERS, 0.6))


@pytest.mark.parametrize(
    ("version", "role"), [(2, "compressors"), (2, "filters"), (3, "compressors")]
)
@pytest.mark.parametrize("kept", [5, 5000])
def test_a_blosc_chunk_that_was_cut_short_is_refused(tmp_path, version, role, kept):
    zarr, numcodecs = pytest.importorskip("zarr"), pytest.importorskip("numcodecs")
    noise = np.random.default_rng(0).integers(
        256, size=(900, 6), dtype="u1"
    )  # Blosc only copies it
    codec = numcodecs.Blosc() if version == 2 else zarr.codecs.BloscCodec()
    group = zarr.open_group(tmp_path, zarr_format=version)
    stored = group.create_array("deep/rows", data=noise, **{"compressors": None, role: [codec]})
    assert_same([label_rows(stored, noise[:9])], [label_rows(noise, noise[:9])])
    os.truncate(tmp_path / "deep/rows" / ("0.0" if version == 2 else "c/0/0"), kept)
    with pytest.raises(ValueError, match=f"deep/rows/.* is cut short, at {kept:,} bytes"):
        label_rows(stored, noise[:9])
    with pytest.raises(TypeError, match="not a Zarr group"):
        label_rows(group, noise[:9])


def test_bad_out():
    rows, place = ROWS.copy(), np.empty(1200)
    for out, cause in [
        (np.empty(5, "i2"), "shape"),
        (np.empty(1200, "u2"), "cannot hold"),
        (np.broadcast_to(np.int16(0), 1200), "read-only"),
        (rows[:, 0], "overlaps"),
        ((place, place), "one per result"),
    ]:
        with pytest.raises(ValueError, match=cause):
            label_rows(rows, CENTERS, out=out)
    with pytest.raises(ValueError, match="overlap"):
        label_rows(rows, CENTERS, diagnostics=True, out=(np.empty(1200, "i2"), place, place))


def test_progress_bar(capsys):
    label_rows(ROWS, CENTERS, progress=True)
    assert "1200/1200" in capsys.readouterr().err
