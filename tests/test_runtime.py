"""Settings, threads, processes and broken installs."""

import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import oracle
import pytest
from support import HAS_NUMBA, REPAID, assert_same, blobs, run_python

from centroidal import Labeller, config, info
from centroidal._runtime.pool import map_ranges

needs_numba = pytest.mark.skipif(not HAS_NUMBA, reason="needs Numba")
LABEL_ONE = (
    f"{REPAID}; import centroidal; assert centroidal.label_rows([[1.0]], [[5.0], [0.0]]) == 1\n"
)
SHOW_BACKEND = LABEL_ONE * 2 + "print(centroidal.info()['backend'])"


def test_config_nests_and_is_local_to_a_thread():
    before = info()
    with config(backend="numpy", threads=5):
        with config(threads=3):
            assert (info()["backend"], info()["threads"]) == ("numpy", 3)
        assert info()["threads"] == 5
        assert ThreadPoolExecutor().submit(info).result() == before
    assert info() == before


def test_config_is_local_to_a_task():
    async def threads_inside(count):
        with config(threads=count):
            await asyncio.sleep(0)
            return info()["threads"]

    async def both():
        return await asyncio.gather(threads_inside(3), threads_inside(4))

    assert asyncio.run(both()) == [3, 4]


@pytest.mark.parametrize("bad", [{"backend": "gpu"}, {"threads": 0}, {"threads": 1.5}])
def test_bad_config(bad):
    with pytest.raises(ValueError, match=next(iter(bad))), config(**bad):
        pass


def test_defaults_come_from_the_environment():
    code = "import centroidal; print(*map(centroidal.info().get, ['backend', 'threads']))"
    done = run_python(code, CENTROIDAL_BACKEND="numpy", CENTROIDAL_THREADS="3")
    assert done.stdout == "numpy 3\n"


def test_omp_threads_count_as_they_were_on_import():
    code = """
        import os, joblib
        joblib.cpu_count = lambda: 8
        import centroidal
        os.environ["OMP_NUM_THREADS"] = "1"  # as starting a local Dask cluster does
        print(centroidal.info()["threads"])
    """
    assert run_python(code, CENTROIDAL_BACKEND="numpy", OMP_NUM_THREADS="3").stdout == "3\n"


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups")
def test_container_quota():
    code = """
        import builtins, io, os
        os.environ.pop("OMP_NUM_THREADS", None)
        quota, real_open, real_exists = "/sys/fs/cgroup/cpu.max", open, os.path.exists
        os.cpu_count, os.sched_getaffinity = lambda: 64, lambda pid: set(range(64))
        os.path.exists = lambda path: path == quota or real_exists(path)
        builtins.open = lambda path, *args, **options: (
            io.StringIO("200000 100000") if path == quota else real_open(path, *args, **options)
        )
        import centroidal
        print(centroidal.info()["threads"])
    """
    assert run_python(code, CENTROIDAL_BACKEND="numpy").stdout == "2\n"


def test_import_is_light():
    heavy = {"numba", "scipy", "sklearn", "dask", "atom_hifi", "decaf", "dscribe", "matplotlib"}
    assert not heavy & set(run_python("import centroidal, sys; print(*sys.modules)").stdout.split())


def test_absent_numba_falls_back_silently():
    done = run_python(
        "import sys; sys.modules['numba'] = None\n" + SHOW_BACKEND, CENTROIDAL_BACKEND=""
    )
    assert (done.stdout, done.stderr) == ("numpy\n", "")


def test_disabled_jit_falls_back_silently():
    done = run_python(SHOW_BACKEND, NUMBA_DISABLE_JIT="1", CENTROIDAL_BACKEND="")
    assert (done.stdout, done.stderr) == ("numpy\n", "")


def test_broken_numba_warns_once_and_cannot_be_asked_for(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('NumPy is too new')")
    ask = "\ntry: centroidal.config(backend='numba').__enter__()\nexcept ImportError as e: print(e)"
    done = run_python(
        SHOW_BACKEND + ask, cwd=tmp_path, PYTHONWARNINGS="always", CENTROIDAL_BACKEND=""
    )
    assert done.stdout == "numpy\nthe numba back end cannot run: NumPy is too new\n"
    assert done.stderr.count("RuntimeWarning") == 1


@needs_numba
def test_damaged_compile_cache_heals(tmp_path):
    run_python(LABEL_ONE, NUMBA_CACHE_DIR=str(tmp_path))
    for pattern, kept in [("*.nbi", 0), ("*.nbc", 100)]:
        (path,) = tmp_path.rglob(pattern)
        os.truncate(path, kept)
        assert run_python(SHOW_BACKEND, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "numba\n"
        assert path.stat().st_size > kept


@needs_numba
def test_read_only_install():
    # Permissions do not stop root, so refuse the probe that Numba makes in each cache folder.
    refuse = (
        "import tempfile\ndef no(*a, **k): raise PermissionError\ntempfile.TemporaryFile = no\n"
    )
    assert run_python(refuse + SHOW_BACKEND).stdout == "numba\n"


def test_four_threads_share_a_model(backend):
    rows, centers = blobs(20_000, 16, 200)
    labeller, expected = Labeller(centers), oracle.label(rows, centers)

    def label(_):
        with config(backend=backend):
            return labeller.label(rows, diagnostics=True)

    for found in ThreadPoolExecutor(4).map(label, range(8)):
        assert_same(found, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_after_a_threaded_call(backend):
    code = """
        import multiprocessing, centroidal, support
        rows, centers = support.blobs(200_000, 8, 30)
        def label(_): return centroidal.label_rows(rows, centers)
        first = label(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(all((labels == first).all() for labels in pool.map(label, range(2))))
    """
    assert run_python(code, CENTROIDAL_BACKEND=backend, CENTROIDAL_THREADS="2").stdout == "True\n"


def test_ctrl_c_ends_an_endless_call(backend):
    code = """
        import _thread, signal, threading, numpy as np, centroidal, support
        rows, centers = support.blobs(1000, 512, 4000, spread=1)
        first = centroidal.label_rows(rows, centers)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
        threading.Timer(0.5, _thread.interrupt_main).start()
        try:
            centroidal.label_rows(np.broadcast_to(rows, (10**6, 1000, 512)), centers)
        except KeyboardInterrupt:
            print((centroidal.label_rows(rows, centers) == first).all())
    """
    assert run_python(code, CENTROIDAL_BACKEND=backend).stdout == "True\n"


def test_results_merge_in_order_and_the_earliest_error_wins():
    later_done, merged = threading.Event(), []

    def slow_first(start, stop):
        later_done.set() if start else later_done.wait(60)
        return start

    def fail(start, stop):
        raise ValueError(slow_first(start, stop))

    with config(threads=3):
        map_ranges(slow_first, 100, 7, merged.append)
        later_done.clear()
        with pytest.raises(ValueError, match=r"^0$"):
            map_ranges(fail, 100, 7)
    assert merged == list(range(0, 100, 7))
