"""Reaches a low error in few passes: it grows the centres by splitting, on growing samples."""

import math
from collections.abc import Callable

import numpy as np

from .._backends.protocol import Array
from .efforts import Effort
from .lloyd import Clusters, Lloyd
from .samples import Sample, Samples
from .stage import Stage, at_most

GROWTH = 1.5  # of the number of centres, in one round of splitting
GROWING_ROWS = 32  # for each centre, or down to a quarter of that if rows are few
LEAST_ROWS = 512  # in a sample to grow on, and four times as many in a stage
ITERATIONS = 4  # that end a stage before the last
MOST_RELOCATIONS, LARGE_DROP = 40, 0.03
BREATHING_STAGE = 2  # whose sample is large enough to tell close optima apart
BREATH = 0.1  # the share of centres that the first breath adds
BREATHING_IN, BREATHING_OUT = 8, 15  # the most iterations after adding, and after merging
BREATH_DROP = 1e-4  # as `Effort.least_drop`, within a breath
HEAT, HEAT_DROP = 15, 1e-5  # iterations before the first starts are dropped, and their least drop
TILTED_DROP = 0.02  # of the least drop: expectile clusters creep on long after means would stop

MakeLloyd = Callable[[Sample, Clusters], Lloyd]


def kmeans_lloyd(sample: Sample, clusters: Clusters) -> Lloyd:
    return Lloyd(sample.partitions, sample.coordinates, clusters)


class WarmUp:
    """One start's way from no centres to good ones."""

    def __init__(self, whole: Sample, count: int, effort: Effort, rng: np.random.Generator) -> None:
        self._count, self._effort, self._rng = count, effort, rng
        wanted = [max(rows * count, 4 * LEAST_ROWS) for rows in effort.stages]
        self.samples = Samples(whole, [max(GROWING_ROWS * count, LEAST_ROWS), *wanted], rng)
        self.sizes = self.samples.stages
        self._error = 0.0  # the mean squared distance, as of the first stage

    def _stage(self, sample: Sample, centers: Array) -> Stage:
        return Stage(kmeans_lloyd(sample, Clusters(centers, np.zeros_like(centers))), self._rng)

    def grow(self) -> Array:
        """From one centre to all of them. Each round splits the clusters that gain most."""
        rows_each = self.samples.whole.partitions.count // (4 * self._count)
        rows_each = min(max(rows_each, GROWING_ROWS // 4), GROWING_ROWS)
        centers = self.samples.of(LEAST_ROWS).first_row()
        while len(centers) < self._count:
            target = min(self._count, math.ceil(len(centers) * GROWTH))
            sample = self.samples.of(max(LEAST_ROWS, rows_each * target))
            with self.samples.naming(sample):
                stage = self._stage(sample, centers)
                stage.iterate()
                centers = stage.with_splits(target - len(centers))
        return centers

    @property
    def reaches_all_rows(self) -> bool:
        return self.sizes[-1] == self.samples.whole.partitions.count

    def refine(
        self,
        clusters: Clusters,
        make_lloyd: MakeLloyd,
        stages: int,
        may_iterate: Callable[[], bool] | None = None,
    ) -> Stage:
        """Run so many stages, and return the last, which settles for as long as `may_iterate`."""
        effort, plain = self._effort, make_lloyd is kmeans_lloyd
        breathing = min(BREATHING_STAGE, stages - 1) if plain and effort.breaths else None
        for number, size in enumerate(self.sizes[:stages]):
            with self.samples.naming(sample := self.samples.of(size)):
                stage = Stage(make_lloyd(sample, clusters), self._rng)
                stage.iterate()
                self._error = self._error or stage.error()
                if plain and number < effort.relocating:
                    self._relocate(stage)
                if number == breathing:
                    stage = self._breathe(sample, stage)
                last, drop = number == stages - 1, effort.least_drop * (1 if plain else TILTED_DROP)
                stage.settle(drop * self._error, (last and may_iterate) or at_most(ITERATIONS))
                # A row in a wrong group drags a centre, unless a relocation has seen to it.
                if last and stage.grouped and (effort.ends_exactly or number >= effort.relocating):
                    stage.iterate(exact=True)
            clusters = stage.lloyd.clusters
        return stage

    def best_of(self, starts: list[Clusters], make_lloyd: MakeLloyd) -> Clusters:
        """Run them all for a while on the first sample, and halve the field until one is left."""
        sample, iterations = self.samples.of(self.sizes[0]), HEAT
        while len(starts) > 1:
            field = []
            for clusters in starts:
                stage = Stage(make_lloyd(sample, clusters), self._rng)
                with self.samples.naming(sample):
                    stage.settle(HEAT_DROP * self._error, at_most(iterations))
                    field.append((stage.lloyd.objective(), stage.lloyd.clusters))
            field.sort(key=lambda entry: entry[0])
            starts = [clusters for _, clusters in field[: len(field) // 2]]
            iterations += iterations // 2
        return starts[0]

    def _relocate(self, stage: Stage) -> None:
        """The effort's rounds, and more while each cuts the error by much."""
        # Within groups a round is cheap, and reaches less far.
        rounds = self._effort.relocations * (2 if stage.grouped else 1)
        for done in range(1, MOST_RELOCATIONS):
            if not (drop := stage.relocate()):
                break
            for _ in range(self._effort.pause):
                stage.iterate()
            if large := drop > LARGE_DROP * self._error:
                self._error = stage.error()
            if done >= rounds and not large:
                break

    def _breathe(self, sample: Sample, stage: Stage) -> Stage:
        """Add centres, let all adjust, and merge as many away. Keep what lowers the error."""

        def settled(centers: Array, most: int) -> Stage:
            stage = self._stage(sample, centers)
            stage.settle(BREATH_DROP * self._error, at_most(most))
            return stage

        best = settled(stage.lloyd.clusters.centers, 2 * BREATHING_OUT)
        least, extra = best.error(), math.ceil(BREATH * self._count)
        for _ in range(self._effort.breaths):
            more = settled(best.lloyd.clusters.centers, 1).with_splits(extra, shake=True)
            stage = settled(settled(more, BREATHING_IN).with_mergers(extra), BREATHING_OUT)
            if (error := stage.error()) < least:
                best, least = stage, error
            else:
                extra = max(extra * 3 // 4, 1)
        return settled(best.lloyd.clusters.centers, 1)  # the partitions hold another's assignments
