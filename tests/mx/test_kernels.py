from functools import partial

import jax
import numpy as np
import pytest

import tpusim
from kernels.lower import stablehlo_text
from tests.support import BF16, DEVICES, assert_equal, run_kernel, save_safetensors, simulate, whole, wide
from tpusim import mx

FORMS = ["dequantize", "direct", "factored"]


def matrix(rows, depth, seed=0):
    """Its scales are so close that every sum here is exact in any order."""
    blocks = whole((rows, depth // 32, 16), np.uint8, 0, 256, seed)
    return blocks, whole((rows, depth // 32), np.uint8, 126, 129, seed)


def left(kind, rows, depth):
    return matrix(rows, depth, seed=1) if kind == "mxfp4" else whole((rows, depth), BF16)


def product(x, w):
    return wide(mx.dequantize(*x) if isinstance(x, tuple) else x) @ wide(mx.dequantize(*w)).T


@pytest.mark.parametrize("kind", ["bf16", "mxfp4"])
@pytest.mark.parametrize("device", DEVICES)
def test_every_form_on_every_generation(device, kind):
    x, w = left(kind, 3, 160), matrix(70, 160)
    with tpusim.device(device) as tpu:
        results = jax.jit(lambda x, w: [mx.matmul(x, w, form=form) for form in FORMS])(x, mx.pack(*w))
        assert_equal(results, [product(x, w)] * len(FORMS))
    assert len(tpu.reports) == len(FORMS)
    assert "real-compiler-may-refuse" not in {w.code for report in tpu.reports for w in report.warnings}


@pytest.mark.parametrize(
    ("kind", "form", "shape"),
    [
        ("bf16", "dequantize", (1, 2880, 600)),
        ("bf16", "factored", (130, 1280, 100)),
        ("mxfp4", "direct", (130, 1280, 100)),
        ("mxfp4", "dequantize", (24, 1280, 600)),
    ],
)
def test_many_tiles(kind, form, shape):
    batch, depth, out = shape
    x, w = left(kind, batch, depth), matrix(out, depth)
    assert_equal(simulate(partial(mx.matmul, form=form), x, mx.pack(*w), device="v6e")[0], product(x, w))


@pytest.mark.parametrize("form", FORMS)
def test_nan_scales_and_blocks_of_zeros(form):
    x, w = matrix(4, 64, seed=1), matrix(8, 64)
    for blocks, scales in (x, w):
        blocks[1, 0], scales[1, 0], scales[2, 1] = 0, 0, 255
    want = product(x, w)
    assert np.isnan(want).sum() == 4 + 8 - 1
    assert_equal(simulate(partial(mx.matmul, form=form), x, mx.pack(*w))[0], want)


@pytest.mark.parametrize("kind", ["bf16", "mxfp4"])
def test_the_kernels_need_no_simulator(kind):
    x, w = left(kind, 3, 64), matrix(5, 64)
    assert_equal(mx.matmul(x, mx.pack(*w), form="direct", interpret=True), product(x, w))
    assert "tpu_custom_call" in stablehlo_text(mx.matmul, x, mx.pack(*w))


def test_a_kernel_that_needs_no_padding_runs_from_a_file(tmp_path):
    direct = partial(mx.matmul, form="direct")
    path = tmp_path / "kernel.mlir"
    args = whole((8, 256), BF16), mx.pack(*matrix(128, 256))
    path.write_text(stablehlo_text(direct, *args))
    arrays = save_safetensors(
        tmp_path / "in.safetensors", **{f"in{i}": np.asarray(x) for i, x in enumerate(jax.tree.leaves(args))}
    )
    done = run_kernel(path, "--passes", "tpu-hoist-mx-scales{when=safe}", "--check-passes", "--input", arrays)
    assert "mx-scales-hoisted" in done.stdout


@pytest.mark.parametrize("device", ["v5e", "v5p", "v6e", "7x", "8i", "8t"])
@pytest.mark.parametrize(("batch", "blocks"), [((), None), ((3, 7), None), ((40,), (16, 256, 128))])
def test_few_rows_take_the_diagonal_form(device, batch, blocks):
    x, (codes, scales) = whole((*batch, 1280), BF16), matrix(300, 1280)
    codes[1, 0], scales[1, 0], scales[2, 1] = 0, 0, 255
    got, report = simulate(partial(mx.matmul, blocks=blocks), x, mx.pack(codes, scales), device=device)
    assert_equal(got, product(x, (codes, scales)))
    assert report.kernel == "mxfp4_diagonal"


@pytest.mark.parametrize("device", ["v4", "v6e"])
def test_the_gradient_of_x(device):
    x, w, cotangent = whole((2, 5, 320), BF16), matrix(200, 320), whole((2, 5, 200))
    with tpusim.device(device):
        (got,) = jax.vjp(partial(mx.matmul, weights=mx.pack(*w)), x)[1](cotangent)
    assert_equal(got, (cotangent @ mx.dequantize(*w)).astype(BF16))


@pytest.mark.parametrize("device", ["v4", "v6e"])
@pytest.mark.parametrize("sizes", [(40, 0, 1, 55), (0, 0, 96, 0), (3, 9, 0, 0), (0, 0, 0, 0)])
def test_each_run_of_rows_meets_its_own_expert(device, sizes):
    x, (codes, scales) = whole((96, 1280), BF16), matrix(4 * 130, 1280)
    codes, scales = codes.reshape(4, 130, -1, 16), scales.reshape(4, 130, -1)
    scales[1, 0, 0] = 255
    got, _ = simulate(mx.grouped_matmul, x, mx.pack(codes, scales), np.array(sizes), device=device)
    *parts, rest = np.split(x, np.cumsum(sizes))
    want = [product(part, (codes[i], scales[i])) for i, part in enumerate(parts)]
    assert_equal(got, np.concatenate([*want, np.zeros((len(rest), 130))]))


def test_bad_operands():
    w = matrix(8, 64)
    for call, message in [
        (lambda: mx.matmul(whole((2, 32), BF16), mx.pack(*w)), "32 elements, and those of the weights 64"),
        (lambda: mx.matmul(whole((2, 64)), mx.pack(*w)), r"not float32\[2, 64\]"),
        (lambda: mx.matmul(list(w), mx.pack(*w)), "not this list"),
        (lambda: mx.pack([1], [2]), "blocks must be uint8, not <class 'list'>"),
        (lambda: mx.matmul(w, w), "must come from mx.pack"),
        (lambda: mx.matmul(w, mx.pack(*w), form="fast"), "not 'fast'"),
        (lambda: mx.pack(w[0][0], w[1][0]), r"\[rows, blocks\]"),
        (lambda: mx.matmul(whole((2, 64), BF16), mx.pack(w[0][None], w[1][None])), "grouped_matmul a stack"),
        (lambda: mx.matmul(whole((2, 64), BF16), mx.pack(*w), blocks=(8, 512, 128)), "that divides 256"),
    ]:
        with pytest.raises(tpusim.InputError, match=message):
            call()
