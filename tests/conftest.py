import pytest
from hypothesis import HealthCheck, settings

import centroidal
from support import HAS_NUMBA, METHODS, force_method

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
