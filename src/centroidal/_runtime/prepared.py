"""What has been prepared for each back end."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._backends.protocol import Backend

Prepared = TypeVar("Prepared")


class PerBackend(dict[Backend, Prepared]):
    """Looking up a back end calls `prepare(backend, *args)` once. A copy starts empty."""

    def __init__(self, prepare: Callable[..., Prepared], *args: Any) -> None:
        self._prepare, self._args = prepare, args

    def __missing__(self, backend: Backend) -> Prepared:
        return self.setdefault(backend, self._prepare(backend, *self._args))

    def __reduce__(self) -> tuple[Any, ...]:
        return PerBackend, (self._prepare, *self._args)
