"""The libraries that centroidal is measured against, each prepared outside the timing."""

import warnings
from importlib.util import find_spec

import numpy as np


def kmeans_classes():
    from sklearn.cluster import KMeans

    classes = {"scikit-learn": KMeans}
    if find_spec("sklearnex"):
        from sklearnex.cluster import KMeans as Intelex

        classes["intelex"] = Intelex
    return classes


def fitted(kmeans_class, centers):
    """An estimator that predicts with exactly these centres."""
    model = kmeans_class(len(centers), init=centers, n_init=1, max_iter=1)
    with warnings.catch_warnings(action="ignore"):
        if len(centers) <= 4096:
            model.fit(np.vstack([centers, centers]))
        else:  # a real fit would take minutes
            model = kmeans_class(2, n_init=1).fit(centers[:8])
            model.n_clusters = len(centers)
    model.cluster_centers_ = centers
    return model


def faiss_index(centers):
    import faiss

    index = faiss.IndexFlatL2(centers.shape[1])
    index.add(centers)
    return index


def labellers(centers):
    """Functions from rows of the centres' dtype to labels."""
    from scipy.cluster.vq import vq
    from scipy.spatial import cKDTree

    index = faiss_index(centers)
    peers = {"faiss": lambda rows: index.search(rows, 1)[1][:, 0]}
    peers |= {name: fitted(cls, centers).predict for name, cls in kmeans_classes().items()}
    if len(centers) <= 4096:  # vq holds an (n, K) matrix
        peers["SciPy"] = lambda rows: vq(rows, centers)[0]
    if centers.shape[1] <= 32:  # a tree is hopeless on wide rows
        tree = cKDTree(centers)
        peers["cKDTree"] = lambda rows: tree.query(rows, workers=-1 if len(rows) > 2000 else 1)[1]
    return peers
