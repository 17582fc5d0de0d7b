"""The labelling rule, prepared once."""

import math
from typing import Any, Literal

import numpy as np

from .._backends.contract import DIAGNOSTICS, LABELS, UNUSED, Answers, Array, Backend, Question, Search
from .._rows.adapters import adapt
from .._rows.rows import Rows, is_block
from .._runtime.settings import active_backend, whole_number
from .engine import ask, check_width, checked_centers

OnInvalid = Literal["raise", "ood"]
INT16, INT32, INT64 = map(np.dtype, (np.int16, np.int32, np.int64))


def _label_dtype(largest: int) -> np.dtype[Any]:
    if largest >= 2**63:
        raise OverflowError(f"the largest label, {largest}, does not fit in int64")
    return INT16 if largest < 2**15 else INT32 if largest < 2**31 else INT64


def _codes(count: int, local_of_old: Any, offset: int) -> Array:
    """Each centre's label, then the label of outside rows."""
    codes = np.arange(count + 1, dtype=INT64)
    if local_of_old is not None:
        order = np.asarray(adapt(local_of_old, "local_of_old"))
        numbers = order.shape == (count,) and order.dtype.kind in "iuf"
        if not (numbers and (np.sort(order) == codes[:-1]).all()):
            raise ValueError(f"local_of_old must be a permutation of range({count})")
        codes[:-1] = order
    if offset:
        codes[:-1] += offset
    codes[-1] = -1
    return codes


def _threshold(lambda_open: Any) -> float:
    try:
        threshold = math.nan if isinstance(lambda_open, str) else float(lambda_open)
    except TypeError:
        threshold = math.nan
    if not threshold > 0:
        raise ValueError(f"lambda_open must be a positive number or inf, not {lambda_open!r}")
    return threshold


class Labeller:
    """Labels rows by nearest centre. Immutable, picklable, and safe to share between threads."""

    __slots__ = ("_centers", "_dtype", "_offset", "_question", "_searches")

    def __init__(
        self, centers: Any, lambda_open: float = math.inf, local_of_old: Any = None, offset: int = 0
    ) -> None:
        self._adopt(checked_centers(centers, copy=True), lambda_open, local_of_old, offset)
        self._centers.flags.writeable = False

    def _adopt(self, centers: Array, lambda_open: float, local_of_old: Any, offset: int) -> None:
        self._centers = centers
        self._offset = offset = whole_number(offset, "offset", 0)
        self._dtype = _label_dtype(len(centers) - 1 + offset)
        codes = _codes(len(centers), local_of_old, offset)
        self._question = Question(LABELS, 1, _threshold(lambda_open), codes)
        self._searches: dict[Backend, Search] = {}

    @property
    def centers(self) -> Array:
        return self._centers.view()

    @property
    def lambda_open(self) -> float:
        return self._question.lambda_open

    @property
    def local_of_old(self) -> Array:
        return self._question.codes[:-1] - self._offset

    @property
    def offset(self) -> int:
        return self._offset

    def __reduce__(self) -> tuple[Any, ...]:
        return Labeller, (self._centers, self.lambda_open, self.local_of_old, self._offset)

    def label(
        self,
        rows: Any,
        *,
        diagnostics: bool = False,
        on_invalid: OnInvalid = "raise",
        out: Any = None,
        progress: bool = False,
    ) -> Any:
        if on_invalid not in ("raise", "ood"):
            raise ValueError(f'on_invalid must be "raise" or "ood", not {on_invalid!r}')
        backend, centers, question = active_backend(), self._centers, self._question
        search = self._searches.get(backend)
        if search is None:
            search = self._searches[backend] = backend.Search(centers)
        if diagnostics:
            question = Question(DIAGNOSTICS, min(len(centers), 2), *question[2:])
        if out is None and not progress and is_block(rows):
            count, width = rows.shape
            if count <= search.quick_rows and width == centers.shape[1]:
                labels = np.empty(count, self._dtype)
                if diagnostics:
                    answers = Answers(labels, np.empty(count), np.empty(count))
                else:
                    answers = Answers(labels, UNUSED, UNUSED)
                if search.answer(rows, question, answers) < 0:
                    return tuple(answers) if diagnostics else labels
        source = Rows(rows)
        check_width(source, centers.shape[1], " from the centres")
        results = ask(
            search,
            source,
            question,
            (self._dtype, np.float64, np.float64) if diagnostics else (self._dtype,),
            allow_invalid=on_invalid == "ood",
            hint='; on_invalid="ood" labels such rows -1',
            out=out,
            progress=progress,
        )
        return tuple(results) if diagnostics else results[0]


def label_rows(
    z: Any,
    centers: Any,
    lambda_open: float = math.inf,
    local_of_old: Any = None,
    offset: int = 0,
    *,
    chunk: int | None = None,
    diagnostics: bool = False,
    on_invalid: OnInvalid = "raise",
    out: Any = None,
    progress: bool = False,
) -> Any:
    if chunk is not None:
        whole_number(chunk, "chunk", 1)
    labeller = Labeller.__new__(Labeller)  # it does not outlive this call, so it needs no copy
    labeller._adopt(checked_centers(centers), lambda_open, local_of_old, offset)
    return labeller.label(z, diagnostics=diagnostics, on_invalid=on_invalid, out=out, progress=progress)
