"""For each kind of advice, making the change by hand gives the saving that was promised."""

import json
import pickle
import re
import sys
from functools import partial

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import tpusim
from tests.support import BF16, F32, Shape, estimate, on_vmem, run_kernel, tool, what_if

PARALLEL = ("parallel", "parallel", "arbitrary")


def dot(x, w):
    return jnp.dot(x, w, preferred_element_type=F32)


def matmul(sizes, blocks, dtype=BF16, product=dot, semantics=PARALLEL, buffers=2, x_dtype=BF16):
    (m, k, n), (bm, bk, bn) = sizes, blocks

    def kernel(x, w, scales, out, sums):
        @pl.when(pl.program_id(2) == 0)
        def _():
            sums[...] = jnp.zeros_like(sums)

        sums[...] += product(x[...], w[...], *([scales[...]] if product.__code__.co_argcount == 3 else []))

        @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
        def _():
            out[...] = sums[...].astype(BF16)

    function = pl.pallas_call(
        kernel,
        Shape((m, n), BF16),
        grid=(pl.cdiv(m, bm), pl.cdiv(n, bn), k // bk),
        in_specs=[
            pl.BlockSpec((bm, bk), lambda i, j, k: (i, k)),
            pl.BlockSpec((bk, bn), lambda i, j, k: (k, j), pipeline_mode=pl.Buffered(buffers)),
            pl.BlockSpec((1, bn), lambda i, j, k: (0, j)),
        ],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((bm, bn), F32)],
        compiler_params=pltpu.CompilerParams(dimension_semantics=semantics),
    )
    return function, Shape((m, k), x_dtype), Shape((k, n), dtype), Shape((1, n), F32)


def check(kind, words, before, after, **options):
    slow, fast = (estimate(*kernel, **options) for kernel in (before, after))
    (advice,) = (item for item in slow.advice if item.kind == kind and words in item.message)
    assert advice.saves_cycles == pytest.approx(slow.cycles - fast.cycles, rel=0.02)
    assert "test_advice.py" in advice.location
    assert not [item for item in fast.advice if item.message == advice.message]


def test_weights_that_are_converted_on_every_step_are_better_stored_wide():
    build = partial(matmul, (512, 512, 512), (16, 512, 512))
    check("storage", "as bfloat16", build(jnp.float8_e4m3fn), build(BF16), device="v4", compat="all")


def test_weights_that_the_mxu_rounds_are_better_stored_rounded():
    build = partial(matmul, (16, 2048, 2048), (16, 512, 512))
    check("storage", "rounds it anyway", build(F32), build(BF16))


def test_a_cast_that_the_mxu_can_do_without():
    build = partial(matmul, (16, 4096, 4096), (16, 1024, 1024), jnp.int4)
    check("cast", "without the cast", build(lambda x, w: dot(x, w.astype(BF16))), build(), device="7x")


def test_a_cast_in_a_loop():
    def kernel(is_hoisted, x, w, out):
        early = w[...].astype(BF16) if is_hoisted else None

        @pl.loop(0, len(x))
        def _(i):
            out[i] = dot(x[i], early if is_hoisted else w[...].astype(BF16))

    args = Shape((32, 16, 256), BF16), Shape((256, 256), jnp.float8_e4m3fn)
    before, after = (
        (pl.pallas_call(partial(kernel, each), Shape((32, 16, 256), F32)), *args) for each in (False, True)
    )
    check("cast", "before the loop", before, after, device="v4")


def test_scales_that_can_go_on_the_product():
    build = partial(matmul, (16, 2048, 2048), (16, 1024, 1024), jnp.int4)
    before = build(lambda x, w, scales: dot(x, (w.astype(F32) * scales).astype(BF16)))
    check("scale", "result", before, build(lambda x, w, scales: dot(x, w.astype(BF16)) * scales))


def test_the_second_core():
    build = partial(matmul, (2048, 1024, 1024), (512, 512, 512))
    check("cores", str(PARALLEL).replace("'", '"'), build(semantics=None), build(), device="v4")


def test_a_second_buffer():
    build = partial(matmul, (512, 4096, 1024), (512, 512, 1024))
    check("buffers", "Buffered(2)", build(buffers=1), build())


@pytest.mark.parametrize(
    ("sizes", "blocks"),
    [
        ((1024, 1024, 1024), (128, 128, 128)),
        ((2048, 512, 2048), (256, 512, 512)),
        ((520, 1024, 1024), (512, 512, 512)),
    ],
    ids=["small", "refetched", "padded"],
)
def test_other_blocks(sizes, blocks):
    (advice,) = (item for item in estimate(*matmul(sizes, blocks)).advice if item.kind == "blocks")
    better = list(blocks)
    for side, grid_axis in re.findall(r"(\d+) in place of \d+ along axis (\d)", advice.message):
        better[(0, 2, 1)[int(grid_axis)]] = int(side)
    check("blocks", advice.message, matmul(sizes, blocks), matmul(sizes, better))


def test_blocks_stay_where_the_kernel_depends_on_them():
    def blockwise(body):
        spec = pl.BlockSpec((8, 128), lambda i: (0, i))

        def kernel(x, out):
            out[...] = body(x[...])

        x = Shape((8, 128 * 64), F32)
        return {
            item.kind
            for item in estimate(
                pl.pallas_call(kernel, x, grid=(64,), in_specs=[spec], out_specs=spec), x
            ).advice
        }

    assert "blocks" in blockwise(lambda x: x - x.max(0))
    assert "blocks" not in blockwise(lambda x: x - x.max(1, keepdims=True))
    assert "blocks" not in blockwise(lambda x: x + pl.program_id(0))
    assert "blocks" not in blockwise(lambda x: pltpu.roll(x, 1, 1))


def test_a_cache_with_its_heads_first():
    def attention(heads_first):
        def kernel(q, k, v, out):
            for h in range(8):
                keys, values = (ref[h] if heads_first else ref[:, h] for ref in (k, v))
                scores = jax.lax.dot_general(q[h], keys, (((1,), (1,)), ((), ())), preferred_element_type=F32)
                out[h] = dot(jnp.exp(scores).astype(BF16), values)

        page = (8, 512, 128) if heads_first else (512, 8, 128)
        cache, own = (pl.BlockSpec((None, *shape), lambda i: (i, 0, 0, 0)) for shape in (page, (8, 16, 128)))
        call = pl.pallas_call(
            kernel, Shape((8, 8, 16, 128), F32), grid=(8,), in_specs=[own, cache, cache], out_specs=own
        )
        return call, Shape((8, 8, 16, 128), BF16), *[Shape((8, *page), BF16)] * 2

    check("order", "axes -3 and -2", attention(False), attention(True), device="v6e")


def test_an_operand_that_is_only_transposed():
    x = Shape((512, 1024), F32)
    before = on_vmem(lambda x, y: jnp.tanh(x + y.T).sum(0)), x, Shape((1024, 512), F32)
    check(
        "order", "axes -2 and -1", before, (on_vmem(lambda x, y: jnp.tanh(x + y).sum(0)), x, x), device="v6e"
    )


def test_the_text_the_json_and_a_pickle_have_the_advice(tmp_path):
    report = estimate(*matmul((1024, 1024, 1024), (128, 128, 128)))
    best = report.advice[0]
    assert str(report).splitlines()[2] == "Advice" and best.message in str(report)
    assert report.to_dict()["advice"][0]["saves_cycles"] == best.saves_cycles
    assert pickle.loads(pickle.dumps(report)).advice == report.advice
    function, *args = matmul((1024, 1024, 1024), (128, 128, 128))
    (tmp_path / "k.mlir").write_text(tpusim.lower(function, *args))
    (saved,) = json.loads(run_kernel(tmp_path / "k.mlir", "--timing-only", "--json", "-").stdout)["reports"]
    assert saved["advice"][0]["saves_cycles"] == best.saves_cycles


def test_movements_and_counts_of_instructions():
    report = estimate(
        on_vmem(lambda x: jnp.concatenate([pltpu.roll(x, 3, 1), x[:, 5:90]], 1).T), Shape((64, 256), F32)
    )
    assert {"roll", "transpose"} <= {move.what for move in report.movements}
    assert all("test_advice.py" in move.location and move.instructions > 0 for move in report.movements)
    assert sum(report.instructions.values()) == sum(line.instructions for line in report.lines)


def test_sensitivity_finds_the_figure_that_a_time_rests_on(tmp_path):
    function, *args = matmul((16, 1024, 1024), (16, 256, 256))
    chip = what_if(tmp_path, "[dma]\nlatency_ns = 900")
    result = tpusim.sensitivity(function, *args, device=chip)
    effect, *_ = result.effects
    assert (effect.key, effect.usual, effect.changed) == ("dma.latency_ns", 900, 1800)
    slower = estimate(function, *args, device=what_if(tmp_path, "[dma]\nlatency_ns = 1800"))
    assert effect.times_us == (slower.time_us,) and "dma.latency_ns from 900 to 1800" in str(result)
    assert len(result.effects) < result.tried / 2


def test_types_are_ranked_from_the_command_line(tmp_path):
    done = tool(
        sys.executable,
        "-m",
        "tpusim._types",
        8,
        1024,
        512,
        "--device",
        "v5e",
        "--plot",
        tmp_path / "types.png",
    )
    ranked = [line for line in done.stdout.splitlines() if " x " in line]
    place = {
        name: next(i for i, line in enumerate(ranked) if name in line)
        for name in ("x int4 ", "x MXFP4", "x bfloat16")
    }
    assert len(ranked) == 10 and max(place["x int4 "], place["x MXFP4"]) < place["x bfloat16"]
    assert (tmp_path / "types.png").stat().st_size > 0
    assert "positive" in tool(sys.executable, "-m", "tpusim._types", 0, 1, 1, status=2).stderr
