"""The MXFP4 codec's speed as ratios to the same work in NumPy and ml_dtypes, in the same run."""

import jax.numpy as jnp
import numpy as np

from tests.benchmarks.against_numpy import best
from tests.support import normal
from tpusim import mx

E2M1 = np.arange(16, dtype=np.uint8).view(jnp.float4_e2m1fn).astype(np.float32)


def numpy_quantize(x):
    groups = x.reshape(len(x), -1, 32)
    exponents = np.frexp(np.abs(groups).max(-1))[1] - 3
    codes = np.ldexp(groups, -exponents[..., None]).clip(-6, 6).astype(jnp.float4_e2m1fn).view(np.uint8)
    return codes[..., ::2] | codes[..., 1::2] << 4, (exponents + 127).astype(np.uint8)


def numpy_dequantize(blocks, scales):
    elements = np.stack([E2M1[blocks & 15], E2M1[blocks >> 4]], -1).reshape(*scales.shape, 32)
    return np.ldexp(elements, scales[..., None].astype(np.int32) - 127).reshape(len(scales), -1)


def main():
    x = normal((2880, 2880))
    for ours, peer, args in [
        (mx.quantize, numpy_quantize, (x,)),
        (mx.dequantize, numpy_dequantize, mx.quantize(x)),
    ]:
        np.testing.assert_equal(ours(*args), peer(*args))
        taken, peers = (best(lambda f=f, args=args: f(*args)) for f in (ours, peer))
        print(
            f"mx.{ours.__name__}, 2880 by 2880: {taken * 1e3:.1f} ms, {peers / taken:.1f} times NumPy's rate"
        )


if __name__ == "__main__":
    main()
