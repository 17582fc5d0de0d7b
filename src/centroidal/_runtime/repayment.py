"""Decides when work has repaid loading or compiling the kernels. Until then "auto" means NumPy.

The back ends give the same bits, so the switch can come in the middle of a job. It comes once the
time spent on NumPy reaches the kernels' price. Where that price is right, a job then takes at most
twice as long as with the better choice.
"""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from time import perf_counter
from typing import Literal, NamedTuple

Kind = Literal["rows", "fits"]  # a fit needs many more kernels than a row-wise call


class Price(NamedTuple):
    """In seconds."""

    loading: float
    compiling: float
    telltale: str  # the file of a kernel that such work leaves in the cache


PRICES: dict[Kind, Price] = {
    "rows": Price(0.5, 4.0, "flat"),
    "fits": Price(0.6, 12.0, "cluster_sums"),
}


class Work(NamedTuple):
    kind: Kind
    began: float


repaid: set[Kind] = set()
_spent: dict[Kind, float] = dict.fromkeys(PRICES, 0.0)
_work: ContextVar[Work | None] = ContextVar("centroidal_work", default=None)


@functools.cache
def price_of(kind: Kind) -> float:
    """It looks where Numba keeps its cache, as importing Numba is half the price of loading."""
    price, home = PRICES[kind], Path(os.path.expanduser("~"))
    name = f"{price.telltale}.*.nbi"
    of_users = {"darwin": home / "Library/Caches", "win32": home / "AppData/Local/numba"}
    caches = of_users.get(sys.platform, Path(os.environ.get("XDG_CACHE_HOME", home / ".cache")))
    places = [
        (Path(__file__).parent.parent / "_backends/numba/kernels/__pycache__", name),
        (caches / ("Cache" if sys.platform == "win32" else "numba"), f"kernels_*/{name}"),
    ]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        places = [(Path(chosen), f"kernels_*/{name}")]
    cached = any(any(folder.glob(pattern)) for folder, pattern in places)
    return price.loading if cached else price.compiling


def is_repaid(coming: float = 0.0) -> bool:
    """For the present kind of work, if NumPy would take so many more seconds over it."""
    kind, began = _work.get() or ("rows", None)
    if kind in repaid:
        return True
    seconds = _spent[kind] + coming + (perf_counter() - began if began else 0)
    if seconds < PRICES[kind].loading or seconds < price_of(kind):
        return False
    repaid.update({kind, "rows"})
    return True


@contextmanager
def counted(kind: Kind) -> Iterator[None]:
    """The time inside counts toward the price, unless it is being counted already."""
    if (outer := _work.get()) and kind in ("rows", outer.kind):
        yield
        return
    token = _work.set(work := Work(kind, perf_counter()))
    try:
        yield
    finally:
        is_repaid()  # which ends the counting, even if another back end was asked for
        _work.reset(token)
        _spent[kind] += perf_counter() - work.began
