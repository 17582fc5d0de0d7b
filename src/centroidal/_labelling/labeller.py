"""The labelling rule, prepared once."""

import json
import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from .._backends.metrics import Metric
from .._backends.protocol import MAX_WIDTH, Array
from .._clustering.coordinates import MetricName
from .._clustering.efforts import EffortName
from .._clustering.options import Options
from .._pca.operator import PCAOperator, PCAPolicy
from .._rows.checks import checked_centers, finite_matrix
from .._rows.columns import column_notes, notes_of_centers
from .._rows.driver import RowJob, run_job
from .._rows.mapped import LinearMap, UnitLength
from .._rows.searching import neighbours_job
from .._rows.types import Diagnosed, Floats, Labels, RandomSeed, RowsLike
from .._runtime.atomic import StrPath
from .._runtime.public import public_call
from . import model_file
from .calibration import conformal_threshold, rows_needed
from .estimators import fields_of_estimator
from .identities import array_sha256, check_sha256
from .judges import judge_rule, stored_operator
from .rule import OnInvalid, checked_rule, label_job
from .training import Training, train

_run_job = public_call(run_job)  # cheaper than wrapping methods that take keywords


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
    centers : array of shape (K, d)
    lambda_open : float
        A row whose least squared distance exceeds it is labelled -1.
    local_of_old : permutation of range(K), optional
    offset : int
        Centre `i` has the label `local_of_old[i] + offset`.
    embed_op : array of shape (D, d) or PCAOperator, optional
        Projects rows first; `label` then takes `D` columns.
    normalize : bool
        Scale rows to unit length, after any projection.
    notes : mapping, optional
        Saved with the model as JSON, in at most 65,536 bytes.

    Raises
    ------
    ValueError
        For a bad shape or value, such as NaN in a centre or a threshold that is not positive.
    TypeError
        If an array does not hold dense real numbers.
    OverflowError
        If the largest label does not fit in int64.
    """

    __slots__ = ("_centers", "_jobs", "_normalize", "_notes", "_projection", "_rule", "_searches")

    @public_call
    def __init__(
        self,
        centers: RowsLike,
        lambda_open: float = math.inf,
        local_of_old: RowsLike | None = None,
        offset: int = 0,
        *,
        embed_op: RowsLike | PCAOperator | None = None,
        normalize: bool = False,
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        self._centers = checked_centers(centers, copy=True)
        self._centers.flags.writeable = False
        count, width = self._centers.shape
        self._rule = checked_rule(count, lambda_open, local_of_old, offset)
        self._projection = None if embed_op is None else LinearMap(_operator(embed_op, width))
        self._normalize = bool(normalize)
        columns = notes_of_centers(centers) if embed_op is None else {}
        if isinstance(embed_op, PCAOperator):
            columns = column_notes(embed_op.columns)
        self._notes = model_file.encoded_notes(columns | dict(notes or {}))
        self._searches = neighbours_job(Metric(self._centers), 1).workers  # shared by its jobs
        self._jobs: dict[tuple[bool, bool, OnInvalid], RowJob] = {}

    # ---- other ways to make one

    @classmethod
    @public_call
    def fit(
        cls,
        rows: RowsLike,
        n_clusters: int,
        *,
        pca: PCAPolicy | int | Literal["auto"] | None = None,
        coverage: float = 0.99,
        metric: MetricName = "euclidean",
        sample: int | None = None,
        effort: EffortName | None = None,
        init: str | RowsLike = "auto",
        n_init: int = 1,
        max_iter: int = 300,
        random_state: RandomSeed = None,
        progress: bool = False,
    ) -> "Labeller":
        """Fit an optional PCA and k-means, then calibrate on rows held out of both.

        Parameters
        ----------
        rows : rows of shape (..., D)
        n_clusters : int
        pca : PCAPolicy, a number of axes or "auto", optional
            Project on principal axes first.
        coverage : float
            The share of fresh rows from the same source to keep, between 0 and 1.
        metric : {"euclidean", "cosine"}
        sample : int, optional
            Load so many rows, drawn uniformly, and fit on those alone.
        effort, init, n_init, max_iter, random_state, progress
            As for `kmeans`. An array `init` has the rows' D columns.

        Returns
        -------
        Labeller
            Its `notes` record how it was made.

        Raises
        ------
        ValueError
            For a bad argument, too few rows for the clusters and coverage, a frame with an id
            column, or an invalid row, which it names.
        """
        options = Options(effort, init, n_init, max_iter, None, random_state, progress)
        training = Training(n_clusters, pca, coverage, metric, sample, options)
        model: Labeller = train(cls, rows, training)
        return model

    @classmethod
    def from_judge(cls, judge: Any, element: str) -> "Labeller":
        """An Atom-HiFi judge's rule for one element, with its operator if it stores one.

        `judge` comes from `load_judge`, and `element` is a symbol such as "Cu". It is a
        `ValueError` if the judge has no fit for that element, or would label by another rule.
        """
        return cls(*judge_rule(judge, element), embed_op=stored_operator(judge, element))

    @classmethod
    def from_estimator(cls, fitted: Any) -> "Labeller":
        """From a fitted scikit-learn `KMeans` or `MiniBatchKMeans`, or a trained `faiss.Kmeans`.

        Before its fit, `fitted` is a `ValueError`. Another kind of object is a `TypeError`.
        """
        if isinstance(calibrated := getattr(fitted, "labeller_", None), Labeller):
            return calibrated  # an OpenSetNearestCentroid's centres alone would reject nothing
        return cls(**fields_of_estimator(fitted))

    @classmethod
    @public_call
    def load(
        cls,
        path: StrPath,
        *,
        expected_sha256: str | None = None,
        expected_embed_op_sha256: str | None = None,
    ) -> "Labeller":
        """Open a file that `save` wrote. Nothing in it is run.

        Parameters
        ----------
        path : str or path
        expected_sha256 : str, optional
            The file's `file_sha256`.
        expected_embed_op_sha256 : str, optional
            The `array_sha256` of the model's float64 operator.

        Raises
        ------
        ValueError
            If a hash differs, or the file is damaged, foreign or of a newer version.
        """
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

    @public_call
    def calibrate(self, rows: RowsLike, coverage: float = 0.99) -> "Labeller":
        """A copy whose threshold keeps fresh rows from the same source at the rate `coverage`.

        Parameters
        ----------
        rows : rows of shape (..., D)
            At least `coverage / (1 - coverage)` of them, not used to fit the centres.
        coverage : float
            Between 0 and 1.

        Raises
        ------
        ValueError
            For too few rows, another width, or an invalid row.
        """
        rows_needed(coverage)
        job = self._taking_rows(neighbours_job(Metric(self._centers), 1, np.int32), embedded=False)
        s1 = np.asarray(run_job(job, rows)[1]).reshape(-1)
        notes = self.notes | {"coverage": float(coverage), "calibration_rows": s1.size}
        return self._copy(lambda_open=conformal_threshold(s1, coverage), notes=notes)

    def with_notes(self, **notes: Any) -> "Labeller":
        """A copy with these `notes` added. They must fit in 65,536 bytes of JSON."""
        return self._copy(notes=self.notes | notes)

    # ---- what it holds

    @property
    def centers(self) -> NDArray[np.floating[Any]]:
        """Of shape `(K, d)`, and read-only."""
        return self._centers.view()

    @property
    def lambda_open(self) -> float:
        """The threshold, in squared units."""
        return self._rule.lambda_open

    @property
    def local_of_old(self) -> NDArray[np.int64]:
        """Each centre's label, less the offset."""
        return self._rule.codes[:-1] - self._rule.offset

    @property
    def offset(self) -> int:
        """The least label of a centre."""
        return self._rule.offset

    @property
    def embed_op(self) -> Floats | None:
        """The `(D, d)` projection, if there is one."""
        return self._projection.matrix.view() if self._projection else None

    @property
    def normalize(self) -> bool:
        """Whether rows are scaled to unit length."""
        return self._normalize

    @property
    def label_dtype(self) -> np.dtype[np.signedinteger[Any]]:
        """The smallest of int16, int32 and int64 that holds every label."""
        return self._rule.dtype

    @property
    def notes(self) -> dict[str, Any]:
        """A copy of the notes."""
        return dict(json.loads(self._notes))

    @property
    @public_call
    def identity(self) -> str:
        """A SHA-256 of all that decides a label."""
        return model_file.identity_of(self._fields())

    @public_call
    def save(self, path: StrPath) -> None:
        """Write a pickle-free .npz, atomically, to exactly `path`. It may raise `OSError`."""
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
        raw = f", from {len(self._projection.matrix)}" if self._projection else ""
        return (
            f"<Labeller: {count} centres, {width} columns{raw}, lambda_open={self.lambda_open:g}>"
        )

    # ---- labelling

    @overload
    def label(
        self,
        rows: RowsLike,
        *,
        diagnostics: Literal[False] = False,
        on_invalid: OnInvalid = ...,
        out: Any = ...,
        progress: bool = ...,
    ) -> Labels: ...
    @overload
    def label(
        self,
        rows: RowsLike,
        *,
        diagnostics: Literal[True],
        on_invalid: OnInvalid = ...,
        out: Any = ...,
        progress: bool = ...,
    ) -> Diagnosed: ...
    @overload
    def label(
        self,
        rows: RowsLike,
        *,
        diagnostics: bool,
        on_invalid: OnInvalid = ...,
        out: Any = ...,
        progress: bool = ...,
    ) -> Labels | Diagnosed: ...
    def label(
        self,
        rows: RowsLike,
        *,
        diagnostics: bool = False,
        on_invalid: OnInvalid = "raise",
        out: Any = None,
        progress: bool = False,
    ) -> Any:
        """Give each row its nearest centre's label, or -1 if it fits no cluster.

        Parameters
        ----------
        rows : rows of shape (..., D)
            An array in memory or on disk, a frame, a tensor or a Dask array.
        diagnostics : bool
            Also return how close each decision was.
        on_invalid : {"raise", "ood"}
            "ood" gives an invalid row -1 and NaN diagnostics. That is one with NaN or infinity, one
            whose distance overflows, or with `normalize` one of zero length.
        out : array of shape (...), or three with `diagnostics`, optional
            Where to write, in memory or on disk.
        progress : bool
            Show a bar on stderr.

        Returns
        -------
        labels : array of shape (...), of `label_dtype`
        q_margin : float64 array of shape (...)
            Only with `diagnostics`: positive outside the threshold, and at most 0 inside.
        gap : float64 array of shape (...)
            Only with `diagnostics`: how much farther the second centre is. All three are Dask
            arrays for Dask rows.

        Raises
        ------
        ValueError
            For an invalid row, which it names, another width, other column names, or a bad `out`.
        TypeError
            If the rows are not dense real numbers.
        """
        key = (False, diagnostics, on_invalid)
        results = _run_job(self._jobs.get(key) or self._add_job(*key), rows, out, progress)
        return tuple(results) if diagnostics else results[0]

    @overload
    def label_embedded(
        self,
        z: RowsLike,
        *,
        diagnostics: Literal[False] = False,
        on_invalid: OnInvalid = ...,
        out: Any = ...,
        progress: bool = ...,
    ) -> Labels: ...
    @overload
    def label_embedded(
        self,
        z: RowsLike,
        *,
        diagnostics: Literal[True],
        on_invalid: OnInvalid = ...,
        out: Any = ...,
        progress: bool = ...,
    ) -> Diagnosed: ...
    @overload
    def label_embedded(
        self,
        z: RowsLike,
        *,
        diagnostics: bool,
        on_invalid: OnInvalid = ...,
        out: Any = ...,
        progress: bool = ...,
    ) -> Labels | Diagnosed: ...
    def label_embedded(
        self,
        z: RowsLike,
        *,
        diagnostics: bool = False,
        on_invalid: OnInvalid = "raise",
        out: Any = None,
        progress: bool = False,
    ) -> Any:
        """As `label`, for rows `z` of shape `(..., d)` that `embed_op` has already projected.

        `diagnostics`, `on_invalid`, `out`, `progress`, the results and the errors are the same.
        """
        key = (True, diagnostics, on_invalid)
        results = _run_job(self._jobs.get(key) or self._add_job(*key), z, out, progress)
        return tuple(results) if diagnostics else results[0]

    def _add_job(self, embedded: bool, diagnostics: bool, on_invalid: OnInvalid) -> RowJob:
        job = self._taking_rows(
            label_job(self._centers, self._rule, diagnostics, on_invalid), embedded
        )
        return self._jobs.setdefault((embedded, diagnostics, on_invalid), job)

    def _taking_rows(self, job: RowJob, embedded: bool) -> RowJob:
        """Make a job on the centres take this model's rows, raw or `embedded`."""
        job.workers, job.maps = self._searches, [UnitLength()] * self._normalize
        if self._projection and embedded:
            job.hint_by_width = {len(self._projection.matrix): "; for raw descriptors use label"}
            return job
        job.columns = self.notes
        if self._projection:
            job.hint_by_width = {job.width: "; for projected rows use label_embedded"}
            job.width, job.width_hint = len(self._projection.matrix), " by embed_op"
            job.maps = [self._projection, *job.maps]
        return job
