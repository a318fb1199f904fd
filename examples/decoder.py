"""A transformer decoder of 8 billion parameters in plain JAX, for `tpusim.profile`.

`python -m examples.decoder` prints the README's table: a decoding step with weights of three types.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import ShapeDtypeStruct as Shape
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import tpusim

Tree = Any
BF16, F32 = jnp.bfloat16, jnp.float32


@dataclass(frozen=True)
class Decoder:
    layers: int = 32
    width: int = 4096
    hidden: int = 14336
    query_heads: int = 32
    cached_heads: int = 8
    head_size: int = 128
    vocabulary: int = 128256
    #: If given, weights are split by width over its axis "data", and by features over "model".
    mesh: Any = None

    def shape(self, sizes: tuple[int, ...], dtype: Any, *axes: str | None) -> Shape:
        return Shape(sizes, dtype, sharding=self.mesh and NamedSharding(self.mesh, P(*axes)))

    def keep(self, x: jax.Array, *axes: str | None) -> jax.Array:
        """Without this, the partitioner may split activations by width, like the weights."""
        return lax.with_sharding_constraint(x, NamedSharding(self.mesh, P(*axes))) if self.mesh else x

    def weights(self, dtype: Any = BF16) -> Tree:
        """A narrow matrix comes with a scale for each of its columns."""

        def matrix(*sizes: int, axes: tuple[str, str]) -> Tree:
            scales = None if dtype == BF16 else self.shape((*sizes[:-2], sizes[-1]), BF16)
            return self.shape(sizes, dtype, *[None] * (len(sizes) - 2), *axes), scales

        queries, cached = (heads * self.head_size for heads in (self.query_heads, self.cached_heads))
        inward = {"query": queries, "key": cached, "value": cached, "gate": self.hidden, "up": self.hidden}
        outward = {"mix": queries, "down": self.hidden}
        layers = {
            name: matrix(self.layers, self.width, size, axes=("data", "model"))
            for name, size in inward.items()
        }
        layers |= {
            name: matrix(self.layers, size, self.width, axes=("model", "data"))
            for name, size in outward.items()
        }
        return {
            "table": self.shape((self.vocabulary, self.width), BF16, "model", "data"),
            "layers": layers,
            "head": matrix(self.width, self.vocabulary, axes=("data", "model")),
        }

    def project(self, x: jax.Array, weight: Tree, features: str | None = "model") -> jax.Array:
        matrix, scales = weight
        y = self.keep(x @ matrix.astype(BF16), "data", None, features)
        return y if scales is None else y * scales

    def attend(self, q: jax.Array, keys: jax.Array, values: jax.Array, first: Any) -> jax.Array:
        """`keys` and `values` are [batch, heads, positions, size], and `q` starts at position `first`."""
        batch, length, _ = q.shape
        q = q.reshape(batch, length, self.cached_heads, -1, self.head_size) * self.head_size**-0.5
        scores = jnp.einsum("bqhgd,bhkd->bhgqk", q, keys, preferred_element_type=F32)
        is_seen = first + jnp.arange(length)[:, None] >= jnp.arange(keys.shape[2])
        shares = jax.nn.softmax(jnp.where(is_seen, scores, -jnp.inf)).astype(BF16)
        return jnp.einsum("bhgqk,bhkd->bqhgd", shares, values).reshape(batch, length, -1)

    def logits(self, weights: Tree, tokens: jax.Array, cache: Tree = None, first: Any = 0) -> Tree:
        """With a cache, the tokens are written into it from position `first`, and it is returned too."""

        def layer(carried: Tree, own: Tree) -> Tree:
            (x, cache), (number, w) = carried, own
            with jax.named_scope("attention"):
                normed = normalize(x)
                seen = [
                    self.project(normed, w[name]).reshape(*tokens.shape, self.cached_heads, -1).swapaxes(1, 2)
                    for name in ("key", "value")
                ]
                if cache is not None:
                    corner = number, 0, 0, first, 0
                    cache = [
                        lax.dynamic_update_slice(old, new[None], corner)
                        for old, new in zip(cache, seen, strict=True)
                    ]
                    seen = [stored[number] for stored in cache]
                x += self.project(self.attend(self.project(normed, w["query"]), *seen, first), w["mix"], None)
            with jax.named_scope("mlp"):
                normed = normalize(x)
                gated = jax.nn.silu(self.project(normed, w["gate"])) * self.project(normed, w["up"])
                return (x + self.project(gated, w["down"], None), cache), None

        x = self.keep(weights["table"][tokens], "data")
        (x, cache), _ = lax.scan(
            jax.checkpoint(layer), (x, cache), (jnp.arange(self.layers), weights["layers"])
        )
        return self.project(normalize(x), weights["head"]), cache

    def gradients(self, weights: Tree, tokens: jax.Array) -> Tree:
        def loss(weights: Tree) -> jax.Array:
            scores = jax.nn.log_softmax(self.logits(weights, tokens)[0].astype(F32))
            return -(scores * jax.nn.one_hot(jnp.roll(tokens, -1, 1), self.vocabulary)).sum(-1).mean()

        return jax.grad(loss)(weights)

    def training(self, batch: int, length: int) -> tuple[Any, tuple[Any, ...]]:
        """A step of gradient descent, and its arguments."""

        def step(weights: Tree, tokens: jax.Array) -> Tree:
            return jax.tree.map(lambda w, slope: w - 1e-3 * slope, weights, self.gradients(weights, tokens))

        return jax.jit(step, donate_argnums=0), (
            self.weights(),
            self.shape((batch, length), jnp.int32, "data"),
        )

    def decoding(self, dtype: Any, batch: int, context: int) -> tuple[Any, tuple[Any, ...]]:
        """The same for a step that gives each sequence its next token."""

        def step(weights: Tree, tokens: jax.Array, cache: Tree, position: jax.Array) -> Tree:
            logits, cache = self.logits(weights, tokens, cache, position)
            return logits.argmax(-1), cache

        cache = [Shape((self.layers, batch, self.cached_heads, context, self.head_size), BF16)] * 2
        args = self.weights(dtype), Shape((batch, 1), jnp.int32), cache, np.int32(context - 1)
        return jax.jit(step, donate_argnums=2), args


def normalize(x: jax.Array) -> jax.Array:
    wide = x.astype(F32)
    return (wide * lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype)


def decoding_table() -> str:
    lines = ["| Weights | v5p | v6e |", "|---|--:|--:|"]
    for name, dtype in {"bf16": BF16, "int8": jnp.int8, "fp8": jnp.float8_e4m3fn}.items():
        step, args = Decoder().decoding(dtype, batch=8, context=1024)
        times = [
            f"{tpusim.profile(step, *args, device=device).time_us / 1e3:.1f} ms" for device in ("v5p", "v6e")
        ]
        lines.append(f"| {name} | {' | '.join(times)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(decoding_table())
