"""The command line's arguments."""

import argparse
from pathlib import Path
from typing import Any

from .._files.formats import READERS
from .._files.writers import WRITERS
from .._runtime.settings import version
from . import commands
from .compiling import DTYPES

ROWS_HELP = f"files, or folders of them: {', '.join(READERS)}"
OUTPUT_HELP = ", ".join(WRITERS)


def _auto_or_number(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


class _Version(argparse.Action):
    """Unlike argparse's own, it looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(parser.prog, version())
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "centroidal", description="Exact, fast nearest-centroid labels."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, summary: str, output: str = "") -> argparse.ArgumentParser:
        sub = subparsers.add_parser(
            run.__name__.replace("_", "-"), help=summary, description=summary
        )
        sub.set_defaults(run=run)
        sub.add_argument("--json", action="store_true", help="print the summary as JSON")
        if output:
            sub.add_argument("-o", "--output", type=Path, required=True, help=output)
        return sub

    fit = command(
        commands.fit, "fit a model and calibrate its threshold", "the model file, an .npz"
    )
    label = command(commands.label, "label rows with a model", OUTPUT_HELP)
    pick = command(commands.pick, "choose varied rows among those that fit no cluster", OUTPUT_HELP)
    report = command(commands.report, "draw how rows fall under a model", ".png or .pdf")
    for sub in (label, pick, report):
        sub.add_argument("model", type=Path, metavar="MODEL")
        sub.add_argument("--embedded", action="store_true", help="the rows are already projected")
        sub.add_argument(
            "--on-invalid",
            choices=["raise", "ood"],
            default="raise",
            help="stop at a row with NaN or infinity (default), or label it -1",
        )
    for sub in (fit, label, pick, report):
        sub.add_argument("rows", type=Path, nargs="+", metavar="ROWS", help=ROWS_HELP)
        sub.add_argument(
            "--key", action="append", help="the array, the list column, or numeric columns A,B,..."
        )
        sub.add_argument(
            "--id-column",
            action="append",
            default=[],
            metavar="NAME",
            help="a table's column that is no feature; outputs carry it; may be repeated",
        )
        sub.add_argument(
            "--header",
            action=argparse.BooleanOptionalAction,
            help="whether a CSV file begins with its columns' names, where that is not plain",
        )
        sub.add_argument(
            "--mask",
            type=Path,
            metavar="FILE.npy",
            help="booleans over the rows, or over one frame's; only the true rows are used",
        )
    pick.add_argument("-n", type=int, required=True, help="the most rows to pick")
    report.add_argument(
        "--top", type=int, default=10, metavar="N", help="novel and ambiguous rows to list (10)"
    )

    fit.set_defaults(embedded=False)
    fit.add_argument(
        "--clusters", type=int, metavar="K", help="needed, unless --init gives a model"
    )
    fit.add_argument(
        "--pca", type=_auto_or_number, metavar="auto|N", help="project on principal axes first"
    )
    fit.add_argument(
        "--coverage",
        type=float,
        default=0.99,
        metavar="C",
        help="share of fresh rows to keep (0.99); 1 keeps all",
    )
    fit.add_argument("--metric", choices=["euclidean", "cosine"], help="(euclidean)")
    switch: dict[str, Any] = {"action": argparse.BooleanOptionalAction, "default": True}
    fit.add_argument("--scales", **switch, help="a threshold for each cluster (on)")
    fit.add_argument("--residual", **switch, help="count what --pca discards (on)")
    fit.add_argument("--whiten", action="store_true", help="use the Mahalanobis distance")
    fit.add_argument("--index-radius", type=float, metavar="R", help="fit expectile clusters")
    fit.add_argument(
        "--first", type=int, metavar="N", help="use only the first N frames, or rows if 2-D"
    )
    fit.add_argument("--sample", type=int, metavar="N", help="fit on N rows drawn uniformly")
    fit.add_argument(
        "--effort",
        choices=["quick", "normal", "thorough"],
        help="time to spend on a lower error (normal)",
    )
    fit.add_argument(
        "--init",
        default="auto",
        metavar="auto|k-means++|random|MODEL",
        help="a model keeps its cluster ids; without --effort, all but auto run plain Lloyd",
    )
    fit.add_argument(
        "--n-init", type=int, default=1, metavar="N", help="starts to take the best of (1)"
    )
    fit.add_argument(
        "--max-iter", type=int, default=300, metavar="N", help="most iterations on all rows (300)"
    )
    fit.add_argument("--seed", type=int, default=0, metavar="S", help="(0)")
    label.add_argument("--no-threshold", action="store_true", help="give no valid row -1")
    label.add_argument(
        "--diagnostics",
        action=argparse.BooleanOptionalAction,
        help="write q_margin and gap; on except for .npy",
    )

    convert = command(
        commands.convert_judge, "turn a pickled Atom-HiFi judge into a model", "the model file"
    )
    convert.add_argument("judge", type=Path, metavar="JUDGE")
    convert.add_argument(
        "--sha256", required=True, help="the file's hash, from a source that you trust"
    )
    convert.add_argument("--element", required=True)
    convert.add_argument("--n-groups", type=int, metavar="N", help="the number of groups to expect")
    convert.add_argument(
        "--embed-op-sha256", metavar="SHA256", help="the operator's hash to expect"
    )

    command(commands.compile, "fill the cache of compiled kernels for this CPU").add_argument(
        "--dtype",
        action="append",
        choices=DTYPES,
        help="of the rows; may be repeated (float32 and float64)",
    )
    info = command(commands.info, "describe a model, or this installation")
    info.add_argument("model", type=Path, nargs="?", metavar="MODEL")
    return parser
