"""The error for a row that has no result, and the ways to say where that row came from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import numpy as np

from .._backends.protocol import Array


class InvalidRowError(ValueError):
    def __init__(self, name: str, index: tuple[int, ...], cause: str, hint: str = "") -> None:
        super().__init__(name, index, cause, hint)  # so that it can be pickled
        self.name, self.index, self.cause, self.hint = name, index, cause, hint

    def __str__(self) -> str:
        row = self.index[0] if len(self.index) == 1 else self.index
        return f"{self.name}: row {row} {self.cause}{self.hint}"

    def but(self, **changes: Any) -> "InvalidRowError":
        fields = dict(zip(("name", "index", "cause", "hint"), self.args, strict=True))
        return InvalidRowError(**fields | changes)

    def moved(self, start: tuple[Any, ...]) -> "InvalidRowError":
        """The same error for a larger array, in which this one begins at `start`."""
        if any(map(math.isnan, start)):
            return self.but(name=f"a chunk of {self.name}")
        return self.but(index=tuple(map(sum, zip_longest(self.index, start, fillvalue=0))))


def index_of(position: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(position, shape)))


@contextmanager
def drawn_from(name: str, shape: tuple[int, ...], positions: Array) -> Iterator[None]:
    """Errors about rows drawn from these flat positions name them as the caller knows them."""
    try:
        yield
    except InvalidRowError as error:
        raise error.but(name=name, index=index_of(positions[error.index[0]], shape)) from None
