"""The commands. Each returns the facts that it prints."""

import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._labelling.identities import array_sha256, file_sha256
from .._labelling.judges import checked_judge
from .._labelling.labeller import Labeller
from .._labelling.training import column_notes
from .._rows.rows import InvalidRowError
from .._runtime import settings
from .._runtime.atomic import check_writable, replacing
from .._runtime.extras import require
from .._runtime.progress import progress_bar
from .guards import contents, refuse_overwriting
from .inputs import Inputs, find_files, in_file
from .report import build_report
from .tables import Choice
from .writers import WRITERS, Labelled

Facts = dict[str, Any]


def _model(args: Namespace) -> Labeller:
    try:
        return Labeller.load(args.model)
    except (ValueError, IsADirectoryError):
        if "a model" in map(contents, args.rows):
            raise ValueError(f"{args.model} is not a model; MODEL comes first, then ROWS") from None
        raise


def _inputs(args: Namespace, model: Labeller | None = None) -> Inputs:
    files = find_files(args.rows)
    refuse_overwriting(
        args.output,
        [*files, args.model] if model else files,
        ["labels", "integers"] if model else ["a model"],
    )
    check_writable(args.output)
    columns = model.notes.get("columns", ()) if model and not args.embedded else ()
    inputs = Inputs(files, Choice(args.key, args.id_column, tuple(columns)))
    if model:
        embedded = model.centers.shape[1]
        raw = embedded if model.embed_op is None else len(model.embed_op)
        expected, other = (embedded, raw) if args.embedded else (raw, embedded)
        if inputs.width != expected and inputs.count:
            hint = (
                "; drop --embedded"
                if args.embedded
                else "; add --embedded if this model's operator projected them"
            )
            raise ValueError(
                f"{inputs.tables[0].path} has {inputs.width} columns, "
                f"but the model takes {expected}{hint * (inputs.width == other)}"
            )
    return inputs


def _labelled(
    model: Labeller, inputs: Inputs, args: Namespace, diagnostics: bool
) -> Iterator[Labelled]:
    label = model.label_embedded if args.embedded else model.label
    with progress_bar(sys.stderr.isatty(), inputs.count, "rows") as advance:
        for table, start, block, ids in inputs.batches():
            try:
                results = label(block, diagnostics=diagnostics, on_invalid=args.on_invalid)
            except InvalidRowError as error:
                raise in_file(error, table, start + error.args[1][0]) from None
            yield Labelled(table, start, block, ids, results if diagnostics else [results])
            if advance:
                advance(len(block))


def _describe(model: Labeller, path: Path) -> Facts:
    operator, (count, width) = model.embed_op, model.centers.shape
    return {
        "model": str(path),
        "clusters": count,
        "input_columns": width if operator is None else len(operator),
        "embedded_columns": width,
        "metric": "cosine" if model.normalize else "euclidean",
        "lambda_open": model.lambda_open,
        "offset": model.offset,
        "identity": model.identity,
        "sha256": file_sha256(path),
        "embed_op_sha256": None if operator is None else array_sha256(operator),
        "notes": model.notes,
    }


def fit(args: Namespace) -> Facts:
    inputs = _inputs(args)
    count = inputs.count if args.first is None else inputs.rows_in_first(args.first)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            model = Labeller.fit(
                inputs.as_array(count, Path(scratch)),
                args.clusters,
                pca=args.pca,
                coverage=args.coverage,
                metric=args.metric,
                sample=args.sample,
                random_state=args.seed,
                progress=sys.stderr.isatty(),
            )
        except InvalidRowError as error:
            raise in_file(error, *inputs.locate(error.args[1][0])) from None
    model = model.with_notes(seed=args.seed, **column_notes(inputs.tables[0].columns))
    model.save(args.output)
    return _describe(model, args.output)


def label(args: Namespace) -> Facts:
    suffix = args.output.suffix.lower()
    if suffix not in WRITERS:
        raise ValueError(f"the output {args.output} must end in one of {', '.join(WRITERS)}")
    diagnostics = suffix != ".npy" if args.diagnostics is None else args.diagnostics
    if diagnostics and suffix == ".npy":
        raise ValueError("a .npy holds labels alone; write diagnostics to .npz or .parquet")
    model = _model(args)
    inputs, outside = _inputs(args, model), 0
    dtypes = [model.label_dtype] + [np.dtype(np.float64)] * 2 * diagnostics
    with WRITERS[suffix](args.output, inputs, dtypes, args.id_column) as write:
        for batch in _labelled(model, inputs, args, diagnostics):
            write(batch)
            outside += int(np.count_nonzero(batch.results[0] == -1))
    return _totals(args, inputs, outside)


def _totals(args: Namespace, inputs: Inputs, outside: int) -> Facts:
    return {
        "output": str(args.output),
        "files": len(inputs.tables),
        "rows": inputs.count,
        "ood": outside,
        "ood_share": outside / max(inputs.count, 1),
    }


def report(args: Namespace) -> Facts:
    suffix = args.output.suffix.lower()
    if suffix not in (".png", ".pdf"):
        raise ValueError(f"the output {args.output} must end in .png or .pdf")
    require("matplotlib", "plot")
    model = _model(args)
    inputs = _inputs(args, model)
    if not inputs.count:
        raise ValueError(f"{inputs.tables[0].path} holds no rows to report on")
    title = inputs.tables[0].path.name if len(inputs.tables) == 1 else f"{len(inputs.tables)} files"
    summary, figure = build_report(
        model, inputs, _labelled(model, inputs, args, True), args.embedded, title
    )
    with replacing(args.output) as file:
        figure.savefig(file, format=suffix[1:], dpi=130)

    def places(positions: list[Any]) -> list[Facts]:
        rows = [int(np.ravel_multi_index(np.atleast_1d(p), inputs.shape)) for p in positions]
        return [{"source": str(table.path), "row": row} for table, row in map(inputs.locate, rows)]

    per_frame = summary.ood_share_per_frame
    return _totals(args, inputs, summary.n_ood) | {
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
    refuse_overwriting(args.output, [args.judge], ["a model"])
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
