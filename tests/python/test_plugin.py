"""`pytest --tpusim` runs a suite that was written for a TPU."""

import sys

from tests.support import tool

SUITE = """
import jax, jax.numpy as jnp, pytest, tpusim
from jax._src import test_util as jtu
from jax._src.pallas import pallas_test_util
from jax.experimental import pallas as pl

pytestmark = pytest.mark.skipif(jax.default_backend() != "tpu", reason="needs a TPU")

def pick(row):
    def kernel(x, out):
        out[...] = x[pl.ds(pl.program_id(0) + row, 8)]
    return pl.pallas_call(kernel, jax.ShapeDtypeStruct((8, 128), jnp.float32), grid=(1,))(jnp.ones((16, 128)))

def test_the_device():
    assert [(d.platform, d.device_kind) for d in jax.devices("tpu")] == [("tpu", "TPU v6 lite")] * 2
    assert jtu.is_device_tpu(6, "e")

class TestKernels(pallas_test_util.PallasTPUTest):
    def test_values(self):
        self.assertEqual(pick(3).sum(), 1024)

    def test_an_expected_fault(self):
        with self.assertRaisesRegex(Exception, "out of bounds"):
            pick(9)

def test_a_refusal_and_a_dot_are_as_on_a_tpu():
    x = jnp.full((2, 2), 1 + 2.0**-10)
    assert (x @ x)[0, 0] == 2 < jnp.dot(x, x, precision="highest")[0, 0]
    with pytest.raises(jax.errors.JaxRuntimeError, match="E1001"):
        pl.pallas_call(lambda out: None, jax.ShapeDtypeStruct((8192, 8192), jnp.float32))()

def test_work_without_kernels_keeps_the_fast_path_of_jit_unless_a_block_counts_it():
    add, x = jax.jit(lambda x: x + 1), jnp.ones(3)
    with jtu.count_pjit_cpp_cache_miss() as misses:
        [add(x) for _ in range(5)]
    assert misses() <= 2
    with tpusim.device("v6e") as tpu:
        [add(x) for _ in range(5)]
    assert tpu.untimed.operations == 5

def test_every_call_of_a_kernel_raises_its_fault():
    faulty = jax.jit(lambda: pick(12))
    for _ in range(3):
        with pytest.raises(tpusim.KernelFault):
            faulty()

def test_a_fault():
    pick(12)
"""


def pytest_on_the_suite(folder, *options, status):
    (folder / "test_suite.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "pytest_tpusim"]
    return tool(*command, folder / "test_suite.py", *options, status=status)


def test_a_tpu_suite_runs_unchanged(tmp_path):
    output = pytest_on_the_suite(tmp_path, "--tpusim=v6e", "--tpusim-chips=2", status=1).stdout
    assert "test_suite.py: 1 passed, 1 failed, 5 passed without a launch" in output
    assert "out of bounds" in output


def test_an_unknown_device_is_a_usage_error(tmp_path):
    assert "unknown device 'v9'" in pytest_on_the_suite(tmp_path, "--tpusim=v9", status=4).stderr
