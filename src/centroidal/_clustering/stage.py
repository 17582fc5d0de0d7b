"""The moves of a warm-up, on one sample: accelerated iterations, relocation and breathing."""

import math
from collections.abc import Callable
from functools import partial
from itertools import repeat

import numpy as np

from .._backends.protocol import Array
from .._backends.sums import WEIGHT
from .groups import Groups, group_centers
from .lloyd import Lloyd
from .relocation import Splits, find_mergers, find_splits, merge_away, pair_off

MOMENTUM = 0.85  # the share of its last step that a centre takes again
MOST_RELOCATED = 0.1  # of the centres, in one round


class Stage:
    """Drives a `Lloyd`. Between calls, its centres have no momentum added."""

    def __init__(self, lloyd: Lloyd, rng: np.random.Generator) -> None:
        self.lloyd, self._rng = lloyd, rng
        self._velocity: Array | None = None  # Euclidean
        self._groups: Groups | None = None  # the latest
        self._keeps_groups = False  # whether the next iteration must use those
        self.cut_short = False  # it was not allowed to settle

    @property
    def weights(self) -> Array:
        return np.asarray(self.lloyd.assigner.tallies.scalars[WEIGHT])

    @property
    def grouped(self) -> bool:
        return self._groups is not None

    def error(self) -> float:
        """The mean squared distance from rows to their centres."""
        sums = self.lloyd.residual_sums()
        return float(sums.squares.sum() / sums.weight.sum())

    def iterate(self, *, exact: bool = False) -> float:
        """One iteration. Returns about how much it lowered the mean squared distance.

        An `exact` one takes no momentum, and searches all centres however many they are.
        """
        lloyd, before = self.lloyd, self.lloyd.metric.centers
        if self._velocity is not None and not exact:
            lloyd.place(before + MOMENTUM * self._velocity)
        ahead = lloyd.metric
        if not self._keeps_groups:
            self._groups = (
                None if exact or ahead.tilted else group_centers(ahead.centers, self._rng)
            )
        lloyd.assigner.assign(ahead, self._groups)
        lloyd.step()
        after, shares = lloyd.metric.centers, self.weights / self.weights.sum()
        pull, self._velocity, self._keeps_groups = after - ahead.centers, after - before, False
        if len(empty := lloyd.assigner.empty):
            self._velocity[empty] = 0
        drop = 2 * _typical_length(pull, shares) * _typical_length(self._velocity, shares)
        if ((pull * self._velocity).sum(axis=1) * shares).sum() < 0:  # it overshot
            self._velocity = None
        return drop

    def settle(self, least_drop: float, may_iterate: Callable[[], bool]) -> None:
        """Iterate until one gains no more than `least_drop`, or is not allowed."""
        self.cut_short = True
        while self.cut_short and may_iterate():
            self.cut_short = self.iterate() > least_drop

    def _splits(self) -> Splits:
        """Of the clusters that the last iteration left."""
        lloyd = self.lloyd
        return find_splits(lloyd.partitions, lloyd.coordinates.maps, lloyd.means(), self._rng)

    def relocate(self) -> float:
        """Split clusters that gain more than merging others costs. Returns the error's drop."""
        if len(self.weights) < 3:
            return 0
        means, weights, groups = self.lloyd.means(), self.weights, self._groups
        splits, mergers = self._splits(), find_mergers(means, weights, groups)
        split, freed = pair_off(splits.gains, mergers, math.ceil(MOST_RELOCATED * len(means)))
        if not len(split):
            return 0
        centers = self.lloyd.metric.centers.copy()
        centers[mergers.partners[freed]] = merge_away(means, weights, freed, mergers)
        centers[split], centers[freed] = splits.halves[split, 0], splits.halves[split, 1]
        self.lloyd.place(centers)
        if self._velocity is not None:
            self._velocity[np.concatenate([split, freed, mergers.partners[freed]])] = 0
        if groups := group_centers(means, self._rng):
            # A freed centre joins the rows that it is to share, and its own rows join its partner.
            of_centers, of_last = groups.of_centers.copy(), groups.of_centers.copy()
            of_centers[freed], of_last[freed] = of_centers[split], of_last[mergers.partners[freed]]
            self._groups, self._keeps_groups = Groups(groups.pivots, of_centers, of_last), True
        return float((splits.gains[split] - mergers.costs[freed]).sum() / weights.sum())

    def with_splits(self, count: int, *, shake: bool = False) -> Array:
        """The centres, with `count` more from the splits that gain most, or if shaken nearly so."""
        (gains, halves), centers = self._splits(), self.lloyd.means()
        if shake:
            gains = gains * (1 + self._rng.random(len(gains)))
        chosen = (-gains).argsort(kind="stable")[:count]
        centers[chosen] = halves[chosen, 0]
        return self.lloyd.coordinates.centers_at(np.vstack([centers, halves[chosen, 1]]))

    def with_mergers(self, count: int) -> Array:
        """The centres, less `count` by the cheapest mergers."""
        centers, weights = self.lloyd.means(), self.weights.copy()
        while count:
            mergers = find_mergers(centers, weights, None)
            freed = mergers.cheapest(count)
            centers[mergers.partners[freed]] = merge_away(centers, weights, freed, mergers)
            weights[mergers.partners[freed]] += weights[freed]
            centers, weights = np.delete(centers, freed, axis=0), np.delete(weights, freed)
            count -= len(freed)
        return self.lloyd.coordinates.centers_at(centers)


def at_most(count: int) -> Callable[[], bool]:
    """Allows so many iterations."""
    return partial(next, repeat(True, count), False)


def _typical_length(vectors: Array, shares: Array) -> float:
    return math.sqrt((np.square(vectors).sum(axis=1) * shares).sum())
