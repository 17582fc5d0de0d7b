"""A small block that a fit searches again and again. NumPy gains nothing from packing it."""

from ..metrics import Metric
from ..protocol import Array, Query, Results
from .expectile import search_by


class PackedBlock:
    def __init__(self, block: Array) -> None:
        self._block = block

    def find(self, metric: Metric, query: Query, results: Results) -> int:
        return search_by(metric).find(self._block, query, results)

    def reduce_costs(self, centers: Array, costs: Array, weights: Array, gains: Array) -> None:
        search_by(Metric(centers)).reduce_costs(self._block, costs, weights, gains)
