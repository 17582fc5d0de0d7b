"""The search for close pairs within one block of rows.

Two lower bounds spare most pairs. Rows are divided into leaves, whose bounding boxes may lie too
far apart. And the screen sees only a sketch: enough of the columns to tell most rows apart.
"""

from itertools import pairwise

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import Array, Earlier
from .._runtime.pool import for_ranges, map_ranges
from .._runtime.scratch import Spool
from .._runtime.settings import active_backend

LEAF_ROWS = 1024  # at most, so that a leaf's panel stays in cache
SAMPLED_VALUES = 2**20  # of random pairs, that choose the sketch
# In the time that the screen takes for one column of one pair:
RECHECK_COST, RECHECK_COLUMN_COST = 5000, 25


def _sketch_columns(rows: Array, threshold: float) -> Array:
    """The columns in which rows differ most, as many as make the search fastest."""
    count, width = rows.shape
    if count <= 4 * LEAF_ROWS or width <= 16:
        return np.arange(width)
    pairs = np.random.default_rng(0).integers(count, size=(2, max(SAMPLED_VALUES // width, 256)))
    squares = np.square(np.subtract(*rows[pairs], dtype=np.float64))
    order = (-np.minimum(squares, threshold or np.inf).sum(axis=0)).argsort(kind="stable")
    bounds = squares[:, order].cumsum(axis=1)
    false_alarms = ((bounds <= threshold) & (bounds[:, -1:] > threshold)).mean(axis=0)
    sizes = np.append(np.arange(16, width, 8), width)
    costs = sizes + false_alarms[sizes - 1] * (RECHECK_COST + RECHECK_COLUMN_COST * width)
    return np.sort(order[: sizes[costs.argmin()]])


def _leaves(rows: Array, columns: Array, positions: Array) -> list[Array]:
    """Halve the rows along their widest column until few are left. Each leaf is sorted."""
    if len(positions) <= LEAF_ROWS:
        return [np.sort(positions)]
    some = rows[positions[:: len(positions) // 64]][:, columns].astype(np.float64)
    values, half = rows[positions, columns[some.std(axis=0).argmax()]], len(positions) // 2
    positions = positions[values.argpartition(half)]
    return _leaves(rows, columns, positions[:half]) + _leaves(rows, columns, positions[half:])


@np.errstate(all="ignore")
def first_within(rows: Array, threshold: float) -> Array:
    """For each of these finite rows, the first within the threshold, which may be itself."""
    backend, dtype = active_backend(), np.promote_types(rows.dtype, np.float32)
    everyone = np.arange(len(rows), dtype=np.int64)
    if len(rows) <= LEAF_ROWS:
        sketch, firsts = rows.astype(dtype, copy=False), everyone.copy()
        earlier = Earlier(rows, everyone, threshold)
        backend.Search(Metric(sketch)).lower_firsts(sketch, everyone, earlier, firsts)
        return firsts

    columns = _sketch_columns(rows, threshold)
    leaves = sorted(_leaves(rows, columns, everyone), key=lambda leaf: leaf[0])
    spool = Spool()
    map_ranges(
        lambda i, _: rows[leaves[i]].take(columns, axis=1).astype(dtype, copy=False),
        len(leaves),
        1,
        spool.append,
    )
    sketch = spool.finish(dtype).reshape(len(rows), len(columns))
    sketches = [sketch[a:b] for a, b in pairwise(np.cumsum([0, *map(len, leaves)]))]
    lows, highs = (np.array([end(s, axis=0) for s in sketches], float) for end in (np.min, np.max))
    firsts_of, latest = [leaf.copy() for leaf in leaves], np.array([leaf[-1] for leaf in leaves])
    seconds = LEAF_ROWS * backend.search_seconds(LEAF_ROWS // 4, len(columns))

    def offer(source: int) -> None:
        """Offer a leaf's rows to those of all leaves that they may come before, and lie near."""
        near = np.flatnonzero(latest > leaves[source][0])
        apart = np.maximum(lows[near] - highs[source], lows[source] - highs[near]).clip(0)
        near = near[np.square(apart).sum(axis=1) * (1 - 2**-30) <= threshold + 2.0**-1000]
        search = active_backend().Search(Metric(sketches[source]))
        earlier = Earlier(rows, leaves[source], threshold)

        def lower(start: int, stop: int) -> None:
            for leaf in near[start:stop]:
                search.lower_firsts(sketches[leaf], leaves[leaf], earlier, firsts_of[leaf])
                latest[leaf] = firsts_of[leaf].max()

        for_ranges(lower, len(near), seconds)

    for source in range(len(leaves)):
        offer(source)
    everyone[np.concatenate(leaves)] = np.concatenate(firsts_of)
    return everyone
