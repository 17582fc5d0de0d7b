"""How many principal axes to keep."""

import functools
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._backends.contract import Array
from .._runtime.settings import whole_number

if TYPE_CHECKING:
    from .operator import PCAOperator

NATIVE_AUTO = "native_auto:broken_stick"


def broken_stick(segments: int) -> Array:
    """The expected lengths, longest first, of a unit stick broken into `segments` at random."""
    return _shares(whole_number(segments, "segments", 1)).copy()


@functools.lru_cache(8)
def _shares(count: int) -> Array:
    # Each suffix has a sum of its own, as in DECAF; a running sum would round differently.
    reciprocals = 1 / np.arange(1, count + 1)
    return np.array([np.sum(reciprocals[k:]) for k in range(count)]) / count


def broken_stick_dim(eigenvalues: Any) -> int:
    """How many eigenvalues have at least their broken-stick share; not only the leading run."""
    values = np.asarray(eigenvalues, np.float64)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"eigenvalues must be 1-D and not empty, not of shape {values.shape}")
    if not np.isfinite(values).all() or (np.diff(values) > 0).any():
        raise ValueError("eigenvalues must be finite and in descending order")
    with np.errstate(invalid="ignore", divide="ignore"):
        return int(np.sum(broken_stick(len(values)) <= values / np.sum(values)))


def as_policy(pca: Any) -> "PCAPolicy":
    """From a policy, "auto" or a number of axes."""
    if isinstance(pca, PCAPolicy):
        return pca
    if isinstance(pca, str) and pca == "auto":
        return PCAPolicy.native_auto()
    return PCAPolicy.fixed(whole_number(pca, 'pca, unless it is "auto" or a PCAPolicy,', 1))


@dataclass(frozen=True)
class PCAPolicy:
    """Keep `k` axes ("fixed_k"), or as many as the broken-stick rule gives ("native_auto")."""

    kind: str
    k: int | None = None

    def __post_init__(self) -> None:
        if self.kind == "fixed_k":
            object.__setattr__(self, "k", whole_number(self.k, "k", 1))
        elif self.kind != "native_auto":
            raise ValueError(f'kind must be "fixed_k" or "native_auto", not {self.kind!r}')
        elif self.k is not None:
            raise ValueError(f'"native_auto" chooses k itself, but k={self.k!r} was given')

    @classmethod
    def fixed(cls, k: int) -> Self:
        return cls("fixed_k", k)

    @classmethod
    def native_auto(cls) -> Self:
        return cls("native_auto")

    @classmethod
    def from_identity(cls, text: str) -> Self:
        if text == NATIVE_AUTO:
            return cls.native_auto()
        if isinstance(text, str) and (match := re.fullmatch(r"fixed_k:([1-9][0-9]*)", text)):
            return cls.fixed(int(match[1]))
        raise ValueError(f'a policy identity is "fixed_k:N" or "{NATIVE_AUTO}", not {text!r}')

    @property
    def identity(self) -> str:
        return NATIVE_AUTO if self.k is None else f"fixed_k:{self.k}"

    def operator(self, rows: Any) -> "PCAOperator":
        from .operator import pca_operator

        return pca_operator(rows, self)
