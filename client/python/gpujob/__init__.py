"""Copy and kernel jobs on gpujobd, from NumPy arrays. docs/python.md is the guide."""

from gpujob._native import VERSION as __version__
from gpujob.connection import Connection, connect, status
from gpujob.errors import Disconnected, Error, Overwritten, Timeout
from gpujob.job import Completion, Job
from gpujob.kernel import Kernel, Parameter
from gpujob.memory import Buffer
from gpujob.private_daemon import private
from gpujob.queue import Queue
from gpujob.subscription import Frame, Subscription

__all__ = [
    "Buffer",
    "Completion",
    "Connection",
    "Disconnected",
    "Error",
    "Frame",
    "Job",
    "Kernel",
    "Overwritten",
    "Parameter",
    "Queue",
    "Subscription",
    "Timeout",
    "__version__",
    "connect",
    "private",
    "status",
]
