"""Exact, fast nearest-centroid labels, and the fits that they rest on."""

from ._labelling.labeller import Labeller, label_rows
from ._labelling.neighbours import nearest
from ._runtime.settings import config, info

__all__ = ["Labeller", "config", "info", "label_rows", "nearest"]
