"""The search by expectile loss."""

import numpy as np

from .. import error_bounds as bounds
from ..forking import no_fork
from ..metrics import Metric
from ..protocol import Array
from .search import Search, in_screen_units, kth_least_or_more


class TiltedSearch(Search):
    def __init__(self, centers: Array, indices: Array) -> None:
        super().__init__(centers)
        self.indices = indices
        with np.errstate(all="ignore"):
            shifted, self._norms = in_screen_units(centers, self.panel.origin, self.panel.scale)
            offsets = np.einsum("ij,ij->i", shifted[:, :-1], indices)
            self._tilts = np.column_stack([indices, -offsets]).astype(np.float32)

    def measure(self, rows: Array, center: Array) -> Array:
        steps = rows - self.centers[center]
        s, p = (steps * steps).sum(axis=-1), (steps * self.indices[center]).sum(axis=-1)
        return np.asarray(np.where(s == np.inf, s, (s + np.sqrt(s) * p) / 2))

    def survivors(self, rows: Array, k: int) -> tuple[Array, Array]:
        shifted, norms, wild, scores = self.scores(rows)
        squares = np.maximum(scores + norms, 0, out=scores)
        with no_fork():
            doubled = squares + np.sqrt(squares) * (self._tilts @ shifted.T)
        # Twice the loss moves by at most twice any change in the squared distance.
        share = 10 * bounds.rounding_slack(rows.shape[1])
        of_centers = np.where(self._norms < bounds.TAME_CENTER, share * self._norms, np.inf)[
            :, None
        ]
        limit = kth_least_or_more(np.fmin(doubled + of_centers, np.inf), k)
        limit = np.where(wild, np.inf, limit + 2 * share * norms + 64 * bounds.FLOOR)
        return ~(doubled - of_centers > limit), np.full(len(rows), np.inf)


def search_by(metric: Metric) -> Search:
    centers, indices = metric
    return Search(centers) if indices is None else TiltedSearch(centers, indices)
