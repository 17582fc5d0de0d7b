"""The "auto" back end starts on NumPy, and takes up the kernels once the work repays them."""

import itertools

import numpy as np
import pytest
from support import HAS_NUMBA, assert_same, blobs, run_python

import centroidal
from centroidal import Labeller
from centroidal._runtime import repayment, settings

pytestmark = pytest.mark.skipif(not HAS_NUMBA, reason="needs Numba")


def test_a_small_job_imports_no_numba(tmp_path):
    code = """
        import sys, numpy as np, centroidal
        rows = np.random.default_rng(0).random((500, 4))
        with centroidal.config(backend="auto"):
            centroidal.Labeller.fit(rows, 3).pick(rows, 2)
        assert "numba" not in sys.modules
    """
    run_python(code, CENTROIDAL_BACKEND="", NUMBA_CACHE_DIR=str(tmp_path))


@pytest.fixture
def fresh(monkeypatch):
    """As in a new process with an empty cache, on a clock that ticks a millisecond a look."""
    ticks = itertools.count(1)
    monkeypatch.setattr(repayment, "perf_counter", lambda: next(ticks) / 1000)
    monkeypatch.setattr(repayment, "price_of", lambda kind: repayment.PRICES[kind].compiling)
    monkeypatch.setattr(repayment, "_spent", dict.fromkeys(repayment.PRICES, 0.0))
    repayment.repaid.clear()
    with centroidal.config(backend="auto", threads=2):
        yield
    repayment.repaid.update(repayment.PRICES)


@pytest.mark.usefixtures("fresh")
def test_many_small_calls_reach_the_kernels():
    model, names = Labeller(np.eye(3)), []
    for _ in range(3000):
        model.label(np.eye(3))
        names.append(settings.active_backend().NAME)
    assert (names[500], names[-1], repayment.repaid) == ("numpy", "numba", {"rows"})


@pytest.mark.usefixtures("fresh")
def test_a_large_call_starts_on_the_kernels(monkeypatch):
    monkeypatch.setattr("centroidal._backends.numpy.search.search_seconds", lambda *_: 1.0)
    monkeypatch.setattr("centroidal._backends.numpy.search.Search.find", pytest.fail)
    centroidal.label_rows(*blobs(100, 3, 2))
    assert repayment.repaid == {"rows"}


@pytest.mark.parametrize("options", [{}, {"init": "k-means++"}, {"index_radius": 0.5, "pca": 3}])
def test_a_switch_in_mid_job_changes_no_bit(monkeypatch, options):
    rows = blobs(30_000, 6, 20, spread=0.7)[0]

    def job(looks):
        answers = itertools.chain(itertools.repeat(False, looks), itertools.repeat(True))
        monkeypatch.setattr(settings, "is_repaid", lambda *_: next(answers))
        with centroidal.config(backend="auto"):
            model = Labeller.fit(rows, 24, effort="quick", max_iter=8, random_state=0, **options)
            return model.centers, *model.label(rows, diagnostics=True)

    expected = job(0)
    for looks in (3, 40, 111, 300):
        assert_same(job(looks), expected)


def test_the_cache_is_found_without_numba(monkeypatch, tmp_path):
    centroidal.kmeans(blobs(99, 3, 2)[0], 2)
    for kind, price in repayment.PRICES.items():
        assert repayment.price_of.__wrapped__(kind) == price.loading
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert repayment.price_of.__wrapped__("rows") == repayment.PRICES["rows"].compiling


def test_the_compile_command_leaves_nothing_to_compile():
    code = """
        import centroidal, support
        from centroidal._backends.numba.jit import Kernel
        from centroidal._cli.main import main

        assert main(["compile", "--dtype", "float64"]) == 0
        Kernel._first_call = None
        for width, clusters in [(3, 5), (21, 900), (200, 300)]:
            rows = support.blobs(9000, width, clusters)[0]
            for options in ({}, {"pca": 2, "metric": "cosine"}):
                model = centroidal.Labeller.fit(rows, clusters, effort="quick", **options)
                model.label(rows[:1]), model.nearest(rows, min(clusters, 99)), model.pick(rows, 9)
            centroidal.near_duplicates(rows, 0.1)
    """
    run_python(code)
