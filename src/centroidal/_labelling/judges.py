"""Reads the fits in Atom-HiFi's pickled judges."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.atomic import StrPath
from .identities import array_sha256, check_sha256, file_sha256


def _of_element(judge: Any, table: str, element: str) -> Any:
    return (getattr(judge, table, None) or {}).get(element)


def _fit(judge: Any, element: str, where: str = "the judge") -> Any:
    fit = _of_element(judge, "cluster_per_el", element)
    if fit is None:
        fits = getattr(judge, "cluster_per_el", None) or {}
        fitted = [name for name, other in fits.items() if other is not None]
        known = f"it has fits for {fitted}" if fitted else "it has none; atom-hifi 0.6.0 saves none"
        raise ValueError(f"{where} has no fitted clustering for element {element!r} ({known})")
    return fit


def stored_operator(judge: Any, element: str) -> Any:
    # The public property would recompute a PCA.
    return getattr(getattr(_fit(judge, element), "embedder", None), "_embed_op", None)


def judge_rule(judge: Any, element: str) -> tuple[Any, float, Any, int]:
    """The centres, threshold, order and offset, unless the judge would label by another rule."""
    fit = _fit(judge, element)
    backend, threshold = getattr(fit, "backend", None), getattr(fit, "abstain_lambda", None)
    order = getattr(_of_element(judge, "group_order_per_el", element), "local_of_old", None)
    offset = _of_element(judge, "group_id_offset", element)
    refusals = {
        f"has backend {backend!r}, but only 'kmeans' labels by nearest centre": backend != "kmeans",
        "has a classifier override": getattr(fit, "classifier", None) is not None,
        "abstains by abstain_radius, a different rule": getattr(fit, "abstain_radius", None)
        is not None,
        "has no abstain_lambda": threshold is None,
        "has not had its refined ids applied": not getattr(judge, "_refined_ids_applied", False),
        "has no refined group order": order is None,
        "has no group id offset": offset is None,
        "has no centers": getattr(fit, "centers", None) is None,
    }
    for cause, applies in refusals.items():
        if applies:
            raise ValueError(f"the judge's fit for element {element!r} {cause}")
    return fit.centers, fit.abstain_lambda, order, offset


def checked_judge(
    path: StrPath, sha256: str, element: str, n_groups: int | None, operator_hashes: list[str]
) -> Any:
    # A private copy is hashed and loaded, so that nothing can change the bytes in between.
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copyfile(path, Path(folder) / "judge.pkl")
        check_sha256(f"{path} (element {element!r})", file_sha256(copy), sha256)
        try:
            from atom_hifi import Judge
        except ImportError as error:
            raise ImportError(f"a pickled judge needs atom-hifi to load: {error}") from error
        judge = Judge.load(str(copy))
    groups = getattr(_fit(judge, element, str(path)), "n_groups", None)
    subject, operator = f"{path}: the fit for element {element!r}", stored_operator(judge, element)
    if n_groups is not None and groups != n_groups:
        raise ValueError(f"{subject} has {groups} groups, but {n_groups} are expected")
    for expected in operator_hashes:
        if operator is None:
            raise ValueError(
                f"{subject} has no stored embedding operator, but {expected} is expected"
            )
        described = f"{np.asarray(operator).dtype} {np.shape(operator)}"
        check_sha256(
            f"{subject} has an embedding operator, {described}, that",
            array_sha256(operator),
            expected,
        )
    return judge


def load_judge(
    path: StrPath,
    *,
    expected_sha256: str,
    element: str,
    expected_n_groups: int | None = None,
    expected_embed_op_sha256: str | None = None,
    expected_embed_op: Any = None,
) -> Any:
    """Unpickle a judge whose file and operator are the expected ones.

    Unpickling runs code, so take `expected_sha256` from a source that you trust.

    Parameters
    ----------
    path : str or path
    expected_sha256 : str
        The file's `file_sha256`, which is checked before anything is unpickled.
    element : str
        Whose fit to check, such as "Cu".
    expected_n_groups : int, optional
    expected_embed_op_sha256 : str, optional
        The `array_sha256` of the fit's operator.
    expected_embed_op : array of shape (D, d), optional
        The operator itself. At least one of these two is needed.

    Returns
    -------
    atom_hifi.Judge

    Raises
    ------
    ValueError
        If the element has no fit, or anything is not as expected.
    TypeError
        If no operator is expected.
    ImportError
        Without atom-hifi.
    """
    if expected_embed_op_sha256 is None and expected_embed_op is None:
        raise TypeError(
            "give expected_embed_op_sha256 or expected_embed_op: "
            "rows from another operator would be mislabelled silently"
        )
    hashes = [] if expected_embed_op_sha256 is None else [expected_embed_op_sha256]
    if expected_embed_op is not None:  # equal hashes mean equal dtype, shape and bytes
        hashes.append(array_sha256(expected_embed_op))
    return checked_judge(path, expected_sha256, element, expected_n_groups, hashes)
