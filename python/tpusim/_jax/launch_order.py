"""Makes XLA run the kernels of a function in the order of its program, and say where its devices are.

XLA may run independent callbacks in any order, and in another on each device, which then disagree on
which launch is which. So each callback takes a baton, as its first operand, from the one before it, and
loops and branches carry the baton as one more value.

The devices of a `shard_map` may take different ways through a loop or a branch. There they also call
back to *check in*: before each collective, and as they leave. runtime/rendezvous.h has the reason.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

from tpusim._jax import callers
from tpusim._jax.collectives import COLLECTIVES, groups_of
from tpusim._jax.inlining import blocks_of, inline_calls, operations_of, path_of_calls
from tpusim._jax.route import Route, current

_LAUNCH = "tpusim.launch"
_CHECK_IN = "tpusim.check_in"
#: The first operands of a callback. On one device it has only two, and only a check-in has groups.
_BATON, _CALLER, _DEVICE, _SITE, _SCOPE, _GROUPS = range(6)
#: As in runtime/rendezvous.h.
_NO_SCOPE, _UNKNOWN_SCOPE = 0, -1

_WHILE, _SHARD_MAP = "stablehlo.while", "sdy.manual_computation"
#: Their regions can use values from outside.
_CONTROL_FLOW = (_WHILE, "stablehlo.case", "stablehlo.if")


def mark_launch(callback: Any, has_site: bool) -> None:
    callback.attributes[_LAUNCH] = ir.BoolAttr.get(has_site)


def mark_check_in(callback: Any) -> None:
    """Marks a check-in callback as a template, which is copied to wherever devices have to check in."""
    callback.attributes[_CHECK_IN] = ir.UnitAttr.get()


def _nested_in(operation: Any) -> Iterator[Any]:
    """The operations of a loop or a branch, and of those inside it."""
    for block in blocks_of(operation) if operation.name in _CONTROL_FLOW else ():
        for inner in operations_of(block):
            yield inner
            yield from _nested_in(inner)


def _word(number: int) -> Any:
    return mlir.ir_constant(np.int32(number).astype(np.uint32))


def _delayed(value: Any, baton: Any) -> Any:
    """The same value, made to depend on the baton so that XLA cannot compute it earlier. A baton is zero."""
    is_zero = hlo.compare(baton, _word(0), hlo.ComparisonDirectionAttr.get("EQ"))
    flags = ir.RankedTensorType.get(value.type.shape, is_zero.type.element_type)
    spread = hlo.broadcast_in_dim(flags, is_zero, mlir.dense_int_array([]))
    return hlo.select(spread, value, hlo.convert(value.type, spread))


def _with_baton(operation: Any, baton: Any) -> Any:
    """Replaces a loop or a branch with one that has one more result. A loop starts that at `baton`."""
    with ir.InsertionPoint(operation), operation.location:
        longer = ir.Operation.create(
            operation.name,
            [*(result.type for result in operation.results), baton.type],
            [*operation.operands, *([baton] if operation.name == _WHILE else [])],
            {name: operation.attributes[name] for name in operation.attributes},
            regions=len(operation.regions),
        )
    for block, region in zip(blocks_of(operation), longer.regions, strict=True):
        block.append_to(region)
    for old, new in zip(operation.results, longer.results, strict=False):
        old.replace_all_uses_with(new)
    operation.erase()
    return longer.operation


@dataclass(frozen=True)
class _Scope:
    number: int
    #: A check-in to copy. Only a scope whose devices check in has one.
    pattern: Any = None
    #: All its collectives share one site, as those of different branches may meet.
    collectives_site: int = 0
    exit_site: int = 0

    @property
    def devices(self) -> int:
        return int(self.pattern.operands[_GROUPS].type.shape[0])

    def check_in(self, baton: Any, site: int, groups: Any) -> Any:
        operands = [baton, _word(0), hlo.partition_id(), _word(site), _word(self.number), groups]
        copy = self.pattern.clone().operation
        for position, operand in enumerate(operands):
            copy.operands[position] = operand
        del copy.attributes[_CHECK_IN]
        return copy.results[0]


class _Orderer:
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self.patterns: list[Any] = []

    def visit(self, block: Any, baton: Any | None, scope: _Scope, is_manual: bool) -> Any | None:
        """Returns the baton at the end of the block. `is_manual` is whether it is in a `shard_map`."""
        for operation in operations_of(block):
            if _CHECK_IN in operation.attributes:
                self.patterns.append(operation)
            elif _LAUNCH in operation.attributes:
                baton = self._visit_launch(operation, baton, scope, is_manual)
            elif operation.name in COLLECTIVES and scope.pattern is not None:
                baton = self._visit_collective(operation, baton, scope)
            elif any(self._takes_baton(inner, scope) for inner in _nested_in(operation)):
                baton = self._visit_control_flow(operation, baton, scope, is_manual)
            else:
                # A `shard_map` in a branch of another can hold no check-in for that branch.
                may_diverge = is_manual and operation.name in _CONTROL_FLOW
                inner_scope = _Scope(_UNKNOWN_SCOPE) if may_diverge or scope.number else scope
                for inner in blocks_of(operation):
                    self.visit(inner, None, inner_scope, is_manual or operation.name == _SHARD_MAP)
        return baton

    @staticmethod
    def _takes_baton(operation: Any, scope: _Scope) -> bool:
        return _LAUNCH in operation.attributes or (
            scope.pattern is not None and operation.name in COLLECTIVES
        )

    def _visit_launch(self, launch: Any, baton: Any | None, scope: _Scope, is_manual: bool) -> Any:
        if baton is not None:
            launch.operands[_BATON] = baton
        with ir.InsertionPoint(launch), launch.location:
            launch.operands[_CALLER] = _word(callers.number_at(launch.location, path_of_calls(launch)))
            if launch.attributes[_LAUNCH].value:
                launch.operands[_SITE] = _word(next(self._numbers))
                launch.operands[_SCOPE] = _word(scope.number if is_manual else _UNKNOWN_SCOPE)
        return launch.results[0]

    def _visit_collective(self, collective: Any, baton: Any, scope: _Scope) -> Any:
        with ir.InsertionPoint(collective), collective.location:
            groups = mlir.ir_constant(groups_of(collective, scope.devices))
            baton = scope.check_in(baton, scope.collectives_site, groups)
            collective.operands[0] = _delayed(collective.operands[0], baton)
        return baton

    def _visit_control_flow(self, operation: Any, baton: Any | None, scope: _Scope, is_manual: bool) -> Any:
        pattern = next((inner for inner in _nested_in(operation) if _CHECK_IN in inner.attributes), None)
        opens_scope = is_manual and scope.number == _NO_SCOPE and pattern is not None
        if opens_scope:
            scope = _Scope(next(self._numbers), pattern, next(self._numbers), next(self._numbers))
        if baton is None:
            with ir.InsertionPoint(operation), operation.location:
                baton = _word(0)
        operation = _with_baton(operation, baton)
        is_loop = operation.name == _WHILE
        for number, block in enumerate(blocks_of(operation)):
            first = block.add_argument(baton.type, operation.location) if is_loop else baton
            last: Any = self.visit(block, first, scope, is_manual)
            end = operations_of(block)[-1]
            with ir.InsertionPoint(end), end.location:
                if is_loop and number == 0:
                    if opens_scope:
                        self._leave_loop(end.operands[0], last, scope)
                    continue
                if opens_scope and not is_loop:
                    last = scope.check_in(
                        last, scope.exit_site, mlir.ir_constant(np.zeros(scope.devices, np.int32))
                    )
                hlo.return_([*end.operands, last])
            end.erase()
        return operation.results[-1]

    @staticmethod
    def _leave_loop(goes_on: Any, baton: Any, scope: _Scope) -> None:
        """Checks in at the end of an iteration. A device that goes round again waits for nobody."""
        alone, together = np.arange(scope.devices, dtype=np.int32), np.zeros(scope.devices, np.int32)
        groups = hlo.select(goes_on, mlir.ir_constant(alone), mlir.ir_constant(together))
        scope.check_in(baton, scope.exit_site, groups)


def _reporting_errors(callback: Callable[..., Any], route: Route) -> Callable[..., Any]:
    """Wraps a callback to report its errors, so that other devices do not wait for one that failed."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return callback(*args, **kwargs)
        except BaseException as error:
            route.callback_failed(error)
            raise

    return call


def order_launches(usual: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Lowers a function, and then orders its launches. Calls that lead to launches are inlined first."""
    lowered, route = usual(*args, **kwargs), current.value
    if route is None or not lowered.host_callbacks:
        return lowered
    orderer = _Orderer()
    with lowered.module.context:
        inline_calls(
            lowered.module, lambda operation: _LAUNCH in operation.attributes or operation.name in COLLECTIVES
        )
        orderer.visit(lowered.module.body, None, _Scope(_NO_SCOPE), is_manual=False)
        for pattern in orderer.patterns:
            pattern.erase()
    if orderer.patterns:
        lowered.host_callbacks[:] = [
            _reporting_errors(callback, route) for callback in lowered.host_callbacks
        ]
    return lowered
