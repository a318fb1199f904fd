"""A training step of a transformer, one block per stage, on four meshes.

`python examples/transformer_pipeline.py` prints the comparison of schedules and networks that
docs/how-to/mpmd.md shows. It is timing only, so no array is ever allocated.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import ShapeDtypeStruct as Shape

from tpusim import mpmd

Weights = dict[str, Any]


def weight_shapes(width: int, dtype: Any) -> Weights:
    sizes = {name: (width, width) for name in "qkvo"} | {"up": (width, 4 * width), "down": (4 * width, width)}
    return {name: Shape(size, dtype) for name, size in sizes.items()}


def normalize(x: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    centred = wide - wide.mean(-1, keepdims=True)
    return (centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)).astype(x.dtype)


def block(w: Weights, x: jax.Array, *, heads: int) -> jax.Array:
    """`x` is [batch, sequence, width]."""
    h = normalize(x)
    q, k, v = ((h @ w[name]).reshape(*x.shape[:2], heads, -1) for name in "qkv")
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
    weights = jax.nn.softmax(jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, -1e9))
    x = x + jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ w["o"]
    result: jax.Array = x + jax.nn.gelu(normalize(x) @ w["up"]) @ w["down"]
    return result


def training_step(stage: Callable[[Any, jax.Array], jax.Array]) -> Callable[..., Any]:
    """A function of each layer's weights and of the microbatches. It gives the loss and the gradients."""

    def loss_of(layers: list[Any], x: jax.Array) -> jax.Array:
        for number, weights in enumerate(layers):
            x = mpmd.named_computation(stage, f"layer{number}")(weights, x)
        return (x.astype(jnp.float32) ** 2).mean()

    @mpmd.microbatch
    def accumulate(totals: Any, layers: list[Any], x: jax.Array) -> Any:
        return jax.tree.map(jnp.add, totals, jax.value_and_grad(loss_of)(layers, x))

    def step(layers: list[Any], microbatches: list[jax.Array]) -> Any:
        totals = jnp.zeros((), jnp.float32), jax.tree.map(jnp.zeros_like, layers)
        for x in microbatches:
            totals = accumulate(totals, layers, x)
        return totals

    return step


def main() -> None:
    width, heads, sequence, layers, meshes, microbatches = 4096, 32, 1024, 8, 4, 8
    args = (
        [weight_shapes(width, jnp.bfloat16)] * layers,
        [Shape((1, sequence, width), jnp.bfloat16)] * microbatches,
    )
    print("| Schedule | Network | Step, ms | Bubble | Mean transfer, ms | Peak HBM, GiB |")
    print("|---|---|---|---|---|---|")
    for schedule in ("GPipe", "1F1B", "Circular"):
        places = [
            number % meshes if schedule == "Circular" else number * meshes // layers
            for number in range(layers)
        ]
        config = mpmd.Config(
            meshes={f"m{number}": 1 for number in range(meshes)},
            assignment={f"layer{number}": f"m{place}" for number, place in enumerate(places)},
            schedule=schedule,
        )
        for network, topology in (("ICI", "2x2"), ("DCN", "1x1:4")):
            run = mpmd.estimate(
                training_step(partial(block, heads=heads)), *args, config=config, topology=topology
            )
            transfer = sum(each.end_us - each.start_us for each in run.transfers) / len(run.transfers)
            peak = max(mesh.peak_hbm_bytes for mesh in run.meshes)
            print(
                f"| {schedule} | {network} | {run.time_us / 1e3:.1f} | {run.bubble:.1%} | "
                f"{transfer / 1e3:.2f} | {peak / 2**30:.2f} |"
            )


if __name__ == "__main__":
    main()
