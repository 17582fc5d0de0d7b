"""Ranges of rows from a file that is best read from start to end."""

import threading
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from .._backends.protocol import Array
from .._rows.rows import block_bytes
from .._runtime.settings import active_threads
from .row_file import Batch


class Cursor:
    """Threads ask for blocks nearly in order, so the latest batches serve them all.

    A range from further back decodes the file again.
    """

    def __init__(self, batches: Callable[[], Iterator[Batch]]) -> None:
        self._batches, self._lock = batches, threading.Lock()
        self._stream: Iterator[Batch] = iter(())
        self._window: deque[Batch] = deque()

    def read(self, start: int, stop: int) -> Array:
        with self._lock:
            window = self._window
            if not window or start < window[0].start:
                window.clear()
                self._stream = self._batches()
            try:
                while not window or window[-1].stop < stop:
                    window.append(next(self._stream))
                    slack = active_threads() * block_bytes() // window[-1].rows[0].nbytes
                    while len(window) > 1 and window[0].stop < start - slack:
                        window.popleft()
            except BaseException:
                window.clear()  # the stream has ended, so the next reader starts a new one
                raise
            pieces = [
                batch.rows[max(start - batch.start, 0) : stop - batch.start]
                for batch in window
                if batch.start < stop and start < batch.stop
            ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
