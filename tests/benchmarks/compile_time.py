"""The time to compile large kernels, as a ratio to JAX's own tracing and lowering of them."""

import time
from functools import partial

import jax
from jax.experimental.pallas.ops.tpu import flash_attention, ragged_paged_attention

import tpusim
from kernels.matmul import matmul
from tests.benchmarks.stopwatch import seconds_in
from tests.support import BF16, I32, Shape
from tpusim import _native


def paged_attention(query_heads, kv_heads, pages, queries):
    function = partial(
        ragged_paged_attention.ragged_paged_attention,
        num_kv_pages_per_block=pages,
        num_queries_per_block=queries,
        vmem_limit_bytes=100 << 20,
    )
    tables = [Shape(shape, I32) for shape in [(8,), (8, 64), (9,), (1,)]]
    return function, Shape((512, query_heads, 128), BF16), Shape((1000, 16, 2 * kv_heads, 128), BF16), *tables


def flash(block):
    sizes = flash_attention.BlockSizes(block_q=block, block_k_major=block, block_k=block, block_b=1)
    function = partial(flash_attention.flash_attention, causal=True, block_sizes=sizes)
    return function, *[Shape((1, 8, 4096, 128), BF16)] * 3


CASES = {
    "ragged paged attention, 32 by 8 heads": paged_attention(32, 8, 8, 32),
    "the same, with the largest blocks of its test": paged_attention(32, 8, 16, 64),
    "flash attention, blocks of 1024": flash(1024),
    "matmul, blocks of 512 by 1024 by 1024": (
        partial(matmul, block=(512, 1024, 1024)),
        *[Shape((8192, 8192), BF16)] * 2,
    ),
}


def ratio(function, *args):
    """All of `tpusim.compile` that is not the compiler proper is JAX's tracing and lowering."""
    jax.clear_caches()
    with seconds_in(_native, "compile") as seconds:
        start = time.perf_counter()
        tpusim.compile(function, *args, device="v6e")
        whole = time.perf_counter() - start
    return sum(seconds) / (whole - sum(seconds))


def main():
    ratio(partial(matmul, block=(128, 128, 128)), *[Shape((256, 256), BF16)] * 2)  # Imports and first uses.
    for name, case in CASES.items():
        print(f"{name:46} {ratio(*case):.1f} times JAX's tracing and lowering")


if __name__ == "__main__":
    main()
