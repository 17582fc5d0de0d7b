"""Cases for noticing new rows: rows to fit, fresh ones from the same source, and novel ones."""

import ast
import re
import sysconfig
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .datasets import cached, rows


class Case(NamedTuple):
    name: str
    clusters: int
    train: np.ndarray
    fresh: np.ndarray
    novel: np.ndarray
    options: dict


@cached
def gold_atoms(kind, seed):
    """SOAP vectors of the Au atoms in a Cu-Au slab: at 400 K, hot, or beside a vacancy."""
    from ase import units
    from ase.build import fcc111
    from ase.calculators.emt import EMT
    from ase.md.langevin import Langevin
    from dscribe.descriptors import SOAP

    slab = fcc111("Cu", (4, 4, 5), a=3.7, vacuum=10.0, periodic=True)
    slab.symbols[np.random.default_rng(0).random(len(slab)) < 0.3] = "Au"
    watched = slab.symbols == "Au"
    if kind == "vacancy":
        gone = next(
            i for i in range(32 + 5 * seed, 48) if slab.symbols[i] == "Cu"
        )  # in the middle layer
        watched = np.delete(
            watched & (slab.get_distances(gone, range(len(slab)), mic=True) < 3), gone
        )
        del slab[gone]
    slab.calc, rng = EMT(), np.random.default_rng(seed)
    dynamics = Langevin(
        slab,
        5 * units.fs,
        temperature_K=1400 if kind == "hot" else 400,
        friction=0.02,
        rng=rng,
        fixcm=False,
    )
    soap = SOAP(species=["Cu", "Au"], periodic=True, r_cut=4.5, n_max=4, l_max=3, sigma=0.4)
    dynamics.run(150)
    frames = []
    for _ in range(300 if kind == "cool" else 40):
        dynamics.run(5)
        frames.append(soap.create(slab, np.flatnonzero(watched).tolist()))
    return np.concatenate(frames).astype(np.float32)


def _docstring_sentences():
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                yield from re.split(r"(?<=\.)\s", " ".join((ast.get_docstring(node) or "").split()))


def _sayings():
    """From Debian's fortunes-min."""
    for name in ("fortunes", "literature"):
        text = Path("/usr/share/games/fortunes", name).read_text("latin-1")
        yield from (" ".join(saying.split()) for saying in text.split("\n%\n"))


@cached
def sentences(kind):
    """Unit-length all-MiniLM-L6-v2 embeddings of Python's docstrings, or of sayings."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    network = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"))
    texts, vectors = {"docstrings": _docstring_sentences, "sayings": _sayings}[kind](), []
    for text in sorted({text for text in texts if 30 < len(text) < 200}):
        encoded = tokenizer.encode(text)
        ids = np.array([encoded.ids[: sum(encoded.attention_mask)]], np.int64)  # without padding
        feed = {"input_ids": ids, "attention_mask": 1 + 0 * ids, "token_type_ids": 0 * ids}
        vectors.append(network.run(None, feed)[0][0].mean(axis=0))
    return np.random.default_rng(0).permutation(
        vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    )


def curves(count, bump, seed):
    """Three shapes with smooth noise of unequal sizes; novel ones have a narrow bump."""
    rng, times = np.random.default_rng(seed), np.linspace(0, 1, 60)
    shape = rng.integers(3, size=count)
    modes = np.sin(np.pi * np.outer(np.arange(1, 6), times)) / np.arange(1, 6)[:, None]
    noise = rng.standard_normal((count, 5)) @ modes + 0.1 * rng.standard_normal((count, 60))
    bumps = bump * np.exp(-(((times - rng.random((count, 1))) / 0.03) ** 2))
    return (
        np.sin(np.outer([3, 6, 9], times))[shape]
        + np.array([0.05, 0.1, 0.3])[shape, None] * noise
        + bumps
    )


def cases():
    from sklearn.datasets import load_digits

    cool = gold_atoms("cool", 0), gold_atoms("cool", 1)
    yield Case(
        "SOAP, beside a vacancy",
        32,
        *cool,
        np.vstack([gold_atoms("vacancy", s) for s in range(3)]),
        {},
    )
    yield Case("SOAP, hot", 32, *cool, gold_atoms("hot", 0), {})
    text = (
        *np.split(sentences("docstrings"), [len(sentences("docstrings")) * 3 // 4]),
        sentences("sayings"),
    )
    yield Case("off-topic text", 64, *text, {"metric": "cosine"})
    yield Case("off-topic text, PCA", 64, *text, {"pca": "auto"})
    yield Case("off-topic text, PCA and cosine", 64, *text, {"pca": "auto", "metric": "cosine"})
    images, digits = load_digits(return_X_y=True)
    known = np.random.default_rng(0).permutation(images[digits < 7])
    yield Case("unseen digits", 14, known[:900], known[900:], images[digits >= 7], {})
    patches = rows("patches", 128, 60_000)
    speckled = patches[55_000:] + 0.05 * np.random.default_rng(0).standard_normal((5000, 128))
    yield Case(
        "speckled patches, PCA", 64, patches[:45_000], patches[45_000:55_000], speckled, {"pca": 16}
    )
    yield Case(
        "curves with a bump, PCA",
        3,
        curves(6000, 0, 0),
        curves(3000, 0, 1),
        curves(1000, 0.4, 2),
        {"pca": 6},
    )
