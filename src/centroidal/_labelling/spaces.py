"""A model's own space: the maps that take rows there, and its centres as seen there."""

from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import Array
from .._rows.checks import checked_centers
from .._rows.mapped import LinearMap, ResidualMap, RowMap, UnitLength, apply_maps, factor_map


class ModelSpace(NamedTuple):
    maps: tuple[RowMap, ...]
    metric: Metric

    def after(self, embed_op: Array) -> "ModelSpace":
        return ModelSpace((LinearMap(embed_op), *self.maps), self.metric)


def embedded_space(metric: Metric, normalize: bool, factor: Array | None) -> ModelSpace:
    """For rows that have the centres' columns."""
    scaling = (UnitLength(),) * normalize
    if factor is None:
        return ModelSpace(scaling, metric)
    to_euclidean = (factor_map(factor),)
    centers = checked_centers(apply_maps(metric.centers, to_euclidean))
    indices = None if metric.indices is None else apply_maps(metric.indices, to_euclidean)
    return ModelSpace(scaling + to_euclidean, Metric(centers, indices))


def residual_space(
    metric: Metric, normalize: bool, factor: Array | None, projection: ResidualMap, weight: float
) -> ModelSpace:
    """With one more column: a row's distance from the subspace, in which the centres lie."""
    centers, indices = (a if a is None else np.pad(a, [(0, 0), (0, 1)]) for a in metric)
    if factor is not None or weight != 1:
        factor = np.pad(np.ones(metric.centers.shape[1]) if factor is None else factor, (0, 1))
        factor.flat[-1] = np.sqrt(weight)
    assert centers is not None
    maps, padded = embedded_space(Metric(centers, indices), normalize, factor)
    return ModelSpace((projection, *maps), padded)
