"""Divides rows into those that are fitted and those that set the threshold."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._rows.errors import drawn_from
from .._rows.partitions import Partition, Partitions
from .._rows.rows import Rows, check_finite
from .._runtime.arguments import whole_number

MOST_HELD_OUT_VALUES = 2**24  # they are held in memory
MOST_PROBED_VALUES = 2**25  # and so are these
PROBED_ROWS = 3000  # for each cluster: enough to read its 99th percentile


class Drawn(NamedTuple):
    rows: Array
    positions: Array  # among all the rows


class Split(NamedTuple):
    shape: tuple[int, ...]  # of all the rows
    partitions: Partitions  # to fit: a sample, or all rows with no weight on those held out
    positions: Array | None  # of that sample
    fitted_rows: int
    classes: Array | None  # of the rows in `partitions`; -1 for those held out
    probe: Drawn  # some of the fitted rows, to measure the clusters' spreads on
    held_out: Drawn

    def naming(self, positions: Array | None) -> AbstractContextManager[None]:
        """Errors about rows from these positions name them as the caller knows them."""
        return nullcontext() if positions is None else drawn_from("rows", self.shape, positions)


def _leave_out(partition: Partition, positions: Array) -> None:
    partition.kept.sample_weight = np.ones(partition.rows.count)
    partition.weights[partition.own(positions)] = 0


def split_rows(
    everything: Partitions,
    n_clusters: int,
    needed: int,
    sample: int | None,
    rng: np.random.RandomState,
    classes: Array | None,
) -> Split:
    """Holds out a tenth of the rows, within what is useful, and at least those `needed`."""
    count, width = everything.count, everything.width
    if count < n_clusters + needed:
        raise ValueError(
            f"{n_clusters:,} clusters at this coverage need at least {n_clusters + needed:,} "
            f"rows, {needed:,} of them for calibration, but there are {count:,}"
            + "; a lower coverage needs fewer, and 1 needs none"
            * bool(needed)
        )
    useful = min(count // 10, MOST_HELD_OUT_VALUES // width, 100_000, count - n_clusters)
    held = max(useful, needed) if needed else 0
    used = count - held
    if sample is not None:
        used = min(whole_number(sample, "sample", n_clusters), used)
    sampled = used < count - held
    # A Generator draws without a permutation of all rows.
    chooser = np.random.default_rng(rng.randint(2**32, dtype=np.uint32))
    probed = (
        used
        if sampled
        else min(used, max(MOST_PROBED_VALUES // width, 1), PROBED_ROWS * n_clusters)
    )
    if classes is None:
        drawn = chooser.choice(count, held + used * sampled, replace=False)
    else:  # one row stays for each class
        spare = np.delete(np.arange(count), np.unique(classes, return_index=True)[1])
        drawn, classes = chooser.choice(spare, held, replace=False), classes.copy()
        classes[drawn] = -1
    held_at, fitted_at = np.sort(drawn[:held]), np.sort(drawn[held:])
    if not sampled:
        ranks = np.sort(chooser.choice(used, probed, replace=False))
        fitted_at = ranks + (held_at - np.arange(held)).searchsorted(ranks, side="right")

    wanted = np.concatenate([held_at, fitted_at])
    order = wanted.argsort()
    taken = everything.take(wanted[order])  # in one read
    with drawn_from("rows", everything.shape, wanted[order]):
        check_finite(Rows(taken))  # before the fit's time is spent
    held_out, probe = Drawn(taken[order < held], held_at), Drawn(taken[order >= held], fitted_at)
    if sampled:
        return Split(
            everything.shape, Partitions(probe.rows, "rows"), fitted_at, used, None, probe, held_out
        )
    if held:
        everything.each(_leave_out, held_at)
        everything.weighted = True
    return Split(everything.shape, everything, None, used, classes, probe, held_out)
