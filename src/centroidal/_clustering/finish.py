"""After the warm-up: exact assignments for all rows, and centres for what the samples missed."""

from collections.abc import Callable, Iterator

import numpy as np

from .._backends.protocol import UNUSED, Array
from .._backends.sums import WEIGHT
from .._runtime.settings import active_backend
from .lloyd import Clusters, Lloyd
from .relocation import find_mergers, merge_away, pair_off
from .stage import Stage
from .total_loss import Measures, measure

LEAST_GAIN = 3e-4  # the share of the error that a missed cluster must save, to be worth two passes
MOST_REPAIRS = 8
FAR_ROWS = 256  # the worst-fitted ones, among which a missed cluster is looked for


def finish(
    stage: Stage, make_lloyd: Callable[[Clusters], Lloyd], may_iterate: Callable[[], bool] | None
) -> tuple[Lloyd, Measures]:
    """Assign all rows exactly, giving a centre to any far cluster that the samples missed.

    `make_lloyd` makes one on all rows. The stage is the warm-up's last. Without `may_iterate` no
    centre is moved. With it, empty clusters are filled whatever it says.
    """
    lloyd, weights, empty = make_lloyd(stage.lloyd.clusters), stage.weights, np.inf
    far_rows = max(FAR_ROWS, len(weights) // 32)  # a small share of many centres can end up empty
    for repairs_left in reversed(range(MOST_REPAIRS + 1)):
        found = measure(
            lloyd.partitions, lloyd.coordinates.maps, lloyd.metric, far_rows, assign=True
        )
        if not (may_iterate and repairs_left) or not len(found.worst.positions):
            break
        # With too few distinct rows, some clusters stay empty whatever is tried.
        refill, empty = 0 < (now := int(np.count_nonzero(~found.used))) < empty, now
        moved = _with_missed_clusters(
            lloyd, found, weights * (found.weight / weights.sum()) * found.used
        )
        if not (refill or moved) or not (may_iterate() or refill):
            break
        if not moved and repairs_left == MOST_REPAIRS and now <= len(found.worst.positions):
            # The worst rows are at hand, so a first try at filling costs one pass and not four.
            lloyd, empty = make_lloyd(_with_empty_ones_moved(lloyd, found)), np.inf
            continue
        lloyd = make_lloyd(moved or lloyd.clusters)
        lloyd.assign_and_refill()
        lloyd.step()
        weights = lloyd.assigner.tallies.scalars[WEIGHT]
    return lloyd, found


def _with_empty_ones_moved(lloyd: Lloyd, found: Measures) -> Clusters:
    empty = np.flatnonzero(~found.used)
    positions = np.sort(found.worst.positions[: len(empty)])
    rows = lloyd.partitions.take(positions, lloyd.coordinates.of_rows)
    return lloyd.clusters.restarted(empty, rows)


def _with_missed_clusters(lloyd: Lloyd, found: Measures, weights: Array) -> Clusters | None:
    """The clusters with centres moved to groups of far rows, if that lowers the error."""
    metric, worst = lloyd.metric, found.worst
    to_squares = 2 if metric.tilted else 1  # a loss is about half a squared distance
    least_gain = LEAST_GAIN * found.loss * to_squares
    if len(metric.centers) < 2 or (worst.losses * worst.weights).sum() * to_squares <= least_gain:
        return None
    order = worst.positions.argsort()
    rows = lloyd.partitions.take(worst.positions[order], lloyd.coordinates.maps).astype(np.float64)
    missed = _missed_clusters(rows, worst.losses[order] * to_squares, worst.weights[order])
    if not (first := next(missed))[1] > least_gain:
        return None
    mergers = find_mergers(metric.centers, weights, None)
    # Each needs a merger of its own, so the search ends at the first that the next would outweigh.
    costs, chosen = np.sort(mergers.costs), [first]
    for (point, gain), cost in zip(missed, costs[1:], strict=False):
        if not gain - least_gain > cost:
            break
        chosen.append((point, gain))
    points, gains = map(np.array, zip(*chosen, strict=True))
    taken, freed = pair_off(gains - least_gain, mergers, len(gains), splitting=False)
    if not len(taken):
        return None
    centers = metric.centers.copy()
    centers[mergers.partners[freed]] = merge_away(metric.centers, weights, freed, mergers)
    centers[freed] = points[taken]
    return Clusters(lloyd.coordinates.centers_at(centers), lloyd.clusters.indices)


def _missed_clusters(rows: Array, squares: Array, weights: Array) -> Iterator[tuple[Array, float]]:
    """New centres among these rows, which lie so far from the present ones, by falling gain.

    The last has a gain of 0.
    """
    packed = active_backend().PackedBlock(rows)
    while True:
        gains = np.zeros(len(rows))
        packed.reduce_costs(rows, squares, weights, gains)
        if not gains[best := gains.argmax()] > 0:
            yield rows[best], 0.0
            return
        before, squares = squares, squares.copy()
        packed.reduce_costs(rows[best : best + 1], squares, UNUSED, UNUSED)
        yield np.average(rows[squares < before], 0, weights[squares < before]), gains[best]
