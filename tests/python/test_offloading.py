"""Whole programs that keep arrays in the host's memory."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.sharding import NamedSharding, SingleDeviceSharding
from jax.sharding import PartitionSpec as P

import tpusim
from tests.python.meshes import abstract_mesh
from tests.support import BF16, F32, Shape, assert_equal, normal

MIB = 2**20
#: The bytes that v6e moves to or from its host in a microsecond.
HOST_RATE = 32e3
KEPT = jax.checkpoint_policies.save_only_these_names("h")
OFFLOADED = jax.checkpoint_policies.save_and_offload_only_these_names(
    names_which_can_be_saved=[],
    names_which_can_be_offloaded=["h"],
    offload_src="device",
    offload_dst="pinned_host",
)


def gradient(policy, loops=True):
    def layer(x, w):
        return jnp.tanh(checkpoint_name(x @ w, "h")) @ w, None

    def loss(weights, x):
        remembered = jax.checkpoint(layer, policy=policy, prevent_cse=not loops)
        return lax.scan(remembered, x, weights, unroll=not loops)[0].astype(F32).sum()

    return jax.grad(loss)


def named(profile, name):
    return [operation for operation in profile.operations if operation.name == name]


@pytest.mark.parametrize("loops", [True, False])
def test_offloading_changes_no_value(loops):
    args = normal((3, 128, 128)) / 16, normal((40, 128))
    kept, offloaded = (
        tpusim.profile(gradient(policy, loops), *args, values=True) for policy in (KEPT, OFFLOADED)
    )
    assert_equal(offloaded.outputs, kept.outputs)
    assert sum(operation.calls for operation in named(offloaded, "copy_to_host")) == 3
    assert sum(operation.calls for operation in named(offloaded, "copy_from_host")) == 3


def test_an_offloaded_stack_leaves_hbm_and_its_copies_overlap_with_compute():
    args = Shape((16, 8192, 8192), BF16), Shape((8192, 8192), BF16)
    kept, offloaded = (tpusim.profile(gradient(policy), *args, device="v6e") for policy in (KEPT, OFFLOADED))
    assert kept.peak_hbm_bytes - offloaded.peak_hbm_bytes >= 15 * 128 * MIB
    (out,), (back,) = named(offloaded, "copy_to_host"), named(offloaded, "copy_from_host")
    for copy in (out, back):
        assert copy.duration_us == pytest.approx(16 * 128 * MIB / HOST_RATE, rel=0.05)
        assert copy.bound_by == "host"
    assert out.time_us < 0.8 * out.duration_us


def test_each_chip_offloads_only_its_own_shard():
    rows = NamedSharding(abstract_mesh((4,), ("x",)), P("x"))
    args = Shape((4, 1024, 1024), BF16), Shape((4 * 8192, 1024), BF16, sharding=rows)
    (out,) = named(tpusim.profile(gradient(OFFLOADED), *args, device="v6e"), "copy_to_host")
    assert out.duration_us == pytest.approx(4 * 16 * MIB / HOST_RATE, rel=0.05)


def test_state_that_lives_on_the_host_takes_no_hbm():
    host = SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")

    def total(stack):
        def add(total, part):
            return total + jax.device_put(part, jax.memory.Space.Device), None

        return lax.scan(add, jnp.zeros(stack.shape[1:]), stack)[0]

    profile = tpusim.profile(total, Shape((1024, 4096, 4096), F32, sharding=host), device="v6e")
    assert profile.peak_hbm_bytes <= 3 * 64 * MIB
    assert profile.time_us == pytest.approx(1024 * 64 * MIB / HOST_RATE, rel=0.1)


def test_computing_on_the_host_is_named_as_a_gap():
    with pytest.raises(tpusim.UnsupportedError, match="in the host's memory"):
        tpusim.profile(lambda x: jnp.tanh(jax.device_put(x, jax.memory.Space.Host)), Shape((8, 128), F32))
