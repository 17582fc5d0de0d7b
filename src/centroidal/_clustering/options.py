"""The options that every fit shares."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._backends.protocol import Array
from .._runtime.arguments import at_least_zero, whole_number
from .efforts import EFFORTS
from .seeding import kmeans_plus_plus, random_rows

# Where there is no warm-up, "auto" is k-means++.
SEEDINGS = {"auto": kmeans_plus_plus, "k-means++": kmeans_plus_plus, "random": random_rows}


class Continued(NamedTuple):
    """As an `init`: earlier clusters, in the coordinates of centres, whose ids must last."""

    centers: Array
    indices: Array | None


class Options(NamedTuple):
    effort: Any = None
    init: Any = "auto"
    n_init: int = 1
    max_iter: int = 300
    tol: float | None = None
    random_state: Any = None
    progress: bool = False
    # Makes the steps on all rows, from the arguments of `Lloyd` or `ExpectileLloyd`.
    lloyd: Callable[..., Any] | None = None

    @property
    def automatic(self) -> bool:
        return isinstance(self.init, str) and self.init == "auto"

    @property
    def effort_name(self) -> Any:
        """None for plain Lloyd's algorithm."""
        return "normal" if self.effort is None and self.automatic else self.effort


def checked_options(options: Options) -> Options:
    if not (
        options.effort is None or (isinstance(options.effort, str) and options.effort in EFFORTS)
    ):
        raise ValueError(f'effort must be "quick", "normal" or "thorough", not {options.effort!r}')
    if isinstance(options.init, str) and options.init not in SEEDINGS:
        raise ValueError(
            f'init must be "auto", "k-means++", "random" or an array, not {options.init!r}'
        )
    if options.tol is not None:
        at_least_zero(options.tol, "tol")
    return options._replace(
        n_init=whole_number(options.n_init, "n_init", 1),
        max_iter=whole_number(options.max_iter, "max_iter", 1),
    )
