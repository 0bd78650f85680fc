"""JUNGFRAU runs and arrays through the daemon. docs/jungfrau.md has the arithmetic and the defaults."""

from gpujob.jungfrau.calibration import Calibration, calibrate, load
from gpujob.jungfrau.frames import DataWarning, Run, Window, open
from gpujob.jungfrau.options import ClusterOptions, ImageOptions, SparseOptions
from gpujob.jungfrau.processing import ClusterFinder, Converter, Report, Sparsifier

__all__ = [
    "Calibration",
    "ClusterFinder",
    "ClusterOptions",
    "Converter",
    "DataWarning",
    "ImageOptions",
    "Report",
    "Run",
    "SparseOptions",
    "Sparsifier",
    "Window",
    "calibrate",
    "load",
    "open",
]
