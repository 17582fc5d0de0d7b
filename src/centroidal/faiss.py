"""`faiss.Kmeans` on the exact engine. It needs no faiss."""

import time
import warnings
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._backends.protocol import Array
from ._backends.sums import ROWS, WEIGHT
from ._clustering.coordinates import Coordinates
from ._clustering.lloyd import Clusters, Lloyd
from ._clustering.sampling import random_source
from ._clustering.seeding import kmeans_plus_plus, random_rows
from ._clustering.stage import Stage
from ._labelling.labeller import Labeller
from ._rows.checks import check_width, real_array
from ._rows.errors import drawn_from
from ._rows.partitions import Partitions
from ._rows.rows import Rows, check_finite
from ._rows.types import RowsLike
from ._runtime.arguments import whole_number
from ._runtime.progress import progress_bar
from ._runtime.public import public_call
from ._runtime.repayment import counted
from ._runtime.settings import expect_search

__all__ = ["ClusteringParameters", "FlatIndex", "Kmeans"]

RANDOM, KMEANS_PLUS_PLUS = 0, 1  # faiss's ClusteringInitMethod
UNSUPPORTED = ("gpu", "progressive_dim_steps", "use_super_kmeans")
# With momentum and one round of relocation, so many of the iterations pass faiss's error. More
# rounds would move centres out of dense regions, which makes the lists of an index uneven.
SHARE_OF_ITERATIONS = 0.4
LEAST_ITERATIONS = 4  # momentum needs a few to build up


@dataclass(slots=True)
class ClusteringParameters:
    """The options of `Kmeans`, with faiss's names, defaults and meanings.

    These are `niter`, `nredo`, `verbose`, `spherical`, `int_centroids`, `frozen_centroids`,
    `min_points_per_centroid`, `max_points_per_centroid`, `seed`, `init_method` and
    `early_stop_threshold`. Without `check_input_data_for_NaNs`, only the sampled rows are checked.
    The rest only tune how faiss computes, and change nothing here: `update_index`,
    `decode_block_size`, `use_faster_subsampling` and `afkmc2_chain_length`.
    """

    niter: int = 25
    nredo: int = 1
    verbose: bool = False
    spherical: bool = False
    int_centroids: bool = False
    frozen_centroids: bool = False
    min_points_per_centroid: int = 39
    max_points_per_centroid: int = 256
    seed: int = 1234
    init_method: int = RANDOM
    early_stop_threshold: float = 0.0
    update_index: bool = False
    decode_block_size: int = 32_768
    check_input_data_for_NaNs: bool = True
    use_faster_subsampling: bool = False
    afkmc2_chain_length: int = 50


class FlatIndex:
    """Searches `centroids` as `IndexFlatL2` does, or if they are `spherical` as `IndexFlatIP`."""

    is_trained = True

    def __init__(self, centroids: Array, spherical: bool) -> None:
        self._model, self._spherical = Labeller(centroids), spherical
        self.ntotal, self.d = centroids.shape

    def search(self, x: RowsLike, k: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The float32 distances and int64 ids of the `k` nearest centroids, for each row of `x`."""
        missing = max(whole_number(k, "k", 1) - self.ntotal, 0)
        ids, scores = self._model.nearest(x, k - missing)
        if self._spherical:
            rows, centroids = Rows(x), self._model.centers
            step = max(2**18 // (rows.width * ids.shape[-1]), 1)
            own, products = ids.reshape(-1, k - missing), scores.reshape(-1, k - missing)
            for at in range(0, rows.count, step):
                block = rows.block(at, min(at + step, rows.count))
                found = centroids.take(own[at : at + step], axis=0)
                products[at : at + step] = np.einsum("ij,ikj->ik", block, found)
        with np.errstate(over="ignore"):
            distances = scores.astype(np.float32)
        if not missing:
            return distances, ids
        padding = [(0, 0)] * (ids.ndim - 1) + [(0, missing)]
        worst = np.finfo(np.float32).max * (-1 if self._spherical else 1)
        return np.pad(distances, padding, constant_values=worst), np.pad(
            ids, padding, constant_values=-1
        )

    def reconstruct_n(self, start: int = 0, count: int = -1) -> NDArray[np.float32]:
        """So many centroids from `start` on; a `count` of -1 means all."""
        return self._model.centers[start:][: None if count < 0 else count].astype(np.float32)


class _FaissLloyd(Lloyd):
    """Records each iteration, and keeps centroids frozen or whole if that is asked for."""

    def __init__(
        self, partitions: Partitions, start: Array, cp: ClusteringParameters, frozen: int
    ) -> None:
        coordinates = Coordinates(spherical=bool(cp.spherical))
        super().__init__(partitions, coordinates, Clusters(start, np.zeros_like(start)))
        self._cp, self._frozen, self.lasting = cp, coordinates.centers_at(start)[:frozen], frozen
        self.log: list[dict[str, float]] = []
        self.error, self._squares, self._began = np.inf, 0.0, time.perf_counter()
        self._origin = start.mean(axis=0)  # about which sums of squares do not cancel
        self.place(start)

    def place(self, euclidean: Array) -> None:
        centers = np.vstack([self._frozen, self.coordinates.centers_at(euclidean)[self.lasting :]])
        centers = centers.round() if self._cp.int_centroids else centers
        self.clusters = self.clusters._replace(centers=centers)

    def step(self) -> None:
        tallies, centers = self.assigner.tallies, self.clusters.centers
        sizes, products = tallies.scalars[ROWS], (tallies.vector * centers).sum()
        # The rows' own squares never change, so one pass gives them for all iterations.
        weights, moved = tallies.scalars[WEIGHT, :, None], centers - self._origin
        rest = (moved * (weights * moved - 2 * (tallies.vector - weights * self._origin))).sum()
        if not self.log:
            self._squares = self.objective() - rest
        self.error = max(float(self._squares + rest), 0.0)
        self.log.append(
            {
                "obj": float(products) if self._cp.spherical else self.error,
                "time": time.perf_counter() - self._began,
                "imbalance_factor": float(np.square(sizes).sum() * len(sizes) / sizes.sum() ** 2),
            }
        )
        super().step()
        if self.lasting or self._cp.int_centroids:
            self.place(self.clusters.centers)


class Kmeans:
    """`faiss.Kmeans`: `k` centroids of `d` columns, with `ClusteringParameters` as `options`.

    An option that cannot be honoured, such as `gpu`, is a `ValueError` that names it.

    Attributes
    ----------
    centroids : float32 array of shape (k, d)
    obj : float64 array
        The objective at each of `niter` iterations. It stays level once the fit has converged.
    iteration_stats : list of dict
        The "obj", "time" and "imbalance_factor" of each iteration that ran.
    index : FlatIndex
    cp : ClusteringParameters
    """

    def __init__(self, d: int, k: int, **options: Any) -> None:
        known = {field.name for field in fields(ClusteringParameters)}
        for name in options.keys() - known:
            if name not in UNSUPPORTED:
                raise AttributeError(f"Kmeans has no option {name!r}")
            if options.pop(name):
                raise ValueError(f"the option {name} is not supported")
        self.d, self.cp = whole_number(d, "d", 1), ClusteringParameters(**options)
        self._check_options()
        self.reset(k)

    def _check_options(self) -> None:
        for name in ("niter", "nredo", "max_points_per_centroid"):
            whole_number(getattr(self.cp, name), name, 1)
        if self.cp.init_method not in (RANDOM, KMEANS_PLUS_PLUS):
            raise ValueError(
                "init_method must be RANDOM or KMEANS_PLUS_PLUS; AFK_MC2 is not supported"
            )
        if self.cp.spherical and self.cp.int_centroids:
            raise ValueError("int_centroids is not supported together with spherical")

    def reset(self, k: int | None = None) -> None:
        """Forget the fit, and perhaps take another `k`."""
        if k is not None:
            self.k = whole_number(int(k), "k", 1)
        self.centroids: Any = None
        self.obj: Any = None
        self.iteration_stats: Any = None
        self._indexed: tuple[Array, FlatIndex] | None = None

    @property
    def index(self) -> FlatIndex:
        """It follows `centroids`, which may be set by hand."""
        if self.centroids is None:
            raise ValueError("there are no centroids; call train first")
        if self._indexed is None or not np.array_equal(self._indexed[0], self.centroids):
            centroids = np.array(self.centroids, np.float32)
            self._indexed = centroids, FlatIndex(centroids, self.cp.spherical)
        return self._indexed[1]

    def assign(self, x: RowsLike) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The distance and the id of the nearest centroid, for each row of `x`."""
        distances, ids = self.index.search(x, 1)
        return distances.ravel(), ids.ravel()

    @public_call
    def train(
        self, x: RowsLike, weights: RowsLike | None = None, init_centroids: RowsLike | None = None
    ) -> float:
        """Fit rows `x` with their `weights`, from up to `k` `init_centroids`.

        Returns the last objective. Bad input is a `ValueError`, and leaves an earlier fit as it is.
        """
        self._check_options()
        rng = np.random.default_rng(None if self.cp.seed < 0 else self.cp.seed)
        given = None if init_centroids is None else real_array(init_centroids, "init_centroids")
        if given is not None and (given.shape[1:] != (self.d,) or len(given) > self.k):
            raise ValueError(f"init_centroids must be up to {self.k} rows of {self.d} columns")
        partitions, positions = self._training_rows(x, weights, rng)
        with (
            drawn_from("x", (int(positions[-1]) + 1,), positions),
            np.errstate(all="ignore"),
            counted("fits"),
        ):
            expect_search(partitions.count * self.cp.niter // 2, self.k, self.d)
            fits = (self._fit(partitions, given, rng) for _ in range(self.cp.nredo))
            best = min(fits, key=lambda lloyd: lloyd.error)
        self.centroids, self.iteration_stats = best.clusters.centers.astype(np.float32), best.log
        objectives = [stats["obj"] for stats in best.log]
        self.obj = np.pad(objectives, (0, self.cp.niter - len(objectives)), "edge")
        return float(self.obj[-1])

    def _fit(
        self, partitions: Partitions, given: Array | None, rng: np.random.Generator
    ) -> _FaissLloyd:
        """From given centroids, the iterations are exactly faiss's."""
        cp, starts = self.cp, [np.empty((0, self.d)) if given is None else given]
        if missing := self.k - len(starts[0]):
            seeding = kmeans_plus_plus if cp.init_method == KMEANS_PLUS_PLUS else random_rows
            starts.append(seeding(partitions, Coordinates(), missing, random_source(rng)))
        lloyd = _FaissLloyd(partitions, np.vstack(starts), cp, len(starts[0]) * cp.frozen_centroids)
        stage, iterations = Stage(lloyd, rng), cp.niter
        if fast := given is None and cp.niter > LEAST_ITERATIONS:
            iterations = LEAST_ITERATIONS + int(SHARE_OF_ITERATIONS * (cp.niter - LEAST_ITERATIONS))
        with progress_bar(bool(cp.verbose), iterations, "iterations") as advance:
            for left in reversed(range(iterations)):
                before = lloyd.error
                stage.iterate(exact=not fast or (stage.grouped and not left))
                moved = lloyd.assigner.moved
                if len(lloyd.assigner.empty):
                    moved += lloyd.assign_and_refill()
                    lloyd.place(lloyd.clusters.centers)
                if fast and len(lloyd.log) == LEAST_ITERATIONS - 1:
                    stage.relocate()
                if advance:
                    advance(1)
                if not moved or abs(before - lloyd.error) < cp.early_stop_threshold * before:
                    break
        return lloyd

    def _training_rows(
        self, x: Any, weights: Any, rng: np.random.Generator
    ) -> tuple[Partitions, Array]:
        """At most `max_points_per_centroid` for each centroid, and their positions."""
        rows, cp = Rows(x, "x"), self.cp
        check_width("x", rows.width, self.d, " from d")
        if rows.count < self.k:
            raise ValueError(f"k={self.k} is more than the {rows.count} rows")
        if rows.count < self.k * cp.min_points_per_centroid:
            message = f"{rows.count} rows are fewer than min_points_per_centroid for k={self.k}"
            warnings.warn(message, UserWarning, stacklevel=4)
        masses = None if weights is None else real_array(weights, "weights")
        if masses is not None and (masses.shape != (rows.count,) or (masses < 0).any()):
            raise ValueError(f"weights must be {rows.count} numbers, none of them negative")
        if masses is not None and not masses.any():
            raise ValueError("weights are zero for every row")
        positions = np.arange(min(rows.count, self.k * cp.max_points_per_centroid))
        if len(positions) < rows.count:
            if cp.check_input_data_for_NaNs:
                check_finite(rows)
            among: Any = rows.count if masses is None else np.flatnonzero(masses)
            size = len(positions) if masses is None else min(len(positions), len(among))
            positions = np.sort(rng.choice(among, size, replace=False, shuffle=False))
            block, masses = rows.take(positions), None if masses is None else masses[positions]
        else:
            block = rows.block(0, rows.count)
        if cp.spherical:  # a row counts by its length
            lengths = np.sqrt(np.einsum("ij,ij->i", block, block, dtype=np.float64))
            if not np.allclose(lengths, 1, atol=1e-4):
                with np.errstate(invalid="ignore"):
                    block = block / np.where(lengths, lengths, 1)[:, None].astype(np.float32)
                lengths = np.nan_to_num(lengths, nan=1, posinf=1)  # the search names such a row
                masses = lengths if masses is None else masses * lengths
        partitions = Partitions(block, "x")
        if masses is not None:
            partitions.give("sample_weight", masses, np.asarray)
        return partitions, positions
