"""Sources that misreport themselves, foreign dtypes, packed values and column names."""

import os
from decimal import Decimal

import numpy as np
import oracle
import pytest
from support import assert_same, blobs

import centroidal
from centroidal import Labeller, PCAPolicy, kmeans, label_rows, nearest, pca_operator

ROWS, CENTERS = blobs(1200, 6, 12)


class Misreporting:
    """A sliceable source that passes each slice through `change`."""

    def __init__(self, array, change, dtype=None):
        self.array, self.change = array, change
        self.shape, self.dtype = array.shape, np.dtype(dtype or array.dtype)

    def __getitem__(self, index):
        return self.change(self.array[index])


CALLS = {
    "label": lambda rows: label_rows(rows, CENTERS, diagnostics=True),
    "nearest": lambda rows: nearest(rows, CENTERS, 2),
    "project": lambda rows: [pca_operator(ROWS, PCAPolicy.fixed(2)).project(rows)],
    "pca": lambda rows: [pca_operator(rows, PCAPolicy.fixed(2), block_rows=2000).embed_op],
    "kmeans": lambda rows: [kmeans(rows, 4, random_state=0).centers],
    "fit": lambda rows: [Labeller.fit(rows, 4, sample=500, random_state=0).centers],
    "centres": lambda rows: nearest(CENTERS, rows),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(
    "change",
    [lambda a: np.vstack([a, a[:1]]), lambda a: a[:-1], lambda a: np.hstack([a, a]), np.ravel],
    ids=["longer", "shorter", "wider", "flat"],
)
def test_a_slice_of_another_shape_is_refused(backend, call, change):
    with pytest.raises(ValueError, match="gave a slice of shape"):
        call(Misreporting(ROWS, change))


def test_weights_and_results_of_another_shape_are_refused():
    short = Misreporting(np.ones(1200), lambda a: a[:-1])
    with pytest.raises(ValueError, match="sample_weight gave a slice"):
        kmeans(ROWS, 3, sample_weight=short)
    with pytest.raises(ValueError, match="gap gave a slice"):
        centroidal.summarize(np.full(1200, -1), np.ones(1200), short)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_declared_dtype_never_narrows_a_slice(call):
    assert_same(call(Misreporting(ROWS, np.asarray, np.int8)), call(ROWS))


def test_the_gate_stops_what_a_kernel_could_not_survive():
    pytest.importorskip("numba")
    from centroidal._backends import load
    from centroidal._backends.metrics import Metric
    from centroidal._backends.protocol import Results, winners_query

    numba, winners = load("numba"), np.empty(1200, np.int32)
    search, query = numba.Search(Metric(CENTERS)), winners_query(12)
    for block, out in [
        (ROWS, winners[:-1]),
        (ROWS, winners.astype(np.int8)),
        (ROWS[:, :5].copy(), winners),
        (np.asfortranarray(ROWS), winners),
        (ROWS.astype(np.int64), winners),
    ]:
        with pytest.raises(ValueError, match="a kernel needs"):
            search.find(block, query, Results(out))
    with pytest.raises(ValueError, match="a kernel needs"):
        numba.Projection(np.eye(6, 3)).apply(ROWS, np.empty((1200, 2)))


def test_out_may_not_overlap_the_centres():
    centers = ROWS.copy()
    out = (np.empty(1200, "i2"), centers.reshape(-1)[:1200], np.empty(1200))
    with pytest.raises(ValueError, match="overlaps the centres"):
        label_rows(ROWS, centers, diagnostics=True, out=out)


@pytest.mark.parametrize("library", ["ml_dtypes", "torch"])
@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_narrow_floats_are_widened(library, name):
    module, ours = pytest.importorskip(library), pytest.importorskip("centroidal.sklearn")
    if library == "torch":
        rows = module.tensor(np.tile(ROWS, (5, 1))).to(getattr(module, name))
        wide = rows.float().numpy()
    else:
        rows = np.tile(ROWS, (5, 1)).astype(getattr(module, name))
        wide = rows.astype(np.float32)
    for call in [
        lambda X: label_rows(X, X[:9], diagnostics=True),
        lambda X: label_rows(X[:3], CENTERS, diagnostics=True),
        lambda X: centroidal.vq(X, X[:9]),
        lambda X: [ours.KMeans(3, random_state=0).fit_transform(X)],
        lambda X: [ours.PolicyPCA(2).fit_transform(X)],
    ]:
        assert_same(call(rows), call(wide))


def test_tensors_that_require_grad_in_the_drop_ins():
    torch, ours = pytest.importorskip("torch"), pytest.importorskip("centroidal.sklearn")
    tensor = torch.tensor(ROWS, requires_grad=True)
    assert_same(centroidal.vq(tensor, tensor[:5]), centroidal.vq(ROWS, ROWS[:5]))
    for cls in (ours.KMeans, ours.OpenSetNearestCentroid, ours.GeometricExpectileClustering):
        assert_same(*([cls(3, random_state=0).fit(X).predict(X)] for X in (tensor, ROWS)))


@pytest.mark.filterwarnings("ignore")
def test_a_netcdf_variable_that_unpacks_itself(tmp_path):
    with pytest.importorskip("netCDF4").Dataset(tmp_path / "a.nc", "w") as file:
        sizes = [file.createDimension(*pair) for pair in zip("nd", ROWS.shape, strict=True)]
        variable = file.createVariable("rows", "i1", sizes)
        variable.scale_factor = 0.05
        variable[:] = ROWS
        assert_same(CALLS["label"](variable), oracle.label(variable[:].filled(), CENTERS))


def test_columns_of_vectors():
    pandas, polars, arrow = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    holed = ROWS.tolist()
    holed[3], holed[7][2] = None, None
    expected = label_rows(ROWS, CENTERS)
    expected[[3, 7]] = -1
    arrow_backed = pandas.Series(holed, dtype=pandas.ArrowDtype(arrow.list_(arrow.float64())))
    for rows in [
        polars.Series(holed),
        polars.DataFrame({"embedding": holed}),
        pandas.Series(holed),
        pandas.Series(holed).values,
        arrow_backed,
        arrow_backed.values,
    ]:
        assert_same([label_rows(rows, CENTERS, on_invalid="ood")], [expected])
    for rows in (polars.Series([[1.0, 2], [3.0]]), pandas.Series([[1.0, 2], 3.0])):
        with pytest.raises(ValueError, match="row 1"):
            label_rows(rows, [[0.0, 0]])


def test_decimals_round_to_the_nearest_float():
    arrow = pytest.importorskip("pyarrow")
    text = np.char.mod("%.15f", ROWS)
    table = arrow.table({str(j): list(map(Decimal, column)) for j, column in enumerate(text.T)})
    assert_same(CALLS["label"](table), CALLS["label"](text.astype(float)))


@pytest.mark.parametrize("width", [3, 4000])
def test_columns_in_another_order_are_refused_at_any_width(tmp_path, width):
    pandas, ours = pytest.importorskip("pandas"), pytest.importorskip("centroidal.sklearn")
    names = [f"ENSG{j:011}" for j in range(width)]
    frame = pandas.DataFrame(blobs(150, width, 3)[0], columns=names)
    Labeller.fit(frame, 3, random_state=0).save(tmp_path / "model")
    calls = [
        Labeller.load(tmp_path / "model").label,
        Labeller.load(tmp_path / "model").calibrate,
        Labeller(frame[:3]).label,
        Labeller.from_estimator(ours.KMeans(3).fit(frame)).label,
        Labeller.from_estimator(ours.OpenSetNearestCentroid(3).fit(frame)).label,
        lambda rows: label_rows(rows, frame[:3]),
        lambda rows: nearest(rows, frame[:3]),
        lambda rows: centroidal.vq(rows, frame[:3]),
        lambda rows: kmeans(rows, 3, init=frame[:3]),
    ]
    if width < 10:
        operator = pca_operator(frame, PCAPolicy.fixed(2))
        calls += [operator.project, Labeller(np.eye(2), embed_op=operator).label]
    for call in calls:
        call(frame)
        with pytest.raises(ValueError, match="the model was fitted on"):
            call(frame[names[::-1]])


@pytest.mark.parametrize("library", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def test_a_fit_refuses_a_key_column(library):
    module, name = library.split(".")
    make, shuffled = getattr(pytest.importorskip(module), name), np.arange(1200) * 7 % 1200
    features = {"x": ROWS[:, 0], "y": ROWS[:, 1], "count": shuffled}
    assert Labeller.fit(make(features), 3).centers.shape == (3, 3)
    for column, values in {
        "n": 3 * np.arange(1200),
        "doc_id": shuffled,
        "ID": 1.0 * shuffled,
    }.items():
        for fit in (Labeller.fit, kmeans, lambda rows, _: pca_operator(rows, PCAPolicy.fixed(1))):
            with pytest.raises(ValueError, match=f"'{column}', which looks like an id"):
                fit(make(features | {column: values}), 3)


@pytest.mark.parametrize("compressor", ["blosc", None])
@pytest.mark.parametrize("kept", [0, 40, 0.5, 0.99])
def test_a_shard_that_was_cut_short_is_refused(tmp_path, compressor, kept):
    zarr, da = pytest.importorskip("zarr"), pytest.importorskip("dask.array")
    noise = np.random.default_rng(0).integers(256, size=(900, 6), dtype="u1")
    stored = zarr.create_array(
        tmp_path,
        data=noise,
        chunks=(100, 6),
        shards={"shape": (900, 6), "index_location": "start"},
        compressors=compressor and [zarr.codecs.BloscCodec()],
    )
    sources = [stored, da.from_zarr(stored), da.from_zarr(stored, chunks=(200, 6))]
    for rows in sources:
        assert_same([label_rows(rows, noise[:9])], [label_rows(noise, noise[:9])])
    shard = tmp_path / "c/0/0"
    os.truncate(shard, kept if isinstance(kept, int) else int(kept * shard.stat().st_size))
    for rows in sources:
        with pytest.raises(ValueError, match="cut short"):
            np.asarray(label_rows(rows, noise[:9]))


def test_zarr_settings_and_chunks_of_varying_size(tmp_path):
    zarr = pytest.importorskip("zarr", minversion="3.2")
    with zarr.config.set({"array.rectilinear_chunks": True}):
        uneven = zarr.create_array(
            tmp_path / "a", shape=ROWS.shape, dtype="f8", chunks=[[200, 1000], [6]]
        )
    uneven[:] = ROWS
    assert_same(CALLS["label"](uneven), CALLS["label"](ROWS))
    blosc = [zarr.codecs.BloscCodec()]
    stored = zarr.create_array(tmp_path / "b", data=ROWS, chunks=(600, 6), compressors=blosc)
    (tmp_path / "b/c/1/0").unlink()
    with pytest.raises(zarr.errors.ChunkNotFoundError):
        label_rows(stored.with_config({"read_missing_chunks": False}), CENTERS)
