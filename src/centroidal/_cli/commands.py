"""The commands. Each returns the facts that it prints."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._backends.protocol import Array
from .._clustering.options import SEEDINGS
from .._files.ownership import refuse_overwriting
from .._files.shards import Shards
from .._files.writers import TABLE_SUFFIXES, WRITERS, Lines, Outline
from .._labelling.identities import array_sha256, file_sha256
from .._labelling.judges import checked_judge
from .._labelling.labeller import Labeller
from .._labelling.rule import apply_rule
from .._reports.report import Reporter
from .._reports.summarizer import Summarizer
from .._reports.view import View
from .._rows.columns import column_notes
from .._runtime import settings
from .._runtime.arguments import whole_number
from .._runtime.atomic import check_writable, replacing
from .._runtime.extras import require
from .._runtime.progress import progress_bar
from .compiling import DTYPES, compile_kernels
from .inputs import Inputs, inputs_for, load_model, open_inputs

Facts = dict[str, Any]


def _describe(model: Labeller, path: Path) -> Facts:
    operator, (count, width) = model.embed_op, model.centers.shape
    return {
        "model": str(path),
        "clusters": count,
        "input_columns": model._placement.input_width,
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


def _model_to_update(path: Path) -> Labeller:
    if not path.exists():
        raise ValueError(
            f"--init must be {', '.join(SEEDINGS)} or a model, and {path} does not exist"
        )
    return Labeller.load(path)


def fit(args: Namespace) -> Facts:
    init = args.init if args.init in SEEDINGS else _model_to_update(Path(args.init))
    if isinstance(init, Labeller):
        inputs, clusters = inputs_for(init, args, "a model")[1], len(init.centers)
    elif args.clusters is None:
        raise ValueError("--clusters is needed, unless --init gives a model")
    else:
        inputs, clusters = open_inputs(args, "a model"), args.clusters
    rows = inputs.kept(args.first)
    with inputs.naming_files(rows.positions):
        model = Labeller.fit(
            rows,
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
    model = model.with_notes(seed=args.seed, **column_notes(inputs.rows.columns))
    model.save(args.output)
    if not model.notes["converged"]:
        advice = "the model is saved, but a higher --max-iter would lower its error"
        print(
            f"centroidal: the fit did not converge in {args.max_iter} iterations; {advice}",
            file=sys.stderr,
        )
    return _describe(model, args.output)


def _suffix(output: Path, known: Iterable[str]) -> str:
    if (suffix := output.suffix.lower()) not in known:
        raise ValueError(f"the output {output} must end in one of {', '.join(known)}")
    return suffix


def _totals(args: Namespace, inputs: Inputs, outside: int | None = None) -> Facts:
    facts = {"output": str(args.output), "files": len(inputs.rows.paths), "rows": inputs.kept_rows}
    if outside is not None:
        facts |= {"ood": outside, "ood_share": outside / max(inputs.kept_rows, 1)}
    return facts


def label(args: Namespace) -> Facts:
    suffix = _suffix(args.output, WRITERS)
    diagnostics = suffix != ".npy" if args.diagnostics is None else args.diagnostics
    if diagnostics and suffix == ".npy":
        raise ValueError("a .npy holds labels alone; write diagnostics to .npz, .parquet or .csv")
    model = load_model(args).without_threshold() if args.no_threshold else load_model(args)
    (model, inputs), outside = inputs_for(model, args, "labels"), 0
    dtypes = {"label": model.label_dtype} | dict.fromkeys(("q_margin", "gap") * diagnostics, float)

    def results_of(rows: Array) -> Sequence[Array]:
        results = model.label(rows, diagnostics=diagnostics, on_invalid=args.on_invalid)
        return results if isinstance(results, tuple) else [results]

    with WRITERS[suffix](
        args.output, Outline(inputs.rows, dtypes, inputs.rows.shape[:-1])
    ) as write:
        for labelled in inputs.labelled(results_of):
            results = labelled.results if suffix in TABLE_SUFFIXES else labelled.spread()
            if len(results[0]):
                write(Lines(labelled.positions, results, labelled.batch.ids))
            outside += int(np.count_nonzero(results[0] == -1))
    return _totals(args, inputs, outside)


def _about(model: Labeller, rows: Shards, positions: Array) -> dict[str, Array]:
    """What is told of a chosen row. Its "cluster" is the nearest, whether it is flagged or not."""
    chosen = rows.take(positions) if len(positions) else np.empty((0, rows.width))
    winners, squares = model.nearest(chosen, min(len(model.centers), 2))
    _, margins, gaps = apply_rule(model._rule, winners, squares)
    clusters = model.local_of_old[winners[:, 0]] + model.offset
    return {"position": positions, "cluster": clusters, "q_margin": margins, "gap": gaps}


def _named(rows: Shards, about: dict[str, Array]) -> list[Facts]:
    """An id column gives way to a fact of the same name."""
    lines = zip(*(values.tolist() for values in about.values()), strict=True)
    return [
        {f"id.{name}" if name in about else name: value for name, value in place.items()}
        | dict(zip(about, line, strict=True))
        for place, line in zip(rows.locate(about["position"]), lines, strict=True)
    ]


def pick(args: Namespace) -> Facts:
    suffix = _suffix(args.output, WRITERS)
    model, inputs = inputs_for(load_model(args), args, "labels")
    rows, kept = inputs.rows, inputs.kept()
    if not rows.count:
        raise ValueError(f"{rows.paths[0]} holds no rows to pick from")
    with inputs.naming_files(kept.positions):
        positions = kept.positions(model.pick(kept, args.n, on_invalid=args.on_invalid))
    about = _about(model, rows, positions)
    dtypes = {name: values.dtype for name, values in about.items()}
    with WRITERS[suffix](args.output, Outline(rows, dtypes, positions.shape)) as write:
        if len(positions):
            ids = rows.ids_at(positions) if rows.id_columns else []
            write(Lines(positions, list(about.values()), ids))
    listed = {"picks": _named(rows, about)} if args.json else {}
    return _totals(args, inputs) | {"picked": len(positions)} | listed


def report(args: Namespace) -> Facts:
    suffix, top = (
        _suffix(args.output, (".png", ".pdf")),
        whole_number(args.top, "--top", 0),
    )
    require("matplotlib", "plot")
    model, inputs = inputs_for(load_model(args), args, "a figure")
    rows = inputs.rows
    if not rows.count:
        raise ValueError(f"{rows.paths[0]} holds no rows to report on")
    reporter, view = Reporter(model, args.on_invalid), View(inputs.kept_rows, rows.width)
    summarizer = Summarizer((rows.count,), top, rows.frame_starts())
    for labelled in inputs.labelled(reporter.label):
        view.add(labelled.batch.rows, labelled.results[1])
        summarizer.add(*labelled.spread())
    summary = reporter.completed(summarizer.finish())
    title = rows.paths[0].name if len(rows.paths) == 1 else f"{len(rows.paths)} files"
    figure = view.figure(model, summary, title)
    with replacing(args.output) as file:
        figure.savefig(file, format=suffix[1:], dpi=130)

    listed = np.array(summary.most_novel + summary.most_ambiguous, np.int64)
    named, novel = _named(rows, _about(model, rows, listed)), len(summary.most_novel)
    per_frame, table = summary.ood_share_per_frame, np.asarray(summary.clusters)
    return _totals(args, inputs, summary.n_ood) | {
        "invalid": summary.n_invalid,
        "ood_share_per_frame": None if per_frame is None else per_frame.tolist(),
        "groups": len(summary.counts),
        "counts": summary.counts,
        "silhouette": summary.silhouette,
        "clusters": [dict(zip(table.dtype.names or (), c, strict=True)) for c in table.tolist()],
        "margin_quantiles": summary.margin_quantiles,
        "gap_quantiles": summary.gap_quantiles,
        "most_novel": named[:novel],
        "most_ambiguous": named[novel:],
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


def compile(args: Namespace) -> Facts:
    dtypes = list(dict.fromkeys(args.dtype or DTYPES[:2]))
    with progress_bar(sys.stderr.isatty(), len(dtypes), "dtypes") as advance:
        for dtype in dtypes:
            compile_kernels(dtype)
            if advance:
                advance(1)
    with settings.config(backend="numba"):
        return settings.info() | {"dtypes": ", ".join(dtypes)}


def info(args: Namespace) -> Facts:
    return _describe(Labeller.load(args.model), args.model) if args.model else settings.info()
