"""What a user's type checker and `help()` see."""

import inspect
import re

import pytest

import centroidal
from centroidal import faiss, geomexp

SCRIPT = """
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import centroidal
from centroidal.sklearn import KMeans

Floats = NDArray[np.float64]
Labels = NDArray[np.signedinteger[Any]]
rows = np.zeros((9, 2), np.float32)
model = assert_type(centroidal.Labeller.fit(rows, 2, pca="auto"), centroidal.Labeller)
assert_type(model.label(rows, on_invalid="ood"), Labels)
assert_type(model.label_embedded([[1.0]], diagnostics=True), tuple[Labels, Floats, Floats])
assert_type(centroidal.label_rows(rows, rows, 2.0), Labels)
assert_type(centroidal.nearest(rows, rows), tuple[NDArray[np.int64], Floats])
assert_type(centroidal.summarize(*model.label(rows, diagnostics=True)).ood_share, float)
strategy = centroidal.BestResponseIndexStrategy(centroidal.GramGeometry(rows))
fit = centroidal.expectile_clustering(rows, 2, index_strategy=strategy, random_state=0)
assert_type(centroidal.assign_expectile(rows, fit.centers, fit.indices), NDArray[np.int32])
operator = centroidal.PCAPolicy.fixed(1).operator(rows)
assert_type(centroidal.pca_operator(rows, operator.policy).project(rows), Floats)
assert_type(KMeans(2).fit(rows).predict(rows), NDArray[np.int32])
model.label(rows, on_invalid="skip")  # type: ignore[call-overload]
centroidal.kmeans(rows, "3")  # type: ignore[arg-type]
"""


def test_a_users_script_sees_real_types(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    report, _, status = api.run(["--strict", "--follow-imports=silent", "script.py"])
    assert status == 0, report


def public_callables():
    for module in (centroidal, faiss, geomexp, pytest.importorskip("centroidal.sklearn")):
        for item in filter(callable, (getattr(module, name) for name in module.__all__)):
            yield item
            for name in vars(item) if inspect.isclass(item) else ():
                if not name.startswith(("_", "set_")) and callable(getattr(item, name)):
                    yield getattr(item, name)


def test_every_docstring_names_every_parameter():
    for item in public_callables():
        words = set(re.findall(r"\w+", inspect.getdoc(item) or ""))
        assert words, item
        assert set(inspect.signature(item).parameters) - {"self"} <= words, item
