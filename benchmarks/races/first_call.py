import os
import subprocess
import sys
import tempfile

from ..timing import burst, cells, duration, header, in_new_process

JOB = """
    import time
    from benchmarks import datasets
    rows, centers = datasets.rows("soap", 21, {}, "float32"), datasets.centers("soap", 21, 256)
    began = time.perf_counter()
    import centroidal
    {}
    print(time.perf_counter() - began)
"""
LABEL, FIT = "centroidal.label_rows(rows, centers)", "centroidal.Labeller.fit(rows, {})"
JOBS = {
    "k-means on 150 rows": (150, "centroidal.kmeans(rows, 3)"),
    "`Labeller.fit` on 5,000 rows, K=16": (5000, FIT.format(16)),
    "`Labeller.fit` on 300,000 rows, K=256": (300_000, FIT.format(256)),
    "`Labeller.fit` on 2,000,000 rows, K=1,024": (2_000_000, FIT.format(1024)),
    "label 1,000,000 rows, K=256": (1_000_000, LABEL),
    "that, 30 times": (1_000_000, f"for _ in range(30): {LABEL}"),
    "100,000 calls on one row": (1, f"for _ in range(100_000): {LABEL}"),
}


def seconds(job, backend, cache=None):
    with tempfile.TemporaryDirectory() as empty:
        env = os.environ | {"NUMBA_CACHE_DIR": cache or empty, "CENTROIDAL_BACKEND": backend}
        return in_new_process(JOB.format(*job), env)[0]


def table():
    columns = ("NumPy", "Numba, empty cache", "`auto`", "over the better")
    yield header("SOAP by 21, with the import", *columns, "Numba, full cache", *columns[2:])
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "centroidal", "compile"]
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "stdout": subprocess.DEVNULL}
        compiling = burst(lambda: subprocess.run(command, check=True, **options), 0)
        for name, job in JOBS.items():
            line = [duration(plain := seconds(job, "numpy"))]
            for folder in (None, cache):
                kernels, auto = (seconds(job, backend, folder) for backend in ("numba", "auto"))
                line += [duration(kernels), duration(auto), f"{auto / min(plain, kernels):.2f}"]
            yield cells(name, *line)
    yield f"\n`centroidal compile` took {duration(compiling)}."
