"""Reads and writes the tables of the benchmark page, and sums them up at its top."""

import re
from pathlib import Path

from .timing import cells, geometric_mean, header, times_faster

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"

# A line's title, then the race, the columns and the lines whose ratios it sums up.
OVERVIEW = [
    ("[Labels](#labels), AVX-512", "grid", [4], ""),
    ("The same with diagnostics", "grid", [5], ""),
    ("[Labels](#on-avx2), AVX2", "avx2", [1, 3], ""),
    ("The same with diagnostics", "avx2", [2, 4], ""),
    ("[Random shapes](#random-shapes), most of them small", "shapes", [5], ""),
    ("[Eight neighbours](#many-centres-several-neighbours-one-row)", "neighbours", [4], "k=8"),
    ("[Awkward data](#awkward-data), and many neighbours", "awkward", [3], ""),
    ("[Drop-in fits](#drop-in-calls) of k-means", "refits", [4], "Kmeans|KMeans"),
    ("[Every call](#across-the-interface), on one row", "sweep", [1], ""),
    ("On 1,000 rows", "sweep", [2], ""),
    ("On 1,000,000 rows", "sweep", [3], ""),
    ("[The commands](#across-the-interface)", "commands", [1, 2, 3], ""),
]


def _section(name):
    return re.compile(f"(?s)(<!-- {name} -->\n)(.*)(<!-- end {name} -->)")


def read(name):
    """The cells of each line of a section's tables."""
    lines = _section(name).search(PAGE.read_text("utf-8"))[2].splitlines()
    return [[cell.strip() for cell in x.split("|")[1:-1]] for x in lines if x.startswith("| ")]


def write(name, lines):
    body = "\n".join(["", *lines, "", ""])
    page, found = _section(name).subn(lambda m: m[1] + body + m[3], PAGE.read_text("utf-8"))
    if not found:
        raise SystemExit(f"{PAGE} has no section for {name}")
    PAGE.write_text(page, "utf-8")


def overview():
    yield header("times as fast as the fastest peer", "geometric mean", "least")
    for title, race, columns, pattern in OVERVIEW:
        lines = [line for line in read(race) if re.search(pattern, line[0])]
        found = (re.match(r"([\d.]+)x", line[column]) for line in lines for column in columns)
        if ratios := [float(match[1]) for match in found if match]:
            yield cells(title, geometric_mean(ratios), times_faster(min(ratios)))
    for line in read("fits"):
        if line[0] in ("normal", "quick") and line[1] in ("k-means++ and Lloyd", "faiss"):
            yield cells(f"[A {line[0]} fit](#whole-fits), against {line[1]}", *line[2:4])
