"""Progress bars, on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(shown: bool, total: int, unit: str) -> Iterator[Callable[[int], object] | None]:
    """Yields the function that advances the bar, or None when no bar is shown."""
    if not shown:
        yield None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", unit_scale=total > 10_000) as bar:
        yield bar.update
