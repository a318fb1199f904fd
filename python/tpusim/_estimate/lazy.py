"""Arrays that are computed only if something asks for their values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


class Unknown(Exception):
    """Raised when a value is needed that depends on an argument of which only the shape is known."""


@dataclass(eq=False)
class _Step:
    function: Callable[..., Sequence[Any]]
    inputs: Sequence[Lazy]
    results: Sequence[Any] | None = None


@dataclass(frozen=True, eq=False)
class Lazy:
    _step: _Step
    _index: int

    @staticmethod
    def results_of(function: Callable[..., Sequence[Any]], inputs: Sequence[Lazy], count: int) -> list[Lazy]:
        step = _Step(function, inputs)
        return [Lazy(step, index) for index in range(count)]

    @staticmethod
    def of(function: Callable[..., Any], *inputs: Lazy) -> Lazy:
        return Lazy(_Step(lambda *values: [function(*values)], inputs), 0)

    @staticmethod
    def known(value: Any) -> Lazy:
        return Lazy.of(lambda: value)

    @staticmethod
    def unknown(name: str) -> Lazy:
        def refuse() -> None:
            raise Unknown(name)

        return Lazy.of(refuse)

    def force(self) -> Any:
        """Computes the value. It does not recurse, because a long scan makes a long chain of dependences."""
        pending = [self._step]
        while pending:
            step = pending[-1]
            missing = [item._step for item in step.inputs if item._step.results is None]
            if missing:
                pending += missing
                continue
            if step.results is None:
                step.results = step.function(*(item._value for item in step.inputs))
                step.inputs = ()
            pending.pop()
        return self._value

    @property
    def _value(self) -> Any:
        assert self._step.results is not None
        return self._step.results[self._index]
