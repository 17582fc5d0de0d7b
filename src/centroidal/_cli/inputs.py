"""A command's model, rows and mask, and its one pass over those rows."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._files.folders import find_files
from .._files.masks import Mask, SomeRows
from .._files.ownership import Contents, contents, refuse_overwriting
from .._files.row_file import Batch, Selection
from .._files.shards import Shards
from .._labelling.labeller import Labeller
from .._labelling.rule import LEFT_OUT
from .._rows.columns import check_columns
from .._rows.errors import InvalidRowError
from .._runtime.arguments import whole_number
from .._runtime.atomic import check_writable
from .._runtime.progress import progress_bar
from .._runtime.settings import expect_search
from .printing import printable


class Labelled(NamedTuple):
    batch: Batch  # of the rows that the mask keeps
    positions: Array  # of those
    results: Sequence[Array]
    span: int  # rows before masking

    def spread(self) -> Sequence[Array]:
        """The results for all the rows, with `LEFT_OUT` and NaN where the mask has none."""
        if len(self.positions) == self.span:
            return self.results
        fills = zip(self.results, (LEFT_OUT, np.nan, np.nan), strict=False)
        wholes = [np.full(self.span, fill, values.dtype) for values, fill in fills]
        for whole, values in zip(wholes, self.results, strict=True):
            whole[self.positions - self.batch.start] = values
        return wholes


class Inputs(NamedTuple):
    rows: Shards
    mask: Mask | None

    @property
    def kept_rows(self) -> int:
        return self.kept().shape[0]

    def kept(self, first: int | None = None) -> SomeRows:
        """The rows that the mask keeps, among so many `first` entries of the first axis."""
        rows, stop = self.rows, self.rows.count
        if first is not None:
            starts = rows.frame_starts()
            if starts is None and any(len(file.shape) > 2 for file in rows.files):
                raise ValueError("--first cannot count frames, because some files have none")
            stop = whole_number(first, "--first", 1, stop if starts is None else len(starts) - 1)
            stop = stop if starts is None else int(starts[stop])
        return SomeRows(rows, stop, self.mask)

    @contextmanager
    def naming_files(self, position_of: Callable[[Any], Any]) -> Iterator[None]:
        """Errors about a row name its file, and its place there."""
        try:
            yield
        except InvalidRowError as error:
            hint = error.hint.replace('on_invalid="ood"', "--on-invalid ood")
            position = int(position_of(error.index[0]))
            raise self.rows.in_file(error, position).but(hint=hint) from None

    def labelled(self, label: Callable[[Array], Sequence[Array]]) -> Iterator[Labelled]:
        with progress_bar(sys.stderr.isatty(), self.rows.count, "rows") as advance:
            for batch in self.rows.batches():
                kept, positions = batch, np.arange(batch.start, batch.stop)
                if self.mask:
                    positions = self.mask.between(batch.start, batch.stop)
                    own = positions - batch.start
                    ids = [values.take(own) for values in batch.ids]
                    kept = Batch(batch.start, batch.rows.take(own, axis=0), ids)
                with self.naming_files(positions.item):
                    results = label(kept.rows)
                yield Labelled(kept, positions, results, len(batch.rows))
                if advance:
                    advance(len(batch.rows))


def load_model(args: Namespace) -> Labeller:
    try:
        return Labeller.load(args.model)
    except (ValueError, IsADirectoryError):
        if "a model" in map(contents, args.rows):
            raise ValueError(f"{args.model} is not a model; MODEL comes first, then ROWS") from None
        raise


def open_inputs(args: Namespace, writes: Contents, expected: Selection | None = None) -> Inputs:
    """The rows to read, once it is known that the output can be written."""
    found = find_files(args.rows, besides=args.mask)
    others = [path for path in (getattr(args, "model", None), args.mask) if path]
    refuse_overwriting(args.output, [*found.files, *others], writes)
    check_writable(args.output)
    selection = (expected or Selection())._replace(
        key=args.key and ",".join(args.key),
        id_columns=tuple(dict.fromkeys(args.id_column)),
        header=args.header,
        from_command=True,
    )
    rows = Shards(found, selection)
    for reason, paths in rows.skipped.items():
        note = f"centroidal: skipping {len(paths)} file(s) that {reason}, such as {paths[0]}"
        print(printable(note), file=sys.stderr)
    return Inputs(rows, args.mask and Mask(args.mask, rows))


def inputs_for(model: Labeller, args: Namespace, writes: Contents) -> tuple[Labeller, Inputs]:
    """Inputs that have the model's columns, and the model as it takes them."""
    embedded, raw = model.centers.shape[1], model._placement.input_width
    width, other = (embedded, raw) if args.embedded else (raw, embedded)
    if args.embedded and model.embed_op is not None:
        model = model._for_embedded_rows()
    notes = model.notes
    fitted = tuple(notes["columns"]) if isinstance(notes.get("columns"), list) else ()
    rows, _ = inputs = open_inputs(args, writes, Selection(columns=fitted, width=width))
    name = str(rows.paths[0])
    if rows.width != width and rows.count:
        hint = "; add --embedded if this model's operator projected them"
        hint = ("; drop --embedded" if args.embedded else hint) * (rows.width == other)
        raise ValueError(f"{name} has {rows.width} columns, but the model takes {width}{hint}")
    # --key may name other columns than the fitted ones, but put none of those in another place.
    pairs, known = zip(rows.columns, fitted, strict=False), set(fitted)
    if not (args.key and fitted) or any(found != own and found in known for found, own in pairs):
        check_columns(rows.columns, notes, name)
    expect_search(inputs.kept_rows, *model.centers.shape)  # each batch alone would look small
    return model, inputs
