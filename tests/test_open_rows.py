"""Rows in files and in other libraries' containers, from Python."""

import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import oracle
import pytest
from support import assert_same, blobs

import centroidal
from centroidal import Labeller, open_rows
from centroidal._files.row_file import RowFile

pytestmark = pytest.mark.usefixtures("workdir")
ROWS, CENTERS = blobs(900, 6, 5, dtype=np.float32)
MODEL, LABELS = Labeller(CENTERS, 1.0), oracle.label(ROWS, CENTERS, 1.0)[0]


@pytest.fixture
def shards(monkeypatch):
    monkeypatch.setattr("centroidal._rows.rows.COPY_BYTES", 7000)
    Path("shards").mkdir()
    frames = ROWS.reshape(30, 30, 6)
    np.save("shards/1.npy", frames[:4])
    np.savez_compressed("shards/2.npz", frames[4:25])
    np.save("shards/10.npy", frames[25:])
    Path("shards/metadata.csv").write_text("frame,energy\n0,1.5\n")
    return open_rows("shards")


def test_files_are_rows_for_every_call(shards, run):
    frames = ROWS.reshape(30, 30, 6)
    assert (shards.shape, shards.offsets.tolist()) == (frames.shape, [0, 120, 750])
    assert shards.skipped == {"are not rows": [Path("shards/metadata.csv")]}
    for rows in (shards, pickle.loads(pickle.dumps(shards))):
        assert_same(MODEL.label(rows, diagnostics=True), MODEL.label(frames, diagnostics=True))
    for sample in (None, 200):
        fits = (Labeller.fit(rows, 4, sample=sample, random_state=0) for rows in (shards, frames))
        assert len({fit.identity for fit in fits}) == 1
    assert_same(
        [shards[3], shards[-2:1:-5], np.asarray(shards)], [frames[3], frames[-2:1:-5], frames]
    )
    assert_same([shards.take([[899, 3], [3, 400]])], [ROWS[[[899, 3], [3, 400]]]])
    place = {"source": str(Path("shards/2.npz")), "row": 35, "frame": 1, "row_in_frame": 5}
    assert shards.locate([155]) == [place]
    with pytest.raises(IndexError):
        shards.take([-1])
    run("label model.npz shards -o out.npz")
    written = np.load("out.npz")
    assert_same(
        [written["offset"], written["source"]], [shards.offsets, list(map(str, shards.paths))]
    )


@pytest.mark.parametrize("room", [True, False])
def test_a_fit_decodes_once_where_there_is_room(shards, monkeypatch, room):
    decoded, real = [], RowFile.batches
    monkeypatch.setattr(RowFile, "batches", lambda file: decoded.append(file) or real(file))
    monkeypatch.setattr("centroidal._rows.partitions.has_room_for", lambda size: room)
    found, expected = (Labeller.fit(rows, 4, random_state=0) for rows in (shards, ROWS))
    assert found.identity == expected.identity
    assert len(decoded) == 1 or not room


def test_errors_speak_python():
    np.savez("two.npz", early=ROWS[:5], late=ROWS)
    with pytest.raises(ValueError, match="choose with key= from"):
        open_rows("two.npz")
    assert len(open_rows(["two.npz"], "early")) == 5
    for paths in ("rows.npy", Path("rows.npy"), ["rows.npy"]):
        with pytest.raises(TypeError, match="open_rows"):
            MODEL.label(paths)
    with pytest.raises(ValueError, match="paths is empty"):
        open_rows([])


def test_one_vector_a_file():
    Path("vectors").mkdir()
    for number, row in enumerate(ROWS[:40]):
        (np.save if number % 2 else np.savez)(f"vectors/{number}", row)
    assert_same([open_rows("vectors")[:]], [ROWS[:40]])
    with pytest.raises(ValueError, match="only among other single vectors"):
        open_rows(["rows.npy", "vectors/1.npy"])


def test_a_list_of_arrays():
    parts = np.split(ROWS, [1, 1, 40, 500])
    assert_same([MODEL.label(parts)], [LABELS])
    assert_same([MODEL.label(np.array(parts, object))], [LABELS])
    assert_same([MODEL.label(np.split(ROWS, 3))], [LABELS.reshape(3, 300)])
    fits = (centroidal.kmeans(rows, 4, random_state=0) for rows in (parts, ROWS))
    assert_same(*(fit.centers for fit in fits))
    assert centroidal.report(MODEL, parts).ood_share_per_frame[-1] == (LABELS[500:] < 0).mean()
    frame = pytest.importorskip("pandas").DataFrame(ROWS, columns=list("abcdef"))
    with pytest.raises(ValueError, match="frame 1 of the list"):
        MODEL.label([frame, frame[list("bacdef")]])
    with pytest.raises(ValueError, match="looks like an id"):
        Labeller.fit([frame.assign(id=range(900))] * 2, 3)
    with pytest.raises(ValueError, match=r"rows\[1\] has shape \(900, 5\)"):
        MODEL.label([ROWS, ROWS[:, 1:]])


@pytest.mark.parametrize(
    "kind", ["scipy.sparse:csr_matrix", "scipy.sparse:coo_array", "sparse:COO", "sparse:GCXS"]
)
def test_sparse_arrays(kind, monkeypatch):
    monkeypatch.setattr("centroidal._rows.rows.COPY_BYTES", 7000)
    module, name = kind.split(":")
    dense = np.where(ROWS > 0, ROWS, 0)
    rows = getattr(pytest.importorskip(module), name)(dense)
    assert_same(MODEL.label(rows, diagnostics=True), oracle.label(dense, CENTERS, 1.0))


def test_sparse_rows_are_never_dense_all_at_once():
    rows = pytest.importorskip("scipy.sparse").eye_array(20_000, 2000, format="csr")  # 320 MB
    model = Labeller(np.eye(2, 2000))
    model.label(rows[:5000])
    tracemalloc.start()
    labels = model.label(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (labels.sum(), peak < 50e6) == (1, True)


@pytest.mark.parametrize("layout", ["dense", "csr_matrix", "csc_matrix"])
def test_anndata(layout):
    anndata, sparse = map(pytest.importorskip, ["anndata", "scipy.sparse"])
    data = anndata.AnnData(getattr(sparse, layout, np.array)(ROWS), obsm={"X_pca": ROWS[:, :2]})
    data.var_names = list("abcdef")
    data.write_h5ad("a.h5ad")
    for rows in (data, anndata.read_h5ad("a.h5ad", backed="r"), open_rows("a.h5ad")):
        assert_same([MODEL.label(rows)], [LABELS])
    assert_same([MODEL.label(data[100:200])], [LABELS[100:200]])
    assert_same([open_rows("a.h5ad", "X_pca")[:]], [ROWS[:, :2]])
    with pytest.raises(ValueError, match="fitted on 'a'"):
        Labeller.fit(open_rows("a.h5ad", "X"), 3).label(data[:, ::-1])


def test_hugging_face_datasets():
    datasets = pytest.importorskip("datasets")
    data = datasets.Dataset.from_dict({"text": list(map(str, range(900))), "emb": ROWS})
    mixed = data.shuffle(seed=0)
    order = list(map(int, mixed["text"]))
    for rows in (mixed, mixed["emb"], mixed.with_format("numpy")):
        assert_same([MODEL.label(rows)], [LABELS[order]])
    data.save_to_disk("saved", num_shards=3)
    datasets.load_from_disk("saved").map(lambda row: {"text": "cached beside the shards"})
    rows = open_rows("saved", id_columns="text")
    assert_same([MODEL.label(rows)], [LABELS])
    assert rows.locate([700])[0]["text"] == "700"


def test_files_of_bytes():
    rows = np.random.default_rng(0).integers(256, size=(50, 8), dtype=np.uint8)
    np.column_stack([np.tile(np.uint8([8, 0, 0, 0]), (50, 1)), rows]).tofile("a.bvecs")
    for name in ("a.u8bin", "mislabelled.fbin", "mislabelled.fvecs", "mislabelled.arrow"):
        Path(name).write_bytes(np.array(rows.shape, "<u4").tobytes() + rows.tobytes())
    assert_same([open_rows("a.bvecs")[:], open_rows("a.u8bin")[:]], [rows, rows])
    for path in Path().glob("mislabelled.*"):
        with pytest.raises(ValueError, match=f"{path} cannot be read"):
            open_rows(path)[:]


def test_ids_as_polars_writes_them():
    polars, _ = map(pytest.importorskip, ["polars", "pyarrow"])
    ids = polars.Series([f"doc{i}" for i in range(900)])
    polars.DataFrame({"v": ROWS, "a": ids, "b": ids.cast(polars.Categorical)}).write_ipc("a.arrow")
    (place,) = open_rows("a.arrow", id_columns=["a", "b"]).locate([700])
    assert place["a"] == place["b"] == "doc700"


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_netcdf_rows_that_were_never_written(dtype):
    with pytest.importorskip("netCDF4").Dataset("a.nc", "w") as file:
        file.createDimension("n", 900), file.createDimension("d", 6)
        file.createVariable("rows", dtype, ("n", "d"))[:500] = ROWS[:500]
    with pytest.raises(ValueError, match="row 500 holds NaN"):
        MODEL.label(open_rows("a.nc"))


# ---- CSV

TABLE = np.round(ROWS[:100].astype(float), 4)
LINES = [",".join(map(repr, row)) for row in TABLE.tolist()]
BODY, HEADER = "\n".join(LINES) + "\n", "a,b,c,d,e,f\n"
INDEXED = "".join(f"{number},{line}\n" for number, line in enumerate(LINES))


def read_csv(text, **options):
    pytest.importorskip("pyarrow")
    Path("a.csv").write_bytes(text.encode())
    return open_rows("a.csv", **options)[:]


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        BODY.rstrip(),
        "\ufeff" + BODY,
        "\ufeff" + (HEADER + BODY).replace("\n", "\r\n"),
        (HEADER + BODY).replace("\n", "\r"),
        (HEADER + BODY).replace("\n", "\r\r\n"),
        HEADER + BODY.replace("\n", ",\n"),
        (HEADER + BODY).replace("\n", ",,\n"),
        "# " + (HEADER + BODY).replace(",", " "),
        "0,1,2,3,4,5\n" + BODY,
        ",0,1,2,3,4,5\n" + INDEXED,
        "Unnamed: 0," + HEADER + INDEXED,
        HEADER + INDEXED,
        "# " + HEADER + BODY,
        (HEADER + BODY).replace(",", ";"),
        (HEADER + BODY).replace(",", ";").replace(".", ","),
        BODY.replace(",", ";").replace(".", ","),
        BODY.replace(",", "\t"),
        BODY.replace(",", " "),
        BODY.replace(",", ", "),
        "\n\n" + (HEADER + BODY).replace("\n", "\n\n"),
        "Run 7, heated\n\n" + HEADER + BODY,
        "Embeddings,,,,,\n,,,,,\n" + HEADER + BODY,
        "sep=;\n" + BODY.replace(",", ";"),
        "text," + HEADER + "".join(f'"a, ""b""\n c",{line}\n' for line in LINES),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_csv_as_people_save_it(text):
    assert_same([read_csv(text)], [TABLE])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (INDEXED, "may be ids"),
        ("label," + HEADER + "".join(f"0,{line}\n" for line in LINES), "may be ids"),
        ("flag," + HEADER + "".join(f"True,{line}\n" for line in LINES), "may be ids"),
        ("g," + HEADER + "".join(f"?,{line}\n" for line in LINES), "invalid value '\\?'"),
        ("g," + HEADER + "".join(f"1.5%,{line}\n" for line in LINES), "invalid value '1.5%'"),
        ("3,1,7,5,9,2\n" + BODY, "may be a header or a row"),
        ("400.5,410.2,455.1,500.9,501.1,530.7\n" + BODY, "may be a header or a row"),
        ("Title\n0.5,1.5\n2.5,0.5\n", "header has 1 names"),
        ("400,410,420,430,440,450\n" + BODY, "may be a header or a row"),
        ("0.5,oops,1.5,2.5,0.5,1.5\n" + BODY, "may be a header or a row"),
        (HEADER + "0.5,oops,1.5,2.5,0.5,1.5\n" + BODY, "oops"),
        (HEADER + "m,s,m,s,m,s\n" + BODY, "'m'"),
        ("1.5,2.5\n" + BODY, "line 1 has 2 values"),
        (BODY + "1.5,2.5\n", "Expected 6 columns"),
        ("a;b\n1,234;2,500\n", "thousands"),
        ("a,a,c,d,e,f\n" + BODY, "more than once"),
        ('v\n"[1.5, 2.5]"\n"[1.5, 3.5]"\n', "not read as numbers"),
    ],
)
def test_csv_that_is_ambiguous_or_damaged(text, cause):
    with pytest.raises(ValueError, match=f"^a.csv .*{cause}"):
        read_csv(text)


def test_csv_drops_no_row():
    axis = "400,410,420,430,440,450\n"
    assert [len(read_csv(axis + BODY, header=header)) for header in (True, False)] == [100, 101]
    for text in (",,,,,\n" + BODY, HEADER + ",,,,,\n" + BODY, "NA,NA,NA,NA,NA,NA\n" + BODY):
        assert_same([read_csv(text)], [np.vstack([[np.nan] * 6, TABLE])])
    assert len(read_csv("0,1,2,3,4,5\n")) == 0
    read_csv("id," + HEADER + INDEXED.replace("\n7,", "\n007,"), id_columns="id")
    assert open_rows("a.csv", id_columns="id").locate([7])[0]["id"] == "007"


@pytest.mark.parametrize("name", ["a.fvecs", "a.fbin", "a.npy", "a.csv"])
def test_damaged_files_are_read_or_named(name):
    """FUZZ_FILES sets how many are tried."""
    pytest.importorskip("pyarrow")
    rows, rng = ROWS[:12], np.random.default_rng(0)
    np.save("a.npy", rows)
    clean = {
        "a.fvecs": np.column_stack([np.full(12, 6, "<i4"), rows.view("<i4")]).tobytes(),
        "a.fbin": np.array(rows.shape, "<u4").tobytes() + rows.tobytes(),
        "a.npy": Path("a.npy").read_bytes(),
        "a.csv": (HEADER + "\n".join(LINES[:12])).encode(),
    }[name]
    refused, alphabet = [], list(b',;\n\r"e-.9 ') if name == "a.csv" else range(256)
    for _ in range(int(os.environ.get("FUZZ_FILES", "150"))):
        data = bytearray(clean)
        for place in rng.integers(rng.choice([8, 130, len(data)]), size=rng.integers(1, 4)):
            data[place : place + rng.integers(3)] = bytes(
                rng.choice(alphabet, rng.integers(3)).tolist()
            )
        Path(name).write_bytes(data[: rng.choice([len(data), rng.integers(len(data))])])
        try:
            assert open_rows(name)[:].size <= len(data)
        except (ValueError, TypeError) as error:
            refused.append(str(error))
    assert refused
    assert all(message.startswith(name) for message in refused)
