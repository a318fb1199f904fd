"""The executor of a sweep that is given none."""

from __future__ import annotations

import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import Any

import loky


def _end_with(parent: int) -> None:
    """Ends this worker when its parent dies. A parent that is killed cannot end its workers itself."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _prepare_worker(parent: int) -> None:
    # Ctrl-C reaches the whole process group, and is the parent's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _start_worker() -> Any:
    return loky.ProcessPoolExecutor(
        1, env={"JAX_PLATFORMS": "cpu"}, initializer=_prepare_worker, initargs=(os.getpid(),)
    )


class LocalWorkers(Executor):
    """A process for each core, each in a pool of its own, so that a death fails only the task that met it.

    They are loky's, which neither fork a process that has JAX's threads nor import `__main__` again.
    """

    def __init__(self) -> None:
        count = loky.cpu_count()
        self._threads = ThreadPoolExecutor(count)
        self._workers = [_start_worker() for _ in range(count)]  # Each process starts with its first task.
        self._idle: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._is_closed = False
        for number in range(count):
            self._idle.put(number)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._run, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stops the workers, including those that are running a task."""
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.shutdown(wait=wait, kill_workers=True)

    def _run(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        number = self._idle.get()
        try:
            return self._workers[number].submit(fn, *args, **kwargs).result()
        except BrokenExecutor as death:
            if not self._is_closed:
                self._workers[number] = _start_worker()
            # Not a `BrokenExecutor`, since this executor goes on.
            raise ChildProcessError(f"its worker died. {' '.join(str(death).split())}") from None
        finally:
            self._idle.put(number)
