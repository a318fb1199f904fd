"""`tpusim.device`, `tpusim.estimate` and their reports."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from kernels.matmul import matmul
from tests.python.meshes import core_mesh
from tests.support import (
    BF16,
    F32,
    I32,
    SMEM,
    VMEM,
    Shape,
    assert_equal,
    estimate,
    on_vmem,
    simulate,
    tool,
    what_if,
    whole,
)

X = whole((16, 256))
double = on_vmem(lambda x: x * 2)


def repeat_kernel(count, x, out):
    out[...] = lax.fori_loop(0, count[0], lambda _, v: v + 1, x[...])


repeat = pl.pallas_call(repeat_kernel, Shape(X.shape, F32), in_specs=[SMEM, VMEM])


def test_jax_is_as_before_outside_the_block():
    jitted = jax.jit(double)
    with tpusim.device("TPU v6 lite"):
        assert_equal(jitted(X), 2 * X)
        assert pltpu.get_tpu_info().generation == 6
    assert not pltpu.is_tpu_device()
    with pytest.raises(ValueError, match="Only interpret mode"):
        jitted(X)


def test_eager_calls_vmap_grad_and_scan():
    scaled = jax.custom_vjp(double)
    scaled.defvjp(lambda x: (double(x), None), lambda _, g: (double(g),))
    with tpusim.device("v5e") as tpu:
        assert_equal(double(X), 2 * X)
        assert_equal(jax.vmap(double)(np.stack([X, -X])), np.stack([2 * X, -2 * X]))
        assert_equal(jax.grad(lambda x: (scaled(x) * X).sum())(X), 2 * X)
        assert_equal(lax.scan(lambda x, _: (double(x), None), X, length=3)[0], 8 * X)
    assert len(tpu.reports) == 1 + 1 + 2 + 3
    assert tpu.time_us == pytest.approx(sum(report.time_us for report in tpu.reports))


def test_reports_are_complete_even_if_no_result_is_read():
    x = whole((512, 512), BF16)
    jitted = jax.jit(partial(matmul, block=(256, 256, 256)))
    for _ in range(2):
        with tpusim.device("v5e") as tpu:
            for _ in range(5):
                jitted(x, x)
        assert len(tpu.reports) == 5


def test_blocks_nest_and_threads_keep_apart():
    def launches(count):
        with tpusim.device("v5e") as outer:
            with tpusim.device("v6e") as inner:
                double(X)
            for _ in range(count):
                double(X)
        return [report.device for report in outer.reports + inner.reports]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(launches, [1, 2, 3])) == [["v5e"] * count + ["v6e"] for count in [1, 2, 3]]


def test_a_fault_leaves_the_block_typed_and_spoils_nothing():
    with (
        pytest.raises(tpusim.KernelFault, match="limit of 5000 cycles"),
        tpusim.device("v5e", max_cycles=5000),
    ):
        repeat(np.array([10**6], I32), X)
    assert_equal(simulate(repeat, np.array([2], I32), X)[0], X + 2)


def test_an_unknown_device_lists_the_known_ones():
    with pytest.raises(tpusim.InputError, match=r"v9.*v5e"):
        tpusim.device("v9")


def test_an_edited_device_file_is_read_again(tmp_path):
    slow = estimate(double, X, device=what_if(tmp_path, "dma.latency_ns = 1000"))
    assert slow.cycles > estimate(double, X, device=what_if(tmp_path, "dma.latency_ns = 100")).cycles


def test_an_interpreted_kernel_says_so():
    call = pl.pallas_call(lambda x, out: out.set(x[...]), Shape(X.shape, F32), interpret=True)
    with tpusim.device("v5e") as tpu, pytest.warns(UserWarning, match="not simulated"):
        assert_equal(call(X), X)
    assert tpu.reports == []
    with pytest.warns(UserWarning, match="not simulated"):
        assert tpusim.estimate(call, X).reports == []


def test_a_device_can_be_used_again_even_after_a_fault():
    device = tpusim.device("v5e", max_cycles=np.int64(5000))
    double = device(jax.jit(on_vmem(lambda x: x * 2)))
    with pytest.raises(tpusim.KernelFault, match="passed the limit"):
        double(np.ones((1024, 1024), F32))
    assert_equal(double(X), X * 2)
    with device as outer, device as inner:
        on_vmem(lambda x: x * 2)(X)
    assert (len(outer.reports), len(inner.reports)) == (0, 1)


def test_a_run_prints_its_kernels():
    double = on_vmem(lambda x: x * 2)
    once, twice = tpusim.estimate(double, X), tpusim.estimate(lambda x: double(double(x)), X)
    assert str(once) == str(once.reports[0])
    assert str(twice).split()[2:] == [f"{2 * once.time_us:.2f}", "us"] * 2 + ["in", "2", "of", "kernel"]


@pytest.mark.parametrize("option", [{"device": None}, {"compat": False}, {"topology": (2, 2)}])
def test_an_option_of_the_wrong_type_is_named(option):
    config = tpusim.mpmd.Config(meshes={"m": 1}, assignment={})
    for estimate_with in (tpusim.estimate, partial(tpusim.mpmd.estimate, config=config)):
        with pytest.raises(tpusim.InputError, match=f"{next(iter(option))} must be"):
            estimate_with(jnp.negative, X, **option)


def test_the_package_and_its_tools_have_one_version():
    for name in ("run-kernel", "tpu-opt", "mx-check"):
        assert f"{name} {tpusim.__version__}\n" in tool(name, "--version").stdout


def test_estimate_follows_host_control_flow():
    def model(counts, x):
        x, _ = lax.scan(lambda x, count: (repeat(count[None] * 2, x), None), x, counts)
        _, x = lax.while_loop(
            lambda state: state[0] < counts[0], lambda state: (state[0] + 1, double(state[1])), (0, x)
        )
        return lax.cond(counts[1] > 100, double, lambda x: x, x)

    counts = np.array([2, 50, 7], I32)
    with tpusim.device("v5e") as tpu:
        jax.jit(model)(counts, X)
    estimated = tpusim.estimate(model, counts, Shape(X.shape, F32))
    assert [report.cycles for report in estimated.reports] == [report.cycles for report in tpu.reports]
    assert len(tpu.reports) == 5


def test_estimate_names_an_abstract_argument_that_steers():
    with pytest.raises(tpusim.InputError, match=r"args\[1\]\['count'\] controls"):
        estimate(lambda x, given: repeat(given["count"] + 1, x), X, {"count": Shape((1,), I32)})


def test_estimate_computes_the_vector_data_that_steers():
    def kernel(x, out):
        out[...] = lax.fori_loop(0, jnp.sum(x[...]).astype(I32), lambda _, v: v + 1, x[...])

    def call(x):
        return pl.pallas_call(kernel, Shape(X.shape, F32))(double(x))

    x = np.abs(X)
    with tpusim.device("v5e") as tpu:
        jax.jit(call)(x)
    assert tpusim.estimate(call, x).time_us == tpu.time_us
    with pytest.raises(tpusim.InputError, match="controls"):
        tpusim.estimate(call, Shape(X.shape, F32))


def test_estimate_never_allocates_its_operands(tmp_path):
    operand = Shape((1 << 14, 1 << 24), BF16)  # 512 GiB.
    spec = pl.BlockSpec((512, 512), lambda i: (0, i))
    call = pl.pallas_call(lambda x, out: out.set(x[...]), operand, grid=(4,), in_specs=[spec], out_specs=spec)
    roomy = what_if(tmp_path, "memory.hbm_gb = 2000")
    assert estimate(call, operand, device=roomy).hbm.read_bytes == 4 * 512 * 512 * 2


def test_an_untested_jax_gets_a_warning():
    program = "import jax; jax.__version__, jax.__version_info__ = '9.9.9', (9, 9, 9); import tpusim; "
    program += "tpusim.device().__enter__()"
    printed = tool(sys.executable, "-c", program).stderr
    assert "tested with JAX 0.10.2 to 0.12.2, and this is 9.9.9" in printed
    broken = program.replace("import tpusim", "del jax._src.core.JaxprEqn; import tpusim")
    assert "and this is 9.9.9" in tool(sys.executable, "-c", broken, status=1).stderr


def test_a_kernel_on_a_core_mesh():
    def call(x):
        @pl.kernel(out_type=Shape(x.shape, x.dtype), mesh=core_mesh(num_cores=1))
        def kernel(source, target):
            spec = pl.BlockSpec((8, 128), lambda i, j: (i, j))
            pltpu.emit_pipeline(lambda a, b: b.set(-a[...]), grid=(2, 2), in_specs=[spec], out_specs=[spec])(
                source, target
            )

        return kernel(x)

    got, report = simulate(call, X)
    assert_equal(got, -X)
    assert estimate(call, Shape(X.shape, F32)).cycles == report.cycles


def test_a_report_adds_up():
    args = Shape((16, 1024), BF16), Shape((1024, 1024), jnp.int4)
    report = estimate(partial(matmul, block=(16, 1024, 512)), *args)
    assert sum(line.cycles for line in report.lines) == report.cycles
    assert report.time_us == pytest.approx(report.cycles / 1500)
    assert [buffer.name for buffer in report.vmem.buffers] == ["in0", "in1", "out0", "scratch0"]
    assert 0 < report.overhead["cast"].cycles < report.body_cycles
    assert (
        json.loads(json.dumps(report.to_dict()))["overhead"]["cast"]["cycles"]
        == report.overhead["cast"].cycles
    )
    assert str(report).startswith(
        f"matmul on v5e: {report.time_us:.2f} us, {report.cycles:,} cycles, bound by"
    )
