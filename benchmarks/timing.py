"""How every race is timed and reported."""

import platform
import statistics
import subprocess
import sys
import textwrap
import time
from pathlib import Path

PAUSE = 0.22  # seconds, for the last library's spinning threads to go to sleep


def burst(call, seconds):
    """The best time of a call repeated for about `seconds`."""
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def race(calls, rounds=3, seconds=0.1):
    """Each call's best time over interleaved rounds. Names that start with "our" are ours.

    A peer three times slower than another sits out the later rounds.
    """
    best = {}
    for name, call in calls.items():
        if name.startswith("our"):
            call()  # compile
    for _ in range(rounds):
        leader = fastest_peer(best)[1] if best else 0
        for name, call in calls.items():
            if name.startswith("our") or best.get(name, 0) <= 3 * leader:
                time.sleep(PAUSE)
                best[name] = min(best.get(name, float("inf")), burst(call, seconds))
    return best


def fastest_peer(times):
    peers = [(name, time) for name, time in times.items() if not name.startswith("our")]
    return min(peers, key=lambda peer: peer[1], default=("", 0))


def duration(seconds):
    unit, scale = next(
        p for p in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)] if seconds >= p[1]
    )
    return f"{float(f'{seconds / (scale or 1e-9):.3g}'):g} {unit}"


def times_faster(ratio):
    return f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.1f}x" if ratio >= 1.5 else f"{ratio:.2f}x"


def geometric_mean(ratios):
    return times_faster(statistics.geometric_mean(ratios))


def cells(*values):
    return "| " + " | ".join(map(str, values)) + " |"


def header(*names):
    return cells(*names) + "\n" + "|---" * len(names) + "|"


def comparison_header(*first):
    return header(*first, "ours", "fastest peer", "ratio")


def comparison(times, *first):
    """A table row for a race with one call named "ours"."""
    peer, seconds = fastest_peer(times)
    ratio = times_faster(seconds / times["ours"])
    return cells(*first, duration(times["ours"]), f"{peer}, {duration(seconds)}", ratio)


def in_new_process(code, env=None):
    """What `code` prints, as floats."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env)
    return [float(word) for word in done.stdout.split()]


def machine():
    from importlib.metadata import version

    from threadpoolctl import threadpool_info

    import centroidal

    cpu = platform.processor()
    if (path := Path("/proc/cpuinfo")).exists():
        fields = {k.strip(): v.strip() for k, _, v in (x.partition(":") for x in path.open())}
        cpu = f"{fields.get('model name', cpu)} (family {fields.get('cpu family')})"
    info = centroidal.info()
    kernels = {
        f"{Path(pool['filepath']).parent.name.removesuffix('.libs')} {pool['architecture']}"
        for pool in threadpool_info()
        if pool.get("architecture")
    }
    packages = ["numpy", "numba", "faiss-cpu", "scikit-learn", "scipy"]
    return (
        f"{cpu}, {info['threads']} threads, {info['instructions']}. "
        f"OpenBLAS kernels: {', '.join(sorted(kernels))}. "
        f"{', '.join(f'{name} {version(name)}' for name in packages)}."
    )
