"""Each command beside the short script that a user of faiss would write, both in a new process."""

import os
import subprocess
import sys
from functools import partial

import numpy as np

import centroidal

from .jobs import CLUSTERS, WIDTH, arrays
from .jobs.choosing import THRESHOLD

OPEN = "import faiss, numpy as np; X = np.load('rows.npy', 'r')\n"
SEARCH = OPEN + "D, I = faiss.knn(X, np.float32(np.load('model.npz')['centers']), {})\n"
COMMANDS = {
    f"fit rows.npy --clusters {CLUSTERS} -o fitted.npz": OPEN
    + f"""fit = faiss.Kmeans({WIDTH}, {CLUSTERS}, min_points_per_centroid=1); fit.train(X)
np.savez('theirs.npz', fit.centroids, np.quantile(fit.assign(X[:100_000])[0], 0.99))""",
    "label model.npz rows.npy -o labels.npy": SEARCH.format(1)
    + f"np.save('theirs.npy', np.where(D > {THRESHOLD}, -1, I))",
    "pick model.npz rows.npy -n 20 -o picks.npy": SEARCH.format(1)
    + f"""at = np.flatnonzero(D > {THRESHOLD}); X, D, picks = X[at], D[at, 0], []
for _ in range(min(20, len(at))):
    picks.append(at[i := D.argmax()]); D = np.minimum(D, np.square(X - X[i]).sum(axis=1))
np.save('theirs.npy', picks)""",
    "report model.npz rows.npy -o report.png": SEARCH.format(2)
    + f"""from matplotlib.figure import Figure
figure = Figure((13, 7), layout='constrained'); panels = figure.subplots(2, 3).ravel()
flagged = np.flatnonzero(D[:, 0] > {THRESHOLD})
for panel, values in zip(panels, [I[:, 0], D[:, 0], np.diff(D**0.5), flagged]):
    panel.hist(values, 60)
panels[4].scatter(*X[:6000, :2].T); figure.savefig('theirs.png', dpi=130)""",
}


def build(folder, command, count):
    """The two calls, or None where there are too few rows to fit."""
    rows, centers = arrays(count)
    if command.startswith("fit") and count < 1000:
        return None
    np.save(folder / "rows.npy", rows)
    centroidal.Labeller(centers, THRESHOLD).save(folder / "model.npz")
    env = os.environ | {"CENTROIDAL_BACKEND": "auto"}
    run = partial(subprocess.run, cwd=folder, env=env, check=True, capture_output=True)
    return [
        partial(run, [sys.executable, *args])
        for args in (["-m", "centroidal", *command.split()], ["-c", COMMANDS[command]])
    ]
