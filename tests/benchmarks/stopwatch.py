"""Times one function inside a longer call."""

import contextlib
import time
from unittest import mock


@contextlib.contextmanager
def seconds_in(owner, name):
    """Yields a list that gets the seconds of each call of `owner.name`."""
    seconds, usual = [], getattr(owner, name)

    def timed(*args):
        start = time.perf_counter()
        result = usual(*args)
        seconds.append(time.perf_counter() - start)
        return result

    with mock.patch.object(owner, name, timed):
        yield seconds
