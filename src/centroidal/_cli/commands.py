"""The commands. Each returns the facts that it prints."""

import math
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._clustering.options import SEEDINGS
from .._files.folders import find_files
from .._files.ownership import Contents, contents, refuse_overwriting
from .._files.row_file import Selection
from .._files.shards import Shards
from .._files.writers import WRITERS, Labelled
from .._labelling.identities import array_sha256, file_sha256
from .._labelling.judges import checked_judge
from .._labelling.labeller import Labeller
from .._reports.report import build_report
from .._rows.columns import check_columns, column_notes
from .._rows.errors import InvalidRowError
from .._runtime import settings
from .._runtime.atomic import check_writable, replacing
from .._runtime.extras import require
from .._runtime.progress import progress_bar
from .printing import printable

Facts = dict[str, Any]


def _model(args: Namespace) -> Labeller:
    try:
        return Labeller.load(args.model)
    except (ValueError, IsADirectoryError):
        if "a model" in map(contents, args.rows):
            raise ValueError(f"{args.model} is not a model; MODEL comes first, then ROWS") from None
        raise


def _note_skipped(paths: Sequence[Path], reason: str) -> None:
    if paths:
        note = f"centroidal: skipping {len(paths)} file(s) that {reason}, such as {paths[0]}"
        print(printable(note), file=sys.stderr)


def _shards(args: Namespace, writes: Contents, expected: Selection | None = None) -> Shards:
    """The rows to read, once it is known that the output can be written."""
    found = find_files(args.rows)
    refuse_overwriting(
        args.output, [*found.files, args.model] if "model" in args else found.files, writes
    )
    check_writable(args.output)
    key, ids = args.key and ",".join(args.key), tuple(dict.fromkeys(args.id_column))
    shards = Shards(found.files, (expected or Selection())._replace(key=key, id_columns=ids))
    _note_skipped(found.not_rows, "are not rows")
    _note_skipped(found.repeats, "lead to rows that are read already")
    _note_skipped(shards.empty, "are empty")
    return shards


def _shards_for(model: Labeller, args: Namespace, writes: Contents) -> Shards:
    """`_shards`, which must have the model's columns."""
    embedded = model.centers.shape[1]
    raw = embedded if model.embed_op is None else len(model.embed_op)
    width, other = (embedded, raw) if args.embedded else (raw, embedded)
    notes = {} if args.embedded and model.embed_op is not None else model.notes
    fitted = tuple(notes["columns"]) if isinstance(notes.get("columns"), list) else ()
    shards = _shards(args, writes, Selection(columns=fitted, width=width))
    name = str(shards.files[0].path)
    if shards.width != width and shards.count:
        hint = "; add --embedded if this model's operator projected them"
        hint = ("; drop --embedded" if args.embedded else hint) * (shards.width == other)
        raise ValueError(f"{name} has {shards.width} columns, but the model takes {width}{hint}")
    # --key may name other columns than the fitted ones, but put none of those in another place.
    renamed = (
        args.key
        and fitted
        and not any(
            found != known and found in fitted
            for found, known in zip(shards.columns, fitted, strict=False)
        )
    )
    if not renamed:
        check_columns(shards.columns, notes, name)
    return shards


def _in_file(error: InvalidRowError, shards: Shards, row: int) -> InvalidRowError:
    hint = error.hint.replace('on_invalid="ood"', "--on-invalid ood")
    return shards.in_file(error, row).but(hint=hint)


def _labelled(
    model: Labeller, shards: Shards, args: Namespace, diagnostics: bool
) -> Iterator[Labelled]:
    label: Any = model.label_embedded if args.embedded else model.label
    done = 0
    with progress_bar(sys.stderr.isatty(), shards.count, "rows") as advance:
        for batch in shards.batches():
            try:
                results = label(batch.rows, diagnostics=diagnostics, on_invalid=args.on_invalid)
            except InvalidRowError as error:
                raise _in_file(error, shards, done + error.index[0]) from None
            yield Labelled(batch, results if diagnostics else [results])
            done += len(batch.rows)
            if advance:
                advance(len(batch.rows))


def _describe(model: Labeller, path: Path) -> Facts:
    operator, (count, width) = model.embed_op, model.centers.shape
    return {
        "model": str(path),
        "clusters": count,
        "input_columns": width if operator is None else len(operator),
        "embedded_columns": width,
        "metric": "cosine" if model.normalize else "euclidean",
        "lambda_open": model.lambda_open,
        "scales": model.scales is not None,
        "residual": model.residual_origin is not None,
        "expectile": model.indices is not None,
        "offset": model.offset,
        "identity": model.identity,
        "sha256": file_sha256(path),
        "embed_op_sha256": None if operator is None else array_sha256(operator),
        "notes": model.notes,
    }


def _rows_in_first(shards: Shards, frames: int) -> int:
    """How many rows lie in so many leading entries of the first axis."""
    if len(shards.shape) == 1 and any(len(file.shape) > 2 for file in shards.files):
        raise ValueError("--first cannot count frames, because the files' frames differ in size")
    frames = settings.whole_number(frames, "--first", 1, shards.shape[0])
    return frames * math.prod(shards.shape[1:])


def _model_to_update(path: Path) -> Labeller:
    if not path.exists():
        raise ValueError(
            f"--init must be {', '.join(SEEDINGS)} or a model, and {path} does not exist"
        )
    return Labeller.load(path)


def fit(args: Namespace) -> Facts:
    init = args.init if args.init in SEEDINGS else _model_to_update(Path(args.init))
    if isinstance(init, Labeller):
        shards, clusters = _shards_for(init, args, "a model"), len(init.centers)
    elif args.clusters is None:
        raise ValueError("--clusters is needed, unless --init gives a model")
    else:
        shards, clusters = _shards(args, "a model"), args.clusters
    count = shards.count if args.first is None else _rows_in_first(shards, args.first)
    try:
        model = Labeller.fit(
            shards.first_rows(count),
            clusters if args.clusters is None else args.clusters,
            pca=args.pca,
            coverage=args.coverage,
            metric=args.metric,
            sample=args.sample,
            effort=args.effort,
            scales=args.scales,
            residual=args.residual,
            whiten=args.whiten,
            index_radius=args.index_radius,
            init=init,
            n_init=args.n_init,
            max_iter=args.max_iter,
            random_state=args.seed,
            progress=sys.stderr.isatty(),
        )
    except InvalidRowError as error:
        raise _in_file(error, shards, error.index[0]) from None
    model = model.with_notes(seed=args.seed, **column_notes(shards.columns))
    model.save(args.output)
    if not model.notes["converged"]:
        advice = "the model is saved, but a higher --max-iter would lower its error"
        print(
            f"centroidal: the fit did not converge in {args.max_iter} iterations; {advice}",
            file=sys.stderr,
        )
    return _describe(model, args.output)


def label(args: Namespace) -> Facts:
    suffix = args.output.suffix.lower()
    if suffix not in WRITERS:
        raise ValueError(f"the output {args.output} must end in one of {', '.join(WRITERS)}")
    diagnostics = suffix != ".npy" if args.diagnostics is None else args.diagnostics
    if diagnostics and suffix == ".npy":
        raise ValueError("a .npy holds labels alone; write diagnostics to .npz or .parquet")
    model = _model(args).without_threshold() if args.no_threshold else _model(args)
    shards, outside = _shards_for(model, args, "labels"), 0
    dtypes: list[Any] = [model.label_dtype] + [np.dtype(np.float64)] * 2 * diagnostics
    with WRITERS[suffix](args.output, shards, dtypes, list(dict.fromkeys(args.id_column))) as write:
        for labelled in _labelled(model, shards, args, diagnostics):
            write(labelled)
            outside += int(np.count_nonzero(labelled.results[0] == -1))
    return _totals(args, shards, outside)


def _totals(args: Namespace, shards: Shards, outside: int) -> Facts:
    return {
        "output": str(args.output),
        "files": len(shards.files),
        "rows": shards.count,
        "ood": outside,
        "ood_share": outside / max(shards.count, 1),
    }


def report(args: Namespace) -> Facts:
    suffix = args.output.suffix.lower()
    if suffix not in (".png", ".pdf"):
        raise ValueError(f"the output {args.output} must end in .png or .pdf")
    require("matplotlib", "plot")
    model = _model(args)
    shards = _shards_for(model, args, "a figure")
    if not shards.count:
        raise ValueError(f"{shards.files[0].path} holds no rows to report on")
    title = shards.files[0].path.name if len(shards.files) == 1 else f"{len(shards.files)} files"
    summary, figure = build_report(
        model, shards, _labelled(model, shards, args, True), args.embedded, title
    )
    with replacing(args.output) as file:
        figure.savefig(file, format=suffix[1:], dpi=130)

    def places(positions: list[Any]) -> list[Facts]:
        rows = [int(np.ravel_multi_index(np.atleast_1d(p), shards.shape)) for p in positions]
        return [{"source": str(file.path), "row": row} for file, row in map(shards.locate, rows)]

    per_frame = summary.ood_share_per_frame
    return _totals(args, shards, summary.n_ood) | {
        "invalid": summary.n_invalid,
        "ood_share_per_frame": None if per_frame is None else per_frame.tolist(),
        "groups": len(summary.counts),
        "counts": summary.counts,
        "margin_quantiles": summary.margin_quantiles,
        "gap_quantiles": summary.gap_quantiles,
        "most_novel": places(summary.most_novel),
        "most_ambiguous": places(summary.most_ambiguous),
    }


def convert_judge(args: Namespace) -> Facts:
    refuse_overwriting(args.output, [args.judge], "a model")
    check_writable(args.output)
    # The model carries the operator with it, so none has to be expected.
    judge = checked_judge(
        args.judge,
        args.sha256,
        args.element,
        args.n_groups,
        [args.embed_op_sha256] * bool(args.embed_op_sha256),
    )
    model = Labeller.from_judge(judge, args.element).with_notes(
        element=args.element, judge_sha256=args.sha256.lower()
    )
    model.save(args.output)
    return _describe(model, args.output)


def info(args: Namespace) -> Facts:
    return _describe(Labeller.load(args.model), args.model) if args.model else settings.info()
