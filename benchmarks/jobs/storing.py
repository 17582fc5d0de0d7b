"""Hashes, model files and rows in files."""

import hashlib
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import centroidal

from .. import peers
from ..cases import check
from .registry import job

FOLDER = tempfile.TemporaryDirectory()


def plain_sha256(rows):
    digest = hashlib.sha256(f"{rows.dtype.str}{list(rows.shape)}".encode())
    digest.update(rows)
    return digest.hexdigest()


@job("array_sha256 (hashlib)", lambda found, X, _: np.testing.assert_equal(found, plain_sha256(X)))
def sha256(rows, centers):
    return partial(centroidal.array_sha256, rows), partial(plain_sha256, rows)


def saved(rows):
    np.save(path := Path(FOLDER.name, "rows.npy"), rows)
    return path


def plain_file_sha256(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@job(
    "file_sha256 (hashlib)",
    lambda found, X, _: np.testing.assert_equal(found, plain_file_sha256(saved(X))),
)
def file_sha256(rows, centers):
    return [partial(call, saved(rows)) for call in (centroidal.file_sha256, plain_file_sha256)]


@job("open_rows, label (np.load, faiss)", check)
def label_file(rows, centers):
    path, model, index = saved(rows), centroidal.Labeller(centers), peers.faiss_index(centers)
    return lambda: model.label(centroidal.open_rows(path)), lambda: index.search(
        np.load(path, "r"), 1
    )


@job(
    "save, load so many centres (np.savez)",
    lambda model, X, _: np.testing.assert_array_equal(model.centers, X),
)
def save_and_load(rows, centers):
    model, path = centroidal.Labeller(rows), Path(FOLDER.name, "model.npz")

    def ours():
        model.save(path)
        return centroidal.Labeller.load(path)

    def plain():
        np.savez(other := path.with_stem("plain"), centers=rows)
        with np.load(other) as file:
            return file["centers"]

    return ours, plain
