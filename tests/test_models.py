"""Saving, loading, calibrating and fitting a Labeller."""

import io
import os
import tracemalloc
import zipfile

import numpy as np
import oracle
import pytest
from support import ROOT, assert_same, blobs, soap

from centroidal import Labeller, PCAPolicy, array_sha256, file_sha256

FIXTURE = ROOT / "tests" / "data" / "model_v1.npz"
FIELDS = {
    "centers": [[1.0, 0.0], [0.0, 1.0], [-0.6, 0.8]],
    "lambda_open": 0.25,
    "local_of_old": [2, 0, 1],
    "offset": 40,
    "embed_op": [[1.0, 0.0], [0.0, 2.0], [0.5, 0.5]],
    "normalize": True,
    "notes": {"element": "Cu"},
}


def test_version_1_opens_whole():
    model = Labeller.load(FIXTURE)
    for name, value in FIELDS.items():
        assert np.array_equal(getattr(model, name), value), name
    assert model.label([[3, 0, 0], [0, 1, 0], [-3, 2, 0], [-1, -1, -1]]).tolist() == [
        42,
        40,
        41,
        -1,
    ]
    assert model.identity == "d1df227ce1bd535965f25f5b1fc075ffcd63bb60d192f79f115597a011d2dfa9"


def test_the_same_model_gives_the_same_bytes(tmp_path):
    Labeller(**FIELDS).save(tmp_path / "bare name")
    assert (tmp_path / "bare name").read_bytes() == FIXTURE.read_bytes()
    assert np.load(FIXTURE, allow_pickle=False)["offset"] == 40
    for dtype in ("f4", ">f8"):
        Labeller(np.asfortranarray(np.eye(3, 2, dtype=dtype))).save(tmp_path / dtype[-2:])
    assert file_sha256(tmp_path / "f4") == file_sha256(tmp_path / "f8")
    assert Labeller.load(tmp_path / "f4").embed_op is None


def test_identity_follows_all_that_decides_a_label():
    changes = [
        {},
        {"centers": np.eye(3, 2)},
        {"lambda_open": 0.3},
        {"local_of_old": None},
        {"offset": 0},
    ]
    changes += [{"embed_op": None}, {"embed_op": np.eye(3, 2)}, {"normalize": False}]
    assert len({Labeller(**FIELDS | change).identity for change in changes}) == len(changes)
    assert Labeller(**FIELDS | {"notes": None}).identity == Labeller(**FIELDS).identity


def test_expected_hashes():
    hashes = {
        "expected_sha256": file_sha256(FIXTURE).upper(),
        "expected_embed_op_sha256": array_sha256(FIELDS["embed_op"]),
    }
    assert Labeller.load(FIXTURE, **hashes).offset == 40
    for name in hashes:
        with pytest.raises(ValueError, match="but 00 is expected"):
            Labeller.load(FIXTURE, **{name: "00"})


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        Labeller(**FIELDS).save(tmp_path / "model")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model", "old")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"centroidal_format": 3}, "version 3.*upgrade"),
        ({"scales": np.ones(3)}, "not those of version 1"),
        ({"centers": np.array([[None]])}, "centers is"),
        ({"lambda_open": -1.0}, "lambda_open"),
        ({"extra": 1}, "entries"),
    ],
)
def test_altered_files(tmp_path, change, cause):
    np.savez(tmp_path / "model.npz", **{**np.load(FIXTURE), **change})
    with pytest.raises(ValueError, match=f"model.npz.*{cause}"):
        Labeller.load(tmp_path / "model.npz")


def test_foreign_files(tmp_path):
    np.savez(tmp_path / "other.npz", x=1)
    np.savez_compressed(tmp_path / "packed.npz", **np.load(FIXTURE))
    (tmp_path / "text").write_text("hello")
    for name, cause in {
        "other.npz": "no centroidal_format",
        "packed.npz": "compressed",
        "text": "not an .npz",
    }.items():
        with pytest.raises(ValueError, match=cause):
            Labeller.load(tmp_path / name)


@pytest.mark.parametrize(
    ("shape", "cause"), [((2**40, 2), "past the limits"), ((2**24, 2**16), "its size")]
)
def test_huge_declared_arrays(tmp_path, shape, cause):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile(FIXTURE) as source, zipfile.ZipFile(tmp_path / "huge", "w") as target:
        for name in source.namelist():
            target.writestr(name, header.getvalue() if name == "centers.npy" else source.read(name))
    with pytest.raises(ValueError, match=cause):
        Labeller.load(tmp_path / "huge")


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, size = rng.integers(len(data)), rng.choice([1, 1, 4, 8])
        data[at : at + size] = [rng.bytes(size), b"\xff" * size, b"", b"9" * size][rng.integers(4)]
    return bytes(data[: rng.integers(len(data))] if rng.random() < 0.1 else data)


@pytest.mark.filterwarnings("ignore")
def test_fuzzed_files_load_whole_or_fail_clearly(tmp_path):
    """Half are damaged as a disk would; half inside a member, under a correct checksum."""
    rng = np.random.default_rng(0)
    path = tmp_path / "model"
    identity = Labeller(**FIELDS).identity
    with zipfile.ZipFile(FIXTURE) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    messages = []
    tracemalloc.start()
    for turn in range(int(os.environ.get("FUZZ_FILES", "1500"))):
        path.write_bytes(damaged(rng, FIXTURE.read_bytes()))
        if turn % 2:
            victim = rng.choice(list(members))
            with zipfile.ZipFile(path, "w") as archive:
                for name, data in members.items():
                    archive.writestr(name, damaged(rng, data) if name == victim else data)
        try:
            loaded = Labeller.load(path)
        except ValueError as error:
            messages.append(str(error).startswith(str(path)))
        else:
            assert turn % 2 or loaded.identity == identity
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(messages) > turn / 2
    assert all(messages)
    assert peak < 32e6


def test_calibration_is_the_conformal_quantile(backend):
    rows, centers = blobs(199, 4, 6)
    s1 = np.sort(oracle.nearest(rows, centers)[1][:, 0])
    labeller = Labeller(centers, offset=3)
    for coverage, rank in [(0.99, 198), (0.9, 180), (0.55, 110), (0.995, 199)]:
        calibrated = labeller.calibrate(rows, coverage)
        assert (calibrated.lambda_open, calibrated.offset) == (s1[rank - 1], 3)
    assert labeller.lambda_open == np.inf
    assert labeller.calibrate(np.repeat(centers, 20, axis=0)).label(centers).min() == 3
    with pytest.raises(ValueError, match="at least 99 calibration rows, but there are 98"):
        labeller.calibrate(rows[:98])
    with pytest.raises(ValueError, match="between 0 and 1"):
        labeller.calibrate(rows, 1.01)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pca": PCAPolicy.fixed(6)},
        {"metric": "cosine", "pca": PCAPolicy.native_auto(), "sample": 2000},
    ],
)
def test_fit_keeps_fresh_rows_at_the_coverage(tmp_path, options):
    rows = blobs(60_000, 20, 8)[0]
    model = Labeller.fit(
        rows[:40_000].reshape(200, 200, 20), 8, coverage=0.9, random_state=0, **options
    )
    assert (model.label(rows[40_000:]) >= 0).mean() == pytest.approx(0.9, abs=0.02)
    model.save(tmp_path / "model")
    notes = Labeller.load(tmp_path / "model").notes
    assert (notes["sample"], notes["calibration_rows"]) == (options.get("sample"), 4000)
    assert (
        model.identity
        == Labeller.fit(rows[:40_000], 8, coverage=0.9, random_state=0, **options).identity
    )


def test_fit_calibrates_on_rows_that_it_did_not_fit():
    # With a centre for every fitted row, those rows would give a threshold of zero.
    rows = np.random.default_rng(0).standard_normal((149, 5))
    model = Labeller.fit(rows, 50, random_state=0)
    assert (oracle.nearest(rows, model.centers)[1] == 0).sum() == 50
    assert_same([model.lambda_open], [oracle.nearest(rows, model.centers)[1].max()])
    with pytest.raises(ValueError, match="at least 150 rows"):
        Labeller.fit(rows, 51)


def test_hot_frames_fall_outside_a_cold_model():
    frames = soap()
    outside = Labeller.fit(frames[:12], 16, random_state=0).label(frames) == -1
    assert outside[:12].mean() < 0.02 < 0.1 < outside[-10:].mean()


@pytest.mark.parametrize("sample", [None, 100, 800])
def test_fit_names_a_bad_row_by_its_place_in_the_input(sample):
    rows, named = blobs(1000, 4, 3)[0].reshape(10, 100, 4), set()
    rows[7, 21] = 0
    for seed in range(25):
        try:
            Labeller.fit(rows, 3, metric="cosine", sample=sample, random_state=seed)
        except ValueError as error:
            named.add(str(error).partition(" has zero length")[0])
    assert named == {"rows: row (7, 21)"}


def test_a_frame_with_its_columns_in_another_order_is_refused():
    frame = pytest.importorskip("pandas").DataFrame(blobs(500, 3, 4)[0], columns=list("xyz"))
    model = Labeller.fit(frame, 4, pca=2, random_state=0)
    assert_same([model.label(frame)], [model.label(frame.to_numpy())])
    with pytest.raises(ValueError, match="column 'z' where the model was fitted on 'x'"):
        model.label(frame[list("zyx")])
