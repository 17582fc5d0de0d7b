"""Farthest-point picks among the rows that fit no cluster."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import UNUSED, Array
from .._clustering.seeding import lower_costs
from .._rows.mapped import RowMap
from .._rows.partitions import Partition, Partitions
from .._rows.ranking import least_positions
from .._rows.rows import Rows
from .._runtime.scratch import Spool
from .._runtime.settings import active_backend
from .sieve import Caught, Sieve

SHORTLIST_VALUES, LEAST_SHORTLIST = 2**17, 1024


class Flagged(NamedTuple):
    positions: Array
    winners: Array
    costs: Array  # squared distances from the nearest centre or pick
    rows: Array


def _joined(parts: Sequence[Flagged]) -> Flagged:
    if len(parts) == 1:
        return parts[0]
    return Flagged(*map(np.concatenate, zip(*parts, strict=True)))


def _of_partition(
    partition: Partition, metric: Metric, thresholds: Array, skip_invalid: bool
) -> Flagged:
    rows, spools = partition.rows, [Spool() for _ in Flagged._fields]
    dtypes: list[Any] = [np.int64, np.int32, np.float64, rows.true_dtype()]

    def keep(caught: Caught) -> None:
        for spool, values, dtype in zip(spools, caught, dtypes, strict=True):
            spool.append(values.astype(dtype, copy=False))

    Sieve(rows, metric, thresholds, outside=True, skip_invalid=skip_invalid).run(
        0, rows.count, keep
    )
    positions, winners, costs, values = map(Spool.finish, spools, dtypes)
    if metric.tilted:  # with no index, as a pick has none, a loss is half a squared distance
        costs *= 2
    return Flagged(partition.first + positions, winners, costs, values.reshape(-1, rows.width))


def _next_picks(rows: Array, costs: Array, scales: Array, most: int) -> list[int]:
    """As many picks as the most novel rows decide among themselves; at least one, if any is left.

    Costs only fall, so no other row can overtake the last of the shortlist as it stands now.
    """
    size = max(SHORTLIST_VALUES // rows.shape[1], LEAST_SHORTLIST)
    ranked = least_positions(-(costs / scales), size)
    listed = np.sort(ranked)
    rows, costs, scales = rows[listed], costs[listed], scales[listed]
    last = int(listed.searchsorted(ranked[-1])) if len(listed) == size else None
    packed, picks, bound = active_backend().PackedBlock(rows), list[int](), costs[last or 0]
    points = rows.astype(np.promote_types(rows.dtype, np.float32), copy=False)
    while len(picks) < most:
        novelty = costs / scales
        if (best := int(novelty.argmax())) == last or not novelty[best]:
            break
        picks.append(int(listed[best]))
        packed.reduce_costs(points[best : best + 1], costs, UNUSED, UNUSED)
        if last is not None:
            costs[last] = bound
    return picks


def farthest_rows(
    partitions: Partitions,
    maps: Sequence[RowMap],
    metric: Metric,
    thresholds: Array,
    scales: Array | None,
    n: int,
    skip_invalid: bool,
) -> Array:
    """Up to `n` positions. Each round picks from a shortlist, then brings all costs up to date."""
    if not partitions.count:
        return np.empty(0, np.int64)
    positions, winners, costs, rows = _joined(
        partitions.each(_of_partition, metric, thresholds, skip_invalid, maps=maps, read_only=True)
    )
    own_scales = np.broadcast_to(1.0, len(costs)) if scales is None else scales[winners]
    picks: list[int] = []
    with np.errstate(all="ignore"):
        while len(rows) and (more := _next_picks(rows, costs, own_scales, n - len(picks))):
            picks += more
            if len(picks) == n:
                break
            points = rows[more].astype(np.promote_types(rows.dtype, np.float32))
            lower_costs(Rows(rows), points, costs)
    return np.asarray(positions[picks], np.int64)
