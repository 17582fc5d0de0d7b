"""What fitted models notice, and what an update keeps."""

import pickle

import numpy as np
import oracle
import pytest
from support import ROOT, assert_same, blobs

import centroidal
from centroidal import Labeller, WeightedEuclideanGeometry


def flat(count, seed, thickness=0.01):
    """Four clusters in a three-dimensional slab of twenty columns, away from the origin."""
    rng, (rows, _) = np.random.default_rng(seed), blobs(10 * count, 3, 4)
    return 5 + np.column_stack(
        [3 * rng.permutation(rows)[:count], thickness * rng.standard_normal((count, 17))]
    )


def tight_and_wide(count, seed):
    rng = np.random.default_rng(seed)
    wide = rng.random((count, 1)) < 0.05
    return rng.standard_normal((count, 8)) * np.where(wide, 1, 0.1) + 30 * wide, wide[:, 0]


def flagged(model, rows):
    return (model.label(rows) == -1).mean()


@pytest.mark.parametrize(
    "options", [{}, {"whiten": True}, {"metric": "cosine"}, {"index_radius": 0.3}]
)
def test_pca_keeps_what_it_discards(options):
    fresh = flat(5000, 1)
    away = fresh + np.r_[np.zeros(3), 2.0 * np.resize([1, -1], 16), 0]
    model = Labeller.fit(flat(20_000, 0), 4, pca=3, random_state=0, **options)
    assert flagged(model, away) > 0.95
    assert flagged(model, fresh) == pytest.approx(0.01, abs=0.008)
    projected = model.label_embedded(fresh @ model.embed_op)
    assert (projected == -1).mean() == pytest.approx(0.01, abs=0.008)
    assert (
        flagged(Labeller.fit(flat(20_000, 0), 4, pca=3, residual=False, random_state=0), away)
        < 0.05
    )


def test_each_cluster_has_its_own_threshold():
    (rows, _), (fresh, wide) = tight_and_wide(60_000, 0), tight_and_wide(60_000, 1)
    near_tight = fresh[~wide] + np.r_[1.0, np.zeros(7)]
    model = Labeller.fit(rows, 2, random_state=0)
    assert max(flagged(model, fresh[wide]), flagged(model, fresh[~wide])) < 0.03
    assert flagged(model, near_tight) > 0.99
    shared = Labeller.fit(rows, 2, scales=False, random_state=0)
    assert shared.scales is None
    assert flagged(shared, fresh[wide]) > 0.1 > flagged(shared, near_tight)


def test_small_clusters_are_shrunk_and_coverage_holds():
    shares = []
    for seed in range(30):
        rows = blobs(3000, 5, 20, seed)[0]
        model = Labeller.fit(rows[:600], 20, coverage=0.9, random_state=seed)
        shares.append(flagged(model, rows[600:]))
    assert np.mean(shares) == pytest.approx(0.1, abs=0.02)
    rows = blobs(20_000, 5, 1)[0] + 50 * (np.arange(20_000) % 10)[:, None]  # spreads all alike
    scales = Labeller.fit(rows, 10, random_state=0).scales
    assert scales is None or np.ptp(scales) < 0.15


def test_calibration_keeps_the_row_that_sets_the_threshold():
    rng = np.random.default_rng(0)
    for scale, value in rng.uniform(0.1, 9, (200, 2)):
        rows = np.full((100, 1), value)
        assert flagged(Labeller([[0.0]], scales=[scale]).calibrate(rows), rows) == 0


def test_whitening_sees_along_thin_directions():
    rows, fresh = flat(20_000, 0), flat(5000, 1)
    rows[:, -1] = fresh[:, -1] = 7  # a constant column
    nudged = fresh + np.r_[np.zeros(10), 0.15, np.zeros(9)]
    plain, white = (Labeller.fit(rows, 4, whiten=w, random_state=0) for w in (False, True))
    assert_same([white.centers], [plain.centers])
    assert flagged(white, nudged) > 0.99
    assert max(flagged(plain, nudged), flagged(white, fresh)) < 0.03
    assert white.nearest(fresh)[1].mean() == pytest.approx(19, rel=0.05)


def test_a_closed_set():
    rows, centers = blobs(12, 4, 3)
    models = [
        Labeller.fit(rows, 12, coverage=1, pca=2),
        Labeller(centers, 0.1, scales=[1, 2, 3]).without_threshold(),
    ]
    for model in [*models, Labeller(centers, 0.1).calibrate(rows, 1)]:
        assert_same([model.label(1e9 * rows)], [model.nearest(1e9 * rows)[0][:, 0]])


@pytest.mark.parametrize(
    "options", [{}, {"pca": 5, "whiten": True}, {"metric": "cosine"}, {"index_radius": 0.4}]
)
def test_an_update_keeps_cluster_ids(options):
    rows, centers = blobs(12_000, 8, 10, spread=0.05)
    model = Labeller.fit(rows[:6000], 10, random_state=0, **options)
    ids = model.nearest(centers)[0][:, 0]
    later = (
        rows[6000:][model.nearest(rows[6000:])[0][:, 0] != ids[3]] + 0.02
    )  # one cluster is absent
    updated = Labeller.fit(later, 10, init=model, random_state=1)
    assert_same([updated.nearest(centers)[0][:, 0]], [ids])
    assert_same([updated.centers[ids[3]]], [model.centers[ids[3]]])
    assert (updated.indices is None, updated.factor is None) == (
        model.indices is None,
        model.factor is None,
    )
    assert flagged(updated, later) < 0.03
    new = blobs(500, 8, 1, seed=9, spread=0.05)[0]
    grown = Labeller.fit(np.vstack([rows, new]), 11, init=model, random_state=1)
    assert_same([grown.nearest(centers)[0][:, 0]], [ids])
    assert (grown.nearest(new)[0] == 10).all()


def test_an_update_keeps_order_and_offset_and_refuses_another_space():
    rows, centers = blobs(2000, 4, 3, spread=0.05)
    model = Labeller(centers, local_of_old=[2, 0, 1], offset=10)
    assert Labeller.fit(rows, 3, init=model, coverage=1).label(centers).tolist() == [12, 10, 11]
    for change, cause in [
        ({"n_clusters": 2}, "at least the 3"),
        ({"pca": 2}, "keeps the model's"),
        ({"metric": "cosine"}, "keeps the model's"),
        ({"rows": rows[:, :3]}, "3 columns"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Labeller.fit(**{"rows": rows, "n_clusters": 3, "init": model} | change)


def test_expectile_models_and_our_own_fits():
    rows = blobs(4000, 4, 3)[0] + np.random.default_rng(0).exponential(0.5, (4000, 4))
    geometry = WeightedEuclideanGeometry([1, 2, 3, 4])
    model = Labeller.fit(rows, 3, index_radius=0.6, geometry=geometry, random_state=0)
    np.testing.assert_allclose(geometry.norm(model.indices), 0.6)
    expected = centroidal.assign_expectile(rows, model.centers, model.indices, geometry=geometry)
    assert_same([pickle.loads(pickle.dumps(model)).without_threshold().label(rows)], [expected])
    assert flagged(model, rows + 9) == 1
    for fit in (
        centroidal.expectile_clustering(rows, 3, geometry=centroidal.GramGeometry(np.eye(4) + 1)),
        centroidal.kmeans(rows, 3, metric="cosine"),
    ):
        assert_same([Labeller.from_estimator(fit).label(rows)], [fit.assignments])


def test_version_2_opens_whole():
    model = Labeller.load(ROOT / "tests" / "data" / "model_v2.npz")
    fields = {
        "centers": [[1.0, 0.0], [0.0, 1.0]],
        "lambda_open": 2.0,
        "embed_op": np.eye(3, 2),
        "scales": [0.5, 4.0],
        "indices": [[0.25, 0.0], [0.0, -0.125]],
        "factor": [[1.0, 0.0], [0.5, 2.0]],
        "residual_origin": [0.0, 0.0, 1.0],
        "residual_weight": 3.0,
        "lambda_embedded": 1.5,
    }
    for name, value in fields.items():
        assert np.array_equal(getattr(model, name), value), name
    rows, arrays = blobs(200, 3, 9)[0], {name: np.array(value) for name, value in fields.items()}
    assert_same(model.label(rows, diagnostics=True), oracle.model_label(rows, arrays))
    assert model.identity == "a9c893538f16a3d28db7b1e1aad5eef74d4aec00c3cb6a3ea6296c389980a172"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scales": [1, 0]}, "positive"),
        ({"scales": [1]}, "one for each centre"),
        ({"factor": np.eye(3)}, "factor must have shape"),
        ({"indices": np.eye(2)}, "norm"),
        ({"residual_origin": [0, 0]}, "needs an embed_op"),
        ({"residual_origin": [0, 0, 0], "embed_op": np.ones((3, 2))}, "orthonormal"),
        ({"lambda_embedded": 1}, "need a residual_origin"),
    ],
)
def test_bad_fields(change, cause):
    with pytest.raises(ValueError, match=cause):
        Labeller(np.eye(2), **change)


@pytest.mark.parametrize("pca", [None, 3])
def test_a_cluster_of_copies_is_not_flagged(pca):
    rows = flat(60_000, 0)
    rows[:300] = np.r_[[40.1] * 3, [5.003] * 17]
    for seed in range(6):
        assert flagged(Labeller.fit(rows, 5, pca=pca, random_state=seed), rows[:300]) == 0


def test_whitening_does_not_magnify_rounding():
    rows = np.column_stack([blobs(5000, 2, 3)[0], np.full((5000, 6), 0.1)])
    assert flagged(Labeller.fit(rows, 3, whiten=np.True_, random_state=0), np.float32(rows)) < 0.03
    with pytest.raises(ValueError, match="rows that differ"):
        Labeller.fit(np.tile(rows[:3], (900, 1)), 3, whiten=True)


def test_a_new_cluster_never_takes_over_an_old_ones_rows():
    centers = blobs(1, 4, 3)[1]
    rows = np.tile(centers, (700, 1))
    updated = Labeller.fit(rows + 0.1, 4, init=Labeller(centers), coverage=1)
    assert updated.label(centers + 0.1).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="keeps the model's"):
        Labeller.fit(rows, 3, init=Labeller(centers, factor=[1, 2, 3, 4]), whiten=True)
