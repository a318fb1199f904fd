"""Notices Ctrl-C while the main thread is in native code, where Python cannot run its handlers.

JAX 0.12 waits that way for a sharded function that has callbacks. The signal still reaches Python's
wakeup socket, so another thread can listen there and end the work that the main thread waits for.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def on_ctrl_c(stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop` from another thread if Ctrl-C is about to raise `KeyboardInterrupt` in this one."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def listen() -> None:
        while signals := reader.recv(64):
            if signal.SIGINT in signals:
                stop()
            if previous >= 0:  # An event loop was listening before.
                os.write(previous, signals)

    reader, writer = socket.socketpair()
    writer.setblocking(False)
    previous = signal.set_wakeup_fd(writer.fileno())
    listener = threading.Thread(target=listen, daemon=True)
    try:
        listener.start()
        yield
    finally:
        signal.set_wakeup_fd(previous)
        writer.close()
        listener.join()
        reader.close()
