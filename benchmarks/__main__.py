"""Runs races against the peers and writes their tables into docs/benchmarks.md.

    python -m benchmarks [--dry-run] [RACE ...]

Each race gets a new process, in which the peers have their best BLAS kernel.
"""

import argparse
import compileall
import os
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from . import chart, page, timing

ROOT = Path(__file__).parent.parent
AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "x86-64",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def environment(race):
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    env["CENTROIDAL_BACKEND"] = "numba"  # or a short race would end before "auto" has switched
    cpu = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    if race == "avx2":
        return env | AVX2
    if "avx2" in cpu:  # the OpenBLAS inside faiss does not recognise recent CPUs
        env["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512bw" in cpu else "Haswell"
    return env


def run_here(race, dry_run):
    lines = []
    for line in import_module(f"benchmarks.races.{race}").table():
        print(line, flush=True)
        lines.append(line)
    lines.append(f"\n{timing.machine()}")
    if not dry_run:
        page.write(race, lines)
        page.write("overview", list(page.overview()))
        if race in chart.CHARTS:
            chart.redraw(race)


def main():
    races = [module.name for module in pkgutil.iter_modules([str(ROOT / "benchmarks" / "races")])]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "races", nargs="*", metavar="RACE", help=f"of {', '.join(races)}; default all"
    )
    parser.add_argument("--dry-run", action="store_true", help="print the tables only")
    parser.add_argument("--here", action="store_true", help="keep this process and its environment")
    args = parser.parse_args()
    # As pip does for the peers. Otherwise each new process may compile our source again.
    compileall.compile_dir(ROOT / "src", quiet=1)
    for race in args.races or races:
        if race not in races:
            parser.error(f"no race is called {race}")
        if args.here:
            run_here(race, args.dry_run)
        else:
            command = [
                sys.executable,
                "-m",
                "benchmarks",
                "--here",
                race,
                *["--dry-run"] * args.dry_run,
            ]
            subprocess.run(command, env=environment(race), cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
