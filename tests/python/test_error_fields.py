"""An error's place, operation and remedy, as attributes in Python and as keys in the JSON."""

import json
import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from tests.support import BF16, F32, Shape, on_vmem, run_kernel

X = np.ones((16, 128), np.float32)


def line_of(function, offset):
    return f"{__file__}:{function.__code__.co_firstlineno + offset}"


def narrow_product(x, w):
    return jnp.dot(x, w, preferred_element_type=F32)


def stores_past_the_end(x, out):
    out[pl.ds(pl.program_id(0) + 16, 1)] = x[:1]


def never_waits(x, out, done):
    pltpu.make_async_copy(x, out, done).start()


def waits_in_vain(x, out, done):
    pltpu.make_async_copy(x, out, done).wait()


def fault_of(kernel, *scratch, **options):
    with pytest.raises(tpusim.KernelFault) as fault, tpusim.device():
        pl.pallas_call(kernel, Shape(X.shape, F32), scratch_shapes=scratch, **options)(X)
    return fault.value


def test_a_refusal_has_every_field_and_keeps_them_when_pickled():
    args = Shape((16, 128), BF16), Shape((128, 128), jnp.int4)
    with pytest.raises(tpusim.CompileError) as refusal:
        tpusim.estimate(on_vmem(narrow_product), *args, compat="off")
    for error in refusal.value, pickle.loads(pickle.dumps(refusal.value)):
        assert (error.code, error.location) == ("E2001", line_of(narrow_product, 1))
        assert error.operation.startswith("tpu.matmul : ") and ".astype(" in error.remedy
        assert all(field in str(error) for field in (error.location, error.operation, error.remedy))


def test_each_fault_has_its_line_and_its_instruction():
    fault = fault_of(stores_past_the_end, grid=(1,))
    assert (fault.location, fault.operation) == (line_of(stores_past_the_end, 1), "check.range")
    fault = fault_of(waits_in_vain, pltpu.SemaphoreType.DMA)
    assert (fault.location, fault.operation) == (line_of(waits_in_vain, 1), "vwait.ge")
    spaces = {"in_specs": [pl.BlockSpec(memory_space=pl.ANY)], "out_specs": pl.BlockSpec(memory_space=pl.ANY)}
    fault = fault_of(never_waits, pltpu.SemaphoreType.DMA, **spaces)
    assert (fault.code, fault.location) == ("E0200", line_of(never_waits, 1))
    assert fault.remedy.startswith("Wait for every copy")


def test_a_check_that_quotes_one_of_our_limits_is_still_the_kernels_fault():
    def kernel(x, out):
        pl.debug_check(pl.program_id(0) > 0, "past tpusim's limit of patience")
        out[...] = x[...]

    with pl.enable_debug_checks(True):
        assert "patience" in str(fault_of(kernel, grid=(1,)))


def test_a_bad_device_file_is_the_location(tmp_path):
    path = tmp_path / "chip.toml"
    path.write_text('extends = "v99"\n')
    with pytest.raises(tpusim.InputError) as error:
        tpusim.device(path)
    assert error.value.location == str(path) and error.value.operation is None


def test_the_json_has_the_verdict_but_a_wrong_command_keeps_the_old_file(tmp_path):
    path = tmp_path / "report.json"
    done = run_kernel("matmul_int4", "--compat=off", "--json", path, status=1)
    verdict = path.read_text()
    error = json.loads(verdict)["error"]
    assert (error["kind"], error["code"]) == ("refusal", None)
    assert all(error[field] in done.stderr for field in ("message", "location", "operation", "remedy"))
    run_kernel("matmul_int4", "--device=v99", "--json", path, status=2)
    assert path.read_text() == verdict


def test_an_unknown_operation_is_a_gap_and_a_bad_attribute_is_not(tmp_path):
    module = tmp_path / "module.mlir"
    text = "func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {{\n"
    text += "  %y = {} : tensor<8xf32>\n  return %y : tensor<8xf32>\n}}"
    module.write_text(text.format("stablehlo.cholesky %x"))
    error = json.loads(run_kernel(module, "--json=-", status=2).stdout)["error"]
    assert (error["kind"], error["operation"], error["location"]) == (
        "unsupported",
        "stablehlo.cholesky",
        f"{module}:2",
    )
    module.write_text(text.format("stablehlo.negate %x {a.b, a.b}"))
    assert "not valid MLIR" in run_kernel(module, status=2).stderr
