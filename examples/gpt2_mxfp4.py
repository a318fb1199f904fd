"""Quantises GPT-2's matrices, and gives the change in its logits and the time of a decoding step.

    pip install huggingface_hub 'tokenizers>=1'
    python -m examples.gpt2_mxfp4

It downloads OpenAI's GPT-2 (MIT licence) from Hugging Face. Every operation runs on the simulated chip.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tpusim
from tpusim import mx

REPOSITORY, DEVICE = "openai-community/gpt2", "v5e"
LAYERS, HEADS, WIDTH = 12, 12, 768
MATRICES = "attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"
TEXT = (
    "A simulator is only as good as the measurements behind it. Before anyone believes its numbers, "
    "they should ask which chips were measured, which programs were run, and how large the worst error was."
)
BF16 = jnp.bfloat16


def as_int8(matrix: np.ndarray) -> Any:
    scales = np.abs(matrix).max(0) / 127
    return np.round(matrix / scales).astype(np.int8), scales


#: For each type: how a matrix [in, out] is stored, and how it is multiplied.
TYPES: dict[str, tuple[Callable[[np.ndarray], Any], Callable[[jax.Array, Any], jax.Array]]] = {
    "bf16": (
        lambda matrix: matrix.astype(BF16),
        lambda x, w: jnp.dot(x, w, preferred_element_type=jnp.float32),
    ),
    "int8": (as_int8, lambda x, w: jnp.dot(x, w[0].astype(BF16), preferred_element_type=jnp.float32) * w[1]),
    "MXFP4": (lambda matrix: mx.pack(*mx.quantize(np.ascontiguousarray(matrix.T))), mx.matmul),
}


def model(multiply: Callable[[jax.Array, Any], jax.Array]) -> Any:
    """From tokens [batch, length] that start at position `first` to their logits, and to the longer cache."""

    def step(weights: dict[str, Any], tokens: jax.Array, cache: list[jax.Array], first: jax.Array) -> Any:
        def normalize(x: jax.Array, name: str) -> jax.Array:
            return jnp.asarray(
                jax.nn.standardize(x, epsilon=1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"],
                BF16,
            )

        def linear(x: jax.Array, name: str) -> jax.Array:
            return jnp.asarray(multiply(x.astype(BF16), weights[f"{name}.weight"]) + weights[f"{name}.bias"])

        positions = first + jnp.arange(tokens.shape[1])
        x = weights["wte.weight"][tokens].astype(jnp.float32) + weights["wpe.weight"][positions]
        longer = []
        for number, stored in enumerate(cache):
            own = f"h.{number}"
            parts = linear(normalize(x, f"{own}.ln_1"), f"{own}.attn.c_attn").astype(BF16)
            parts = parts.reshape(*tokens.shape, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
            longer.append(jax.lax.dynamic_update_slice_in_dim(stored, parts[1:], first, 3))
            keys, values = longer[-1]
            scores = jnp.einsum("bhqd,bhkd->bhqk", parts[0], keys, preferred_element_type=jnp.float32) / 8
            shares = jax.nn.softmax(
                jnp.where(positions[:, None] >= jnp.arange(keys.shape[2]), scores, -jnp.inf)
            )
            mixed = jnp.einsum("bhqk,bhkd->bqhd", shares.astype(BF16), values).reshape(x.shape)
            x += linear(mixed, f"{own}.attn.c_proj")
            x += linear(
                jax.nn.gelu(linear(normalize(x, f"{own}.ln_2"), f"{own}.mlp.c_fc")), f"{own}.mlp.c_proj"
            )
        return jnp.dot(
            normalize(x, "ln_f"), weights["wte.weight"].T, preferred_element_type=jnp.float32
        ), longer

    return jax.jit(step, donate_argnums=2)


def empty_cache(batch: int, length: int) -> list[np.ndarray]:
    return [np.zeros((2, batch, HEADS, length, WIDTH // HEADS), BF16)] * LAYERS


def main() -> None:
    saved = safetensors.numpy.load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    saved["wte.weight"] = saved["wte.weight"].astype(BF16)
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    tokens = np.array([tokenizer.encode(TEXT).ids], np.int32)
    matrices = [f"h.{number}.{name}.weight" for number in range(LAYERS) for name in MATRICES]
    print(f"| Matrices | Mean KL divergence | Same first choice, of {tokens.size} | Step on {DEVICE} |")
    print("|---|--:|--:|--:|")
    reference = None
    for name, (store, multiply) in TYPES.items():
        weights, step = saved | {key: store(saved[key]) for key in matrices}, model(multiply)
        prompt = tpusim.profile(
            step, weights, tokens, empty_cache(*tokens.shape), 0, values=True, device=DEVICE
        )
        scores = np.asarray(jax.nn.log_softmax(prompt.outputs[0][0]))
        reference = scores if reference is None else reference
        divergence = (np.exp(reference) * (reference - scores)).sum(-1).mean()
        agreeing = (scores.argmax(-1) == reference.argmax(-1)).sum()
        decoding = tpusim.profile(
            step, weights, np.zeros((8, 1), np.int32), empty_cache(8, 128), 127, device=DEVICE
        )
        print(f"| {name} | {divergence:.3f} | {agreeing} | {decoding.time_us:.0f} us |", flush=True)


if __name__ == "__main__":
    main()
