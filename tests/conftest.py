import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from support import HAS_NUMBA, METHODS, force_method, stand_in_judge

import centroidal

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

BACKENDS = ["numpy", "numba"] if HAS_NUMBA else ["numpy"]


@pytest.fixture(params=BACKENDS)
def backend(request):
    with centroidal.config(backend=request.param):
        yield request.param


@pytest.fixture(params=BACKENDS + list(METHODS) * HAS_NUMBA)
def engine(request, monkeypatch):
    """Each back end choosing for itself, then each Numba method forced on."""
    if request.param in METHODS:
        force_method(monkeypatch, request.param)
    with centroidal.config(backend="numpy" if request.param == "numpy" else "numba"):
        yield request.param


@pytest.fixture
def judge_file(tmp_path, monkeypatch):
    """A pickled stand-in judge, with a stand-in atom_hifi to load it."""
    judge_class = SimpleNamespace(load=lambda path: pickle.loads(Path(path).read_bytes()))
    monkeypatch.setitem(sys.modules, "atom_hifi", SimpleNamespace(Judge=judge_class))
    (tmp_path / "judge.pkl").write_bytes(pickle.dumps(stand_in_judge()))
    return tmp_path / "judge.pkl"
