"""Evaluates the JAX operations inside a `shard_map` for every device, of a mesh that need not exist."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True)
class Varying:
    """An array that differs between devices. Its leading axes are the mesh's. Plain arrays do not differ."""

    stacked: Any


class Shards:
    def __init__(self, mesh: Any, default_devices: Sequence[Any]) -> None:
        self.mesh = mesh
        self._sizes: dict[Any, int] = dict(mesh.shape)
        devices = mesh.devices.flat if isinstance(mesh, jax.sharding.Mesh) else default_devices
        #: By logical id.
        self.chips = (
            [device.id for device in devices] if len(devices) == mesh.size else list(range(mesh.size))
        )

    def _axes_by_dimension(self, spec: Any, rank: int) -> list[tuple[Any, ...]]:
        entries = [*spec, *[None] * (rank - len(spec))]
        return [() if entry is None else entry if isinstance(entry, tuple) else (entry,) for entry in entries]

    def split(self, array: Any, spec: Any) -> Any:
        axes = self._axes_by_dimension(spec, array.ndim)
        if not any(axes):
            return array
        # Each dimension becomes its axes of the mesh, and then what is left of it.
        labels = [label for dimension, own in enumerate(axes) for label in (*own, dimension)]
        labels += [axis for axis in self._sizes if axis not in labels]
        local = [
            size // math.prod(map(self._sizes.__getitem__, own))
            for size, own in zip(array.shape, axes, strict=True)
        ]
        used = {axis for own in axes for axis in own}
        sizes = {axis: size if axis in used else 1 for axis, size in self._sizes.items()} | dict(
            enumerate(local)
        )
        parts = _unsharded(array).reshape([sizes[label] for label in labels])
        stacked = parts.transpose([labels.index(label) for label in sizes])
        return Varying(jnp.broadcast_to(stacked, (*self._sizes.values(), *local)))

    def merge(self, value: Any, spec: Any) -> Any:
        stacked = self._stacked(value)
        local = stacked.shape[len(self._sizes) :]
        axes = self._axes_by_dimension(spec, len(local))
        wanted = [label for dimension, own in enumerate(axes) for label in (*own, dimension)]
        kept = stacked[tuple(slice(None) if axis in wanted else 0 for axis in self._sizes)]
        labels = [axis for axis in self._sizes if axis in wanted] + list(range(len(local)))
        whole = [
            size * math.prod(map(self._sizes.__getitem__, own)) for size, own in zip(local, axes, strict=True)
        ]
        return kept.transpose([labels.index(label) for label in wanted]).reshape(whole)

    def split_further(self, value: Any, spec: Any) -> Any:
        """Splits a value for a nested `shard_map`, which takes further axes of the same mesh."""

        def own_part(array: Any) -> list[Any]:
            for dimension, axes in enumerate(self._axes_by_dimension(spec, array.ndim)):
                if axes:
                    size = array.shape[dimension] // math.prod(map(self._sizes.__getitem__, axes))
                    array = jax.lax.dynamic_slice_in_dim(
                        array, jax.lax.axis_index(axes) * size, size, dimension
                    )
            return [array]

        return self.apply(own_part, [value], uses_axes=True)[0]

    def merge_partly(self, value: Any, spec: Any) -> Any:
        """The reverse of `split_further`."""

        def all_parts(array: Any) -> list[Any]:
            for dimension, axes in enumerate(self._axes_by_dimension(spec, array.ndim)):
                for axis in reversed(axes):
                    array = jax.lax.all_gather(array, axis, axis=dimension, tiled=True)
            return [array]

        return self.apply(all_parts, [value], uses_axes=True)[0]

    def _stacked(self, value: Any) -> Any:
        if isinstance(value, Varying):
            return value.stacked
        return jnp.broadcast_to(value, (*self._sizes.values(), *np.shape(value)))

    def apply(
        self, function: Callable[..., Sequence[Any]], values: Sequence[Any], uses_axes: bool
    ) -> list[Any]:
        """Applies a function on every device. With `uses_axes`, it may name the mesh's axes."""
        if not uses_axes and not any(isinstance(value, Varying) for value in values):
            return list(function(*values))
        in_axes = tuple(0 if isinstance(value, Varying) else None for value in values)
        for axis, size in reversed(self._sizes.items()):
            function = jax.vmap(function, in_axes, axis_name=axis, axis_size=size)
        arrays = [value.stacked if isinstance(value, Varying) else value for value in values]
        return [*map(Varying, function(*arrays))]

    def scatter(self, value: Any, convert: Callable[[Any], np.ndarray]) -> list[np.ndarray]:
        """Each device's value, by logical id, after `convert`. That must keep the leading axes."""
        if not isinstance(value, Varying):
            return [convert(value)] * len(self.chips)
        stacked = convert(value.stacked)
        return list(stacked.reshape(len(self.chips), *stacked.shape[len(self._sizes) :]))

    def gather(self, arrays: Sequence[np.ndarray]) -> Varying:
        return Varying(jnp.asarray(np.stack(arrays).reshape(*self._sizes.values(), *arrays[0].shape)))


def _unsharded(array: Any) -> Any:
    is_numeric = not jnp.issubdtype(array.dtype, jax.dtypes.extended)
    return jnp.asarray(np.asarray(array)) if is_numeric else array
