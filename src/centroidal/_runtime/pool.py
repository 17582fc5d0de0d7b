"""Maps a task over ranges on a fork-safe pool and merges results in order."""

import contextvars
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

from .floats import ieee_arithmetic
from .settings import MAX_THREADS, active_threads

Result = TypeVar("Result")

PARALLEL_SECONDS = 2e-4  # less work than this is done before a second thread has woken
TASK_SECONDS = 3e-3  # long enough to hide the GIL's hand-over, short enough to balance

_pool = ThreadPoolExecutor(MAX_THREADS, "centroidal")  # threads start on demand


def _renew_pool() -> None:
    global _pool  # noqa: PLW0603
    _pool = ThreadPoolExecutor(MAX_THREADS, "centroidal")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_pool)


def range_size(count: int, item_seconds: float, at_least: int = 1, multiple: int = 1) -> int:
    """Items per task that keep every thread busy. It depends on the thread count."""
    seconds, threads = count * item_seconds, active_threads()
    if seconds < PARALLEL_SECONDS:
        return max(count, 1)
    wanted = max(seconds / TASK_SECONDS, min(4 * threads, seconds / (4 * PARALLEL_SECONDS)))
    tasks = max(int(min(wanted, count / at_least) / threads), 1) * threads
    tasks = min(tasks, int(2 * seconds / PARALLEL_SECONDS))
    return -(-count // (tasks * multiple)) * multiple


def map_ranges(
    task: Callable[[int, int], Result],
    count: int,
    size: int,
    merge: Callable[[Result], object] | None = None,
) -> None:
    """Call `task(start, stop)` over `range(count)`, and `merge` on each result in order.

    The caller works too, so Ctrl-C waits for one task at most and tasks may nest.
    If tasks fail, the earliest one's error is raised.
    """
    if count <= size or active_threads() == 1:
        for start in range(0, count, size):
            result = task(start, min(start + size, count))
            if merge:
                merge(result)
    else:
        _share_out(task, count, size, merge)


def _share_out(
    task: Callable[[int, int], Result],
    count: int,
    size: int,
    merge: Callable[[Result], object] | None,
) -> None:
    tasks, turn = -(-count // size), threading.Condition()
    threads = min(active_threads(), tasks)
    taken = merged = 0
    finished: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def merge_ready(merge: Callable[[Result], object]) -> None:
        """Whoever takes the next result merges it, without holding up the others."""
        nonlocal merged
        while True:
            with turn:
                if merged not in finished:
                    if len(finished) <= threads or errors:  # bounds the results held
                        return
                    turn.wait(0.1)
                    continue
                result = finished.pop(merged)
            merge(result)
            with turn:
                merged += 1
                turn.notify_all()

    def take_number() -> int:
        nonlocal taken
        with turn:
            taken += 1
            return taken - 1

    def work() -> None:
        number = -1
        try:
            while not errors and (number := take_number()) < tasks:
                result = task(number * size, min(number * size + size, count))
                if merge:
                    with turn:
                        finished[number] = result
                    merge_ready(merge)
        except Exception as error:
            errors[number] = error

    def help_out() -> None:
        with ieee_arithmetic():  # a thread keeps the mode of the one that started it
            work()

    helpers = []
    try:
        with suppress(RuntimeError):  # no thread may start, as at exit: the caller does it all
            for _ in range(threads - 1):
                helpers.append(_pool.submit(contextvars.copy_context().run, help_out))
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException as interrupt:
        errors[-1] = interrupt
        wait(helpers, timeout=0.3)
        raise
    if errors:
        raise errors[min(errors)]


def for_ranges(task: Callable[[int, int], Any], count: int, item_seconds: float) -> list[Any]:
    """The results of `task` over ranges that suit the threads, in order."""
    results: list[Any] = []
    map_ranges(task, count, range_size(count, item_seconds), results.append)
    return results
