"""From rows to a model: hold rows out, fit PCA and clusters, measure their spreads, calibrate."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._clustering.coordinates import coordinates_of_factor, coordinates_of_metric, factor_of
from .._clustering.fitting import fit
from .._clustering.options import Continued, Options
from .._clustering.residuals import class_means
from .._clustering.sampling import random_source
from .._clustering.strategies import BoundStrategy
from .._pca.operator import fit_operator
from .._pca.policy import as_policy
from .._rows.checks import check_width
from .._rows.columns import check_columns, column_notes
from .._rows.dask_partitions import partitions_to_fit
from .._rows.mapped import LinearMap
from .._rows.partitions import Partitions
from .._runtime.arguments import whole_number
from .calibration import rows_needed
from .holding_out import Split, split_rows
from .placement import Placement, is_orthonormal
from .spreads import scales_of, with_residual, with_whitening


class Training(NamedTuple):
    """The arguments of `Labeller.fit`, not yet checked."""

    n_clusters: int
    options: Options
    pca: Any = None
    coverage: float = 0.99
    metric: str | None = None
    sample: int | None = None
    scales: bool = True
    residual: bool = True
    whiten: bool = False
    index_radius: float | None = None
    geometry: Any = None
    earlier: Any = None  # a Labeller whose cluster ids are to be kept
    classes: Array | None = None  # each row's, from 0; their means are then the centres


def train(make: Callable[..., Any], rows: Any, training: Training) -> Any:
    """A calibrated model, from the constructor `make`."""
    everything = partitions_to_fit(rows, "rows", many_passes=training.sample is None)
    training = _checked(training, everything)
    rng = random_source(training.options.random_state)
    training = training._replace(options=training.options._replace(random_state=rng))
    count, needed = training.n_clusters, rows_needed(training.coverage)
    split = split_rows(everything, count, needed, training.sample, rng, training.classes)
    with split.naming(split.positions):
        placement, notes = _place(split, training)
    with split.naming(split.probe.positions):
        if (
            training.residual
            and placement.embed_op is not None
            and is_orthonormal(placement.embed_op)
        ):
            placement = with_residual(placement, split.probe.rows)
        if training.whiten:
            placement = with_whitening(placement, split.probe.rows)
        scales = None
        if training.scales:
            scales = scales_of(placement, split.probe.rows, split.fitted_rows, training.coverage)
    notes |= {
        "rows": everything.count,
        "fitted_rows": split.fitted_rows,
        "sample": None if split.positions is None else split.fitted_rows,
        "whiten": bool(training.whiten),
        **column_notes(everything.columns),
    }
    if training.earlier is not None and not everything.columns:  # an array brings no names
        notes |= {k: v for k, v in training.earlier.notes.items() if k.startswith("columns")}
    model = make(**placement._asdict(), **_labels(training), scales=scales, notes=notes)
    with split.naming(split.held_out.positions):
        return model.calibrate(split.held_out.rows, training.coverage)


def _checked(training: Training, everything: Partitions) -> Training:
    training = training._replace(n_clusters=whole_number(training.n_clusters, "n_clusters", 1))
    if training.pca is not None:
        training = training._replace(pca=as_policy(training.pca))
    if training.earlier is not None:
        training = _like_earlier(training, everything)
    coordinates_of_metric(training.metric or "euclidean")
    if training.whiten and (training.index_radius is not None or training.geometry is not None):
        raise ValueError(
            "whiten chooses the geometry itself; drop it, or index_radius and geometry"
        )
    if training.metric == "cosine" and (
        training.index_radius is not None or training.geometry is not None
    ):
        raise ValueError('metric="cosine" works with neither index_radius nor geometry')
    return training


def _like_earlier(training: Training, everything: Partitions) -> Training:
    """Cluster ids mean the same only in the same space, so an update keeps the earlier one's."""
    earlier, notes = training.earlier, training.earlier.notes
    metric = "cosine" if earlier.normalize else "euclidean"
    check_width("rows", everything.width, earlier._placement.input_width, " by the model to update")
    check_columns(everything.columns, notes)
    if training.n_clusters < len(earlier.centers):
        raise ValueError(
            f"n_clusters must be at least the {len(earlier.centers)} of the model to update"
        )
    if (
        training.metric not in (None, metric)
        or (training.pca and training.pca.identity != notes.get("pca"))
        or training.geometry is not None
        or (training.whiten and earlier.factor is not None and not notes.get("whiten"))
    ):
        raise ValueError("an update keeps the model's metric, pca and geometry; leave them out")
    radius = training.index_radius
    if radius is None and earlier.indices is not None:
        euclidean = coordinates_of_factor(earlier.factor).to_euclidean(earlier.indices)
        radius = notes.get("index_radius") or float(np.linalg.norm(euclidean, axis=1).max())
    whiten = training.whiten or bool(notes.get("whiten"))
    return training._replace(metric=metric, index_radius=radius, whiten=whiten)


def _place(split: Split, training: Training) -> tuple[Placement, dict[str, Any]]:
    """The operator, geometry and clusters, and notes on their fit."""
    earlier, partitions, options = training.earlier, split.partitions, training.options
    notes: dict[str, Any] = {"pca": training.pca and training.pca.identity}
    if earlier is None:
        embed_op = fit_operator(None, partitions, training.pca).embed_op if training.pca else None
        factor = factor_of(
            training.geometry, partitions.width if embed_op is None else embed_op.shape[1]
        )
    else:
        embed_op, notes["pca"] = earlier.embed_op, earlier.notes.get("pca")
        factor = None if training.whiten else earlier.factor
        options = options._replace(init=Continued(earlier.centers, earlier.indices))
    cosine = training.metric == "cosine"
    coordinates = coordinates_of_metric("cosine") if cosine else coordinates_of_factor(factor)
    if embed_op is not None:
        coordinates = coordinates.after(LinearMap(embed_op))
    indices = None
    if split.classes is not None:
        centers = class_means(partitions, coordinates, split.classes, training.n_clusters)
    else:
        radius = training.index_radius
        strategy = None if radius is None else BoundStrategy(None, radius, None, coordinates)
        result = fit(partitions, training.n_clusters, coordinates, options, strategy)
        centers, indices = result.centers, result.indices if strategy else None
        notes |= {
            "effort": options.effort_name,
            "error": result.objective / (1 if strategy else split.fitted_rows),
            "iterations": result.n_iterations,
            "converged": result.converged,
            "index_radius": None if radius is None else float(radius),
        }
    return Placement(centers, indices, embed_op, cosine, factor, None, 1.0), notes


def _labels(training: Training) -> dict[str, Any]:
    """An update keeps the earlier labels, and new clusters take those that follow."""
    if (earlier := training.earlier) is None:
        return {}
    added = np.arange(len(earlier.centers), training.n_clusters)
    return {"local_of_old": np.append(earlier.local_of_old, added), "offset": earlier.offset}
