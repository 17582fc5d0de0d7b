"""Picks, representatives, duplicates and reports, as users call them."""

import csv
from pathlib import Path

import numpy as np
import oracle
import pytest
from support import assert_same, blobs

import centroidal
from centroidal import Labeller, near_duplicates, open_rows, report, summarize
from centroidal._cli.main import main

pytestmark = pytest.mark.usefixtures("workdir")
ROWS, CENTERS = blobs(900, 6, 5, dtype=np.float32)
FRAMES, MODEL = ROWS.reshape(30, 30, 6), Labeller(CENTERS, 1.0)
LABELS, MARGINS, _ = oracle.label(ROWS, CENTERS, 1.0)


def test_streamed_rows_give_the_same_choices(monkeypatch):
    monkeypatch.setattr("centroidal._runtime.scratch.MOST_HELD_BYTES", 100)
    monkeypatch.setattr("centroidal._rows.rows.COPY_BYTES", 7000)
    np.savez("frames.npz", FRAMES)
    for rows in (FRAMES, open_rows("frames.npz"), list(FRAMES)):
        assert_same([MODEL.pick(rows, 9)], [MODEL.pick(ROWS, 9)])
        assert_same(MODEL.representatives(rows, 2), MODEL.representatives(ROWS, 2))
        found = near_duplicates(rows, 0.1, labels=LABELS.reshape(30, 30))
        assert_same([found], [oracle.near_duplicates(ROWS, 0.1, LABELS).reshape(30, 30)])


def test_few_or_no_rows():
    assert sorted(MODEL.pick(ROWS, 10**9)) == list(np.flatnonzero(LABELS < 0))
    for picks in (MODEL.without_threshold().pick(ROWS, 5), MODEL.pick(ROWS[:0], 5)):
        assert (picks.shape, picks.dtype) == ((0,), np.int64)
    assert MODEL.pick(ROWS, 0).size == near_duplicates(ROWS[:0], 1).size == 0
    assert (MODEL.representatives(ROWS[:0], 2) == -1).all()
    assert report(MODEL, FRAMES[:0]).n_rows == 0


def test_representatives_and_the_table_go_by_label():
    model = Labeller(CENTERS, 1.0, [3, 0, 4, 1, 2], 10)
    assert model.label(ROWS[model.representatives(ROWS)[:, 0]]).tolist() == [10, 11, 12, 13, 14]
    summary = report(model, ROWS)
    assert dict(summary.clusters[["label", "count"]].tolist()) == summary.counts


def test_bad_input_is_named():
    holed = FRAMES.copy()
    holed[7, 2] = np.nan
    for call in (
        lambda rows: MODEL.pick(rows, 3),
        MODEL.representatives,
        lambda rows: near_duplicates(rows, 1),
        lambda rows: report(MODEL, rows),
    ):
        with pytest.raises(ValueError, match=r"row \(7, 2\) holds NaN"):
            call(holed)
    assert 212 not in MODEL.pick(holed, 900, on_invalid="ood")
    assert report(MODEL, holed, on_invalid="ood").n_invalid == 1
    for call, cause in {
        lambda: MODEL.pick(ROWS[:, :5], 3): "5 columns",
        lambda: MODEL.representatives(ROWS, 0): "n must be",
        lambda: near_duplicates(ROWS, -1): "threshold",
        lambda: near_duplicates(ROWS, 1, labels=LABELS[1:]): "labels must be",
        lambda: near_duplicates(0 * ROWS, 1, metric="cosine"): "zero length",
        lambda: centroidal.nearest(ROWS, 0 * CENTERS, metric="cosine"): "centers: row 0 has zero",
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()


def test_a_report_has_the_definitions_figures(monkeypatch):
    monkeypatch.setattr("centroidal._reports.report.BATCH_VALUES", 777)
    summary, plain = report(MODEL, FRAMES), summarize(*MODEL.label(FRAMES, diagnostics=True))
    for name in ("counts", "margin_quantiles", "gap_quantiles", "most_novel", "most_ambiguous"):
        assert getattr(summary, name) == getattr(plain, name)
    order, squares = oracle.nearest(ROWS, CENTERS, 2)
    d1, d2 = np.sqrt(squares).T
    assert summary.silhouette == pytest.approx(np.mean(1 - d1 / d2))
    for k, line in enumerate(summary.clusters.tolist()):
        own, members = order[:, 0] == k, k == LABELS
        shares = (LABELS[own] < 0).mean(), np.mean((1 - d1 / d2)[own])
        assert line == pytest.approx((k, members.sum(), d1[members].mean(), *shares))


def test_the_silhouette_finds_the_number_of_clusters():
    rows = blobs(2000, 12, 6)[0]
    scores = {k: report(Labeller.fit(rows, k, random_state=0), rows).silhouette for k in (3, 6, 12)}
    assert max(scores, key=scores.get) == 6


@pytest.fixture
def uneven(workdir):
    """Two files whose frames have 30 and 20 rows."""
    np.save("a.npy", FRAMES[:10])
    np.save("b.npy", ROWS[300:].reshape(30, 20, 6))


def place_of(position):
    source, row, size = ("a.npy", position, 30) if position < 300 else ("b.npy", position - 300, 20)
    return {"source": source, "row": row, "frame": row // size, "row_in_frame": row % size}


@pytest.mark.usefixtures("uneven")
def test_the_pick_command(run):
    parquet, picks = pytest.importorskip("pyarrow.parquet"), MODEL.pick(ROWS, 12)
    for output in ("out.npy", "out.npz", "out.parquet", "out.csv") * 2:
        listed = run(f"pick model.npz a.npy b.npy -n 12 -o {output}")["picks"]
    assert_same([np.load("out.npy"), np.load("out.npz")["q_margin"]], [picks, MARGINS[picks]])
    assert parquet.read_table("out.parquet").to_pylist() == listed
    for line, position in zip(listed, picks, strict=True):
        assert line.items() >= place_of(position).items()
    Labeller(CENTERS).save("closed.npz")
    assert run("pick closed.npz a.npy -n 12 -o out.csv")["picked"] == 0


@pytest.mark.usefixtures("uneven")
def test_a_report_on_frames_of_different_sizes(run, capsys):
    pytest.importorskip("matplotlib")
    facts = run("report model.npz a.npy b.npy -o out.png --top 3")
    shares = [np.mean(part < 0) for part in np.split(LABELS, np.r_[30:300:30, 300:900:20])]
    assert facts["ood_share_per_frame"] == shares
    assert len(facts["most_novel"]) == len(facts["most_ambiguous"]) == 3
    assert facts["most_novel"][0].items() >= place_of(MARGINS.argmax()).items()
    assert [line["count"] for line in facts["clusters"]] == list(np.bincount(LABELS[LABELS >= 0]))
    assert main(["report", "model.npz", "a.npy", "-o", "out.png"]) == 0
    assert "flagged_share" in capsys.readouterr().out


def test_chosen_rows_are_named_by_their_ids(run):
    arrow, parquet = map(pytest.importorskip, ["pyarrow", "pyarrow.parquet"])
    ids = [f"={i}+1" for i in range(900)]
    for name, part in {"a": slice(0, 500), "b": slice(500, 900)}.items():
        table = arrow.table({"doc": ids[part], "v": list(ROWS[part])})
        parquet.write_table(table, f"{name}.parquet")
    picked = [ids[position] for position in MODEL.pick(ROWS, 12)]
    line = "model.npz a.parquet b.parquet --id-column doc"
    assert [pick["doc"] for pick in run(f"pick {line} -n 12 -o out.csv")["picks"]] == picked
    written = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [row["doc"] for row in written] == [f"'{name}" for name in picked]
    assert run(f"report {line} -o out.png")["most_novel"][0]["doc"] == picked[0]


@pytest.mark.parametrize("shape", [(30,), (30, 30), (900,)])
def test_a_mask(run, fails, shape):
    parquet = pytest.importorskip("pyarrow.parquet")
    mask = np.random.default_rng(0).random(shape) < 0.4
    kept = np.resize(mask, 900)
    Path("in").mkdir()
    np.save("in/mask.npy", mask)
    np.save("in/frames.npy", np.where(kept[:, None], ROWS, np.nan).reshape(FRAMES.shape))
    line, positions = "in --mask in/mask.npy", np.flatnonzero(kept)
    expected = Labeller.fit(ROWS[:600][kept[:600]], 3, random_state=0).identity
    assert run(f"fit {line} -o fitted --clusters 3 --first 20")["identity"] == expected
    assert run(f"label model.npz {line} -o out.npy")["rows"] == kept.sum()
    assert_same([np.load("out.npy").ravel()], [np.where(kept, LABELS, -2)])
    run(f"label model.npz {line} -o out.parquet")
    table = parquet.read_table("out.parquet")
    assert_same([table["row"], table["frame"]], [positions, positions // 30])
    assert_same([table["label"]], [LABELS[kept]])
    run(f"pick model.npz {line} -n 5 -o picks.npy")
    assert_same([np.load("picks.npy")], [positions[MODEL.pick(ROWS[kept], 5)]])
    facts = run(f"report model.npz {line} -o out.png")
    shares = (LABELS < 0).reshape(30, 30).mean(axis=1, where=kept.reshape(30, 30))
    assert (facts["ood_share_per_frame"], facts["invalid"]) == (shares.tolist(), 0)
    assert facts["most_novel"][0]["row"] == positions[MARGINS[kept].argmax()]
    np.save("in/mask.npy", ~mask)
    for command in ("label model.npz", "pick -n 1 model.npz"):
        assert f"row {divmod(int(kept.argmin()), 30)}" in fails(f"{command} {line} -o out.npy")


def test_bad_masks(fails):
    for mask, cause in [
        (np.arange(900), "booleans"),
        ([True] * 7, "(900,)"),
        ([False] * 900, "no row"),
    ]:
        np.save("mask.npy", mask)
        assert cause in fails("label model.npz rows.npy --mask mask.npy -o out.npy")
    assert "overwrite the input" in fails("label model.npz rows.npy --mask mask.npy -o mask.npy")


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"centroidal {centroidal.info()['version']}\n"
