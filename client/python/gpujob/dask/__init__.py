"""JUNGFRAU on many machines. Each Dask worker uses the daemon that gpujob.connect() finds on its node."""

from gpujob.dask.graph import convert, find_clusters
from gpujob.dask.node import release

__all__ = ["convert", "find_clusters", "release"]
