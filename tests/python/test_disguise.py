"""Inside a block, JAX's devices and its profiler pass for the chip's."""

import gzip
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from pytest_tpusim import _narrow_updates
from tests.support import BF16, F32, Shape, estimate, on_vmem, what_if, whole


@pytest.mark.parametrize(
    ("device", "kind"), [("v5e", "TPU v5 lite"), ("v6e", "TPU v6 lite"), ("7x", "TPU7x")]
)
def test_the_kind_of_device(device, kind):
    def ask():
        return jax.devices()[0].device_kind, jax.devices("tpu")[0].platform, jax.default_backend()

    with tpusim.device(device):
        answers = [ask()]
    tpusim.estimate(lambda x: answers.append(ask()) or on_vmem(abs)(x), whole((8, 128)), device=device)
    assert answers == [(kind, "tpu", "tpu")] * 2
    assert jax.devices()[0].device_kind == jax.default_backend() == "cpu"


def test_a_mesh_is_ordered_as_a_ring_of_neighbours():
    with tpusim.device("v5e", topology="2x4"):
        places = [device.coords for device in jax.make_mesh((8,), ("x",)).devices]
        assert {device.core_on_chip for device in jax.devices()} == {0}
    assert len({*map(tuple, places)}) == 8
    assert all(
        np.abs(np.subtract(a, b)).sum() == 1 for a, b in zip(places, places[1:] + places[:1], strict=True)
    )


def test_kernels_see_the_figures_of_a_what_if_chip(tmp_path):
    with tpusim.device(what_if(tmp_path, "memory.vmem_mib = 48")):
        assert pltpu.get_tpu_info().vmem_capacity_bytes == 48 << 20
    with tpusim.device("v5e"):
        assert pltpu.get_tpu_info().vmem_capacity_bytes == 128 << 20


def test_the_flag_for_scoped_vmem(monkeypatch):
    x = Shape((4096, 1024), F32)
    with pytest.raises(tpusim.CompileError, match="E1001"):
        estimate(on_vmem(abs), x)
    monkeypatch.setenv("LIBTPU_INIT_ARGS", "--other=1 --xla_tpu_scoped_vmem_limit_kib=65536")
    assert estimate(on_vmem(abs), x).vmem.limit_bytes == 64 << 20


def test_a_profile_has_the_time_of_each_kernel(tmp_path):
    x = whole((256, 128))
    call = jax.jit(pl.pallas_call(lambda x, out: out.set(-x[...]), x, name="negate"))
    with tpusim.device() as tpu, jax.profiler.trace(tmp_path):
        call(x).block_until_ready()
    picoseconds = round(tpu.time_us * 1e6)

    events = json.loads(gzip.decompress(next(tmp_path.rglob("*.trace.json.gz")).read_bytes()))["traceEvents"]
    (event,) = [event for event in events if event.get("name") == "negate"]
    assert int(event["args"]["device_duration_ps"]) == picoseconds
    profile = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.xplane.pb"))))
    lines = {line.name: list(line.events) for line in profile.find_plane_with_name("/device:TPU:0").lines}
    assert [(it.name, dict(it.stats)["device_duration_ps"]) for it in lines["XLA Ops"]] == [
        ("negate", picoseconds)
    ]


@pytest.mark.parametrize("dtype", [BF16, jnp.float8_e4m3fn])
def test_under_pytest_a_narrow_cache_is_updated_without_widening_it(dtype):
    def fill(cache, rows, count):
        return jax.lax.fori_loop(0, count, lambda i, cache: cache.at[2 * i].set(rows[i]), cache)

    cache, rows = whole((50, 128), dtype), whole((9, 128), dtype)
    with _narrow_updates.in_place():
        jax.clear_caches()
        compiled = jax.jit(fill).lower(cache, rows, 9).compile()
    jax.clear_caches()
    assert "f32[50,128]" not in compiled.as_text() and "f16[50,128]" not in compiled.as_text().replace(
        "bf16", ""
    )
    got = np.asarray(compiled(cache, rows, 9))
    cache[:18:2] = rows
    assert got.tobytes() == cache.tobytes()
