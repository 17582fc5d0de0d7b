"""Ways round the inputs that defeat every screen. They are tried only once rechecks prove dear."""

import threading
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from ...metrics import Metric
from ...protocol import NEIGHBOURS, Array, Query, Results
from ...results import new_results, paired_squares, write_results
from ..kernels.workspace import MAX_NEIGHBOURS

Find = Callable[[Array, Query, Results], int]
MakeFind = Callable[[Metric, int, Array], Find]  # for so many neighbours of rows like these

MOST_REMEMBERED_VALUES = 2**21
GAP = 3  # times a row's usual distance from its neighbours, that parts two regions
MOST_REGIONS, MOST_SHARE = 64, 0.75  # the latter of the centres, in one region
HUDDLE = 1e-3  # rows so much nearer each other than the centres tie in a screen


def _neighbours(find: Find, rows: Array, k: int) -> tuple[Array, Array]:
    results = new_results(len(rows), query := Query(NEIGHBOURS, k))
    find(rows, query, results)
    return results.winners, results.values


def _hashes(rows: Array) -> Array:
    rows = rows + 0  # a product with a mask leaves zeros of both signs
    words = rows.view(f"u{min(rows.itemsize, 4)}").astype(np.uint32, copy=False)
    odd = np.arange(1, 2 * words.shape[1], 2, dtype=np.uint32) ** 3 * np.uint32(2_654_435_761)
    return np.asarray(np.einsum("ij,j->i", words ^ (words >> 16), odd))


def _first_equal(rows: Array, hashes: Array) -> Array:
    """For each row, the first that equals it. It may miss one."""
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    firsts, own = firsts[groups], np.arange(len(rows))
    (later,) = (firsts != own).nonzero()
    unlike = later[(rows[later] != rows[firsts[later]]).any(axis=1)]
    firsts[unlike] = unlike
    return firsts


def without_spare_centers(
    metric: Metric, k: int, make_find: MakeFind, elsewhere: Find, sample: Array
) -> Find | None:
    """Of equal centres, only the first `k` can be among a row's `k` nearest."""
    centers, indices = metric
    whole = centers if indices is None else np.hstack([centers, indices])
    firsts = _first_equal(whole, _hashes(whole))
    order = firsts.argsort(kind="stable")
    kept = np.sort(order[np.arange(len(order)) - firsts[order].searchsorted(firsts[order]) < k])
    if len(kept) == len(whole):
        return None
    find = make_find(Metric(centers[kept], None if indices is None else indices[kept]), k, sample)

    def find_among_kept(block: Array, query: Query, results: Results) -> int:
        winners, least = _neighbours(find, block, query.k)
        return write_results(query, results, kept.take(winners, mode="clip"), least)

    return find_among_kept


@np.errstate(all="ignore")
def by_regions(
    metric: Metric, k: int, make_find: MakeFind, elsewhere: Find, sample: Array
) -> Find | None:
    """Where one column parts the centres widely, each region gets a screen of its own scale.

    A squared distance is at least its term for that column, which rules the other regions out.
    """
    if metric.tilted:
        return None
    centers = metric.centers
    spreads = centers[:: max(len(centers) // 256, 1)].var(axis=0, dtype=np.float64)
    values = centers[:, column := int(spreads.argmax())].astype(np.float64)
    order = values.argsort(kind="stable")
    steps = np.diff(values := values[order])
    usual = np.sqrt(np.sort(_neighbours(elsewhere, sample, k)[1][:, -1])[len(sample) // 2])
    wide = np.flatnonzero(steps > max(GAP * usual, steps.max(initial=0) / 1000))
    cuts = np.sort(wide[(-steps[wide]).argsort()[: MOST_REGIONS - 1]]) + 1
    if np.diff([0, *cuts, len(order)]).max() > MOST_SHARE * len(order):
        return None
    regions = [np.sort(order[a:b]) for a, b in pairwise([0, *cuts, len(order)])]
    finds = [
        make_find(Metric(centers[own]), k, sample) if len(own) >= k else None for own in regions
    ]
    below, above = np.append(-np.inf, values[cuts - 1]), np.append(values[cuts], np.inf)
    borders = values[cuts - 1] / 2 + values[cuts] / 2

    @np.errstate(all="ignore")
    def find_in_regions(block: Array, query: Query, results: Results) -> int:
        x, shape = block[:, column].astype(np.float64), (len(block), query.k)
        homes, winners, least = (
            borders.searchsorted(x),
            np.empty(shape, int),
            np.full(shape, np.nan),
        )
        for home in np.unique(homes):
            if find := finds[home]:
                (own,) = (homes == home).nonzero()
                found, least[own] = _neighbours(find, block.take(own, axis=0), query.k)
                winners[own] = regions[home].take(found, mode="clip")
        others = np.square(np.minimum(x - below[homes], above[homes] - x))
        if len(unsure := np.flatnonzero(~(least[:, -1] < others))):
            winners[unsure], least[unsure] = _neighbours(elsewhere, block[unsure], query.k)
        return write_results(query, results, winners, least)

    return find_in_regions


@np.errstate(all="ignore")
def magnified(
    metric: Metric, k: int, make_find: MakeFind, elsewhere: Find, sample: Array
) -> Find | None:
    """Where rows huddle at a point that is about as far from all centres, magnify the huddle.

    That changes each row's distances only by a constant (docs/exactness.md).
    """
    centers, rows = metric.centers, sample.astype(np.float64)
    apart = paired_squares(rows[:, None], rows)
    apart[~(apart > 0)] = np.inf
    origin, spread = rows[apart.argmin() // len(rows)], apart.min()
    some = paired_squares(origin, centers[:: max(len(centers) // 64, 1)])
    if metric.tilted or k >= min(len(centers), MAX_NEIGHBOURS) or spread >= HUDDLE**2 * some.min():
        return None
    squares = paired_squares(origin, centers)
    reach = squares.min()
    if not (1e-60 * reach < spread < HUDDLE**2 * reach and 1e-200 < reach <= squares.max() < 1e200):
        return None
    zoom = (reach / spread) ** 0.25
    rounding = 16 * (len(origin) + 8) * 2.0**-53

    def lift(block: Array, factor: float) -> Array:
        lifted = np.zeros((len(block), len(origin) + 1))
        np.multiply(block - origin, factor, out=lifted[:, :-1])
        return lifted

    lifted = lift(centers, 1 / zoom)
    lifted[:, -1] = np.sqrt((squares - reach) * (1 - zoom**-2))
    find = make_find(Metric(lifted), k + 1, lift(sample, zoom))
    elsewhere = RepeatedRows(elsewhere, k, sample)  # rows on the point itself tie even here

    @np.errstate(all="ignore")
    def find_magnified(block: Array, query: Query, results: Results) -> int:
        lifted, shape = lift(block, zoom), (len(block), query.k)
        lengths = np.vecdot(lifted, lifted)
        (near,) = (lengths < 1e4 * spread * zoom**2).nonzero()
        found, values = _neighbours(find, lifted[near], query.k + 1)
        clear = np.diff(values) > rounding * (reach + lengths[near, None] + values[:, 1:])
        sure, found = near[clear := clear.all(axis=1)], found[clear, :-1]
        winners, least = np.empty(shape, np.int32), np.empty(shape)
        winners[sure] = found
        for rank in range(query.k):
            least[sure, rank] = paired_squares(block[sure], centers[found[:, rank]])
        if len(rest := np.delete(np.arange(len(block)), sure)):
            winners[rest], least[rest] = _neighbours(elsewhere, block[rest], query.k)
        return write_results(query, results, winners, least)

    return find_magnified


FOR_CENTERS = (without_spare_centers, by_regions, magnified)  # the first that applies is taken


class RepeatedRows:
    """Searches once for equal rows, such as padding, which may tie with every centre."""

    def __init__(self, find: Find, k: int, sample: Array) -> None:
        self._find, self._k, width = find, k, sample.shape[1]
        room = MOST_REMEMBERED_VALUES // (width + 2 * k)
        self._rows = np.empty((room, width), sample.dtype)
        self._winners, self._least = np.empty((room, k), np.int32), np.empty((room, k))
        self._known = np.empty(0, np.uint32), np.empty(0, np.intp)  # sorted hashes, their places
        self._adding = threading.Lock()
        self.idle_blocks = 0  # in a row, in which no row was spared

    def __call__(self, block: Array, query: Query, results: Results) -> int:
        hashes, (known, places), shape = _hashes(block), self._known, (len(block), self._k)
        winners, least = np.empty(shape, np.int32), np.empty(shape)
        firsts = _first_equal(block, hashes)
        new = np.flatnonzero(firsts == np.arange(len(block)))
        if len(known):
            at = known.searchsorted(hashes[new]).clip(max=len(known) - 1)
            (seen,), places = (known[at] == hashes[new]).nonzero(), places[at]
            seen = seen[(self._rows[places[seen]] == block[new[seen]]).all(axis=1)]
            winners[new[seen]] = self._winners[places[seen]]
            least[new[seen]] = self._least[places[seen]]
            new = np.delete(new, seen)
        self.idle_blocks = self.idle_blocks + 1 if len(new) == len(block) else 0
        # Rows that repeat within the block are the likeliest to come again, so they get room first.
        new = new[(-np.bincount(firsts, minlength=len(block))[new]).argsort(kind="stable")]
        rows = block.take(new, axis=0)
        winners[new], least[new] = answers = _neighbours(self._find, rows, self._k)
        self._remember(hashes[new], rows, *answers)
        return write_results(query, results, winners[firsts, : query.k], least[firsts, : query.k])

    def _remember(self, hashes: Array, rows: Array, winners: Array, least: Array) -> None:
        """Places are filled once and before they are listed, so readers need no lock."""
        with self._adding:
            known, places = self._known
            if not (count := min(len(rows), len(self._rows) - len(known))):
                return
            free = slice(len(known), len(known) + count)
            self._rows[free] = rows[:count]
            self._winners[free], self._least[free] = winners[:count], least[:count]
            order = (known := np.append(known, hashes[:count])).argsort(kind="stable")
            self._known = known[order], np.r_[places, free][order]
