"""Torch tensors on the CPU."""

from typing import Any

import numpy as np

from ..sources import ConvertedSource

NUMPY_FLOATS = ("torch.float16", "torch.float32", "torch.float64")


def adapt(tensor: Any, name: str) -> Any:
    if tensor.device.type != "cpu":
        raise TypeError(f"{name} is on the device {tensor.device}; move it with .cpu() first")
    if str(tensor.layout) != "torch.strided":
        raise TypeError(f"{name} is a sparse tensor; only dense rows work")
    if tensor.is_floating_point() and str(tensor.dtype) not in NUMPY_FLOATS:
        # float32 holds every bfloat16 and float8 exactly.
        return ConvertedSource(tensor.detach(), np.float32, lambda piece: piece.float().numpy())
    return tensor.numpy(force=True)
