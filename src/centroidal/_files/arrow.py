"""Reads Arrow IPC files and streams, and so Feather and what Hugging Face datasets are saved in."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._runtime.extras import require
from .row_file import Layout, Selection, Table

FILE_START = b"ARROW1"
STREAM_END = b"\xff\xff\xff\xff\0\0\0\0"


def read_arrow(path: Path, selection: Selection) -> Layout:
    arrow = require("pyarrow", "files")
    from .tables import table_layout

    with path.open("rb") as file:
        is_stream = file.read(len(FILE_START)) != FILE_START
        file.seek(max(path.stat().st_size - len(STREAM_END), 0))
        # A stream that was cut between two batches would look whole.
        if is_stream and file.read() != STREAM_END:
            raise ValueError("it is no Arrow file, nor an Arrow stream that was written to its end")

    def stored(file: Any, fields: list[int]) -> tuple[Any, Iterator[Any]]:
        options = arrow.ipc.IpcReadOptions(included_fields=fields)
        if is_stream:
            reader = arrow.ipc.open_stream(file, options=options)
            return reader.schema, iter(reader)
        reader = arrow.ipc.open_file(file, options=options)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))

    # Mapped just while the batches' lengths are added up, so that their data is not read twice.
    with arrow.memory_map(str(path)) as file:
        schema = stored(file, [])[0]
        file.seek(0)
        counted = None if is_stream else arrow.ipc.open_file(file)
        if hasattr(counted, "count_rows"):
            count = counted.count_rows()  # type: ignore[union-attr]
        else:
            count = sum(map(len, stored(file, [0][: len(schema)])[1]))

    def batches(size: int, columns: list[str]) -> Iterator[Any]:
        with arrow.OSFile(str(path)) as file:
            for batch in stored(file, sorted(set(map(schema.names.index, columns))))[1]:
                batch.validate(full=True)  # Arrow trusts the offsets in a file
                for start in range(0, len(batch), size):
                    yield batch.slice(start, size).select(columns)

    return table_layout(path, Table(schema, count, batches), selection)
