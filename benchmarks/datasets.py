"""Benchmark rows, rebuilt from public packages and cached on disk."""

import functools
import os
from pathlib import Path

import numpy as np

CACHE = Path(os.environ.get("CENTROIDAL_BENCH_DATA", Path.home() / ".cache" / "centroidal-bench"))
JITTER = 0.01  # of each column's standard deviation


def cached(build):
    @functools.wraps(build)
    def load(*args):
        path = CACHE / ("-".join([build.__name__, *map(str, args)]) + ".npy")
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".part.npy")
            np.save(unfinished, build(*args))
            unfinished.replace(path)
        return np.load(path)

    return load


@cached
def soap_descriptors():
    """SOAP vectors of a Cu-Au(111) slab heated from 300 K to 1500 K: 560 frames of 180 atoms."""
    from ase import units
    from ase.build import fcc111
    from ase.calculators.emt import EMT
    from ase.md.langevin import Langevin
    from dscribe.descriptors import SOAP

    rng = np.random.default_rng(0)
    slab = fcc111("Cu", (6, 6, 5), a=3.7, vacuum=10.0, periodic=True)
    slab.symbols[rng.random(len(slab)) < 0.3] = "Au"
    slab.calc = EMT()
    dynamics = Langevin(slab, 5 * units.fs, temperature_K=300, friction=0.02, rng=rng, fixcm=False)
    ranges = [
        SOAP(species=["Cu", "Au"], periodic=True, r_cut=cut, n_max=n, l_max=4, sigma=cut / 8)
        for cut, n in [(3.5, 8), (6.0, 4)]
    ]
    frames = []
    for temperature in np.linspace(300, 1500, 560):
        dynamics.set_temperature(temperature_K=temperature)
        dynamics.run(4)
        parts = [soap.create(slab) for soap in ranges]
        frames.append(np.hstack([p / np.linalg.norm(p, axis=1, keepdims=True) for p in parts]))
    return np.concatenate(frames).astype(np.float32)


@cached
def soap(width):
    descriptors = soap_descriptors().astype(np.float64)
    axes = np.linalg.eigh(np.cov(descriptors.T))[1][:, ::-1]
    return descriptors @ axes[:, :width]


def _photographs():
    from sklearn.datasets import load_sample_images

    return np.stack(load_sample_images().images) / 255


def pixels(width):
    return _photographs().reshape(-1, width)


def patches(width):
    grey = _photographs().mean(axis=-1)
    windows = np.lib.stride_tricks.sliding_window_view(grey, (8, width // 8), axis=(1, 2))
    return windows[:, ::2, ::2].reshape(-1, width)


@cached
def patch_axes(width):
    """Every 8 by 16 patch of the photographs, on its leading principal axes: none is a repeat."""
    grey = _photographs().mean(axis=-1)
    windows = np.lib.stride_tricks.sliding_window_view(grey, (8, 16), axis=(1, 2)).reshape(-1, 128)
    axes = np.linalg.eigh(np.cov(windows[::7].T))[1][:, ::-1]
    return np.unique(windows @ axes[:, :width], axis=0)


def _token_table(model):
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as weights:
        names = weights.keys()
        return weights.get_tensor(next(n for n in names if n.endswith("word_embeddings.weight")))


@cached
def text(width):
    models = {
        384: "sentence-transformers/all-MiniLM-L6-v2",
        768: "distilbert/distilbert-base-uncased",
    }
    return _token_table(models[width])


@cached
def tokens(width):
    """Multilingual tables, of 250,037 and 119,547 distinct rows."""
    models = {
        384: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        768: "google-bert/bert-base-multilingual-cased",
    }
    return _token_table(models[width])


def noise(width):
    return np.random.default_rng(1).standard_normal((100_000, width))


SOURCES = {
    source.__name__: source for source in (pixels, soap, patches, patch_axes, text, tokens, noise)
}


def rows(source, width, count, dtype=np.float64, seed=0):
    """`count` shuffled rows; when the source has fewer, it is tiled with jitter."""
    base, rng = SOURCES[source](width), np.random.default_rng(seed)
    drawn = base[rng.permutation(max(count, len(base)))[:count] % len(base)].astype(dtype)
    if count > len(base):
        drawn += JITTER * base.std(axis=0) * rng.standard_normal(drawn.shape, dtype=np.float32)
    return drawn


@cached
def centers(source, width, count):
    """Centres fitted by a peer, so that they owe nothing to the code being timed."""
    import faiss

    fit = faiss.Kmeans(width, count, niter=10, seed=0, min_points_per_centroid=1)
    fit.train(rows(source, width, max(100_000, 4 * count), np.float32, seed=1))
    return fit.centroids
