"""What the daemon and the library refuse. Mistakes that Python can see are TypeError or ValueError."""

import errno


class Error(OSError):
    """Has the daemon's message in `strerror`, and its code in `errno`."""

    def __str__(self) -> str:
        return self.strerror or super().__str__()


class Timeout(Error, TimeoutError):
    """A wait ran out. What it waited for goes on."""


class Disconnected(Error, ConnectionError):
    """There is no daemon any more, or the connection was closed."""


class Overwritten(Error):
    """A frame changed while a viewer was reading it."""


def error_for(code: int, message: bytes) -> Error:
    kinds = {errno.ETIMEDOUT: Timeout, errno.ECONNRESET: Disconnected, errno.ESHUTDOWN: Disconnected}
    return kinds.get(code, Error)(code, message.decode(errors="replace"))


def timed_out(what: str, seconds: float | None) -> Timeout:
    return Timeout(errno.ETIMEDOUT, f"{what} within {seconds} s")
