"""From rows to a model: hold rows out, fit PCA, run k-means, calibrate."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._clustering.coordinates import coordinates_of_metric
from .._clustering.fitting import fit
from .._clustering.options import Options
from .._clustering.sampling import random_source
from .._pca.operator import fit_operator
from .._pca.policy import as_policy
from .._rows.columns import column_notes
from .._rows.dask_partitions import partitions_of
from .._rows.errors import drawn_from
from .._rows.mapped import LinearMap
from .._rows.partitions import Partition, Partitions
from .._rows.rows import Rows, check_finite
from .._runtime.settings import whole_number
from .calibration import rows_needed

MOST_HELD_OUT_VALUES = 2**24  # they are held in memory


class Training(NamedTuple):
    """The arguments of `Labeller.fit`, not yet checked."""

    n_clusters: int
    pca: Any
    coverage: float
    metric: str
    sample: int | None
    options: Options


def _leave_out(partition: Partition, positions: Array) -> None:
    partition.kept.sample_weight = np.ones(partition.rows.count)
    partition.weights[partition.own(positions)] = 0


def held_out_count(count: int, width: int, n_clusters: int, coverage: float) -> int:
    """A tenth of the rows, within what is useful, or as many as the coverage needs."""
    most = min(count // 10, MOST_HELD_OUT_VALUES // width, 100_000, count - n_clusters)
    return max(most, rows_needed(coverage))


def train(make: Callable[..., Any], rows: Any, training: Training) -> Any:
    """A calibrated model, from the constructor `make`."""
    n_clusters, pca, coverage, metric, sample, options = training
    everything = partitions_of(rows, "rows")
    coordinates = coordinates_of_metric(metric)
    needed = rows_needed(coverage)
    policy = None if pca is None else as_policy(pca)
    n_clusters, count = whole_number(n_clusters, "n_clusters", 1), everything.count
    if count < n_clusters + needed:
        raise ValueError(
            f"{n_clusters:,} clusters at coverage {coverage} need at least {n_clusters + needed:,} "
            f"rows, {needed:,} of them for calibration, but there are {count:,}"
        )
    held = held_out_count(count, everything.width, n_clusters, coverage)
    used = (
        count - held
        if sample is None
        else min(whole_number(sample, "sample", n_clusters), count - held)
    )
    rng = random_source(options.random_state)
    # A Generator draws without a permutation of all rows.
    chooser = np.random.default_rng(rng.randint(2**32, dtype=np.uint32))
    sampled = used < count - held
    drawn = chooser.choice(count, held + used * sampled, replace=False)

    order = drawn.argsort()
    taken = everything.take(drawn[order])
    held_out, partitions = taken[order < held], everything
    held_naming = partial(drawn_from, "rows", everything.shape, np.sort(drawn[:held]))
    with held_naming():
        check_finite(Rows(held_out))  # before the fit's time is spent
    if sampled:
        partitions = Partitions(taken[order >= held], "rows")
    else:
        partitions.each(_leave_out, drawn)
        partitions.weighted = True
    with drawn_from("rows", everything.shape, np.sort(drawn[held:])) if sampled else nullcontext():
        operator = fit_operator(None, partitions, policy) if policy else None
        if operator:
            coordinates = coordinates.after(LinearMap(operator.embed_op))
        result = fit(partitions, n_clusters, coordinates, options._replace(random_state=rng))
    notes = {
        "rows": count,
        "fitted_rows": used,
        "sample": used if sampled else None,
        "pca": policy and policy.identity,
        "effort": options.effort_name,
        "error": result.objective / used,
        "iterations": result.n_iterations,
        "converged": result.converged,
        **column_notes(everything.columns),
    }
    fields = {
        "centers": result.centers,
        "embed_op": operator,
        "normalize": metric == "cosine",
        "notes": notes,
    }
    with held_naming():
        return make(**fields).calibrate(held_out, coverage)
