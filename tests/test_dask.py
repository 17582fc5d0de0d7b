import os
import pickle
import time

import numpy as np
import pytest
from support import assert_same, blobs

import centroidal
from centroidal import Labeller, PCAPolicy

da, dask, distributed = map(pytest.importorskip, ["dask.array", "dask", "distributed"])

ROWS, CENTERS = blobs(3000, 6, 7, spread=0.8)
INDICES = np.full((7, 6), 0.2)
AWKWARD = da.from_array(ROWS, ((0, 1, 1200, 0, 799, 1000), (2, 4)))
UNEVEN = da.from_array(ROWS, ((0, 1, 1200, 0, 799, 1000), 6))


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(**options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    with dask.config.set(scheduler=cluster), cluster.as_current():
        yield cluster


@pytest.mark.parametrize(
    "rows",
    [
        AWKWARD,
        UNEVEN,
        da.from_array(ROWS.reshape(30, 100, 6), (7, 60, 5)),
        UNEVEN[UNEVEN[:, 0] > 0],
    ],
    ids=["column-split", "uneven", "frames", "unknown sizes"],
)
def test_lazy_results_have_the_in_memory_bits(client, rows):
    model = Labeller(
        CENTERS[:, :3], 1.0, offset=40_000, embed_op=np.eye(6, 3) + 0.1, normalize=True
    )
    for call in [
        lambda X: [centroidal.label_rows(X, CENTERS, 4.0)],
        lambda X: model.label(X, diagnostics=True),
        lambda X: centroidal.nearest(X, CENTERS, 3),
        lambda X: centroidal.assign_expectile(X, CENTERS, INDICES, diagnostics=True),
        lambda X: [centroidal.pca_operator(ROWS, PCAPolicy.fixed(2)).project(X)],
    ]:
        lazy, expected = call(rows), call(rows.compute())
        assert [(type(a), a.dtype) for a in lazy] == [(da.Array, a.dtype) for a in expected]
        assert_same(dask.compute(*lazy), expected)


def test_diagnostics_share_one_pass_and_one_prepared_model(monkeypatch):
    from centroidal._rows import driver

    calls = []  # noting each chunk's search, and sending it the long way
    monkeypatch.setattr(
        driver, "_at_once", lambda job, _: calls.append(job.workers[driver.active_backend()])
    )
    lazy = centroidal.label_rows(da.from_array(ROWS, (500, 6)), CENTERS, diagnostics=True)
    assert not calls
    dask.compute(*lazy, scheduler="sync")
    assert (len(calls), len(set(map(id, calls)))) == (6, 1)


def test_the_graph_holds_the_model_once():
    centers = np.random.default_rng(0).random((5000, 6))
    graph = centroidal.label_rows(da.zeros((3000, 6), chunks=(100, 6)), centers).__dask_graph__()
    assert sum(len(pickle.dumps(task)) > centers.nbytes for task in dict(graph).values()) == 1


def test_errors_name_the_row_in_the_whole_array(client):
    holed = da.from_array(np.where(np.arange(3000)[:, None] == 2345, np.nan, ROWS), (500, 6))
    for call in (
        lambda: centroidal.label_rows(holed, CENTERS).compute(),
        lambda: centroidal.kmeans(holed, 3),
    ):
        with pytest.raises(ValueError, match="row 2345 holds NaN"):
            call()
    with pytest.raises(ValueError, match="5 columns"):
        centroidal.label_rows(holed[:, :5], CENTERS)


@pytest.mark.parametrize("fit", [centroidal.kmeans, centroidal.expectile_clustering])
@pytest.mark.parametrize("init", ["k-means++", "random", "far"])
def test_fits_match_those_in_memory(client, fit, init):
    options = {
        "init": CENTERS[:4] + 1e3 if init == "far" else init,
        "max_iter": 3,
        "tol": 0,
        "random_state": 0,
    }
    options["sample_weight"] = np.arange(3000) % 3
    found = fit(AWKWARD if init == "far" else UNEVEN, 4, **options)
    expected = fit(ROWS, 4, **options)
    assert isinstance(found.assignments, da.Array)
    assert_same([found.assignments.compute()], [expected.assignments])
    np.testing.assert_allclose(found.centers, expected.centers, atol=1e-10)
    assert found.objective == pytest.approx(expected.objective)


def test_other_passes_match_those_in_memory(client):
    found, expected = (centroidal.pca_operator(X, PCAPolicy.fixed(3)) for X in (AWKWARD, ROWS))
    np.testing.assert_allclose(np.abs(found.embed_op), np.abs(expected.embed_op))
    update = centroidal.BestResponseIndexStrategy().update
    labels = centroidal.label_rows(UNEVEN, CENTERS, 6.0)
    args = (CENTERS, INDICES, 0.5)
    np.testing.assert_allclose(
        update(AWKWARD, labels, *args), update(ROWS, labels.compute(), *args)
    )
    frames = da.from_array(ROWS.reshape(30, 100, 6), (7, 60, 6))
    for options in ({"pca": PCAPolicy.fixed(3)}, {"sample": 500}):
        found, expected = (Labeller.fit(X, 3, random_state=0, **options) for X in (frames, ROWS))
        assert found.lambda_open == pytest.approx(expected.lambda_open)
    assert found.calibrate(AWKWARD).lambda_open == found.calibrate(ROWS).lambda_open


def test_rows_never_gather_on_the_client(monkeypatch):
    sizes, real = [], dask.compute

    def measured(*args):
        results = real(*args)
        sizes.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(dask, "compute", measured)
    centroidal.kmeans(
        da.random.default_rng(0).random((200_000, 6), chunks=(50_000, 6)),
        8,
        max_iter=3,
        init="k-means++",
    )
    assert 0 < max(sizes) < 10_000
    rows = da.random.default_rng(0).random((1_000_000, 6), chunks=(250_000, 6))
    centroidal.kmeans(rows, 8)  # its sample has 8,192 rows for each centre
    assert max(sizes) < rows.nbytes / 10


def test_a_worker_ends_mid_job(client, tmp_path):
    def load(chunk, block_id=None):
        if block_id[0] == 7 and not (tmp_path / "ended").exists():
            (tmp_path / "ended").touch()
            os._exit(1)
        time.sleep(0.01)
        return chunk

    rows = da.from_array(ROWS, (200, 6)).map_blocks(load, meta=ROWS[:0])
    found = dask.compute(*centroidal.label_rows(rows, CENTERS, 4.0, diagnostics=True))
    assert (tmp_path / "ended").exists()
    assert_same(found, centroidal.label_rows(ROWS, CENTERS, 4.0, diagnostics=True))


def test_chunks_that_are_not_as_declared():
    rows, weights = da.from_array(ROWS, (1000, 6)), da.ones(3000, chunks=1000)
    for X, sample_weight in [
        (rows.map_blocks(lambda chunk: chunk[:, :2], dtype=float), None),
        (rows.map_blocks(lambda chunk: np.repeat(chunk, 2, axis=0)), weights),
        (rows, weights.map_blocks(lambda chunk: chunk[:5])),
    ]:
        with pytest.raises(ValueError, match="but Dask declares"):
            centroidal.kmeans(X, 7, init=CENTERS, sample_weight=sample_weight)


def test_weights_of_unknown_size():
    found, expected = (
        centroidal.kmeans(X, 7, init=CENTERS, max_iter=2, sample_weight=X[:, 0]).centers
        for X in (UNEVEN[UNEVEN[:, 0] > 0], ROWS[ROWS[:, 0] > 0])
    )
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    "rows", [UNEVEN[UNEVEN[:, 0] > 0], da.from_array(ROWS.reshape(30, 100, 6), (7, 60, 6))]
)
def test_summaries_match_those_in_memory(monkeypatch, rows):
    monkeypatch.setattr("centroidal._reports.summarizer.DASK_ROWS", 900)
    found, expected = (
        vars(centroidal.summarize(*centroidal.label_rows(X, CENTERS, 4.0, diagnostics=True)))
        for X in (rows, rows.compute())
    )
    np.testing.assert_equal(found, expected)


def test_threads_that_take_over_a_chunk_change_no_bit():
    rows = da.from_array(blobs(32_000, 32, 50, dtype=np.float32)[0], (1000, 32))
    fits = []
    for scheduler in ("sync", "threads", "threads"):
        with dask.config.set(scheduler=scheduler, num_workers=4):
            fits.append(centroidal.kmeans(rows, 12, init="k-means++", max_iter=1, random_state=0))
    assert_same([fit.centers for fit in fits[1:]], [fits[0].centers] * 2)


def test_models_with_every_addition(client):
    options = {"pca": 4, "index_radius": 0.5, "random_state": 0, "max_iter": 3, "effort": "quick"}
    found, expected = (Labeller.fit(X, 3, **options) for X in (UNEVEN, ROWS))
    assert found.lambda_open == pytest.approx(expected.lambda_open)
    for call in (lambda X: found.label(X, diagnostics=True), lambda X: found.nearest(X, 2)):
        assert_same(dask.compute(*call(UNEVEN)), call(ROWS))


@pytest.mark.parametrize("weighted", [False, True])
def test_warm_ups_match_those_in_memory(weighted):
    rows = blobs(40_000, 12, 30, spread=0.8)[0]
    rows[-12:] += 300
    options = {"random_state": 0, "sample_weight": np.arange(40_000) % 3 if weighted else None}
    found, expected = (
        centroidal.kmeans(X, 20, **options) for X in (da.from_array(rows, (9000, 12)), rows)
    )
    assert_same([found.assignments.compute()], [expected.assignments])
    assert found.objective == pytest.approx(expected.objective)


def test_chosen_rows_and_reports_match_those_in_memory():
    local = blobs(900, 4, 5)[0].reshape(90, 10, 4)
    rows = dask.array.from_array(local, chunks=(40, 5, 2))
    model = Labeller.fit(local, 6, coverage=0.8, random_state=0)
    assert_same([model.pick(rows, 20)], [model.pick(local, 20)])
    assert_same(model.representatives(rows, 3), model.representatives(local, 3))
    assert_same([centroidal.near_duplicates(rows, 0.3)], [centroidal.near_duplicates(local, 0.3)])
    found, expected = centroidal.report(model, rows), centroidal.report(model, local)
    assert found.clusters.tolist() == expected.clusters.tolist()
    assert found.most_novel == expected.most_novel


def test_frames():
    pandas, frames = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    local = blobs(900, 4, 5)[0]
    wide = frames.from_pandas(pandas.DataFrame(local, columns=list("abcd")), 3)
    model = Labeller.fit(wide, 5, random_state=0)
    with dask.config.set({"dataframe.convert-string": False}):
        vectors = frames.from_pandas(pandas.DataFrame({"v": list(local), "n": range(900)}), 3)
        late = vectors[vectors.n >= 400].v  # its first partition is empty
        found = dask.compute(model.label(wide), model.label(late))
        assert_same(found, map(model.label, (local, local[400:])))
    with pytest.raises(ValueError, match="fitted on 'a'"):
        model.label(wide[list("bacd")])
    with pytest.raises(ValueError, match="looks like an id"):
        centroidal.kmeans(wide.reset_index(), 3)
