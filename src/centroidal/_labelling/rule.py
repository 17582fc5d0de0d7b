"""The labelling rule, as a query and a row-wise job."""

import math
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import DIAGNOSTICS, LABELS, UNUSED, Array, Query, Results
from .._backends.results import write_results
from .._rows.adapters import in_memory
from .._rows.checks import real_array
from .._rows.driver import RowJob
from .._rows.searching import search_job
from .._rows.types import Diagnosed
from .._runtime.arguments import whole_number

OnInvalid = Literal["raise", "ood"]
LEFT_OUT = -2  # the label of a row that the command's mask does not keep
INVALID_HINT = '; on_invalid="ood" labels such rows -1'
INT16, INT32, INT64 = map(np.dtype, (np.int16, np.int32, np.int64))


class LabelOptions(TypedDict, total=False):
    """The options of `Labeller.label` that leave the type of its result alone."""

    on_invalid: OnInvalid
    out: Any
    progress: bool


class Rule(NamedTuple):
    """What turns a row's nearest centre and its distance into a label."""

    lambda_open: float
    codes: Array  # int64: each centre's label, then that of outside rows
    offset: int
    dtype: np.dtype[Any]  # of labels
    in_order: bool  # the centres' labels are consecutive
    scales: Array | None = None  # of the threshold, for each centre

    def thresholds(self) -> Array:
        """Each centre's own."""
        if self.scales is None:
            return np.full(len(self.codes) - 1, self.lambda_open)
        with np.errstate(over="ignore"):
            return np.asarray(np.maximum(self.lambda_open * self.scales, math.ulp(0)))

    def query(self, kind: int, k: int) -> Query:
        query = Query(kind, k, self.lambda_open, self.codes, UNUSED, self.in_order)
        return query if self.scales is None else query.with_thresholds(self.thresholds())


def checked_rule(count: int, lambda_open: Any, local_of_old: Any, offset: Any) -> Rule:
    offset = whole_number(offset, "offset", 0)
    if (largest := count - 1 + offset) >= 2**63:
        raise OverflowError(f"the largest label, {largest}, does not fit in int64")
    codes, in_order = np.arange(count + 1, dtype=INT64), True
    if local_of_old is not None:
        order = in_memory(local_of_old, "local_of_old")
        numbers = order.shape == (count,) and order.dtype.kind in "iuf"
        if not (numbers and (np.sort(order) == codes[:-1]).all()):
            raise ValueError(f"local_of_old must be a permutation of range({count})")
        in_order = bool((order == codes[:-1]).all())
        codes[:-1] = order
    if offset:
        codes[:-1] += offset
    codes[-1] = -1
    dtype = INT16 if largest < 2**15 else INT32 if largest < 2**31 else INT64
    return Rule(checked_threshold(lambda_open, "lambda_open"), codes, offset, dtype, in_order)


def checked_threshold(value: Any, name: str) -> float:
    try:
        threshold = math.nan if isinstance(value, str) else float(value)
    except TypeError:
        threshold = math.nan
    if not threshold > 0:
        raise ValueError(f"{name} must be a positive number or inf, not {value!r}")
    return threshold


def checked_scales(scales: Any, count: int) -> Array:
    array = real_array(scales, "scales")
    if array.shape != (count,) or not (array > 0).all():
        raise ValueError(f"scales must be {count} positive numbers, one for each centre")
    array.flags.writeable = False
    return array


def allows_invalid(on_invalid: OnInvalid) -> bool:
    if on_invalid not in ("raise", "ood"):
        raise ValueError(f'on_invalid must be "raise" or "ood", not {on_invalid!r}')
    return on_invalid == "ood"


def label_job(metric: Metric, rule: Rule, diagnostics: bool, on_invalid: OnInvalid) -> RowJob:
    kind, k = (DIAGNOSTICS, min(len(metric.centers), 2)) if diagnostics else (LABELS, 1)
    dtypes = (rule.dtype, np.float64, np.float64) if diagnostics else (rule.dtype,)
    job = search_job(metric, rule.query(kind, k), dtypes)
    job.allow_invalid, job.invalid_hint = allows_invalid(on_invalid), INVALID_HINT
    return job


def apply_rule(rule: Rule, winners: Array, squares: Array) -> Diagnosed:
    """What `label_job` would give, from the `(n, k)` nearest centres, for a `k` of 2 or K."""
    labels, (margins, gaps) = np.empty(len(winners), rule.dtype), np.empty((2, len(winners)))
    query = rule.query(DIAGNOSTICS, squares.shape[1])
    write_results(query, Results(labels, margins, gaps), winners, squares)
    return labels, margins, gaps
