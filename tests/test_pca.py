import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest
from support import assert_same

import centroidal
from centroidal import (
    Labeller,
    PCAPolicy,
    array_sha256,
    broken_stick,
    broken_stick_dim,
    eigendecomposition,
    pca_operator,
)


def descriptors(count=3000, width=40):
    rng = np.random.default_rng(0)
    return (rng.standard_normal((count, width)) * 0.7 ** np.arange(width)) @ rng.standard_normal(
        (width, width)
    ) + 2


ROWS, FIVE = descriptors(), PCAPolicy.fixed(5)


@pytest.mark.parametrize("k", [0, 7])
@pytest.mark.parametrize("shape", [(3000, 40), (150, 300), (50_000, 9)])
def test_operator_bits_equal_decaf(k, shape):
    rows = descriptors(*shape)
    theirs = pytest.importorskip("decaf").embed_cluster(rows, embed_str="PCA")
    theirs.get_PCA(dim=k)
    ours = (PCAPolicy.fixed(k) if k else PCAPolicy.native_auto()).operator(rows)
    assert array_sha256(ours.embed_op) == array_sha256(theirs.embed_op)
    assert_same(eigendecomposition(rows), (theirs.evals, theirs.evec))
    assert (ours.dim, ours.n_rows) == (theirs.dim, len(rows))
    np.testing.assert_allclose(ours.project(rows), theirs.f_embedded, atol=1e-11)
    if not k:
        assert_same([broken_stick(shape[1])], [theirs.broken_stick])


def test_broken_stick():
    np.testing.assert_allclose(broken_stick(3), [11 / 18, 5 / 18, 2 / 18])
    assert broken_stick_dim([50, 30, 10, 10]) == 2
    for bad in ([], [[1]], [1, 2], [np.nan]):
        with pytest.raises(ValueError, match="eigenvalues"):
            broken_stick_dim(bad)
    with pytest.raises(ValueError, match="segments"):
        broken_stick(0)


def test_policies():
    auto = PCAPolicy.native_auto()
    assert (FIVE.identity, auto.identity) == ("fixed_k:5", "native_auto:broken_stick")
    assert {PCAPolicy.from_identity(p.identity) for p in (auto, PCAPolicy.fixed(np.int8(5)))} == {
        FIVE,
        auto,
    }
    with pytest.raises(dataclasses.FrozenInstanceError):
        FIVE.k = 3
    for bad in [
        ("fixed_k",),
        ("fixed_k", 0),
        ("fixed_k", True),
        ("fixed_k", 2.0),
        ("native_auto", 3),
        ("x",),
    ]:
        with pytest.raises(ValueError, match="k"):
            PCAPolicy(*bad)
    for bad in ("fixed_k:0", "fixed_k:05", "fixed_k:", "native_auto", None):
        with pytest.raises(ValueError, match="identity"):
            PCAPolicy.from_identity(bad)


def test_operator_fields():
    operator = pca_operator(ROWS, FIVE)
    assert operator != pca_operator(ROWS, FIVE)
    assert (operator.embed_op.shape, len(operator.eigenvalues), operator.identity) == (
        (40, 5),
        40,
        "fixed_k:5",
    )
    assert operator.broken_stick_dim == PCAPolicy.native_auto().operator(ROWS).dim
    projected = operator.project(ROWS)
    assert_same([pickle.loads(pickle.dumps(operator)).project(ROWS)], [projected])
    np.testing.assert_allclose(operator.project(ROWS[3]), projected[3])
    assert operator.project(ROWS.reshape(3, 1000, 40)).shape == (3, 1000, 5)


@pytest.mark.parametrize("block_rows", [None, 64])
def test_errors(block_rows):
    holed = ROWS.copy()
    holed[1234, 5] = np.inf
    for rows, cause in [
        (ROWS[:1], "at least 2 rows"),
        (ROWS.reshape(3, -1, 40), "2-D"),
        (ROWS[:, :4], "more axes"),
        (holed, "row 1234"),
        (ROWS * 1e200, "overflows"),
        (np.full((1000, 8), 0.1), "constant"),
        (np.broadcast_to(0.0, (2, 20_000)), "at most 16,384"),
    ]:
        with pytest.raises(ValueError, match=cause):
            pca_operator(rows, FIVE, block_rows=block_rows)
    with pytest.raises(TypeError, match="PCAPolicy"):
        pca_operator(ROWS, 5)


@pytest.mark.parametrize(
    ("dtype", "offset"), [(np.float32, 1e3), (np.float64, 1e8), (np.int16, 1e4)]
)
def test_streaming_with_a_large_offset(tmp_path, dtype, offset):
    np.save(tmp_path / "rows.npy", (descriptors(200_000) + offset).astype(dtype))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    expected = pca_operator(np.asarray(rows, np.float64) - offset, FIVE)
    tracemalloc.start()
    found = pca_operator(rows, FIVE)
    assert tracemalloc.get_traced_memory()[1] < 200_000 * 40 * 8 / 4
    tracemalloc.stop()
    for streamed in (found, pca_operator(rows, FIVE, block_rows=999)):
        np.testing.assert_allclose(streamed.eigenvalues[:5], expected.eigenvalues[:5], rtol=1e-10)
        np.testing.assert_allclose(
            np.abs(streamed.embed_op.T @ expected.embed_op), np.eye(5), atol=1e-9
        )


def test_raw_descriptors_to_labels(backend):
    operator, rows = pca_operator(ROWS, FIVE), descriptors(40_000).astype(np.float32)
    projected = operator.project(rows)
    np.testing.assert_allclose(projected, rows @ operator.embed_op, atol=1e-12)
    labeller = Labeller(projected[:50], 9.0, embed_op=operator)
    expected = labeller.label_embedded(projected, diagnostics=True)
    for count, threads in [(1, 1), (7, 1), (1001, 2), (40_000, 7)]:
        with centroidal.config(threads=threads):
            assert_same(
                labeller.label(rows[-count:], diagnostics=True), [a[-count:] for a in expected]
            )


def test_a_wrong_width_names_the_method_that_fits():
    labeller = Labeller(np.eye(5), embed_op=pca_operator(ROWS, FIVE))
    with pytest.raises(ValueError, match="use label_embedded"):
        labeller.label(np.eye(5))
    with pytest.raises(ValueError, match=r"use label$"):
        labeller.label_embedded(ROWS)
    with pytest.raises(ValueError, match=r"embed_op must have shape \(D, 4\)"):
        Labeller(np.eye(4), embed_op=labeller.embed_op)
