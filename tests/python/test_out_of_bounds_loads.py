"""A load out of bounds is harmless until its value matters."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from tests.support import F32, I32, SMEM, VMEM, Shape, assert_equal, estimate, simulate, whole

TABLE, X = np.array([2, 0, 1], I32), whole((3, 8, 128))
UNCHECKED = pltpu.CompilerParams(disable_bounds_checks=True)


def launch(body, params=None):
    """`body(at, table, x, out)`, where `at` is known only at run time."""

    def kernel(at, table, x, out):
        out[...] = jnp.zeros_like(out)
        body(at[0], table, x, out)

    return pl.pallas_call(kernel, Shape((8, 128), F32), in_specs=[SMEM, SMEM, VMEM], compiler_params=params)


def run(body, at, params=None, **options):
    values, report = simulate(launch(body, params), np.array([at], I32), TABLE, X, **options)
    return values, [warning.code for warning in report.warnings]


def guarded_index(at, table, x, out):
    out[...] = x[jnp.where((at >= 0) & (at < 3), table[at], 0)]


def guarded_tile(at, table, x, out):
    out[...] = jnp.where((at >= 0) & (at < 3), x[at], x[0])


def index(at, table, x, out):
    out[...] = x[table[at]]


def branch(at, table, x, out):
    pl.when(table[at] > 0)(lambda: out.set(x[0]))


def trips(at, table, x, out):
    pl.loop(0, table[at])(lambda _: out.set(out[...] + 1))


def scalar(at, table, x, out):
    out[...] = x[0] + table[at].astype(F32)


def tile(at, table, x, out):
    out[...] = x[at].T.T * 0


def store(at, table, x, out):
    x[at] = out[...]


@pytest.mark.parametrize("at", [-1, 3, 1000])
@pytest.mark.parametrize("body", [guarded_index, guarded_tile])
def test_a_select_drops_it(body, at):
    values, codes = run(body, at, UNCHECKED)
    assert_equal(values, X[0])
    assert not codes
    assert run(body, at)[1] == (["load-out-of-bounds"] if body is guarded_tile else [])


@pytest.mark.parametrize("body", [index, branch, trips, scalar, tile, store])
def test_the_fault_names_the_line_of_the_access(body):
    assert not run(body, 2)[1]
    line = body.__code__.co_firstlineno + 1
    with pytest.raises(tpusim.KernelFault, match=rf"(?s)out of bounds.*test_out_of_bounds_loads.py:{line}\b"):
        run(body, 3)


@pytest.mark.parametrize("body", [index, branch, trips, store])
def test_it_may_never_steer_or_store(body):
    with pytest.raises(tpusim.KernelFault, match="out of bounds"):
        estimate(launch(body, UNCHECKED), np.array([3], I32), TABLE, Shape(X.shape, F32))


@pytest.mark.parametrize("body", [scalar, tile])
def test_without_bounds_checks_an_undefined_result_is_a_warning(body):
    assert run(body, 3, UNCHECKED)[1] == ["undefined-output"]


def test_without_bounds_checks_it_can_count_on_zeros():
    with pytest.raises(tpusim.KernelFault, match='uninitialized_memory="zero"'):
        run(index, 3, UNCHECKED)
    values, codes = run(index, 3, UNCHECKED, uninitialized_memory="zero")
    assert_equal(values, X[0])
    assert codes == ["undefined-steering"]
    with pytest.raises(tpusim.KernelFault, match="out of bounds"):
        run(index, 3, uninitialized_memory="zero")


def test_fresh_memory_can_hold_zeros():
    def kernel(x, out, scratch):
        out[...] = x[0] + scratch[...]

    call = pl.pallas_call(kernel, Shape((8, 128), F32), scratch_shapes=[pltpu.VMEM((8, 128), F32)])
    with pytest.warns(tpusim.KernelWarning, match="undefined-output"):
        simulate(call, X)
    values, report = simulate(call, X, uninitialized_memory="zero")
    assert_equal(values, X[0])
    assert not report.warnings


def test_without_semaphore_checks_a_count_may_be_left():
    def call(**params):
        def kernel(x, out, semaphore):
            out[...] = x[...]
            pl.semaphore_signal(semaphore)

        scratch = [pltpu.SemaphoreType.REGULAR]
        return pl.pallas_call(
            kernel, X, scratch_shapes=scratch, compiler_params=pltpu.CompilerParams(**params)
        )

    with pytest.raises(tpusim.KernelFault, match="E0200"):
        estimate(call(), X)
    (warning,) = estimate(call(disable_semaphore_checks=True), X).warnings
    assert warning.code == "semaphore-left-raised"
