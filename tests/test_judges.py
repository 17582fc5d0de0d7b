"""The published atom-hifi predates the layout that is read, so a stand-in class has it."""

import hashlib
import os
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from support import assert_same, blobs, stand_in_judge

from centroidal import Labeller, array_sha256, file_sha256, label_from_judge, load_judge

ROWS = blobs(200, 3, 4)[0]


def load(path, **changes):
    operator = stand_in_judge().cluster_per_el["Cu"].embedder._embed_op
    options = {
        "expected_sha256": file_sha256(path).upper(),
        "element": "Cu",
        "expected_embed_op": operator,
    }
    return load_judge(path, **options | changes)


def test_known_hashes(tmp_path, monkeypatch):
    assert (
        array_sha256(np.arange(6.0).reshape(2, 3))
        == "78d6b56f2cc822b8a6ad6a055969722b9ece343321d90cccbd388b7b2ea07a37"
    )
    assert (
        array_sha256(np.float64(1))
        == "a3350f46e992279ef8651e07603e6d206ac65e2b9355cad9dabdc43eca7de354"
    )
    awkward = ROWS.reshape(2, 100, 3).transpose(2, 1, 0)[:, ::-1].astype(">f4")
    expected = hashlib.sha256(b">f4[3, 100, 2]" + awkward.tobytes()).hexdigest()
    monkeypatch.setattr("centroidal._labelling.identities.BLOCK", 50)
    assert array_sha256(awkward) == expected
    with pytest.raises(TypeError, match="object"):
        array_sha256(np.array([None]))
    (tmp_path / "file").write_bytes(b"abc" * 100)
    assert file_sha256(tmp_path / "file", 7) == hashlib.sha256(b"abc" * 100).hexdigest()


def test_load_and_label(judge_file):
    judge = load(judge_file, expected_n_groups=4)
    fit = judge.cluster_per_el["Cu"]
    expected = oracle.label(ROWS, fit.centers, 0.4, [2, 0, 3, 1], 10)
    assert_same(label_from_judge(judge, ROWS, "Cu", chunk=32, diagnostics=True), expected)
    labeller = Labeller.from_judge(judge, "Cu")
    assert_same(labeller.label_embedded(ROWS, diagnostics=True), expected)
    assert_same([labeller.embed_op], [fit.embedder._embed_op])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"element": "Au"}, r"no fitted clustering for element 'Au' \(it has fits for \['Cu'\]"),
        ({"expected_n_groups": 5}, "'Cu' has 4 groups, but 5"),
        ({"expected_embed_op_sha256": "0" * 64}, "'Cu' has an embedding operator.*but 0000"),
        ({"expected_embed_op": np.eye(6, 3, dtype=np.float32)}, "'Cu' has an embedding operator"),
    ],
)
def test_load_refusals(judge_file, change, cause):
    with pytest.raises(ValueError, match=f"judge.pkl.*{cause}"):
        load(judge_file, **change)


def test_an_operator_must_be_expected_and_stored(judge_file):
    with pytest.raises(TypeError, match="expected_embed_op"):
        load(judge_file, expected_embed_op=None)
    judge = stand_in_judge()
    judge.cluster_per_el["Cu"].embedder = None
    judge_file.write_bytes(pickle.dumps(judge))
    with pytest.raises(ValueError, match="no stored embedding operator"):
        load(judge_file)


def test_a_wrong_hash_is_never_unpickled(judge_file, tmp_path, monkeypatch):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    judge_file.write_bytes(pickle.dumps(Marker()))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "atom_hifi", None)  # importing it would be an ImportError
        with pytest.raises(ValueError, match="has sha256"):
            load(judge_file, expected_sha256="0" * 64)
    assert not (tmp_path / "unpickled").exists()
    with pytest.raises(ValueError, match="no fitted clustering"):
        load(judge_file)
    assert (tmp_path / "unpickled").exists()


def test_the_bytes_loaded_are_those_hashed(judge_file, monkeypatch):
    real = sys.modules["atom_hifi"].Judge.load

    def swap_then_load(path):
        judge_file.write_bytes(pickle.dumps("another file"))
        return real(path)

    monkeypatch.setattr(sys.modules["atom_hifi"], "Judge", SimpleNamespace(load=swap_then_load))
    assert load(judge_file).group_id_offset == {"Cu": 10}


@pytest.mark.parametrize(
    ("on_fit", "name", "value", "cause"),
    [
        (False, "cluster_per_el", None, "no fitted clustering"),
        (True, "backend", "decaf", "backend 'decaf'"),
        (True, "classifier", len, "classifier"),
        (True, "abstain_radius", 0.0, "abstain_radius"),
        (True, "abstain_lambda", None, "no abstain_lambda"),
        (False, "_refined_ids_applied", False, "refined ids"),
        (False, "group_order_per_el", {}, "order"),
        (False, "group_id_offset", None, "offset"),
    ],
)
def test_other_rules_are_refused(on_fit, name, value, cause):
    judge = stand_in_judge()
    setattr(judge.cluster_per_el["Cu"] if on_fit else judge, name, value)
    for call in (
        lambda: label_from_judge(judge, ROWS, "Cu"),
        lambda: Labeller.from_judge(judge, "Cu"),
    ):
        with pytest.raises(ValueError, match=cause):
            call()


def test_a_real_judge_of_atom_hifi_0_6(tmp_path):
    atom_hifi, ase = pytest.importorskip("atom_hifi"), pytest.importorskip("ase")
    atom_hifi.Judge(["Cu"], lib0=[ase.Atoms("Cu")]).save(tmp_path / "judge.pkl")
    with pytest.raises(ValueError, match="no fitted clustering"):
        load(tmp_path / "judge.pkl")
