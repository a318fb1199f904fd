import jax.numpy as jnp
import numpy as np
import pytest

import tpusim
from tests.support import BF16, normal, save_safetensors, wide
from tpusim import mx

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def block_of(*values, dtype=np.float32):
    return np.pad(np.array(values, dtype), (0, 32 - len(values)))


def round_trip(x):
    return mx.dequantize(*mx.quantize(x))


def test_every_element_under_every_scale():
    blocks = np.tile(np.arange(256, dtype=np.uint8).reshape(16, 16), (256, 1, 1))
    scales = np.repeat(np.arange(256, dtype=np.uint8), 16).reshape(256, 16)
    elements = np.stack([E2M1[blocks & 15], E2M1[blocks >> 4]], -1).reshape(256, -1)
    with np.errstate(over="ignore"):
        want = (elements * 2.0 ** (scales[:, :1] - 127.0)).astype(np.float32)
    got = mx.dequantize(blocks, scales)
    assert got[:255].tobytes() == want[:255].tobytes()
    assert np.isnan(got[255]).all()


@pytest.mark.parametrize("dtype", [np.float32, BF16, np.float16])
def test_quantize_rounds_as_ml_dtypes(dtype):
    x = (normal((3, 5, 2880)) * 37).astype(dtype)[:, ::2]
    blocks, scales = mx.quantize(x)
    assert (blocks.shape, scales.shape) == ((3, 3, 90, 16), (3, 3, 90))
    exponent = np.floor(np.log2(np.abs(wide(x)).reshape(3, 3, 90, 32).max(-1))) - 2
    np.testing.assert_array_equal(scales, exponent + 127)
    step = np.repeat(2.0**exponent, 32, -1)
    want = wide(np.clip(wide(x) / step, -6, 6).astype(jnp.float4_e2m1fn)) * step
    np.testing.assert_array_equal(mx.dequantize(blocks, scales), want)


def test_ties_go_to_even_and_a_double_rounds_once():
    ties = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 7.9]
    np.testing.assert_array_equal(round_trip(block_of(*ties)), block_of(0, 1, 1, 2, 2, 4, 4, 6))
    near = block_of(2.5 + 1e-12, 3.5 - 1e-12, 8 - 1e-12, dtype=np.float64)
    np.testing.assert_array_equal(round_trip(near), block_of(3, 3, 6))


def test_special_blocks():
    tiny, huge = 2.0**-128, np.finfo(np.float32).max
    x = np.stack([block_of(-0.0), block_of(1, np.nan), block_of(-np.inf), block_of(tiny), block_of(huge)])
    blocks, scales = mx.quantize(x)
    assert scales.ravel().tolist() == [0, 255, 255, 0, 252]
    values = mx.dequantize(blocks, scales)
    assert values[0].tobytes() == x[0].tobytes()
    assert np.isnan(values[1:3]).all()
    assert values[3:, 0].tolist() == [tiny, 6 * 2.0**125]
    assert round_trip(np.zeros((0, 64))).shape == (0, 64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mx.quantize(np.ones((2, 40))), r"multiple of 32 long, and x is \[2, 40\]"),
        (lambda: mx.quantize(1.0), "multiple of 32"),
        (lambda: mx.quantize(np.ones(32, complex)), "not complex128"),
        (lambda: mx.quantize(block_of(0, 1e39, dtype=float)), r"x\[1\] is 1e\+39"),
        (lambda: mx.dequantize(np.ones((1, 16)), np.ones(1, np.uint8)), "blocks must be uint8, not float64"),
        (lambda: mx.dequantize(np.ones((2, 16), np.uint8), np.ones(1, np.uint8)), r"not \[2, 16\] and \[1\]"),
    ],
)
def test_bad_arrays(call, message):
    with pytest.raises(tpusim.InputError, match=message):
        call()


@pytest.fixture(scope="module")
def experts():
    return mx.quantize(normal((3, 4, 2880)))


@pytest.mark.parametrize("stem", ["block.0.mlp.mlp1_weight.", "model.layers.0.mlp.experts.down_proj_"])
def test_a_checkpoint(stem, experts, tmp_path):
    tensors = {"bias": normal((4,), BF16), f"{stem}blocks": experts[0], f"{stem}scales": experts[1]}
    path = save_safetensors(tmp_path / "model.safetensors", **tensors)
    assert mx.weight_names(path) == [stem[:-1]]
    np.testing.assert_equal(mx.load(path, stem[:-1]), experts)
    np.testing.assert_equal(mx.load(path, stem[:-1], expert=2), (experts[0][2], experts[1][2]))


def test_shards_may_part_blocks_from_scales(experts, tmp_path):
    first = save_safetensors(tmp_path / "1.safetensors", w_blocks=experts[0])
    save_safetensors(tmp_path / "2.safetensors", w_scales=experts[1])
    np.testing.assert_equal(mx.load(tmp_path, "w"), experts)
    with pytest.raises(tpusim.InputError, match="lacks the scales of w"):
        mx.load(first, "w")


def test_bad_checkpoints(experts, tmp_path):
    def refused(message, *args, **options):
        with pytest.raises(tpusim.InputError, match=message):
            mx.load(*args, **options)

    blocks, scales = experts
    path = tmp_path / "model.safetensors"
    refused("holds no .safetensors file", tmp_path, "w")
    refused("cannot read .*model.safetensors", path, "w")
    refused("does not go with scales", save_safetensors(path, w_blocks=blocks, w_scales=scales[:2]), "w")
    refused(
        "must be U8, not BF16", save_safetensors(path, w_blocks=blocks, w_scales=scales.astype(BF16)), "w"
    )
    refused(
        "no MXFP4 weight named 'v'. It has w", save_safetensors(path, w_blocks=blocks, w_scales=scales), "v"
    )
    refused("has 3 experts, so there is no expert 3", path, "w", expert=3)
    path.write_bytes(path.read_bytes()[:-1])
    refused("cannot read .*model.safetensors", path, "w")
