"""From rows to a model: hold rows out, fit PCA, run k-means, calibrate."""

import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from .._backends.contract import Array
from .._clustering.drawing import random_source
from .._clustering.fitting import Options, fit
from .._clustering.spaces import metric_space
from .._pca.operator import fit_operator
from .._pca.policy import PCAPolicy, as_policy
from .._rows.adapters import column_names
from .._rows.mapped import LinearMap
from .._rows.parts import Part, Parts, parts_of, take
from .._rows.rows import Rows, check_finite, drawn_from
from .._runtime.settings import whole_number
from .calibration import rows_needed
from .model_file import MAX_NOTES

MOST_HELD_OUT_VALUES = 2**24  # they are held in memory


def _leave_out(part: Part, positions: Array) -> None:
    part.state["sample_weight"] = np.ones(part.rows.count)
    part.weights[part.own(positions)] = 0


def column_notes(names: Sequence[str]) -> dict[str, Any]:
    """A table's column names, if they fit, so that a later table cannot be read out of order."""
    return {"columns": list(names)} if names and len(json.dumps(names)) < MAX_NOTES - 1000 else {}


def held_out_count(count: int, width: int, n_clusters: int, coverage: float) -> int:
    """A tenth of the rows, within what is useful, or as many as the coverage needs."""
    most = min(count // 10, MOST_HELD_OUT_VALUES // width, 100_000, count - n_clusters)
    return max(most, rows_needed(coverage))


def train(
    make: Callable[..., Any],
    rows: Any,
    n_clusters: int,
    pca: PCAPolicy | int | str | None,
    coverage: float,
    metric: str,
    sample: int | None,
    random_state: Any,
    progress: bool,
) -> Any:
    """A calibrated model, from the constructor `make`."""
    everything = parts_of(rows, "rows")
    space = metric_space(metric)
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
    rng = random_source(random_state)
    # A Generator draws without a permutation of all rows.
    chooser = np.random.default_rng(rng.randint(2**32, dtype=np.uint32))
    sampled = used < count - held
    drawn = chooser.choice(count, held + used * sampled, replace=False)

    order = drawn.argsort()
    taken = np.concatenate(everything.run(take, drawn[order], keep=False))
    held_out, parts = taken[order < held], everything
    held_naming = partial(drawn_from, "rows", everything.shape, np.sort(drawn[:held]))
    with held_naming():
        check_finite(Rows(held_out))  # before the fit's time is spent
    if sampled:
        parts = Parts(taken[order >= held], "rows")
    else:
        parts.run(_leave_out, drawn)
    with drawn_from("rows", everything.shape, np.sort(drawn[held:])) if sampled else nullcontext():
        operator = fit_operator(None, parts, policy) if policy else None
        if operator:
            space = space.after(LinearMap(operator.embed_op))
        result = fit(parts, n_clusters, space, Options(random_state=rng, progress=progress))
    notes = {
        "rows": count,
        "fitted_rows": used,
        "sample": used if sampled else None,
        "pca": policy and policy.identity,
        "iterations": result.n_iterations,
        "converged": result.converged,
        **column_notes(column_names(rows)),
    }
    fields = {
        "centers": result.centers,
        "embed_op": operator,
        "normalize": metric == "cosine",
        "notes": notes,
    }
    with held_naming():
        return make(**fields).calibrate(held_out, coverage)
