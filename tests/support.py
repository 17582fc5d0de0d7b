"""Checks and inputs that several test files share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import oracle

import centroidal
from centroidal._runtime import repayment

ROOT = Path(__file__).parent.parent
HAS_NUMBA = centroidal.info()["backend"] == "numba"
if HAS_NUMBA:  # tests are too small for "auto" to leave NumPy, here or in the processes they start
    os.environ.setdefault("CENTROIDAL_BACKEND", "numba")
    repayment.repaid.update(repayment.PRICES)
# Lets a new process's "auto" go straight to the kernels.
REPAID = "from centroidal._runtime import repayment as r; r.repaid.update(r.PRICES)"

# Each search method of the Numba back end, as (bits, pruned).
METHODS = {
    "scan": (64, False),
    "float32": (32, False),
    "int16": (16, False),
    "int8": (8, False),
    "pruned32": (32, True),
    "pruned16": (16, True),
}


def force_method(monkeypatch, name):
    """Make every search use one method, whatever it costs."""
    from centroidal._backends.numba import search
    from centroidal._backends.numba.planning import back_off, cost_model

    method = cost_model.SCAN if name == "scan" else cost_model.Method(*METHODS[name])
    ladder = [method, cost_model.SCAN] if method.pruned else [method]  # wild centres have no groups
    monkeypatch.setattr(search, "SMALL_SECONDS", 0)
    monkeypatch.setattr(search.Search, "ladder", lambda *_: ladder)
    monkeypatch.setattr(back_off.Plan, "_budget", lambda *_: back_off.UNLIMITED)


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_array_equal(a, b)


def check_labels(rows, centers, lambda_open=np.inf):
    expected = oracle.label(rows, centers, lambda_open)
    assert_same(centroidal.label_rows(rows, centers, lambda_open, diagnostics=True), expected)
    assert_same([centroidal.label_rows(rows, centers, lambda_open)], expected[:1])


def blobs(count, width, clusters, seed=0, spread=0.3, dtype=np.float64):
    rng = np.random.default_rng(seed)
    centers = rng.standard_normal((clusters, width))
    rows = centers[rng.integers(clusters, size=count)] + spread * rng.standard_normal(
        (count, width)
    )
    return rows.astype(dtype), centers.astype(dtype)


def soap():
    """Real rows: frames of a heated slab, (frames, atoms, 21)."""
    return np.load(ROOT / "examples" / "soap_frames.npy")


def near_ties(seed, count, width, clusters, exponent, shift, closeness, dtype):
    """Rows within `closeness` of the bisector of two close centres, at scale 2**exponent."""
    rng = np.random.default_rng(seed)
    centers = rng.standard_normal((clusters, width)) * rng.lognormal(0, seed % 3, width)
    twins = rng.integers(clusters, size=(2, clusters // 3))
    jitter = rng.choice([0, 1e-7, 1e-3], (twins.shape[1], 1))
    centers[twins[0]] = centers[twins[1]] + jitter * rng.standard_normal((twins.shape[1], width))
    centers = np.ldexp(centers + shift, exponent).astype(dtype)
    order = oracle.nearest(centers, centers, 4)[0]
    own = rng.integers(clusters, size=count)
    a, b = centers[own], centers[order[own, rng.integers(order.shape[1], size=count)]]
    rows = a + (b - a.astype(float)) * (0.5 + closeness * rng.standard_normal((count, 1)))
    return rows.astype(dtype), centers


def run_python(code, cwd=None, **environment):
    """Run `code` in a new process; returns the finished process, which must have succeeded."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    env = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), **environment}
    done = subprocess.run(
        command, capture_output=True, text=True, env=env, cwd=cwd, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    return done


def stand_in_judge():
    embedder = SimpleNamespace(_embed_op=np.eye(6, 3))
    fit = SimpleNamespace(
        backend="kmeans",
        centers=blobs(1, 3, 4)[1],
        n_groups=4,
        abstain_lambda=0.4,
        embedder=embedder,
    )
    return SimpleNamespace(
        cluster_per_el={"Cu": fit},
        group_order_per_el={"Cu": SimpleNamespace(local_of_old=np.array([2, 0, 3, 1]))},
        group_id_offset={"Cu": 10},
        _refined_ids_applied=True,
    )
