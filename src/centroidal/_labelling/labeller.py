"""The labelling rule, prepared once."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from .._backends.contract import (
    DIAGNOSTICS,
    LABELS,
    MAX_WIDTH,
    NEAREST,
    UNUSED,
    Answers,
    Array,
    Backend,
    Question,
    Search,
    new_answers,
)
from .._pca.operator import PCAOperator
from .._pca.policy import PCAPolicy
from .._rows.adapters import adapt, column_names
from .._rows.asking import ask, check_width, checked_centers
from .._rows.lazy import is_lazy, map_lazily, whole_rows
from .._rows.mapped import LinearMap, RowMap, UnitLength, apply_maps, mapped
from .._rows.rows import Rows, as_block, finite_matrix
from .._runtime.atomic import StrPath
from .._runtime.settings import active_backend, whole_number
from . import model_file
from .calibration import conformal_threshold, rows_needed
from .estimators import centers_of_estimator
from .identities import array_sha256, check_sha256
from .judges import judge_rule, stored_operator
from .training import train

OnInvalid = Literal["raise", "ood"]
INT16, INT32, INT64 = map(np.dtype, (np.int16, np.int32, np.int64))
QUICK_MAPPED_VALUES = 2**17
OOD_HINT = '; on_invalid="ood" labels such rows -1'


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


def _operator(embed_op: Any, width: int) -> Array:
    given = embed_op.embed_op if isinstance(embed_op, PCAOperator) else embed_op
    matrix = finite_matrix(given, "embed_op", "(D, d)").astype(np.float64)
    if matrix.shape[1] != width or not 1 <= len(matrix) <= MAX_WIDTH:
        raise ValueError(
            f"embed_op must have shape (D, {width}) with D from 1 to {MAX_WIDTH:,} "
            f"to match the centres, not {matrix.shape}"
        )
    matrix.flags.writeable = False
    return matrix


class Labeller:
    """Labels rows by nearest centre. Immutable, picklable, and safe to share between threads.

    Parameters
    ----------
    centers : (K, d)
    lambda_open : a row whose least squared distance exceeds it is labelled -1
    local_of_old, offset : centre `i` has the label `local_of_old[i] + offset`
    embed_op : a `(D, d)` matrix or a `PCAOperator`; `label` then takes `D` columns
    normalize : scale rows to unit length, after any projection
    notes : a JSON-able mapping that is saved with the model and decides nothing
    """

    __slots__ = (
        "_centers",
        "_dtype",
        "_notes",
        "_offset",
        "_projection",
        "_question",
        "_scaling",
        "_searches",
    )

    _projection: tuple[LinearMap, ...]
    _scaling: tuple[RowMap, ...]

    def __init__(
        self,
        centers: Any,
        lambda_open: float = math.inf,
        local_of_old: Any = None,
        offset: int = 0,
        *,
        embed_op: Any = None,
        normalize: bool = False,
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        self._adopt(checked_centers(centers, copy=True), lambda_open, local_of_old, offset)
        self._centers.flags.writeable = False
        if embed_op is not None:
            self._projection = (LinearMap(_operator(embed_op, self._centers.shape[1])),)
        if normalize:
            self._scaling = (UnitLength(),)
        self._notes = model_file.encoded_notes(notes)

    def _adopt(self, centers: Array, lambda_open: float, local_of_old: Any, offset: int) -> None:
        self._centers = centers
        self._offset = offset = whole_number(offset, "offset", 0)
        self._dtype = _label_dtype(len(centers) - 1 + offset)
        codes = _codes(len(centers), local_of_old, offset)
        self._question = Question(LABELS, 1, _threshold(lambda_open), codes)
        self._projection = ()
        self._scaling = ()
        self._notes = b"{}"
        self._searches: dict[Backend, Search] = {}

    # ---- other ways to make one

    @classmethod
    def _for_one_call(
        cls, centers: Any, lambda_open: float, local_of_old: Any, offset: int, dtype: Any = None
    ) -> "Labeller":
        """It must not outlive the call, since it takes no copy of the centres."""
        labeller = cls.__new__(cls)
        labeller._adopt(checked_centers(centers), lambda_open, local_of_old, offset)
        if dtype is not None:
            labeller._dtype = dtype
        return labeller

    @classmethod
    def fit(
        cls,
        rows: Any,
        n_clusters: int,
        *,
        pca: PCAPolicy | int | str | None = None,
        coverage: float = 0.99,
        metric: str = "euclidean",
        sample: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> "Labeller":
        """Fit an optional PCA and k-means, then calibrate on rows held out of both.

        `sample=N` fits on N rows drawn uniformly. `notes` records how the model was made.
        """
        model: Labeller = train(
            cls, rows, n_clusters, pca, coverage, metric, sample, random_state, progress
        )
        return model

    @classmethod
    def from_judge(cls, judge: Any, element: str) -> "Labeller":
        """An Atom-HiFi judge's rule for one element, with its operator if it stores one."""
        return cls(*judge_rule(judge, element), embed_op=stored_operator(judge, element))

    @classmethod
    def from_estimator(cls, fitted: Any) -> "Labeller":
        """From a fitted scikit-learn `KMeans` or `MiniBatchKMeans`, or a trained `faiss.Kmeans`."""
        if isinstance(calibrated := getattr(fitted, "labeller_", None), Labeller):
            return calibrated  # an OpenSetNearestCentroid's centres alone would reject nothing
        centers, normalize = centers_of_estimator(fitted)
        return cls(centers, normalize=normalize)

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        expected_sha256: str | None = None,
        expected_embed_op_sha256: str | None = None,
    ) -> "Labeller":
        """Open a file that `save` wrote. The hashes are `file_sha256` and `array_sha256` values."""
        fields = model_file.read(path, expected_sha256)
        with np.errstate(all="ignore"):
            narrow = fields["centers"].astype(np.float32)
        if np.array_equal(narrow, fields["centers"]):
            fields["centers"] = narrow  # the same values, rechecked faster
        try:
            labeller = cls(**fields)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{path} holds no valid model: {error}") from None
        if expected_embed_op_sha256 is not None:
            if labeller.embed_op is None:
                raise ValueError(
                    f"{path} has no embed_op, but {expected_embed_op_sha256} is expected"
                )
            found = array_sha256(labeller.embed_op)
            check_sha256(f"the embed_op in {path}", found, expected_embed_op_sha256)
        return labeller

    def calibrate(self, rows: Any, coverage: float = 0.99) -> "Labeller":
        """A copy whose threshold keeps fresh rows from the same source at the rate `coverage`.

        `rows` are what `label` takes, and must not have been used to fit the centres.
        """
        rows_needed(coverage)
        if is_lazy(rows):
            rows = whole_rows(rows)
            s1 = map_lazily(self._least_distances, rows, [np.float64], (1,))[0].compute()
        else:
            s1 = self._least_distances(rows)
        notes = self.notes | {"coverage": float(coverage), "calibration_rows": s1.size}
        threshold = conformal_threshold(s1.reshape(-1), coverage)
        return self._copy(lambda_open=threshold, notes=notes)

    def with_notes(self, **notes: Any) -> "Labeller":
        """A copy with these notes added."""
        return self._copy(notes=self.notes | notes)

    # ---- what it holds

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

    @property
    def embed_op(self) -> Array | None:
        return self._projection[0].matrix.view() if self._projection else None

    @property
    def normalize(self) -> bool:
        return bool(self._scaling)

    @property
    def label_dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def notes(self) -> dict[str, Any]:
        return dict(json.loads(self._notes))

    @property
    def identity(self) -> str:
        """A SHA-256 of all that decides a label."""
        return model_file.identity_of(self._fields())

    def save(self, path: StrPath) -> None:
        """Write a pickle-free .npz, atomically, to exactly this path."""
        model_file.write(path, self._fields())

    def _fields(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in model_file.MEMBERS if name != "centroidal_format"
        }

    def _copy(self, **changes: Any) -> "Labeller":
        return Labeller(**self._fields() | changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Labeller, **self._fields()), ()

    def __repr__(self) -> str:
        count, width = self._centers.shape
        raw = f", from {len(self._projection[0].matrix)}" if self._projection else ""
        return (
            f"<Labeller: {count} centres, {width} columns{raw}, lambda_open={self.lambda_open:g}>"
        )

    # ---- labelling

    def label(
        self,
        rows: Any,
        *,
        diagnostics: bool = False,
        on_invalid: OnInvalid = "raise",
        out: Any = None,
        progress: bool = False,
    ) -> Any:
        """Labels of `(..., D)` rows, or `(labels, q_margin, gap)` with `diagnostics`.

        A row with NaN or infinity is an error, or is labelled -1 with `on_invalid="ood"`.
        `out` is an array, or three with `diagnostics`, to write to, in memory or on disk.
        """
        return self._label(rows, self._projection, diagnostics, on_invalid, out, progress)

    def label_embedded(
        self,
        z: Any,
        *,
        diagnostics: bool = False,
        on_invalid: OnInvalid = "raise",
        out: Any = None,
        progress: bool = False,
    ) -> Any:
        """As `label`, for `(..., d)` rows that are already projected."""
        return self._label(z, (), diagnostics, on_invalid, out, progress)

    def _search(self) -> Search:
        backend = active_backend()
        search = self._searches.get(backend)
        if search is None:
            search = self._searches[backend] = backend.Search(self._centers)
        return search

    def _check_width(self, found: int, projection: Sequence[LinearMap]) -> None:
        width, hint = self._centers.shape[1], " from the centres"
        if projection:
            hint = "; for projected rows use label_embedded" if found == width else " by embed_op"
            width = len(projection[0].matrix)
        elif self._projection and found == len(self._projection[0].matrix):
            hint = "; for raw descriptors use label"
        check_width("rows", found, width, hint)

    def _rows(self, rows: Any, projection: tuple[LinearMap, ...]) -> Rows:
        source = Rows(rows)
        self._check_width(source.width, projection)
        if projection == self._projection and (names := column_names(rows)):
            for found, fitted in zip(names, self.notes.get("columns", ()), strict=False):
                if found != fitted:
                    raise ValueError(
                        f"rows has the column {found!r} where the model was fitted on {fitted!r}; "
                        'select notes["columns"], or pass a plain array'
                    )
        return mapped(source, projection + self._scaling)

    def _least_distances(self, rows: Any) -> Any:
        source = self._rows(rows, self._projection)
        return ask(self._search(), source, NEAREST, (INT32, np.float64))[1]

    def _label(
        self,
        rows: Any,
        projection: tuple[LinearMap, ...],
        diagnostics: bool,
        on_invalid: OnInvalid,
        out: Any,
        progress: bool,
    ) -> Any:
        if on_invalid not in ("raise", "ood"):
            raise ValueError(f'on_invalid must be "raise" or "ood", not {on_invalid!r}')
        question = self._question
        if diagnostics:
            question = Question(DIAGNOSTICS, min(len(self._centers), 2), *question[2:])
        if out is None and not progress and (block := as_block(rows)) is not None:
            answers = self._label_few(block, projection, question)
            if answers:
                return tuple(answers) if diagnostics else answers[0]
        dtypes = (self._dtype, np.float64, np.float64) if diagnostics else (self._dtype,)
        if is_lazy(rows):
            if out is not None or progress:
                raise ValueError(
                    "results for a Dask array are lazy; use dask.array.store and Dask's dashboard"
                )
            rows = whole_rows(rows)
            self._check_width(rows.shape[-1], projection)
            model = self._copy()  # it outlives this call, so it must own its centres
            method = model.label if projection else model.label_embedded
            results = map_lazily(
                partial(method, diagnostics=diagnostics, on_invalid=on_invalid), rows, dtypes
            )
        else:
            results = ask(
                *(self._search(), self._rows(rows, projection), question, dtypes),
                allow_invalid=on_invalid == "ood",
                hint=OOD_HINT,
                out=out,
                progress=progress,
            )
        return tuple(results) if diagnostics else results[0]

    def _label_few(
        self, block: Array, projection: tuple[LinearMap, ...], question: Question
    ) -> Answers | None:
        """The short way for small calls; None if they are large or something is wrong."""
        search, (count, width) = self._search(), block.shape
        expected = len(projection[0].matrix) if projection else self._centers.shape[1]
        if count > search.quick_rows or width != expected:
            return None
        if projection or self._scaling:
            if block.size > QUICK_MAPPED_VALUES:
                return None
            block = apply_maps(block, projection + self._scaling)
        labels = np.empty(count, self._dtype)
        if question.kind == LABELS:
            answers = new_answers((labels, UNUSED, UNUSED))
        else:
            answers = new_answers((labels, np.empty(count), np.empty(count)))
        return answers if search.answer(block, question, answers) < 0 else None
