import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import oracle
import pytest
from support import assert_same, blobs, soap

from centroidal import Labeller, PCAPolicy, assign_expectile, file_sha256, summarize
from centroidal._cli.main import main

h5py, zarr, arrow, parquet, tensors = map(
    pytest.importorskip, ["h5py", "zarr", "pyarrow", "pyarrow.parquet", "safetensors.numpy"]
)

pytestmark = pytest.mark.usefixtures("workdir")

ROWS, CENTERS = blobs(900, 6, 5, dtype=np.float32)
EXPECTED = oracle.label(ROWS, CENTERS, 1.0)


def save_hdf5(path, rows):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/rows", data=rows, chunks=(70, 2), compression="gzip")
        file["run/time"] = np.arange(3)


def columns(rows):
    return {f"x{j}": column for j, column in enumerate(rows.T)}


def save_arrow(new):
    def save(path, rows):
        table = arrow.table({"text": ["a"] * len(rows), "v": list(rows)})
        with new(path, table.schema) as writer:
            writer.write_table(table, 200)

    return save


def save_h5ad(convert):
    def save(path, rows):
        pytest.importorskip("anndata").AnnData(convert(rows)).write_h5ad(path)

    return save


def save_netcdf(path, rows):
    with pytest.importorskip("netCDF4").Dataset(path, "w") as file:
        for name, size in zip("nd", rows.shape, strict=True):
            file.createDimension(name, size)
        file.createGroup("run").createVariable("rows", "f4", ("n", "d"), zlib=True)[:] = rows


def save_fvecs(path, rows):
    np.column_stack([np.full(len(rows), rows.shape[1], "<i4"), rows.view("<i4")]).tofile(path)


SAVERS = {
    "a.feather": save_arrow(arrow.ipc.new_file),
    "a.arrow": save_arrow(arrow.ipc.new_stream),
    "a.h5ad": save_h5ad(np.asarray),
    "csr.h5ad": save_h5ad(lambda rows: pytest.importorskip("scipy.sparse").csr_matrix(rows)),
    "csc.h5ad": save_h5ad(lambda rows: pytest.importorskip("scipy.sparse").csc_matrix(rows)),
    "a.nc": save_netcdf,
    "a.csv": lambda path, rows: np.savetxt(path, rows, delimiter=","),
    "a.fvecs": save_fvecs,
    "a.fbin": lambda path, rows: Path(path).write_bytes(
        np.array(rows.shape, "<u4").tobytes() + rows.tobytes()
    ),
    "a.npy": np.save,
    "swapped.npy": lambda path, rows: np.save(path, np.asfortranarray(rows.astype(">f8"))),
    "a.npz": lambda path, rows: np.savez_compressed(path, rows=rows, ids=np.arange(3)),
    "fortran.npz": lambda path, rows: np.savez(path, np.asfortranarray(rows)),
    "a.H5": save_hdf5,
    "a.zarr": lambda path, rows: zarr.create_array(path, data=rows, chunks=(70, 6)),
    "group": lambda path, rows: zarr.open_group(path, zarr_format=2).create_array(
        "deep/rows", data=rows
    ),
    "a.safetensors": lambda path, rows: tensors.save_file({"rows": rows}, path),
    "lists.parquet": lambda path, rows: parquet.write_table(
        arrow.table({"id": np.arange(len(rows)), "embedding": list(rows)}), path, row_group_size=200
    ),
    "columns.parquet": lambda path, rows: parquet.write_table(
        arrow.table({"name": ["a"] * len(rows), **columns(rows)}), path
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_labels_and_fit(run, name):
    SAVERS[name](name, ROWS)
    facts = run(f"label model.npz {name} -o out.npz")
    assert (facts["rows"], facts["ood"]) == (900, (EXPECTED[0] == -1).sum())
    assert_same(map(np.load("out.npz").get, ("label", "q_margin", "gap")), EXPECTED)
    for sample in (None, 300):
        expected = Labeller.fit(ROWS, 5, sample=sample, random_state=4).identity
        line = f"fit {name} -o fitted --clusters 5 --seed 4" + " --sample 300" * bool(sample)
        assert run(line)["identity"] == expected


@pytest.mark.parametrize("name", SAVERS)
def test_bad_rows_and_damaged_files_are_named(run, fails, name):
    holed = ROWS.copy()
    holed[700, 2] = np.nan
    SAVERS[name](name, holed)
    Path("out.npy").write_text("an earlier output")
    assert f"{name}: row 700 holds NaN" in fails(f"label model.npz rows.npy {name} -o out.npy")
    assert f"{name}: row 700 holds NaN" in fails(f"fit rows.npy {name} -o out.npy --clusters 3")
    run(f"label model.npz {name} -o out.npy --on-invalid ood")
    assert_same([np.load("out.npy")], [np.where(np.arange(900) == 700, -1, EXPECTED[0])])
    victim = max(
        (p for p in [Path(name), *Path(name).glob("**/*")] if p.is_file()), key=os.path.getsize
    )
    os.truncate(victim, victim.stat().st_size // 2 - 50)
    assert f"{name} cannot be read" in fails(f"label model.npz {name} -o out.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.H5"])
@pytest.mark.parametrize("sample", [None, 200])
def test_fit_on_the_first_frames_or_rows(run, fails, name, sample):
    expected = Labeller.fit(ROWS[:420], 5, sample=sample, random_state=0).identity
    for shape, first in [((900, 6), 420), ((75, 12, 6), 35)]:
        if name == "a.H5":
            with h5py.File(name, "w") as file:
                file["rows"] = ROWS.reshape(shape)
        else:
            SAVERS[name](name, ROWS.reshape(shape))
        line = "-o fitted --clusters 5" + " --sample 200" * bool(sample)
        assert run(f"fit {name} {line} --first {first}")["identity"] == expected
        assert run(f"fit {name} {name} {line} --first {first}")["identity"] == expected
        assert f"from 1 to {shape[0]}" in fails(f"fit {name} {line} --first 901")
    assert "some files have none" in fails(f"fit {name} rows.npy {line} --first 3")


def test_bfloat16(run):
    rows = ROWS.astype(pytest.importorskip("ml_dtypes").bfloat16)
    tensors.save_file({"rows": rows.reshape(9, 100, 6)}, "a.safetensors")
    run("label model.npz a.safetensors -o out.npy")
    assert_same([np.load("out.npy")], [oracle.label(rows, CENTERS, 1.0)[0].reshape(9, 100)])


def test_a_folder_is_read_in_natural_order(run):
    Path("shards/more").mkdir(parents=True)
    frames = ROWS.reshape(30, 30, 6)
    for name, part in {
        "more/9": frames[:4],
        "s2": frames[4:11],
        "s3": frames[:0],
        "s10": frames[11:],
    }.items():
        np.save(f"shards/{name}.npy", part)
    Path("shards/._s2.npy").write_text("macOS metadata")
    Labeller(CENTERS).save("shards/model.npz")
    run("label model.npz shards -o out.npy")
    assert_same([np.load("out.npy")], [EXPECTED[0].reshape(30, 30)])
    fitted = run("fit shards -o fitted --clusters 4 --pca 3 --metric cosine --coverage 0.9")
    expected = Labeller.fit(
        ROWS, 4, pca=PCAPolicy.fixed(3), metric="cosine", coverage=0.9, random_state=0
    )
    assert fitted["lambda_open"] == pytest.approx(expected.lambda_open)
    assert run("info fitted") == fitted


def test_parquet_output_carries_source_row_and_id(run):
    for name, part in [("a", slice(0, 500)), ("b", slice(500, 900))]:
        ids = [f"doc{i}" for i in range(900)][part]
        parquet.write_table(arrow.table({"doc": ids, "v": list(ROWS[part])}), f"{name}.parquet")
    run("label model.npz a.parquet b.parquet -o out.parquet --id-column doc --diagnostics")
    table = parquet.read_table("out.parquet")
    assert_same([table[name] for name in ("label", "q_margin", "gap")], EXPECTED)
    assert [table[name][777].as_py() for name in ("source", "row", "doc")] == [
        "b.parquet",
        277,
        "doc777",
    ]


def test_columns_are_matched_by_name(run, fails):
    frame = pytest.importorskip("pandas").DataFrame(columns(ROWS), index=np.arange(900) ** 2)
    frame.to_parquet("a.parquet")
    frame[frame.columns[::-1]].assign(step=1).to_parquet("b.parquet")
    frame.rename(columns={"x0": "y"}).to_parquet("c.parquet")
    run("fit a.parquet -o fitted --clusters 5")
    run("label fitted b.parquet -o out.npy")
    assert_same([np.load("out.npy")], [Labeller.load("fitted").label(ROWS)])
    assert "lacks the columns x0" in fails("label fitted c.parquet -o out.npy")
    assert "may be ids" in fails("label model.npz b.parquet -o out.npy")
    run("label model.npz b.parquet -o out.npy --key x0,x1,x2,x3,x4,x5")
    assert_same([np.load("out.npy")], EXPECTED[:1])


def test_refusals(run, fails, monkeypatch):
    np.savez("two.npz", early=ROWS[:5], late=ROWS)
    np.save("narrow.npy", ROWS[:, :4])
    np.save("objects.npy", np.array([[None]]))
    parquet.write_table(arrow.table({"v": [*ROWS[:300].tolist(), [1.0]]}), "ragged.parquet")
    Path("rows.txt").write_text("1,2")
    Path("link.npy").symlink_to("rows.npy")
    Labeller(CENTERS[:, :4], embed_op=np.eye(6, 4)).save("projecting.npz")
    for line, cause in {
        "model.npz two.npz -o out.npy": "--key from: early (5, 6), late (900, 6)",
        "model.npz two.npz -o out.npy --key x": "no array 'x'",
        "model.npz rows.txt -o out.npy": ".npy, .npz, .h5",
        "model.npz missing.npy -o out.npy": "missing.npy does not exist",
        "model.npz objects.npy -o out.npy": "objects.npy cannot be read",
        "model.npz ragged.parquet -o out.npy": "ragged.parquet: row 300 has 1 values",
        "model.npz rows.npy narrow.npy -o out.npy": "narrow.npy has 4 columns",
        "projecting.npz narrow.npy -o out.npy": "add --embedded",
        "model.npz rows.npy -o link.npy": "would overwrite the input rows.npy",
        "model.npz rows.npy -o model.npz": "would overwrite the input model.npz",
        "model.npz rows.npy -o out.txt": "must end in",
        "model.npz rows.npy -o out.npy --diagnostics": "labels alone",
        "model.npz rows.npy -o no/out.npy": "folder does not exist",
        "rows.npy model.npz -o out.npy": "MODEL comes first",
        "two.npz rows.npy -o out.npy": "cannot be loaded as a centroidal model",
    }.items():
        assert cause in fails(f"label {line}")
    assert run("label model.npz two.npz -o out.npy --key early")["rows"] == 5
    assert run("label projecting.npz narrow.npy -o out.npy --embedded")["rows"] == 900
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "pip install 'centroidal[files]'" in fails("label model.npz ragged.parquet -o out.npy")


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize("output", ["out.npy", "out.npz", "out.parquet", "out.csv"])
def test_a_full_disk_leaves_the_earlier_output(run, fails, output):
    import resource

    run(f"label model.npz rows.npy -o {output}")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        message = fails(f"label model.npz rows.npy -o {output}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in message
    assert output in message


@pytest.mark.skipif(sys.platform == "win32", reason="needs a terminal and signals")
@pytest.mark.parametrize("interrupt", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupt_leaves_the_earlier_output(interrupt):
    np.lib.format.open_memmap("long.npy", "w+", np.float32, (2 * 10**9, 6))  # a sparse file
    Path("out.npy").write_text("earlier")
    before, (screen, terminal) = set(os.listdir()), os.openpty()
    pytest.importorskip("termios").tcsetwinsize(terminal, (24, 80))
    command = [
        sys.executable,
        "-m",
        "centroidal",
        "label",
        "model.npz",
        "long.npy",
        "-o",
        "out.npy",
    ]
    # A background job ignores SIGINT and its children inherit that; a handler is not inherited.
    signal.signal(getattr(signal, interrupt), signal.default_int_handler)
    with subprocess.Popen(command, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"M/2.00G" not in shown:  # the progress bar
            shown += os.read(screen, 1000)
        process.send_signal(getattr(signal, interrupt))
    os.close(screen)
    assert process.returncode == 130
    assert (set(os.listdir()), Path("out.npy").read_text()) == (before, "earlier")


@pytest.mark.parametrize(("output", "magic"), [("report.png", b"\x89PNG"), ("report.pdf", b"%PDF")])
def test_report(run, output, magic):
    frames, name = soap(), r"$\frac{ hot$.npy"  # not to be read as mathematics
    np.save(name, frames)
    run("fit -o fitted --clusters 16 --pca 8 --first 12", name)
    facts = run(f"report -o {output} fitted", name)
    labels, margins, _ = Labeller.load("fitted").label(frames, diagnostics=True)
    assert facts["ood"] == (labels == -1).sum()
    assert facts["ood_share_per_frame"] == pytest.approx((labels == -1).mean(axis=1))
    assert facts["most_novel"][0].items() >= {"source": name, "row": margins.argmax()}.items()
    assert Path(output).read_bytes().startswith(magic)


def test_convert_judge(run, fails, judge_file):
    line = "convert-judge judge.pkl -o converted --element Cu --sha256"
    assert "has sha256" in fails(f"{line} 00")
    facts = run(f"{line} {file_sha256(judge_file)} --n-groups 4")
    assert (facts["offset"], facts["input_columns"], facts["notes"]["element"]) == (10, 6, "Cu")
    assert Labeller.load("converted").local_of_old.tolist() == [2, 0, 3, 1]


def test_plain_summaries(capsys):
    Labeller(CENTERS, notes={"by": "\x1b[2J"}).save("open.npz")
    assert main(["info"]) == main(["info", "open.npz"]) == 0
    shown = capsys.readouterr().out
    assert all(word in shown for word in ("backend", "inf", r"\x1b[2J"))


@pytest.mark.parametrize("shape", [(900,), (30, 30)])
def test_summarize(monkeypatch, shape):
    monkeypatch.setattr("centroidal._reports.summarizer.BLOCK", 101)
    monkeypatch.setattr("centroidal._reports.summarizer.IN_MEMORY", 500)
    labels, margins, gaps = (part.copy() for part in EXPECTED)
    labels[5], margins[5], gaps[5] = -1, np.nan, np.nan
    summary = summarize(*(part.reshape(shape) for part in (labels, margins, gaps)), top=3)
    assert summary.counts == dict(enumerate(np.bincount(labels[labels >= 0])))
    assert (summary.n_invalid, summary.ood_share) == (1, (labels == -1).mean())
    for found, values in [(summary.margin_quantiles, margins), (summary.gap_quantiles, gaps)]:
        np.testing.assert_allclose(list(found.values()), np.nanquantile(values, list(found)))
    of_members = np.where(labels < 0, np.nan, gaps)
    for found, keys in [(summary.most_novel, -margins), (summary.most_ambiguous, of_members)]:
        assert [keys.reshape(shape)[position] for position in found] == sorted(keys[keys == keys])[
            :3
        ]
    if len(shape) == 2:
        assert_same([summary.ood_share_per_frame], [(labels.reshape(shape) == -1).mean(axis=1)])
    assert len(summary.plot().axes) == 4


@pytest.mark.parametrize("count", [0, 1, 5])
def test_summarize_one_centre_and_no_threshold(count):
    summary = summarize(*Labeller(CENTERS[:1]).label(ROWS[:count], diagnostics=True))
    assert set(summary.gap_quantiles.values()) <= {np.inf}
    assert summary.plot().get_suptitle().startswith(f"{count} rows")


def test_an_output_never_replaces_data_or_a_model(run, fails):
    for name in ("a.npy", "a.npz", "lists.parquet"):
        SAVERS[name](name, ROWS)
        assert f"{name} holds data" in fails(f"label model.npz -o {name} rows.npy")
        assert f"{name} holds data" in fails(f"fit -o {name} rows.npy --clusters 2")
    run("fit rows.npy -o other.npz --clusters 2")
    assert "holds a model" in fails("label model.npz rows.npy -o other.npz")


def test_shards_as_pandas_and_arrow_write_them(run):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"doc": [f"d{i}" for i in range(900)], "emb": list(ROWS)})
    Path("shards").mkdir()
    for number, part in enumerate([slice(0, 0), slice(0, 50), slice(50, 600)]):
        frame[part].astype({"doc": "category"}).to_parquet(f"shards/{number}.parquet")
    tensor = arrow.FixedShapeTensorArray.from_numpy_ndarray(ROWS[600:])
    parquet.write_table(
        arrow.table({"doc": list(frame.doc[600:]), "emb": tensor}), "shards/3.parquet"
    )
    for _ in range(2):  # the second run finds the first one's output in the folder
        run("label model.npz shards -o shards/out.parquet --id-column doc")
        found = pandas.read_parquet("shards/out.parquet")
        assert_same([found.label, list(found.doc)], [EXPECTED[0], list(frame.doc)])
    pandas.DataFrame(columns(ROWS)).assign(id=range(900)).to_parquet("wide.parquet")
    assert run("fit wide.parquet -o fitted --clusters 3 --id-column id")["input_columns"] == 6


def test_summarize_refuses_expectile_losses():
    results = assign_expectile(ROWS, CENTERS, 0 * CENTERS, diagnostics=True)
    with pytest.raises(ValueError, match="assign_expectile"):
        summarize(*results)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--pca 3 --whiten", {"pca": 3, "whiten": True}),
        ("--pca 3 --no-scales --no-residual", {"pca": 3, "scales": False, "residual": False}),
        ("--index-radius 0.5", {"index_radius": 0.5}),
    ],
)
def test_richer_models(run, flags, options):
    model = Labeller.fit(ROWS, 5, random_state=0, **options)
    assert run(f"fit rows.npy -o fitted --clusters 5 {flags}")["identity"] == model.identity
    np.save("far.npy", 3 * ROWS)
    assert run("report fitted far.npy -o out.png")["ood"] == (model.label(3 * ROWS) < 0).sum() > 0
    assert run("label fitted far.npy -o out.npy --no-threshold")["ood"] == 0
    updated = Labeller.fit(ROWS, 5, init=model, random_state=0)
    assert run("fit rows.npy -o fitted --init fitted")["identity"] == updated.identity


def test_fit_options_and_a_fit_that_does_not_converge(run, capsys):
    for flags, options in {
        "--effort thorough": {"effort": "thorough"},
        "--init random --n-init 3": {"init": "random", "n_init": 3},
    }.items():
        expected = Labeller.fit(ROWS, 9, random_state=0, **options)
        assert run(f"fit rows.npy -o fitted --clusters 9 {flags}")["identity"] == expected.identity
    assert main(["fit", "rows.npy", "-o", "fitted", "--clusters", "9", "--max-iter", "1"]) == 0
    out, err = capsys.readouterr()
    assert "did not converge" in err
    assert f"{Labeller.load('fitted').notes['error']:.6g}" in out
