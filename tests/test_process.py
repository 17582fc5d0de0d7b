"""The state of the process: floating-point modes, forks, signals, BLAS and changed libraries."""

import os
import platform
import sys
import threading

import numpy as np
import pytest
from support import HAS_NUMBA, REPAID, run_python

from centroidal import config
from centroidal._backends import summation
from centroidal._runtime.blas import serial_blas
from centroidal._runtime.pool import map_ranges

needs_numba = pytest.mark.skipif(not HAS_NUMBA, reason="needs Numba")
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="sets MXCSR")
def test_flush_to_zero_changes_no_bit(backend):
    code = """
        import ctypes, sys, numpy as np, centroidal, oracle, support
        rows, centers = support.blobs(40_000, 17, 20)
        scales = [(1e-40, "f4"), (1e-36, "f4"), (5e37, "f4"), (1e-5, "f2"), (1e-158, "f8")]
        cases = [((rows * s).astype(t), (centers * s).astype(t)) for s, t in scales]
        expected = [oracle.label(*case) for case in cases]
        fit = lambda: centroidal.kmeans(cases[0][0][:999], 5, random_state=0).centers
        with centroidal.config(threads=1):
            fitted = fit()
        libm, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
        libm.fegetenv(environment)
        environment[7] |= 0x8040  # flush to zero, and read subnormals as zero
        libm.fesetenv(environment)
        found = [centroidal.label_rows(*case, diagnostics=True) for case in cases]
        found += [centroidal.Labeller(c).label(r[:2], diagnostics=True) for r, c in cases]
        expected += [[part[:2] for part in case] for case in expected]
        for ours, theirs in zip(found, expected):
            assert (ours[0] == theirs[0]).all() and ours[2].tobytes() == theirs[2].tobytes()
        assert fit().tobytes() == fitted.tobytes()
        print(sys.float_info.min / 2 * 2)  # the caller's mode is back
    """
    assert run_python(code, CENTROIDAL_BACKEND=backend, CENTROIDAL_THREADS="2").stdout == "0.0\n"


def test_another_order_of_additions_is_noticed(monkeypatch):
    assert summation.numpy_adds_in_kernel_order()
    real = summation._in_kernel_order

    def in_buffers(terms):  # as NumPy 2.2 does
        return (
            real(terms) if terms.shape[1] <= 8192 else real(terms[:, :8192]) + real(terms[:, 8192:])
        )

    monkeypatch.setattr(summation, "_in_kernel_order", in_buffers)
    assert not summation.numpy_adds_in_kernel_order()


@needs_numba
@pytest.mark.parametrize(
    "damage",
    [
        "from numba.core.registry import cpu_target as t; t.target_context.codegen = None",
        "from llvmlite import ir; del ir.IRBuilder.shuffle_vector",
    ],
)
def test_a_moved_internal_warns_once_and_falls_back(tmp_path, damage):
    code = f"""
        import centroidal
        {REPAID}
        {damage}
        for _ in range(2):
            assert centroidal.label_rows([[1.0]], [[5.0], [0.0]]) == 1
        print(centroidal.info()["backend"])
    """
    done = run_python(
        code, NUMBA_CACHE_DIR=str(tmp_path), PYTHONWARNINGS="always", CENTROIDAL_BACKEND=""
    )
    assert (done.stdout, done.stderr.count("RuntimeWarning")) == ("numpy\n", 1)


@needs_fork
def test_fork_while_another_thread_compiles_or_is_in_blas(backend, tmp_path):
    code = """
        import os, signal, threading, time, centroidal, support
        rows, centers = support.blobs(4000, 200, 500)
        count = 4000 if centroidal.info()["backend"] == "numpy" else 1
        label, stop = lambda: centroidal.label_rows(rows[:count], centers), threading.Event()
        def busy():
            while not stop.is_set():
                label()
        threading.Thread(target=busy).start()
        for _ in range(8):
            time.sleep(0.05)
            if not (child := os.fork()):
                signal.alarm(100)
                label()
                os._exit(0)
            print(os.waitpid(child, 0)[1], end="")
        stop.set()
    """
    done = run_python(code, CENTROIDAL_BACKEND=backend, NUMBA_CACHE_DIR=str(tmp_path))
    assert done.stdout == "0" * 8


@needs_numba
def test_ctrl_c_inside_one_of_llvms_callbacks_is_not_lost(tmp_path):
    code = """
        import os, signal, time, centroidal
        from llvmlite.binding import ExecutionEngine
        signal.signal(signal.SIGINT, signal.default_int_handler)
        real, sent = ExecutionEngine._find_module_ptr, []
        def interrupting(*args):
            if not sent:
                sent.append(os.kill(os.getpid(), signal.SIGINT))
                time.sleep(0.5)
            return real(*args)
        ExecutionEngine._find_module_ptr = interrupting
        try:
            centroidal.label_rows([[1.0]], [[5.0], [0.0]])
        except KeyboardInterrupt:
            print(centroidal.label_rows([[1.0]], [[5.0], [0.0]]))
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "[1]\n"


def test_overlapping_calls_leave_blas_as_it_was():
    threadpoolctl = pytest.importorskip("threadpoolctl")
    before, inside, leave = threadpoolctl.threadpool_info(), threading.Event(), threading.Event()

    def second_call():
        with serial_blas(True):
            inside.set()
            leave.wait(60)

    other = threading.Thread(target=second_call)
    with serial_blas(True):
        other.start()
        inside.wait(60)
    leave.set()
    other.join()
    assert threadpoolctl.threadpool_info() == before


def test_each_task_runs_once():
    runs, merged = np.zeros(20_000, int), []

    def task(start, stop):
        runs[start] += 1
        return start

    with config(threads=8):
        map_ranges(task, len(runs), 1, merged.append)
    assert ((runs == 1).all(), merged) == (True, list(range(len(runs))))
