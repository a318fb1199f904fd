"""Spreads the configurations of a sweep over an executor, and gathers their rows."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import math
import os
import queue
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

import cloudpickle
from tqdm.auto import tqdm

from tpusim import _native
from tpusim._errors import InputError
from tpusim._sweep.checkpoint import Checkpoint
from tpusim._sweep.table import OUTCOME_FIELDS, Sweep, SweepRow
from tpusim._sweep.task import Builder, Configuration, current_key, evaluate
from tpusim._sweep.workers import LocalWorkers

Space = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
Device = str | os.PathLike[str]

_MOST_SETTINGS = 100_000
#: A worker may die through no fault of its task, so a task is given up only at its second death.
_ATTEMPTS = 2
#: These may come of the machine, not of the kernel, so a resumed sweep tries them again.
_NOT_KEPT = ("error", "crashed")


def _check_size(settings: int) -> None:
    if settings > _MOST_SETTINGS:
        raise InputError(
            f"the space has at least {settings:,} settings, and tpusim's limit is {_MOST_SETTINGS:,}. "
            "Give fewer values, or a sample of the settings as a list of dicts"
        )


def _points_of(space: Space) -> list[dict[str, Any]]:
    if not isinstance(space, Mapping):
        points = list(itertools.islice(space, _MOST_SETTINGS + 1))
        _check_size(len(points))
        if not all(isinstance(point, Mapping) for point in points):
            raise InputError("the space must be a dict of lists, or a list of dicts")
        return [dict(point) for point in points]
    for name, values in space.items():
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise InputError(f"the space must give {name!r} a list of values, such as [{values!r}]")
    choices = [list(itertools.islice(values, _MOST_SETTINGS + 1)) for values in space.values()]
    _check_size(math.prod(map(len, choices)))
    return [dict(zip(space, values, strict=True)) for values in itertools.product(*choices)]


def _configurations(
    build: Builder, space: Space, devices: Device | Iterable[Device], whole_program: bool
) -> list[Configuration]:
    if not callable(build):
        raise InputError(f"the builder must be a function, not {build!r}")
    names = [os.fspath(name) for name in ([devices] if isinstance(devices, str | os.PathLike) else devices)]
    for name in names:
        _native.describe_device(os.fsencode(name))  # Raises for an unknown device.
    points = _points_of(space)
    if not points or not names:
        raise InputError(f"there is nothing to sweep: {len(points)} settings on {len(names)} devices")
    for point in points:
        if taken := point.keys() & {"rank", "device", *OUTCOME_FIELDS}:
            hint = "pass them as `devices`" if "device" in taken else "rename it"
            raise InputError(
                f"{min(taken)!r} is a column of the result, so it cannot be in the space: {hint}"
            )
        try:
            inspect.signature(build).bind(**Configuration(point, names[0]).arguments_for(build))
        except TypeError as error:
            raise InputError(f"the builder does not fit the space's {list(point)}: {error}") from None
    return [Configuration(point, name, whole_program) for name in names for point in points]


def _pickled(value: Any, what: str) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise InputError(f"{what} cannot be sent to a worker: {error}") from error


class _Dispatcher(contextlib.ExitStack):
    """Submits tasks until each has an outcome, even if workers die or the executor breaks."""

    def __init__(
        self, executor: Executor | None, builder: bytes, tasks: dict[int, bytes], wants_keys: bool
    ) -> None:
        super().__init__()
        self._executor = executor or self.enter_context(LocalWorkers())
        self._builder = builder
        self._tasks = tasks
        self._wants_keys = wants_keys
        self._running: dict[Future[Any], tuple[int, int, Executor]] = {}
        self._finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self.callback(lambda: [future.cancel() for future in self._running])

    def outcomes(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for task in self._tasks:
            self._submit(task, attempt=1)
        while self._running:
            future = self._finished.get()
            task, attempt, executor = self._running.pop(future)
            try:
                outcome = future.result()
            except BrokenExecutor as error:
                self._replace(executor, error)
                self._submit(task, attempt)
            except Exception as error:
                if attempt < _ATTEMPTS:
                    self._submit(task, attempt + 1)
                else:
                    yield task, {"status": "crashed", "reason": f"{type(error).__name__}: {error}"}
            else:
                yield task, outcome

    def _submit(self, task: int, attempt: int) -> None:
        try:
            future = self._executor.submit(evaluate, self._builder, self._tasks[task], self._wants_keys)
        except BrokenExecutor as error:
            self._replace(self._executor, error)
            future = self._executor.submit(evaluate, self._builder, self._tasks[task], self._wants_keys)
        self._running[future] = task, attempt, self._executor
        future.add_done_callback(self._finished.put)

    def _replace(self, broken: Executor, error: BrokenExecutor) -> None:
        """Replaces the executor by local workers. One dead worker breaks a `ProcessPoolExecutor` for good."""
        if broken is self._executor:
            warnings.warn(
                f"the sweep goes on in local processes, as its executor broke: {error}", stacklevel=4
            )
            self._executor = self.enter_context(LocalWorkers())


def sweep(
    build: Builder,
    space: Space,
    *,
    devices: Device | Iterable[Device] = "v5e",
    whole_program: bool = False,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Sweep:
    """Estimates a kernel in every configuration of a space, and ranks them by time.

    Args:
        build: Takes the parameters by name, and returns `(function, args)` for `tpusim.estimate`.
        space: Each parameter's values, of which every combination is tried, or a list of settings.
            One named like an option of `estimate`, such as `compat`, goes to `estimate`.
        devices: Generations or device files.
        whole_program: Whether to time every operation, as `tpusim.profile` does, and not only the kernels.
        executor: Where to run. The default is a process for each core.
        checkpoint: A file that gets each row as it finishes. A later sweep reuses those rows of it
            whose lowered module, arguments and device are unchanged.
        progress: Whether to show a progress bar on standard error.

    Returns:
        A row for every configuration. One that did not run has its reason.
    """
    configurations = _configurations(build, space, devices, whole_program)
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"the executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass client.get_executor()"
        )
    builder = _pickled(build, "the builder")
    outcomes: dict[int, dict[str, Any]] = {}
    store = Checkpoint(checkpoint) if checkpoint is not None else None
    for number, item in enumerate(configurations):
        if store and store.has(str(item)) and (outcome := store.outcome_of(current_key(build, item))):
            outcomes[number] = outcome
    tasks = {
        number: _pickled(item, f"the configuration {item}")
        for number, item in enumerate(configurations)
        if number not in outcomes
    }
    with (
        tqdm(total=len(configurations), initial=len(outcomes), desc="sweep", disable=not progress) as bar,
        _Dispatcher(executor, builder, tasks, wants_keys=store is not None) as dispatcher,
    ):
        for number, outcome in dispatcher.outcomes():
            key = outcome.pop("key", None)
            outcomes[number] = outcome
            if store and key and outcome["status"] not in _NOT_KEPT:
                store.add(key, str(configurations[number]), outcome)
            bar.update()
    return Sweep(
        SweepRow(item.params, item.device, **outcomes[number]) for number, item in enumerate(configurations)
    )
