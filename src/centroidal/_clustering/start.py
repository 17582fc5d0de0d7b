"""One start of a fit: plain Lloyd's algorithm, or with an effort a warm-up and its finish."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._rows.checks import real_array
from .._rows.columns import check_columns, notes_of_centers
from .._rows.mapped import apply_maps
from .efforts import EFFORTS, Effort
from .expectile import ExpectileLloyd
from .finish import finish
from .lloyd import Clusters, Lloyd
from .options import SEEDINGS, Continued, Options
from .residuals import check_sums
from .samples import Sample
from .seeding import kmeans_plus_plus, random_rows
from .stage import Stage, at_most
from .strategies import BoundStrategy
from .warm_up import WarmUp, kmeans_lloyd

SMALL_ROWS, SMALL_WORK = 2000, 2e7  # the latter in rows x centres x columns
PLAIN_TOL = 1e-4
FEW_CLUSTERS = 16  # with more, starts differ less, so fewer are tried


class Outcome(NamedTuple):
    clusters: Clusters  # the partitions hold their assignments
    objective: float
    converged: bool


@dataclass
class Start:
    whole: Sample
    count: int
    options: Options
    strategy: BoundStrategy | None
    rng: Any  # a RandomState, unless nothing is drawn
    advance: Callable[[int], object] | None
    iterations: int = 0  # on all rows

    def fit(self) -> Outcome:
        if effort := self._effort():
            return self._with_effort(effort)
        return self._plain_lloyd(self._with_indices(self._seeds(self.whole)))

    def _effort(self) -> Effort | None:
        """None for plain Lloyd's algorithm."""
        effort = EFFORTS.get(self.options.effort_name)
        if effort is None or self._is_too_small_for(effort) or 0 < self._lasting < self.count:
            return None
        # Moving a lasting centre far would give its id to other rows.
        return effort._replace(relocating=0, breaths=0) if self._lasting else effort

    def _with_effort(self, effort: Effort) -> Outcome:
        generator = np.random.default_rng(self.rng.randint(2**32, dtype=np.uint32))
        warm_up = WarmUp(self.whole, self.count, effort, generator)
        strategy = None if self.strategy is None or self.strategy.is_kmeans else self.strategy
        # Plain iterations follow if `tol` asks for them. Expectiles take them where they are cheap,
        # as only they run the gradient steps out, and where a strategy must see all rows.
        then_plain = self.options.tol is not None or bool(
            strategy and (warm_up.reaches_all_rows or not strategy.takes_samples)
        )
        settling = self._may_iterate if warm_up.reaches_all_rows else at_most(self.options.max_iter)
        stage = self._warm_up(warm_up, effort, strategy, None if then_plain else settling)
        repairing = (lambda: True) if then_plain else self._may_iterate
        on_all_rows = partial(self._lloyd, self.whole)
        lloyd, found = finish(stage, on_all_rows, None if self._lasting else repairing)
        if then_plain:
            return self._plain_lloyd(lloyd.clusters)
        check_sums(np.array([found.loss, found.weight]))
        if not self.iterations:  # the last pass counts as one
            self._may_iterate()
        return Outcome(lloyd.clusters, lloyd.objective_of(found), not stage.cut_short)

    @property
    def _lasting(self) -> int:
        return len(init.centers) if isinstance(init := self.options.init, Continued) else 0

    def _is_too_small_for(self, effort: Effort) -> bool:
        """Whether Python's share of a warm-up would take longer than k-means++ and Lloyd do."""
        rows, width = self.whole.partitions.count, self.whole.partitions.width
        small = rows <= SMALL_ROWS or rows * (self.count + 16) * (width + 8) < SMALL_WORK
        return small and not effort.breaths and (self.strategy is None or self.strategy.is_kmeans)

    def _may_iterate(self) -> bool:
        """Counts one more iteration on all rows, unless `max_iter` are done."""
        if self.iterations == self.options.max_iter:
            return False
        self.iterations += 1
        if self.advance:
            self.advance(1)
        return True

    def _seeds(self, sample: Sample) -> Array:
        init = self.options.init
        if isinstance(init, str):
            return SEEDINGS[init](sample.partitions, sample.coordinates, self.count, self.rng)
        if isinstance(init, Continued):
            # New clusters start as repeats, which get no rows and so move to the worst-fitted ones.
            return np.resize(init.centers, (self.count, init.centers.shape[1])).astype(np.float64)
        partitions, coordinates, _ = self.whole
        centers, shape = real_array(init, "init"), (self.count, partitions.width)
        if centers.shape != shape:
            raise ValueError(f"init must have shape {shape}, not {centers.shape}")
        check_columns(partitions.columns, notes_of_centers(init), partitions.name)
        centers = apply_maps(centers, coordinates.of_rows)
        if coordinates.spherical and np.isnan(centers).any():
            raise ValueError("init holds a row of zero length, which has no direction")
        return centers

    def _with_indices(self, centers: Array) -> Clusters:
        if self.strategy is None:
            return Clusters(centers, np.zeros_like(centers))
        if isinstance(init := self.options.init, Continued) and init.indices is not None:
            return Clusters(centers, np.resize(init.indices, centers.shape))
        return Clusters(centers, self.strategy.initialize(centers.shape, self.rng))

    def _lloyd(self, sample: Sample, clusters: Clusters, make: Any = None) -> Lloyd:
        updates = [self.strategy.update] if self.strategy else []
        make = make or (ExpectileLloyd if updates else Lloyd)
        lloyd: Lloyd = make(sample.partitions, sample.coordinates, clusters, *updates)
        return lloyd

    def _warm_up(
        self,
        warm_up: WarmUp,
        effort: Effort,
        strategy: BoundStrategy | None,
        settling: Callable[[], bool] | None,
    ) -> Stage:
        samples, stages = warm_up.samples, len(warm_up.sizes)
        if self.options.automatic:
            centers = warm_up.grow()
        else:
            with samples.naming(first := samples.of(warm_up.sizes[0])):
                centers = self._seeds(first)
        clusters = Clusters(centers, np.zeros_like(centers))
        if strategy is None:
            return warm_up.refine(clusters, kmeans_lloyd, stages, settling)
        stage = warm_up.refine(clusters, kmeans_lloyd, 1)
        stage.lloyd.clusters = self._with_indices(stage.lloyd.clusters.centers)
        if not (strategy.takes_samples or samples.of(warm_up.sizes[0]) is self.whole):
            return stage
        # K-means cuts across long tails, so its optimum is only one of the starts worth trying.
        starts, first = [stage.lloyd.clusters], samples.of(warm_up.sizes[0])
        rivals = effort.rivals * FEW_CLUSTERS // max(self.count, FEW_CLUSTERS)
        seedings = cycle([random_rows, kmeans_plus_plus]) if self.options.automatic else ()
        for seeding in islice(seedings, max(rivals - 1, 0)):
            with samples.naming(first):
                centers = seeding(first.partitions, first.coordinates, self.count, self.rng)
            starts.append(self._with_indices(centers))
        return warm_up.refine(warm_up.best_of(starts, self._lloyd), self._lloyd, stages, settling)

    def _plain_lloyd(self, clusters: Clusters) -> Outcome:
        """Iterate on all rows until the centres shift by at most `tol` mean column variances."""
        tol = PLAIN_TOL if self.options.tol is None else self.options.tol
        lloyd, assigned_to = self._lloyd(self.whole, clusters, self.options.lloyd), None
        tolerance, converged, lloyd.lasting = -1.0, False, self._lasting
        while not converged and self._may_iterate():
            moved = lloyd.assign_and_refill()
            if tol and assigned_to is None:
                tolerance = tol * lloyd.variance()
            assigned_to = lloyd.clusters
            converged = lloyd.update(moved, tolerance)
        if assigned_to is None or not all(map(np.array_equal, assigned_to, lloyd.clusters)):
            lloyd.assigner.assign(lloyd.metric)  # no refill, which would move the centres again
        return Outcome(lloyd.clusters, lloyd.objective(), converged)
