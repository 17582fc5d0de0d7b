"""Draws rows at random, each in proportion to its mass: its weight times its `cost`."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from .._backends.contract import Array
from .._rows.parts import Part, Parts
from .._rows.rows import check_finite
from .spaces import Space
from .sums import check_sums


def random_source(random_state: Any) -> np.random.RandomState:
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    if random_state is None or (
        isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32
    ):
        return np.random.RandomState(None if random_state is None else int(random_state))
    raise ValueError(
        "random_state must be None, an integer from 0 to 2**32 - 1, or a NumPy generator, "
        f"not {random_state!r}"
    )


def _masses(part: Part, which: Any = ...) -> Array:
    cost: Array = part.state["cost"][which]
    return cost * part.weights[which] if len(part.weights) else cost


def _bin_rows(part: Part) -> int:
    """A running sum is slow, so that of a large part runs over bins of rows."""
    return 1 if part.rows.count < 16_384 else 128


@np.errstate(over="ignore")  # the total is checked before it is drawn from
def total_mass(part: Part) -> float:
    """Call it after any change of cost: it keeps the running sum that draws need."""
    masses, size = _masses(part), _bin_rows(part)
    if size > 1:
        masses = np.add.reduceat(masses, np.arange(0, len(masses), size))
    part.state["running"] = np.add.accumulate(masses)
    return float(part.state["running"][-1])


def _within_bins(part: Part, bins: Array, marks: Array) -> Array:
    """The rows at these marks, each measured from the start of its bin."""
    size, count = _bin_rows(part), part.rows.count
    members = bins[:, None] * size + np.arange(size)
    running = np.where(members < count, _masses(part, members % count), 0).cumsum(axis=1)
    marks = np.minimum(marks[:, None], np.nextafter(running[:, -1:], 0))
    found: Array = members[:, 0] + (running <= marks).sum(axis=1)
    return found


def start_even(part: Part) -> float:
    """A pass: give every row the same cost."""
    part.state["cost"] = np.ones(part.rows.count)
    return total_mass(part)


def _draw(part: Part, marks: dict[int, Array]) -> tuple[Array, Array, Array]:
    """The positions, costs and values of the rows at the part's sorted marks on its mass."""
    running = part.state["running"]
    mine = np.minimum(marks[part.first], math.nextafter(running[-1], 0))
    found = running.searchsorted(mine, side="right")
    if _bin_rows(part) > 1:
        found = _within_bins(part, found, mine - np.where(found, running[found - 1], 0))
    rows = part.rows.take(found)
    if np.count_nonzero(np.isfinite(rows)) < rows.size:
        check_finite(part.rows)
    return found + part.first, part.state["cost"][found], rows


def retire(part: Part, positions: Array) -> float:
    """A pass: these rows are not to be drawn again."""
    part.state["cost"][part.own(positions)] = 0
    return total_mass(part)


def drawn(
    parts: Parts, space: Space, masses: list[float], count: int, rng: np.random.RandomState
) -> tuple[Array, Array, Array]:
    """`count` independent draws, in random order, in the coordinates of centres."""
    edges = np.add.accumulate([0.0, *masses])
    if not edges[-1]:
        raise ValueError("sample_weight is zero for every row")
    check_sums(edges)
    marks = rng.random_sample(count) * math.nextafter(edges[-1], 0)
    order = marks.argsort()
    marks, ranks = marks[order], order.argsort()
    cuts = marks.searchsorted(edges)
    shares = {
        first: marks[cuts[i] : cuts[i + 1]] - edges[i] for i, first in enumerate(parts.firsts)
    }
    results = parts.run(_draw, shares, maps=space.before, keep=False)
    positions, costs, rows = zip(*results, strict=True)
    return (
        np.concatenate(positions)[ranks],
        np.concatenate(costs)[ranks],
        np.concatenate(rows, dtype=np.float64).take(ranks, axis=0),
    )
