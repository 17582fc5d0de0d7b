"""The Numba back end picks a method that suits the data, and backs off from one that does not."""

from collections import Counter

import numpy as np
import oracle
import pytest
from support import HAS_NUMBA, assert_same, blobs, soap

import centroidal

pytestmark = pytest.mark.skipif(not HAS_NUMBA, reason="needs Numba")


@pytest.fixture
def rows_by_method(monkeypatch):
    from centroidal._backends.numba.planning.methods import Methods

    answered, run = Counter(), Methods.run

    def counting(methods, method, *args):
        result = run(methods, method, *args)
        answered[method] += result[0]
        return result

    def label(rows, centers):
        with centroidal.config(threads=1):
            labels = centroidal.label_rows(rows, centers)
        assert_same([labels[::97]], oracle.label(rows[::97], centers)[:1])
        return answered

    monkeypatch.setattr(Methods, "run", counting)
    return label


def test_few_effective_dimensions_are_pruned(rows_by_method):
    rows = soap().reshape(-1, 21)
    assert rows_by_method(np.tile(rows, (8, 1)), rows[::2]).most_common()[0][0].pruned


def test_a_small_call_builds_no_index(rows_by_method):
    rows = soap().reshape(-1, 21)
    assert not any(method.pruned for method in rows_by_method(rows[:200], rows[::2]))


def test_noise_is_not_pruned(rows_by_method):
    noise = np.random.default_rng(0).standard_normal((21_000, 64))
    assert not any(method.pruned for method in rows_by_method(noise[1000:], noise[:1000]))


def test_centres_too_close_to_screen_end_in_the_plain_scan(rows_by_method):
    rows, centers = blobs(20_000, 64, 1)
    assert rows_by_method(rows, centers + 1e-12 * rows[:500]).most_common()[0][0].bits == 64


def test_a_dominant_column_leaves_the_coarsest_screen(rows_by_method):
    noise = np.random.default_rng(0).standard_normal((10_150, 256))
    noise[:, 0] = 300 * np.sign(noise[:, 0])
    assert rows_by_method(noise[150:], noise[:150]).most_common()[0][0].bits > 8
