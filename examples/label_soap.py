"""Watch a heated Cu-Au slab for atomic environments that the cold slab never had."""

import time
from pathlib import Path

import numpy as np

import centroidal

frames = np.load(Path(__file__).with_name("soap_frames.npy"))  # (frames, atoms, SOAP components)
print("Fitting on the cold frames ...", flush=True)
model = centroidal.Labeller.fit(frames[:12], n_clusters=32, random_state=0)

outside = model.label(frames) == -1
for start in range(0, len(frames), 8):
    share = outside[start : start + 8].mean()
    print(
        f"frames {start:2}-{start + 7:2}: {share:5.1%} of atoms are new  {'#' * round(100 * share)}"
    )

many = np.resize(frames, (10_000_000, frames.shape[-1]))
model.label(many)  # the first large job loads or compiles the kernels
began = time.perf_counter()
model.label(many)
rate = len(many) / (time.perf_counter() - began)
print(f"{len(many):,} rows labelled at {rate:,.0f} rows per second with {centroidal.info()}")
