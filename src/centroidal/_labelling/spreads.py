"""How widely rows lie about their centres: in a subspace, along each axis, and in each cluster."""

import numpy as np

from .._backends.forking import no_fork
from .._backends.protocol import Array
from .._rows.driver import run_job
from .._rows.mapped import apply_maps
from .._rows.searching import neighbours_job
from .placement import Placement
from .spaces import ModelSpace

RIDGE = 1e-3  # of each column's own variance, however many rows there are
ROUNDING = 1e-26  # of the centres' mean square: a smaller variance is none
TAIL_ROWS = 8  # that must lie beyond a quantile for it to be read from a cluster
TOLERATED = 1.5  # times the wanted false alarms, that a large cluster may keep
FEW_ROWS = 800  # fitted ones; a cluster with fewer may keep many more
LEAST_ROWS = 4  # fewer say nothing of a cluster's spread


def _nearest(space: ModelSpace, rows: Array) -> tuple[Array, Array]:
    job = neighbours_job(space.metric, 1)
    job.maps, job.width = space.maps, rows.shape[1]
    winners, scores = run_job(job, rows)
    return winners[:, 0], scores[:, 0]


def with_residual(placement: Placement, rows: Array) -> Placement:
    """The subspace passes through the rows' mean."""
    assert placement.embed_op is not None
    if len(placement.embed_op) == placement.embed_op.shape[1]:
        return placement  # nothing was discarded
    origin = rows.mean(axis=0, dtype=np.float64)
    weight = 1.0
    if placement.factor is not None:  # a discarded column weighs as much as an average kept one
        weight = float(np.square(placement.factor).sum() / len(placement.factor))
    return placement._replace(residual_origin=origin, residual_weight=weight)


def with_whitening(placement: Placement, rows: Array) -> Placement:
    """By the pooled covariance within clusters. Discarded axes share one variance."""
    space, width = placement.raw_space(), placement.centers.shape[1]
    winners, centers = _nearest(space, rows)[0], space.metric.centers
    products, step = np.zeros((centers.shape[1],) * 2), max(2**22 // rows.shape[1], 1)
    for at in range(0, len(rows), step):
        residuals = np.subtract(
            apply_maps(rows[at : at + step], space.maps),
            centers[winners[at : at + step]],
            dtype=np.float64,
        )
        with no_fork():
            products += residuals.T @ residuals
    covariance = products / len(rows)
    # What is left of a constant column is the rounding of its mean, which must not be magnified.
    constant = np.diag(covariance) < ROUNDING * np.square(centers).mean()
    covariance[constant] = covariance[:, constant] = 0
    placement = placement._replace(factor=_whitening_factor(covariance[:width, :width], len(rows)))
    if placement.residual_origin is None:
        return placement
    each = covariance[-1, -1] / (rows.shape[1] - width)
    return placement._replace(residual_weight=float(1 / (each + 1e-6 * np.diag(covariance).mean())))


def scales_of(placement: Placement, rows: Array, fitted_rows: int, coverage: float) -> Array | None:
    """From some of the `fitted_rows`, and so from none that sets the threshold."""
    winners, scores = _nearest(placement.raw_space(), rows)
    sizes = np.bincount(winners, minlength=len(placement.centers)) * (fitted_rows / len(rows))
    return _cluster_scales(winners, scores, sizes, min(coverage, 0.999))


def _whitening_factor(covariance: Array, count: int) -> Array:
    """`F` such that `|t @ F|^2` is the Mahalanobis distance under a covariance of so many rows."""
    with no_fork():
        width = len(covariance)
        variances = np.diag(covariance).copy()
        if not variances.any():
            raise ValueError("whiten needs rows that differ from their centres")
        # Few rows understate the thin directions, and a constant column has no scale of its own.
        ridge = (RIDGE + (width / count) ** 2) * variances + 1e-6 * np.median(
            variances[variances > 0]
        )
        return np.linalg.inv(np.linalg.cholesky(covariance + np.diag(ridge))).T


def _quantiles(ordered: Array, starts: Array, sizes: Array, levels: Array) -> Array:
    return np.asarray(ordered[starts + np.minimum((levels * sizes).astype(int), sizes - 1)])


def _cluster_scales(winners: Array, scores: Array, sizes: Array, coverage: float) -> Array | None:
    """Each cluster's quantile of scores at the coverage, over a typical cluster's.

    `scores` are of fitted rows, and `sizes` says how many of those each cluster has in all.
    Returns None if the rows cannot tell the clusters' spreads apart.
    """
    # A fitted row drew its centre towards itself; a fresh row would lie this much farther out.
    scores = scores * np.square(sizes / np.maximum(sizes - 1, 1))[winners]
    winners, scores = winners[scores > 0], scores[scores > 0]  # rows on a centre show no spread
    counts = np.bincount(winners, minlength=len(sizes))
    # Copies of one row show none either, and would sit right on their threshold.
    most = np.zeros(len(sizes))
    np.maximum.at(most, winners, scores)
    near_most = np.bincount(winners, scores > 0.999 * most[winners], len(sizes))
    known = (counts >= LEAST_ROWS) & (near_most <= counts / 2)
    if np.count_nonzero(known) < 2:
        return None
    kept = known[winners]
    order = np.lexsort((scores[kept], winners[kept]))
    logs, counts = _rounded(np.log2(scores[kept][order])), counts[known]
    starts = np.cumsum(counts) - counts

    # A cluster with too few rows for the quantile itself gives a lower one. The rest of the way is
    # taken from the tail that all clusters have about their medians.
    medians = _quantiles(logs, starts, counts, np.array(0.5))
    pooled = np.sort(logs - np.repeat(medians, counts))

    def of_pooled(levels: Array) -> Array:
        return _quantiles(pooled, np.array(0), np.array(len(pooled)), levels)

    levels = np.clip(1 - TAIL_ROWS / counts, 0.5, max(coverage, 0.5))
    own = _quantiles(logs, starts, counts, levels) - of_pooled(levels)

    # A difference from the typical cluster is dropped if it would change false alarms little, or
    # could be sampling noise. A large one stays nearly whole.
    excess = own - np.median(np.repeat(own, counts))
    tolerated = np.maximum(1 - (1 - coverage) * (TOLERATED + np.square(FEW_ROWS / counts)), 0.5)
    top = np.array(coverage)
    band = np.where(
        levels < coverage,
        of_pooled(top) - of_pooled(tolerated),
        _quantiles(logs, starts, counts, top) - _quantiles(logs, starts, counts, tolerated),
    )
    slack = np.square(band) + np.square(pooled).mean() / counts
    large = np.square(excess) > slack
    if not large.any():
        return None
    scales = np.ones(len(sizes))
    scales[np.flatnonzero(known)[large]] = np.exp2(
        _rounded(excess[large] - slack[large] / excess[large])
    )
    fractions, exponents = np.frexp(scales)
    return np.asarray(np.ldexp(_rounded(fractions), exponents))


def _rounded(values: Array) -> Array:
    """To 12 binary places, which hides that libm's last bits vary from CPU to CPU."""
    return np.asarray(np.rint(values * 4096) / 4096)
