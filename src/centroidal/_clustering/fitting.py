"""The one fitting loop, for k-means and expectiles, in memory, on disk or on Dask."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._backends.contract import (
    COUNT,
    LENGTHS,
    MAX_CENTERS,
    SQUARES,
    TILTS,
    TOTAL,
    WEIGHT,
    WEIGHT_LOST,
    Array,
)
from .._rows.mapped import UnitLength, apply_maps
from .._rows.parts import Parts, take
from .._runtime.progress import progress_bar
from .._runtime.settings import whole_number
from .assigning import Step, assign, worst_fitted
from .bounding import Policy, drifts_between
from .drawing import random_source
from .geometries import real_array
from .seeding import kmeans_plus_plus, random_rows
from .spaces import Space
from .sums import check_sums, residual_sums

SEEDINGS = {"k-means++": kmeans_plus_plus, "random": random_rows}
STALE = 1e3  # a tally is redone once this many times its size has been taken out of it
MOST_STEPS = 2000  # gradient steps for a centre once rows stay put; until then it takes one


@dataclass(frozen=True, eq=False)
class ClusterResult:
    """A fit. The assignments and objective are those of these centres and indices."""

    assignments: Any  # int32, one for each row; a Dask array for Dask rows
    centers: Array
    indices: Array  # zeros for k-means
    objective: float  # inertia for k-means, mean loss for expectiles
    n_iterations: int
    converged: bool


class Options(NamedTuple):
    init: Any = "k-means++"
    n_init: int = 1
    max_iter: int = 300
    tol: float = 1e-4
    random_state: Any = None
    progress: bool = False


class Indexing(NamedTuple):
    """An expectile fit's strategy, bound to its data."""

    initialize: Callable[[np.random.RandomState | None], Array]
    update: Callable[[Array, Array], Array]  # from centres and indices
    may_draw: bool  # random numbers; a generator takes as long to seed as a small iteration


def fit(
    parts: Parts, n_clusters: int, space: Space, options: Options, indexing: Indexing | None = None
) -> ClusterResult:
    count = whole_number(n_clusters, "n_clusters", 1, MAX_CENTERS)
    if count > parts.count:
        raise ValueError(f"n_clusters={count} is more than the {parts.count} rows")
    starts = whole_number(options.n_init, "n_init", 1)
    max_iter = whole_number(options.max_iter, "max_iter", 1)
    if not isinstance(options.tol, Real) or not 0 <= options.tol < math.inf:
        raise ValueError(f"tol must be a finite number, at least 0, not {options.tol!r}")
    seeded = isinstance(options.init, str)
    if seeded and options.init not in SEEDINGS:
        raise ValueError(f'init must be "k-means++", "random" or an array, not {options.init!r}')
    rng = (
        random_source(options.random_state) if seeded or (indexing and indexing.may_draw) else None
    )
    starts = starts if rng else 1  # nothing random: every start would be the same
    best = None
    with progress_bar(options.progress, starts * max_iter, "iterations") as advance:
        for _ in range(starts):
            if seeded and rng:
                centers = SEEDINGS[options.init](parts, space, count, rng)
            else:
                centers = _given_centers(options.init, (count, parts.width), space)
            indices = indexing.initialize(rng) if indexing else np.zeros_like(centers)
            result = _Run(parts, space, centers, indices, indexing).finish(
                max_iter, options.tol, advance
            )
            if advance:
                advance(max_iter - result.n_iterations)
            if best is None or result.objective < best.objective:
                best = result
    assert best is not None
    return best


def _given_centers(init: Any, shape: tuple[int, int], space: Space) -> Array:
    centers = real_array(init, "init")
    if centers.shape != shape:
        raise ValueError(f"init must have shape {shape}, not {centers.shape}")
    centers = apply_maps(centers, space.before)
    if space.spherical and np.isnan(centers).any():
        raise ValueError("init holds a row of zero length, which has no direction")
    return centers


class _Run:
    """One start. Centres and indices are in the user's coordinates, tallies in the Euclidean."""

    def __init__(
        self, parts: Parts, space: Space, centers: Array, indices: Array, indexing: Indexing | None
    ) -> None:
        self.parts, self.space, self.indexing = parts, space, indexing
        self.centers, self.indices = centers, indices
        self.tallies = np.zeros((len(centers), centers.shape[1] + 5))
        self.step: Step | None = None
        self.policy = Policy(parts.count, centers)
        self.moved, self.empty, self.loss = parts.count, len(centers), math.inf
        parts.forget("assignments")  # an earlier start's result may hold them

    @np.errstate(all="ignore")  # sums are checked where they are used
    def finish(
        self, max_iter: int, tol: float, advance: Callable[[int], object] | None
    ) -> ClusterResult:
        limit, iteration, converged, current = 0.0, 0, False, False
        while iteration < max_iter and not converged:
            iteration += 1
            moved = self.assign()
            if self.empty:
                moved += self.reseed()
            if tol and iteration == 1:
                limit = tol * self.variance()
            centers = self.centers
            indices = self.indices
            loss = self.loss
            tilted = self.tilted
            self.update(1 if moved else MOST_STEPS)
            converged = tol > 0 and self.shift(centers, indices) <= limit
            if not (tilted or self.tilted):
                converged = converged or not moved
            elif not moved:  # centres and indices may still be improving on each other
                converged = converged or abs(loss - self.loss) <= 1e-10 * self.loss < math.inf
            elif converged:  # one gradient step can be a small part of the way
                self.update(MOST_STEPS)
                converged = self.shift(centers, indices) <= limit
            current = (
                converged
                and np.array_equal(centers, self.centers)
                and np.array_equal(indices, self.indices)
            )
            if advance:
                advance(1)
        if not current:
            self.assign()
        sums = self.sums().sum(axis=0)
        objective = (
            (sums[SQUARES] + sums[TILTS]) / (2 * sums[TOTAL]) if self.indexing else sums[SQUARES]
        )
        assignments = self.parts.collect("assignments")
        return ClusterResult(
            assignments, self.centers, self.indices, float(objective), iteration, converged
        )

    @property
    def tilted(self) -> bool:
        return bool(self.indexing and np.count_nonzero(self.indices))

    def euclidean(self) -> tuple[Array, Array | None]:
        forward = self.space.forward
        return forward(self.centers), forward(self.indices) if self.tilted else None

    def sums(self) -> Array:
        return residual_sums(self.parts, self.space.maps, *self.euclidean())

    def assign(self) -> int:
        """Assign every row to the present centres. Returns how many changed cluster."""
        (centers, indices), last = self.euclidean(), self.step
        if indices is None and self.policy.possible:
            self.moved = self.run_with_bounds(centers)
        else:
            self.moved = self.run(Step(centers, indices, False))
        held, lost = self.tallies[:, WEIGHT:WEIGHT_LOST], self.tallies[:, WEIGHT_LOST:]
        if last and self.moved and np.count_nonzero(lost > STALE * held):
            self.run(Step(centers, indices, True))  # too much has cancelled in some cluster's sums
        return self.moved

    def run_with_bounds(self, centers: Array) -> int:
        """A pass that keeps and uses distance bounds, if the policy says so."""
        step, began = Step(centers, None, False), time.perf_counter()
        if last := self.step:
            drifts = drifts_between(last.centers, centers)
            if self.policy.decide(drifts, self.moved):
                step = Step(centers, None, False, True, drifts if last.bounded else None)
        moved = self.run(step)
        self.policy.record(time.perf_counter() - began, step.bounded, step.drifts is not None)
        return moved

    def run(self, step: Step) -> int:
        self.step, moved = step, 0
        if step.afresh:
            self.tallies[:] = 0
        for change, count in self.parts.run(assign, step, maps=self.space.maps):
            self.tallies += change
            moved += count
        self.empty = len(self.tallies) - int(np.count_nonzero(self.tallies[:, COUNT]))
        if self.empty:
            self.tallies[self.tallies[:, COUNT] == 0] = 0
        return moved

    def reseed(self) -> int:
        """Put empty clusters on the worst-fitted rows, for as long as that fills any."""
        moved = 0
        while (count := self.empty) and self.step:
            if count == len(self.centers):
                raise ValueError("sample_weight is zero for every row")
            found = self.parts.run(worst_fitted, self.step, count, maps=self.space.maps, keep=False)
            losses, positions = map(np.concatenate, zip(*found, strict=True))
            if not len(positions):
                break
            positions = np.sort(positions[np.argsort(-losses, kind="stable")[:count]])
            rows = np.concatenate(
                self.parts.run(take, positions, maps=self.space.before, keep=False)
            )
            targets = np.flatnonzero(self.tallies[:, COUNT] == 0)[: len(rows)]
            before = self.centers, self.indices
            self.centers, self.indices = self.centers.copy(), self.indices.copy()
            self.centers[targets], self.indices[targets] = rows, 0
            changed = self.assign()
            if self.empty >= count:  # equal rows only changed hands, and would do so for ever
                self.centers, self.indices = before
                self.assign()
                break
            moved += changed
        return moved

    def variance(self) -> float:
        """Of the rows, averaged over columns: the unit of `tol`."""
        totals = self.tallies.sum(axis=0)
        mean = totals[None, :COUNT] / totals[WEIGHT]
        sums = residual_sums(self.parts, self.space.maps, mean, together=True)[0]
        return float(sums[SQUARES] / sums[TOTAL] / mean.size)

    def update(self, steps: int) -> None:
        """Move the centres toward their optima, then let the strategy move the indices."""
        if self.tilted:
            self.descend(steps)
        else:
            means = self.space.back(self.tallies[:, :COUNT] / self.tallies[:, WEIGHT, None])
            if self.space.spherical:
                means = apply_maps(means, [UnitLength()])
            if self.empty or self.space.spherical:  # NaN: no rows, or no direction
                means = np.where(np.isnan(means), self.centers, means)
            check_sums(means)
            self.centers = means
        if self.indexing:
            self.indices = self.indexing.update(self.centers, self.indices)

    def descend(self, steps: int) -> None:
        """A cluster's mean gradient lowers its loss and contracts by the index's norm or better."""
        indices = self.space.forward(self.indices)
        for _ in range(steps):
            sums = self.sums()
            totals = sums[:, TOTAL:].sum(axis=0)
            self.loss = float((totals[SQUARES] + totals[TILTS]) / totals[TOTAL])
            means = sums / np.where(sums[:, TOTAL, None], sums[:, TOTAL, None], 1)
            gradients = means[:, :TOTAL] + means[:, LENGTHS, None] / 2 * indices
            if steps > 1:
                sizes = means[:, LENGTHS, None] + 1e-3 * np.abs(self.space.forward(self.centers))
                if (np.abs(gradients) <= 1e-12 * sizes).all():
                    break
            self.centers = self.centers + self.space.back(gradients)

    def shift(self, centers: Array, indices: Array) -> float:
        """The squared movement since these. An index acts over the clusters' typical radius."""
        shift = float(np.square(self.space.forward(self.centers - centers)).sum())
        if self.indexing and (
            turned := np.square(self.space.forward(self.indices - indices)).sum()
        ):
            shift += float(turned) * self.loss
        return shift
