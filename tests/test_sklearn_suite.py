"""scikit-learn's own tests of k-means, as installed, with our two classes in the place of its."""

import re
from xml.etree import ElementTree

import pytest
from support import run_python

pytest.importorskip("sklearn")

# The cases that may fail, and why. docs/moving.md gives the same differences.
EXCEPTIONS = {
    r"test_kmeans_verbose\[": "verbose shows a progress bar",
    r"test_dense_sparse\[": "a seed draws other centres for dense rows than for sparse ones",
}


def test_scikit_learns_own_tests(tmp_path):
    run_python(
        """
        import pytest
        from centroidal.sklearn import patch_sklearn

        patch_sklearn()
        pytest.main(["--pyargs", "sklearn.cluster.tests.test_k_means", "--junitxml=results.xml"])
        """,
        cwd=tmp_path,
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    cases = list(ElementTree.parse(tmp_path / "results.xml").iter("testcase"))
    ran = [case for case in cases if case.find("skipped") is None]
    failed = [c.get("name") for c in ran if {"failure", "error"} & {child.tag for child in c}]
    assert [name for name in failed if not any(re.match(p, name) for p in EXCEPTIONS)] == []
    assert failed, "the classes were not swapped"
    assert len(ran) > 200
    assert len(failed) <= 0.05 * len(ran)
