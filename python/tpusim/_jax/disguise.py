"""Makes the CPU's devices describe themselves as the simulated chips, wherever there is a route.

Serving code picks its kernels and their block sizes by what it reads from `jax.devices()`. JAX's
own machinery must go on seeing a CPU, since that is what it compiles for, so the answer depends on
who asks.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import mesh_utils
from jax._src.pallas.mosaic import tpu_info
from jax.experimental import mesh_utils as public_mesh_utils
from jax.experimental.pallas import tpu as pltpu

from tpusim import _native
from tpusim._jax.route import Route, current
from tpusim._kernel import Target

_MACHINERY = ("jax._src.", "jaxlib.", "tpusim.")


def _route_of_asker() -> Route | None:
    """The current route, or None if the question comes from JAX's core or from tpusim itself."""
    route: Route | None = current.value
    if route is None:
        return None
    module: str = sys._getframe(2).f_globals.get("__name__", "")
    return None if module.startswith(_MACHINERY) and module != "jax._src.test_util" else route


@functools.cache
def _kind_of(target: Target) -> str:
    """The chip's `device_kind`. A newer JAX may know a chip that its device file cannot name."""
    own = f"TPU{target.name}"
    is_known = not target.file_contents and tpu_info.chip_version_from_device_kind(own)
    return own if is_known else target.jax_device_kind


@dataclasses.dataclass(frozen=True)
class _Chip:
    """The attributes that a real TPU device has."""

    id: int
    device_kind: str
    num_cores: int
    coords: list[int]
    slice_index: int
    platform: str = "tpu"
    core_on_chip: int = 0  # Each device has a chip of the topology to itself.
    process_index: int = 0


@functools.cache
def _chips(target: Target, topology: str, count: int) -> list[_Chip]:
    """The first `count` chips of the topology, or all of them if it has fewer.

    A TPU's ids count along x first. Ours count along the topology's last axis first, so that is x.
    """
    places = _native.coordinates(os.fsencode(target.device), topology, count)
    rank = max((axis + 1 for _, place in places for axis, step in enumerate(place) if step), default=0)
    return [
        _Chip(number, _kind_of(target), target.cores, [*place[:rank][::-1], 0, 0, 0][:3], slice_index)
        for number, (slice_index, place) in enumerate(places)
    ]


def _disguise_attribute(name: str, is_same_for_all: bool) -> None:
    usual = getattr(jax.Device, name, None)

    def read(device: jax.Device) -> Any:
        # No CPU has the other attributes, so JAX's machinery asks for them only on a TPU's behalf.
        route = current.value if name == "num_cores" else _route_of_asker()
        if route is not None:
            chips = _chips(route.target, route.topology, 1 if is_same_for_all else jax.device_count())
            number = 0 if is_same_for_all else device.id
            if number < len(chips):
                return getattr(chips[number], name)
        if usual is None:
            raise AttributeError(f"a CPU device has `{name}` only as a chip of `tpusim.device`")
        return usual.__get__(device)

    setattr(jax.Device, name, property(read))


def _take_tpu_for_cpu(name: str) -> None:
    usual: Callable[..., Any] = getattr(jax, name)

    @functools.wraps(usual)
    def function(*args: Any, **kwargs: Any) -> Any:
        def real(value: Any) -> Any:
            return "cpu" if value == "tpu" and current.value is not None else value

        return usual(*map(real, args), **{key: real(value) for key, value in kwargs.items()})

    setattr(jax, name, function)


def _create_device_mesh(
    usual: Callable[..., Any], shape: Sequence[int], devices: Sequence[Any] | None = None, **options: Any
) -> Any:
    """Lets JAX order the devices as it would order the chips."""
    route: Route | None = current.value
    devices = jax.devices() if devices is None else devices
    if route is not None and len(devices) > 1 and all(isinstance(it, jax.Device) for it in devices):
        by_id = {device.id: device for device in devices}
        chips = _chips(route.target, route.topology, max(by_id) + 1)
        # JAX orders only whole boxes of chips, and splits an axis only if it is told to.
        for more in ({}, {"allow_split_physical_axes": True}):
            with contextlib.suppress(AssertionError, IndexError, NotImplementedError, ValueError):
                mesh = usual(shape, [chips[number] for number in by_id], **options | more)
                return np.array([by_id[chip.id] for chip in mesh.flat]).reshape(mesh.shape)
    return usual(shape, devices, **options)


@functools.cache
def _what_if_figures(target: Target) -> dict[str, int]:
    """The fields of `TpuInfo` in which a device file differs from the generation that it poses as."""
    own = _native.tpu_info(os.fsencode(target.device))
    usual = _native.tpu_info(target.jax_device_kind.encode())
    return {name: value for name, value in own.items() if value != usual[name]}


def _tpu_info(usual: Callable[..., Any], version: Any, cores: int) -> Any:
    info = usual(version, cores)
    route: Route | None = current.value
    if route is None or not route.target.file_contents:
        return info
    if version != tpu_info.chip_version_from_device_kind(route.target.jax_device_kind):
        return info
    figures: dict[str, Any] = dict(_what_if_figures(route.target))
    of_sparse_core = {name.partition(".")[2]: figures.pop(name) for name in [*figures] if "." in name}
    if info.sparse_core is not None:
        figures["sparse_core"] = dataclasses.replace(info.sparse_core, **of_sparse_core)
    return dataclasses.replace(info, **figures)


def _answer(name: str, answer: Callable[[Target], Any]) -> None:
    usual = getattr(tpu_info, name)
    # In JAX 0.12, Pallas's module only passes it on from another.
    for module in {tpu_info, sys.modules[usual.__module__]}:
        setattr(module, name, lambda: usual() if current.value is None else answer(current.value.target))


def _tensorcore_mesh(
    usual: Callable[..., Any], axis_name: str, devices: Any = None, num_cores: int | None = None
) -> Any:
    """Uses the simulated chip's cores. Inside a `shard_map`, JAX would count those of the CPU."""
    if current.value is not None and devices is None and num_cores is None:
        num_cores = current.value.target.cores
    return usual(axis_name, devices, num_cores)


def install() -> None:
    for name in ("platform", "device_kind", "num_cores"):
        _disguise_attribute(name, is_same_for_all=True)
    for name in ("coords", "core_on_chip", "slice_index"):
        _disguise_attribute(name, is_same_for_all=False)
    for name in ("devices", "local_devices", "device_count", "local_device_count"):
        _take_tpu_for_cpu(name)
    backend = jax.default_backend
    jax.default_backend = lambda: backend() if _route_of_asker() is None else "tpu"
    ordered = functools.partial(_create_device_mesh, mesh_utils.create_device_mesh)
    mesh_utils.create_device_mesh = public_mesh_utils.create_device_mesh = ordered

    _answer("get_device_kind", _kind_of)
    _answer("get_num_device_cores", lambda target: target.cores)
    figures: Any = sys.modules[tpu_info.TpuInfo.__module__]
    figures._get_tpu_info_impl = functools.partial(_tpu_info, figures._get_tpu_info_impl)
    if "create_tensorcore_mesh" in vars(pltpu):  # What JAX 0.12 has instead asks `tpu_info`.
        pltpu.create_tensorcore_mesh = functools.partial(_tensorcore_mesh, pltpu.create_tensorcore_mesh)
