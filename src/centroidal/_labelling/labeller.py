"""The labelling rule, prepared once."""

import json
import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from .._backends.protocol import Array
from .._clustering.coordinates import MetricName
from .._clustering.efforts import EffortName
from .._clustering.geometries import Geometry
from .._clustering.options import Options
from .._pca.operator import PCAOperator, PCAPolicy
from .._rows.columns import column_notes, notes_of_centers
from .._rows.dask import computed
from .._rows.dask_partitions import partitions_of
from .._rows.driver import RowJob, run_job
from .._rows.errors import InvalidRowError
from .._rows.partitions import Partitions
from .._rows.searching import neighbours_job
from .._rows.types import Diagnosed, Floats, Labels, RandomSeed, RowsLike
from .._runtime.arguments import whole_number
from .._runtime.atomic import StrPath
from .._runtime.public import public_call
from .._selection.farthest import farthest_rows
from .._selection.representatives import nearest_members
from . import model_file
from .calibration import conformal_threshold, rows_needed, scaled_scores
from .estimators import fields_of_estimator
from .identities import array_sha256, check_sha256
from .judges import judge_rule, stored_operator
from .placement import Placement, checked_placement
from .rule import (
    OnInvalid,
    allows_invalid,
    checked_rule,
    checked_scales,
    checked_threshold,
    label_job,
)
from .spaces import ModelSpace
from .training import Training, train

_run_job = public_call(run_job)  # cheaper than wrapping methods that take keywords


def _view(array: Array | None) -> Array | None:
    return None if array is None else array.view()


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
    scales : array of shape (K,), optional
        Centre `i` accepts up to `lambda_open * scales[i]`.
    indices : array of shape (K, d), optional
        Index vectors, so that expectile loss takes the place of squared distance.
    factor : array of shape (d,) or (d, d), optional
        Rows, centres and indices are multiplied by it last: a geometry, or whitening.
    residual_origin : array of shape (D,), optional
        A point of the subspace that `embed_op` spans. A row's distance from that then counts too.
    residual_weight : float
        What its square is multiplied by.
    lambda_embedded : float, optional
        The threshold for `label_embedded`, which sees no residual; by default `lambda_open`.
    notes : mapping, optional
        Saved with the model as JSON, in at most 65,536 bytes.

    Raises
    ------
    ValueError
        For a bad shape or value, such as NaN in a centre or a threshold that is not positive.
    TypeError
        If an array does not hold real numbers.
    OverflowError
        If the largest label does not fit in int64.
    """

    __slots__ = ("_jobs", "_lambda_embedded", "_notes", "_placement", "_rule")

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
        scales: RowsLike | None = None,
        indices: RowsLike | None = None,
        factor: RowsLike | None = None,
        residual_origin: RowsLike | None = None,
        residual_weight: float = 1.0,
        lambda_embedded: float | None = None,
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        given: tuple[Any, ...] = (
            centers,
            indices,
            embed_op,
            normalize,
            factor,
            residual_origin,
            residual_weight,
        )
        self._placement = checked_placement(Placement(*given))
        count = len(self._placement.centers)
        self._rule = checked_rule(count, lambda_open, local_of_old, offset)
        if scales is not None:
            self._rule = self._rule._replace(scales=checked_scales(scales, count))
        self._lambda_embedded = self._rule.lambda_open
        if residual_origin is None and (lambda_embedded is not None or residual_weight != 1):
            raise ValueError("lambda_embedded and residual_weight need a residual_origin")
        if lambda_embedded is not None:
            self._lambda_embedded = checked_threshold(lambda_embedded, "lambda_embedded")
        columns = notes_of_centers(centers) if embed_op is None else {}
        if isinstance(embed_op, PCAOperator):
            columns = column_notes(embed_op.columns)
        self._notes = model_file.encoded_notes(columns | dict(notes or {}))
        self._jobs: dict[object, RowJob] = {}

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
        metric: MetricName | None = None,
        sample: int | None = None,
        scales: bool = True,
        residual: bool = True,
        whiten: bool = False,
        index_radius: float | None = None,
        geometry: Geometry | None = None,
        effort: EffortName | None = None,
        init: "str | RowsLike | Labeller" = "auto",
        n_init: int = 1,
        max_iter: int = 300,
        random_state: RandomSeed = None,
        progress: bool = False,
    ) -> "Labeller":
        """Fit an optional PCA and clusters, then calibrate on rows held out of both.

        Parameters
        ----------
        rows : rows of shape (..., D)
        n_clusters : int
        pca : PCAPolicy, a number of axes or "auto", optional
            Project on principal axes first.
        coverage : float
            The share of fresh rows from the same source to keep; 1 keeps every valid row.
        metric : {"euclidean", "cosine"}, optional
            By default Euclidean, or that of the model to update.
        sample : int, optional
            Load so many rows, drawn uniformly, and fit on those alone.
        scales : bool
            Give each cluster a threshold that suits its spread.
        residual : bool
            With `pca`, count a row's distance from the retained subspace.
        whiten : bool
            Use the Mahalanobis distance under the pooled covariance within clusters.
        index_radius, geometry : optional
            As for `expectile_clustering`. A radius makes this an expectile model.
        init : as for `kmeans`, or a Labeller
            An array has the rows' D columns. A Labeller is updated: its cluster ids, operator,
            metric and geometry stay, and any further clusters take the next ids.
        effort, n_init, max_iter, random_state, progress
            As for `kmeans`.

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
        training = Training(
            n_clusters,
            options,
            pca=pca,
            coverage=coverage,
            metric=metric,
            sample=sample,
            scales=scales,
            residual=residual,
            whiten=whiten,
            index_radius=index_radius,
            geometry=geometry,
            earlier=init if isinstance(init, Labeller) else None,
        )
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
        """From a `ClusterResult`, or a fitted estimator of ours, scikit-learn's or faiss's.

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
            Between 0 and 1; 1 gives no threshold.

        Raises
        ------
        ValueError
            For too few rows, another width, or an invalid row.
        """
        if not rows_needed(coverage):
            return self.without_threshold()
        space = self._placement.raw_space()
        scores = self._scores(space, rows)
        changes: dict[str, Any] = {"lambda_open": conformal_threshold(scores, coverage)}
        if self.residual_origin is not None and self.embed_op is not None:
            projected = self._scores(self._placement.embedded_space().after(self.embed_op), rows)
            changes["lambda_embedded"] = conformal_threshold(projected, coverage)
        notes = self.notes | {"coverage": float(coverage), "calibration_rows": scores.size}
        return self._copy(**changes, notes=notes)

    def _scores(self, space: ModelSpace, rows: Any) -> Array:
        job = self._taking_rows(neighbours_job(space.metric, 1, np.int32), space, embedded=False)
        winners, s1 = computed(run_job(job, rows))
        return scaled_scores(winners.reshape(-1), s1.reshape(-1), self._rule.scales)

    def without_threshold(self) -> "Labeller":
        """A copy that gives every valid row its nearest centre's label."""
        notes = self.notes | {"coverage": 1.0, "calibration_rows": 0}
        return self._copy(lambda_open=math.inf, lambda_embedded=None, notes=notes)

    def with_notes(self, **notes: Any) -> "Labeller":
        """A copy with these `notes` added. They must fit in 65,536 bytes of JSON."""
        return self._copy(notes=self.notes | notes)

    # ---- what it holds

    @property
    def centers(self) -> NDArray[np.floating[Any]]:
        """Of shape `(K, d)`, and read-only."""
        return self._placement.centers.view()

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
        return _view(self._placement.embed_op)

    @property
    def normalize(self) -> bool:
        """Whether rows are scaled to unit length."""
        return self._placement.normalize

    @property
    def scales(self) -> Floats | None:
        """What each centre's threshold is multiplied by, if they differ."""
        return _view(self._rule.scales)

    @property
    def indices(self) -> Floats | None:
        """The `(K, d)` index vectors of an expectile model."""
        return _view(self._placement.indices)

    @property
    def factor(self) -> Floats | None:
        """The geometry or whitening, if there is one."""
        return _view(self._placement.factor)

    @property
    def residual_origin(self) -> Floats | None:
        """A point of the retained subspace, if a row's distance from that counts."""
        return _view(self._placement.residual_origin)

    @property
    def residual_weight(self) -> float:
        """What that distance's square is multiplied by."""
        return self._placement.residual_weight

    @property
    def lambda_embedded(self) -> float:
        """The threshold for `label_embedded`."""
        return self._lambda_embedded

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
        absent = {
            "centroidal_format",
            *(model_file.RESIDUAL if self.residual_origin is None else ()),
        }
        return {name: getattr(self, name) for name in model_file.MEMBERS if name not in absent}

    def _copy(self, **changes: Any) -> "Labeller":
        return Labeller(**self._fields() | changes)

    def _for_embedded_rows(self) -> "Labeller":
        """A model whose `label` is this one's `label_embedded`."""
        dropped = ("embed_op", "notes", *model_file.RESIDUAL)
        kept = {name: value for name, value in self._fields().items() if name not in dropped}
        kept["lambda_open"] = self._lambda_embedded
        return Labeller(**kept)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Labeller, **self._fields()), ()

    def __repr__(self) -> str:
        count, width = self.centers.shape
        raw = "" if self.embed_op is None else f", from {len(self.embed_op)}"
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
            If the rows are not real numbers.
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
        What the projection discarded cannot count here, so the threshold is `lambda_embedded`.
        """
        key = (True, diagnostics, on_invalid)
        results = _run_job(self._jobs.get(key) or self._add_job(*key), z, out, progress)
        return tuple(results) if diagnostics else results[0]

    @public_call
    def nearest(self, rows: RowsLike, k: int = 1) -> tuple[NDArray[np.int64], Floats]:
        """Each row's `k` nearest centres in the model's own space, whether it is flagged or not.

        Parameters
        ----------
        rows : rows of shape (..., D)
        k : int
            From 1 to K. Ties go to the lowest index.

        Returns
        -------
        indices : int64 array of shape (..., k)
            Into `centers`.
        squared_distances : float64 array of shape (..., k)
            Those that the threshold is compared with: whitened, with the residual, or losses.

        Raises
        ------
        ValueError
            For a bad `k`, another width, or an invalid row, which it names.
        """
        k = whole_number(k, "k", 1, len(self._placement.centers))
        indices, squares = run_job(self._neighbours_job(k), rows)
        return indices, squares

    # ---- choosing rows

    @public_call
    def pick(self, rows: RowsLike, n: int, *, on_invalid: OnInvalid = "raise") -> NDArray[np.int64]:
        """Up to `n` flagged rows that differ from the centres and from each other.

        The first is the most novel. Each next one is the farthest from its centre and from all
        earlier picks, in the model's own space and in units of its cluster's threshold. Ties go to
        the first row, and a repeat of a pick is never picked.

        Parameters
        ----------
        rows : rows of shape (..., D)
        n : int
        on_invalid : {"raise", "ood"}
            "ood" passes over invalid rows.

        Returns
        -------
        int64 array
            Flat positions, in the order picked.

        Raises
        ------
        ValueError
            For a bad `n`, another width, or an invalid row, which it names.
        """
        n, skip, rule = whole_number(n, "n", 0), allows_invalid(on_invalid), self._rule
        partitions, space = self._partitions(rows), self._placement.raw_space()
        try:
            return farthest_rows(partitions, *space, rule.thresholds(), rule.scales, n, skip)
        except InvalidRowError as error:
            raise error.but(hint='; on_invalid="ood" passes over such rows') from None

    @public_call
    def representatives(self, rows: RowsLike, n: int = 1) -> NDArray[np.int64]:
        """Each cluster's `n` rows nearest its centre. Flagged rows belong to no cluster.

        Parameters
        ----------
        rows : rows of shape (..., D)
        n : int

        Returns
        -------
        int64 array of shape (K, n)
            Line `i` is for the label `i + offset`: flat positions, nearest first, ties by position,
            and -1 where the cluster has no more rows.

        Raises
        ------
        ValueError
            For a bad `n`, another width, or an invalid row, which it names.
        """
        n, space = whole_number(n, "n", 1), self._placement.raw_space()
        table = nearest_members(self._partitions(rows), *space, self._rule.thresholds(), n)
        return table[self.local_of_old.argsort()]

    def _partitions(self, rows: Any) -> Partitions:
        partitions = partitions_of(rows, "rows")
        self._neighbours_job(1).check_rows(partitions.width, partitions.columns)
        return partitions

    def _neighbours_job(self, k: int) -> RowJob:
        if k not in self._jobs:
            space = self._placement.raw_space()
            self._jobs[k] = self._taking_rows(
                neighbours_job(space.metric, k), space, embedded=False
            )
        return self._jobs[k]

    @public_call
    def _add_job(self, embedded: bool, diagnostics: bool, on_invalid: OnInvalid) -> RowJob:
        space = self._placement.embedded_space() if embedded else self._placement.raw_space()
        rule = self._rule._replace(lambda_open=self._lambda_embedded) if embedded else self._rule
        job = self._taking_rows(
            label_job(space.metric, rule, diagnostics, on_invalid), space, embedded
        )
        return self._jobs.setdefault((embedded, diagnostics, on_invalid), job)

    def _taking_rows(self, job: RowJob, space: ModelSpace, embedded: bool) -> RowJob:
        """Make a job in the model's space take its rows, raw or `embedded`."""
        job.maps, job.width, operator = space.maps, self.centers.shape[1], self.embed_op
        if operator is not None and embedded:
            job.hint_by_width = {len(operator): "; for raw descriptors use label"}
            return job
        job.columns = self.notes
        if operator is not None:
            job.hint_by_width = {job.width: "; for projected rows use label_embedded"}
            job.width, job.width_hint = len(operator), " by embed_op"
        return job
