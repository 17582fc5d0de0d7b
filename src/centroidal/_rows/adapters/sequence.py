"""A list of arrays, such as one for each utterance or molecule."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._backends.protocol import Array
from ..sources import RangeSource, block_dtype, read_joined, read_range


def holds_matrices(data: Any) -> bool:
    is_list = isinstance(data, list | tuple) or (data.dtype == object and data.ndim == 1)
    return is_list and len(data) > 0 and len(getattr(data[0], "shape", ())) > 1


def joined(parts: Sequence[Any], name: str) -> RangeSource:
    """Sources of one shape gain an axis, as in `np.asarray`. Others are joined end to end."""
    shapes = [tuple(part.shape) for part in parts]
    width = shapes[0][-1]
    for number, shape in enumerate(shapes):
        if len(shape) < 2 or shape[-1] != width:
            raise ValueError(
                f"{name}[{number}] has shape {shape}, but {name}[0] has rows of {width} columns"
            )
    starts = np.cumsum([0, *(math.prod(shape[:-1]) for shape in shapes)])
    dtype = np.result_type(*(block_dtype(own, name) for own in {part.dtype for part in parts}))

    def read_part(number: int, start: int, stop: int) -> Array:
        part, shape = parts[number], shapes[number]
        if len(shape) == 2 and type(part) is np.ndarray:
            return part[start:stop]
        return read_range(part, shape, len(shape) - 1, slice(start, stop), f"{name}[{number}]")

    return RangeSource(
        (len(parts), *shapes[0]) if len(set(shapes)) == 1 else (int(starts[-1]), width),
        dtype,
        lambda start, stop: read_joined(starts, read_part, start, stop),
        frame_starts=starts,
    )
