"""The annotations. Each is a `jax.jit` with a special name, which `_lowering` turns into an operation.

So an annotated function still runs as plain JAX, and needs nothing that is private to JAX.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
from jax.extend import source_info_util

from tpusim._errors import InputError

T = TypeVar("T")

# Locations then point at the user's lines, not these.
source_info_util.register_exclusion(__file__)


class Mark(NamedTuple):
    kind: str
    name: str

    @classmethod
    def of_symbol(cls, symbol: str) -> Mark | None:
        found = re.match(r"tpusim_([a-z]+)_([0-9a-f]*)x", symbol)
        return cls(found[1], bytes.fromhex(found[2]).decode()) if found else None

    def on(self, function: Callable[..., T]) -> Callable[..., T]:
        def marked(*args: Any, **kwargs: Any) -> T:
            return function(*args, **kwargs)

        marked.__name__ = f"tpusim_{self.kind}_{self.name.encode().hex()}x"
        return jax.jit(marked)


def _checked(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"a name must be a string that is not empty, not {name!r}")
    return name


def named_computation(function: Callable[..., T], name: str) -> Callable[..., T]:
    """`function` as a stage that a `Config` can assign to a mesh. Its gradient runs there too.

    Its arguments are trees of arrays; bind any others with `functools.partial`.
    """
    forward, backward = Mark("forward", _checked(name)), Mark("backward", name)

    @functools.wraps(function)
    def stage(*args: Any, **kwargs: Any) -> T:
        # What the function closes over becomes an argument, so that it can have a gradient.
        closed, captured = jax.closure_convert(lambda args, kwargs: function(*args, **kwargs), args, kwargs)
        differentiable: Any = jax.custom_vjp(forward.on(closed))
        differentiable.defvjp(
            forward.on(functools.partial(jax.vjp, closed)),
            backward.on(lambda pullback, cotangent: pullback(cotangent)),
        )
        result: T = differentiable(args, kwargs, *captured)
        return result

    return stage


_microbatch_functions = itertools.count()


def microbatch(function: Callable[..., T]) -> Callable[..., T]:
    """`function` as the work of one microbatch: its first call is microbatch 0, and so on.

    Take the gradient inside it, so that a schedule can interleave forward and backward work.
    """
    return functools.wraps(function)(Mark("microbatch", str(next(_microbatch_functions))).on(function))


def _identity(tree: T, mark: Mark, transposed: Mark) -> T:
    # Without the barrier, JAX would see that nothing happens and drop the call.
    marked: Any = jax.custom_vjp(mark.on(jax.lax.optimization_barrier))
    marked.defvjp(lambda x: (marked(x), None), lambda _, x: (_identity(x, transposed, mark),))
    result: T = jax.tree.map(marked, tree)
    return result


def named_tensor(tree: T, name: str) -> T:
    """Gives arrays a name, by which a `Config` can put them, and their gradients, on a mesh."""
    mark = Mark("tensor", _checked(name))
    return _identity(tree, mark, mark)


def broadcast(tree: T) -> T:
    """Allows these arrays to be transferred to any mesh that needs them."""
    return _identity(tree, Mark("broadcast", ""), Mark("reduce", ""))


def reduce(tree: T) -> T:
    """Allows the sums, products, minima or maxima that give these arrays to span meshes."""
    return _identity(tree, Mark("reduce", ""), Mark("broadcast", ""))
