"""The command at its edges: files that could be lost, misread or changed, and many of them."""

import json
import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import numpy as np
import oracle
import pytest
from support import assert_same, blobs, run_python

from centroidal import Labeller
from centroidal._cli.main import main
from centroidal._rows.rows import Rows

pytestmark = pytest.mark.usefixtures("workdir")
arrow, parquet, h5py = map(pytest.importorskip, ["pyarrow", "pyarrow.parquet", "h5py"])
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and resource limits")

ROWS, CENTERS = blobs(900, 6, 5, dtype=np.float32)
LABELS = oracle.label(ROWS, CENTERS, 1.0)[0]
COLUMNS = {f"x{j}": column for j, column in enumerate(ROWS.T)}


def save_parquet(name, **columns):
    parquet.write_table(arrow.table(columns), name)


def labels_of(run, rows):
    run(f"label model.npz {rows} -o out.npy --on-invalid ood")
    return np.load("out.npy")


@contextmanager
def limit(name, value):
    """Not a fixture: pytest writes its report, perhaps to a file, before those end."""
    resource = pytest.importorskip("resource")
    which = getattr(resource, name)
    saved = resource.getrlimit(which)
    resource.setrlimit(which, (value, saved[1]))
    try:
        yield
    finally:
        resource.setrlimit(which, saved)


def test_nothing_that_might_be_rows_is_replaced(run, fails):
    np.save("frames.npy", ROWS.reshape(150, 6, 6))
    for output in ("own.npy", "own.npz", "own.parquet", "own.csv") * 2:
        run(f"label model.npz frames.npy -o {output}")
    np.save("int16.npy", np.load("own.npy"))  # the very same values
    np.save("objects.npy", np.array([[1.0, None]]))
    ROWS.tofile("headless.npy")
    np.savez("gap.npz", gap=ROWS)
    joined = parquet.read_table("own.parquet").append_column("v", arrow.array(list(ROWS)))
    parquet.write_table(joined, "joined.parquet")
    for name in ("int16.npy", "objects.npy", "headless.npy", "gap.npz", "joined.parquet"):
        assert f"{name} holds data" in fails(f"label model.npz -o {name} rows.npy")
    Path("names.csv").write_text("name,city\nAda,London\n")
    assert "holds data" in fails("label model.npz rows.npy -o names.csv")
    Path("paper.pdf").write_text("%PDF-1.5")
    assert "holds data" in fails("report model.npz rows.npy -o paper.pdf")
    for output in ("own.png", "own.pdf") * 2:
        run(f"report model.npz rows.npy -o {output}")
    np.savetxt("rows.csv", ROWS[:2])
    assert "rows.csv holds data" in fails("fit -o rows.csv rows.npy --clusters 2")


def test_own_labels_in_a_folder_are_not_rows(run):
    Path("in").mkdir()
    np.save("in/frames.npy", ROWS.reshape(150, 6, 6))
    assert [run("label model.npz in -o in/out.npy")["rows"] for _ in range(2)] == [900, 900]


@pytest.mark.parametrize("suffix", ["npy", "safetensors", "h5"])
@pytest.mark.parametrize("replacement", [ROWS[:5], np.hstack([ROWS, ROWS]), ROWS[::-1].copy()])
@pytest.mark.parametrize("line", ["label model.npz {} -o out.npy", "fit {} -o out --clusters 3"])
def test_an_input_that_changes(capsys, monkeypatch, suffix, replacement, line):
    def save(name, rows):
        if suffix == "h5":
            with h5py.File(name, "w") as file:
                file["rows"] = rows
        elif suffix == "npy":
            np.save(name, rows)
        else:
            pytest.importorskip("safetensors.numpy").save_file({"rows": rows}, name)

    name, real, reads = f"a.{suffix}", Rows.block, []
    save(name, ROWS)
    save(f"b.{suffix}", replacement)
    os.utime(name, (0, 0))

    def rewritten_on_the_second_read(rows, *span):
        reads.append(rows.name)
        if reads.count(name) == 2 and rows.name == name:
            shutil.copyfile(f"b.{suffix}", name)
        return real(rows, *span)

    monkeypatch.setattr(Rows, "block", rewritten_on_the_second_read)
    monkeypatch.setattr("centroidal._files.shards.SMALL_BYTES", 0)
    before = set(os.listdir())
    assert main(line.format(name).split()) == 1
    assert capsys.readouterr().err == f"centroidal: error: {name} changed while it was being read\n"
    assert set(os.listdir()) == before


@pytest.mark.parametrize(
    "line", ["report model.npz a.npz -o out.png", "fit a.npz -o out --clusters 3"]
)
def test_a_full_temporary_folder_is_named(fails, monkeypatch, line):
    np.savez("a.npz", ROWS)
    pytest.importorskip("matplotlib.figure")
    monkeypatch.setattr("centroidal._reports.summarizer.IN_MEMORY", 10)
    monkeypatch.setattr("centroidal._runtime.scratch.MOST_HELD_BYTES", 10)
    with limit("RLIMIT_FSIZE", 3000):
        assert f"temporary folder {tempfile.gettempdir()} (File too large)" in fails(line)


def test_an_unwritable_folder_fails_before_the_fit(fails, monkeypatch):
    def refuse(**options):  # permissions do not stop root
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    monkeypatch.setattr(Labeller, "fit", lambda *_, **__: pytest.fail("it began to fit"))
    assert "Permission denied: 'out'" in fails("fit rows.npy -o out --clusters 3")


def test_many_shards_need_few_open_files(run):
    Path("shards").mkdir()
    for number, shard in enumerate(np.split(ROWS, 450)):
        np.save(f"shards/{number}.npy", shard)
    expected = Labeller.fit(ROWS, 5, random_state=0).identity
    with limit("RLIMIT_NOFILE", 200):
        assert run("fit shards -o fitted --clusters 5")["identity"] == expected


@posix
def test_links_bring_no_file_in_twice(run):
    for name, part in {"run1": ROWS[:400], "run2": ROWS[400:]}.items():
        Path("runs", name).mkdir(parents=True)
        np.save(f"runs/{name}/rows.npy", part)
    Path("runs/latest").symlink_to("run2")
    Path("runs/run1/loop").symlink_to("..")
    Path("runs/best.npy").symlink_to("run2/rows.npy")
    for rows in ("runs", "runs/best.npy runs/latest runs/run1 runs/run2"):
        assert_same([labels_of(run, rows)], [LABELS])


def test_an_empty_shard_is_skipped_with_a_line(capsys):
    np.save("empty.npy", np.array([]))
    assert main(["label", "model.npz", "empty.npy", "rows.npy", "-o", "out.npy", "--json"]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["rows"], "are empty, such as empty.npy" in err) == (900, True)


def test_key_cannot_put_columns_out_of_order(run, fails):
    save_parquet("a.parquet", **COLUMNS, other=ROWS[:, 0])
    run("fit a.parquet -o model.npz --clusters 5 --key x0,x1 --key x2")
    expected = Labeller.load("model.npz").label(ROWS[:, :3])
    for key in ("x2,x1,x0", "other,x1,x2"):
        assert_same([labels_of(run, f"a.parquet --key {key}")], [expected])
    assert "fitted on 'x0'" in fails("label model.npz a.parquet -o out.npy --key x1,x2,x3")


@pytest.mark.parametrize(
    "vectors",
    [
        [{"type": 1, "size": None, "values": row} for row in ROWS.tolist()],
        [str(row) for row in ROWS],
        [json.dumps(row) for row in ROWS.tolist()],
        [row.tobytes() for row in ROWS],
        ROWS[:, None].tolist(),
        [None] * 900,
    ],
    ids=["Spark", "printed", "JSON", "bytes", "nested", "null"],
)
@pytest.mark.parametrize("beside", [{"n": np.arange(900) % 7}, {"score": ROWS[:, 0]}])
def test_a_column_that_may_hold_the_rows_is_named(fails, vectors, beside):
    save_parquet("a.parquet", **beside, features=vectors)
    assert "column 'features'" in fails("fit a.parquet -o out --clusters 3")


def test_parquet_columns_are_used_or_refused(run, fails):
    decimals = [Decimal(f"{value:.3f}") for value in ROWS[:, 0]]
    save_parquet("a.parquet", **COLUMNS, price=decimals, day=["2020-01-01"] * 900)
    assert run("fit a.parquet -o fitted --clusters 3")["input_columns"] == 7
    save_parquet("b.parquet", **COLUMNS)
    assert "differ in the columns price" in fails("fit b.parquet a.parquet -o out --clusters 3")
    save_parquet("pixels.parquet", id=np.arange(900) % 50, red=np.arange(900) % 7)
    assert "'id', which looks like an id" in fails("fit pixels.parquet -o out --clusters 3")


def test_a_list_column_that_begins_with_nulls(run):
    save_parquet("a.parquet", v=[None] * 300 + list(ROWS[300:]))
    assert_same([labels_of(run, "a.parquet")], [np.where(np.arange(900) < 300, -1, LABELS)])


def test_several_id_columns_are_carried(run):
    ids = {"id": list(range(900)), "text": [f"row {i}" for i in range(900)]}
    save_parquet("a.parquet", **ids, **COLUMNS)
    run("label model.npz a.parquet -o out.parquet --id-column id --id-column text")
    assert parquet.read_table("out.parquet", columns=list(ids)).to_pydict() == ids


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("store", ["zarr 2", "zarr 3", "hdf5"])
@pytest.mark.parametrize(
    "packing",
    [
        {"dtype": "int16", "scale_factor": 0.001, "add_offset": 0.5, "_FillValue": -9999},
        {"dtype": "float32", "_FillValue": -9999.0},
    ],
    ids=["int16", "float32"],
)
def test_arrays_that_xarray_packed(run, store, packing):
    xarray, holed = pytest.importorskip("xarray"), ROWS.astype(float)
    holed[5, 1] = np.nan
    data, name = xarray.Dataset({"rows": (("n", "d"), holed)}), f"a.{store[:4]}"
    if store == "hdf5":
        data.to_netcdf(name, engine="netcdf4", encoding={"rows": packing})
    else:
        data.to_zarr(name, zarr_format=int(store[-1]), encoding={"rows": packing})
    with xarray.open_dataset(name, engine="netcdf4" if store == "hdf5" else "zarr") as decoded:
        values = decoded.rows.values
    run(f"label model.npz {name} -o out.npz --on-invalid ood")
    expected = Labeller(CENTERS, 1.0).label(values, diagnostics=True, on_invalid="ood")
    assert expected[0][5] == -1
    assert_same(map(np.load("out.npz").get, ("label", "q_margin", "gap")), expected)


def test_zstd_hdf5():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("rows", data=ROWS, **pytest.importorskip("hdf5plugin").Zstd())
    line = ["label", "model.npz", "a.h5", "-o", "out.npy"]
    run_python(f"from centroidal._cli.main import main; raise SystemExit(main({line}))")
    assert_same([np.load("out.npy")], [LABELS])


def test_float8_safetensors(run):
    torch = pytest.importorskip("torch")
    rows = torch.tensor(ROWS).to(torch.float8_e4m3fn)
    pytest.importorskip("safetensors.torch").save_file({"rows": rows}, "a.safetensors")
    assert_same(
        [labels_of(run, "a.safetensors")], oracle.label(rows.float().numpy(), CENTERS, 1.0)[:1]
    )
