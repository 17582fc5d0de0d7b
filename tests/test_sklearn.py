import inspect
import pickle

import numpy as np
import oracle
import pytest

pytest.importorskip("sklearn")

from scipy.cluster.vq import vq
from sklearn import cluster, datasets, metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_same, blobs

import centroidal
import centroidal.sklearn as ours

ROWS, CENTERS = blobs(1000, 6, 4)
ESTIMATORS = [
    ours.KMeans(),
    ours.GeometricExpectileClustering(),
    ours.OpenSetNearestCentroid(),
    ours.MiniBatchKMeans(),
    ours.PolicyPCA(),
]


def expected_failures(estimator):
    if isinstance(
        estimator, ours.KMeans | ours.MiniBatchKMeans | ours.GeometricExpectileClustering
    ):
        reason = "seeding draws other rows once they are shuffled, as in scikit-learn's own KMeans"
        return {
            f"check_sample_weight_equivalence_on_{kind}_data": reason
            for kind in ("dense", "sparse")
        }
    return {}


@pytest.mark.filterwarnings("ignore:.*too few for coverage", "ignore:Number of distinct")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_kmeans_has_the_same_parameters():
    assert ours.KMeans().get_params() == cluster.KMeans().get_params()
    for name in ("pairwise_distances_argmin", "pairwise_distances_argmin_min"):
        found, expected = (
            inspect.signature(getattr(m, name)).parameters.values() for m in (ours, metrics)
        )
        assert [(p.name, p.default) for p in found] == [(p.name, p.default) for p in expected]


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_kmeans_matches_scikit_learn_from_the_same_start(name, tol):
    X, rng = getattr(datasets, f"load_{name}")().data, np.random.default_rng(0)
    start = X[rng.choice(len(X), 6, replace=False)] + 1e-3 * X.std(axis=0) * rng.random(
        (6, X.shape[1])
    )
    weights = None if tol else rng.uniform(0.5, 2, len(X))
    found, expected = (
        cls(6, init=start, tol=tol).fit(X, sample_weight=weights)
        for cls in (ours.KMeans, cluster.KMeans)
    )
    assert_same(
        [found.labels_, found.n_iter_, found.predict(X)],
        [expected.labels_, expected.n_iter_, expected.predict(X)],
    )
    np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-9)
    np.testing.assert_allclose(found.transform(X), expected.transform(X), atol=1e-6)
    assert (found.inertia_, found.score(X, None, weights)) == pytest.approx(
        (expected.inertia_, expected.score(X, None, weights))
    )
    assert (found.labels_.dtype, found.predict(X).dtype) == (np.int32, np.int32)


def test_callable_init_float32_and_sparse():
    calls = []

    def init(X, n_clusters, random_state):
        calls.append(n_clusters)
        return X[random_state.choice(len(X), n_clusters)]

    rows = np.float32(ROWS * 1e-3 + 50)
    model = ours.KMeans(4, init=init, random_state=0).fit(rows)
    assert (calls, model.cluster_centers_.dtype) == ([4] * 10, np.float32)
    assert_same([model.labels_], [model.predict(rows)])
    sparse = pytest.importorskip("scipy.sparse").csr_array(ROWS)
    found, expected = (cls(4, random_state=0).fit(sparse) for cls in (ours.KMeans, cluster.KMeans))
    assert_same([found.labels_, found.predict(ROWS)], [expected.labels_] * 2)
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(ROWS).astype(pandas.SparseDtype(float, 0))
    assert_same([ours.KMeans(4, random_state=0).fit_predict(frame)], [expected.labels_])


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans"])
def test_subclasses_and_patching(name):
    mine, theirs, holed = getattr(ours, name), getattr(cluster, name), ROWS.copy()
    assert issubclass(mine, theirs)
    holed[700] = np.nan
    for call in (mine(4).fit, mine(4).fit(ROWS).predict):
        with pytest.raises(ValueError, match=r"(?s)Input X contains NaN.*row 700"):
            call(holed)
    for _ in range(2):
        ours.patch_sklearn()
    try:
        assert getattr(cluster, name) is mine
        assert type(pickle.loads(pickle.dumps(theirs()))) is theirs
    finally:
        ours.unpatch_sklearn()
    assert getattr(cluster, name) is theirs


@pytest.mark.parametrize("weighted", [False, True])
def test_mini_batches_take_scikit_learns_steps(weighted):
    sparse, weights = pytest.importorskip("scipy.sparse"), 1.0 + np.arange(100) % 3
    models = [
        cls(4, init=ROWS[:4], reassignment_ratio=0)
        for cls in (ours.MiniBatchKMeans, cluster.MiniBatchKMeans)
    ]
    for number, batch in enumerate(np.split(ROWS, 10)):
        for model in models:
            rows = sparse.csr_array(batch) if number == 5 else batch
            model.partial_fit(rows, sample_weight=weights if weighted else None)
    found, expected = models
    np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_)
    assert_same([found.labels_, found.n_steps_], [expected.labels_, 10])
    assert found.inertia_ == pytest.approx(expected.inertia_)


def test_mini_batches_move_a_starved_centre_and_refuse_negative_weights():
    start = np.vstack([CENTERS[:3], [99] * 6])
    model = ours.MiniBatchKMeans(4, init=start, batch_size=100, random_state=0).fit(ROWS)
    assert set(model.labels_) == {0, 1, 2, 3}
    rows, weights = np.vstack([ROWS, ROWS[:20] - 99]), np.arange(1020) < 1000
    assert clone(model).partial_fit(rows, sample_weight=weights).cluster_centers_.min() > -9
    with pytest.raises(ValueError, match=r"(?i)negative"):
        model.fit(ROWS, sample_weight=np.r_[-1, np.ones(999)])


def test_open_set_as_a_clusterer():
    model = ours.OpenSetNearestCentroid(4, random_state=0)
    assert_same([model.fit_predict(ROWS), model.labels_], [model.predict(ROWS)] * 2)
    assert set(model.labels_) == {-1, 0, 1, 2, 3}


@pytest.mark.parametrize("last", ESTIMATORS[:3], ids=type)
def test_pipelines_search_and_pickle(last):
    frame = pytest.importorskip("pandas").DataFrame(ROWS, columns=list("abcdef"))
    truth, last = centroidal.label_rows(ROWS, CENTERS), clone(last).set_params(random_state=0)
    pipeline = make_pipeline(ours.PolicyPCA(4), last).set_output(transform="pandas")
    grid = {f"{pipeline.steps[1][0]}__n_clusters": [2, 4]}
    search = GridSearchCV(pipeline, grid, scoring="adjusted_rand_score", n_jobs=2, cv=2).fit(
        frame, truth
    )
    assert list(search.best_params_.values()) == [4]
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    assert_same([restored.predict(frame)], [search.predict(frame)])
    assert list(restored[0].transform(frame)) == [f"policypca{j}" for j in range(4)]


def test_open_set_with_classes():
    rows = blobs(6000, 6, 4)[0]
    names = np.array(list("abcd"))[centroidal.label_rows(rows, CENTERS)]
    model = ours.OpenSetNearestCentroid(coverage=0.9, random_state=0).fit(rows[:3000], names[:3000])
    np.testing.assert_allclose(model.cluster_centers_, CENTERS, atol=0.06)
    found = model.predict(rows[3000:])
    assert_same([found == -1], [model.decision_function(rows[3000:]) < 0])
    assert (found == names[3000:]).mean() == pytest.approx(0.9, abs=0.04)
    assert (model.calibrate(rows[3000:], 0.5).predict(rows[3000:]) == -1).sum() == 1499


@pytest.mark.parametrize(
    "options", [{}, {"axis": 0}, {"metric": "sqeuclidean"}, {"metric_kwargs": {"squared": True}}]
)
def test_argmin_functions(options):
    found, expected = (
        m.pairwise_distances_argmin_min(ROWS, CENTERS, **options) for m in (ours, metrics)
    )
    assert_same(
        [found[0], ours.pairwise_distances_argmin(ROWS, CENTERS, **options)], [expected[0]] * 2
    )
    np.testing.assert_allclose(found[1], expected[1])
    with pytest.raises(ValueError, match="metric must be"):
        ours.pairwise_distances_argmin(ROWS, CENTERS, metric="cosine")


@pytest.mark.parametrize("dtypes", ["f4 f4", "f4 f8", "f8 f4", "i8 i8", "u1 f4", "i2 f4", "u1 u1"])
@pytest.mark.parametrize("columns", [slice(None), 0])
def test_vq(dtypes, columns):
    obs, book = (
        np.abs(50 * a[:, columns]).astype(t)
        for a, t in zip((ROWS, CENTERS), dtypes.split(), strict=True)
    )
    found, expected = centroidal.vq(obs, book), vq(obs, book)
    assert [(a.shape, a.dtype) for a in found] == [(a.shape, a.dtype) for a in expected]
    assert_same(found[:1], expected[:1])
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-3)


def test_from_estimator():
    for cls in (cluster.KMeans, cluster.MiniBatchKMeans, ours.KMeans):
        model = cls(4, random_state=0)
        with pytest.raises(ValueError, match="fitted first"):
            centroidal.Labeller.from_estimator(model)
        assert_same(
            [centroidal.Labeller.from_estimator(model.fit(ROWS)).label(ROWS)], [model.predict(ROWS)]
        )
    geometry = centroidal.WeightedEuclideanGeometry(np.arange(1, 7))
    model = ours.GeometricExpectileClustering(9, geometry=geometry).fit(ROWS)
    assert_same([centroidal.Labeller.from_estimator(model).label(ROWS)], [model.predict(ROWS)])


def test_from_an_open_set_estimator_keeps_the_threshold():
    model, far = ours.OpenSetNearestCentroid(4, random_state=0).fit(ROWS), 2 * ROWS
    assert -1 in model.predict(far)
    assert_same([centroidal.Labeller.from_estimator(model).label(far)], [model.predict(far)])


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_failed_fit_changes_nothing(estimator):
    model, holed = clone(estimator), np.full((500, 3), np.nan)
    use = getattr(model, "predict", None) or model.transform
    with pytest.raises(ValueError, match="NaN"):
        model.fit(holed)
    with pytest.raises(NotFittedError):
        use(ROWS[:, :3])
    model.fit(ROWS)
    before = use(ROWS)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(holed)
    assert_same([use(ROWS)], [before])


@pytest.mark.parametrize("spherical", [False, True])
def test_from_faiss(spherical):
    model = pytest.importorskip("faiss").Kmeans(6, 4, spherical=spherical)
    model.train(ROWS)
    labeller = centroidal.Labeller.from_estimator(model)
    assert labeller.normalize == spherical
    assert_same([labeller.label(ROWS)], [model.assign(ROWS)[1]])


@pytest.mark.parametrize("shift", [0, 1e8])
def test_transform_is_right_to_rounding(shift):
    rows = ROWS + shift * (np.arange(1000) % 2)[:, None]
    model = ours.KMeans(6, random_state=0).fit(rows)
    rows = np.vstack([rows, model.cluster_centers_])
    expected = np.sqrt(oracle.squared_distances(rows, model.cluster_centers_))
    np.testing.assert_allclose(model.transform(rows), expected, rtol=1e-12)


@pytest.mark.parametrize("cls", [ours.KMeans, ours.GeometricExpectileClustering])
def test_weights_by_position(cls):
    weights = np.arange(1000) % 3
    model = cls(4, random_state=0).fit(ROWS, sample_weight=weights)
    assert_same([cls(4, random_state=0).fit_predict(ROWS, None, weights)], [model.labels_])
    assert_same(
        [cls(4, random_state=0).fit_transform(ROWS, None, weights)], [model.transform(ROWS)]
    )


@pytest.mark.parametrize("supervised", [False, True])
def test_open_set_with_few_rows_still_rejects(supervised):
    truth = centroidal.label_rows(ROWS, CENTERS)
    model = ours.OpenSetNearestCentroid(None if supervised else 4, random_state=0)
    with pytest.warns(UserWarning, match="threshold is for coverage 0.98,"):
        model.fit(ROWS[:53], truth[:53])
    assert (model.predict(ROWS + 5) == -1).all()
    assert metrics.adjusted_rand_score(truth, model.predict(ROWS)) > 0.95


@pytest.mark.parametrize(
    "options",
    [{"pca": 3, "whiten": True}, {"metric": "cosine"}, {"index_radius": 0.5}, {"coverage": 1}],
)
def test_open_set_takes_the_options_of_a_model(options):
    found = ours.OpenSetNearestCentroid(4, random_state=0, **options).fit(ROWS)
    assert (
        found.labeller_.identity
        == centroidal.Labeller.fit(ROWS, 4, random_state=0, **options).identity
    )
    before = found.predict(CENTERS)
    assert_same(
        [found.set_params(warm_start=True, random_state=5).fit(ROWS[::-1]).predict(CENTERS)],
        [before],
    )
    if "index_radius" not in options:
        truth = centroidal.label_rows(ROWS, CENTERS)
        found = ours.OpenSetNearestCentroid(random_state=0, **options).fit(ROWS, truth)
        assert (found.predict(ROWS) == truth).mean() > 0.9


def test_the_expectile_score_is_a_density():
    rows = ROWS[:, :3] + np.random.default_rng(0).exponential(1, (1000, 3))
    geometry = centroidal.GramGeometry(np.eye(3) + 0.5)
    model = ours.GeometricExpectileClustering(2, 0.7, geometry=geometry, random_state=0).fit(rows)
    points = rows.mean(axis=0) + 3 * np.random.default_rng(1).standard_normal((3000, 3))
    drawn_from = (
        np.exp(-np.square(points - rows.mean(axis=0)).sum(axis=1) / 18) / (18 * np.pi) ** 1.5
    )
    density = np.exp([model.score(point[None]) for point in points])
    assert np.mean(density / drawn_from) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("skewed", [False, True])
def test_a_grid_search_chooses_the_radius_that_suits(skewed):
    rows = 3 * ROWS + skewed * np.random.default_rng(0).exponential(3, (1000, 1)) * np.eye(1, 6)
    model = ours.GeometricExpectileClustering(4, n_init=3, random_state=0)
    search = GridSearchCV(model, {"index_radius": [0, 0.8, 0.99]}, cv=3).fit(rows)
    assert (search.best_params_["index_radius"] > 0) == skewed
