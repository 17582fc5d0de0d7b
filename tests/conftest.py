import json
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from support import HAS_NUMBA, METHODS, blobs, force_method, stand_in_judge

import centroidal
from centroidal._cli.main import main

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


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """A folder to run commands in, with a model and its rows."""
    rows, centers = blobs(900, 6, 5, dtype=np.float32)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("centroidal._files.row_file.BATCH_ROWS", 256)
    centroidal.Labeller(centers, 1.0).save("model.npz")
    np.save("rows.npy", rows)


@pytest.fixture
def run(capsys):
    def succeed(line, *more):
        status = main([*line.split(), *more, "--json"])
        output = capsys.readouterr()
        assert status == 0, output.err
        return json.loads(output.out)

    return succeed


@pytest.fixture
def fails(capsys):
    def error_of(line):
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        assert main(line.split()) == 1
        assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return error_of
