"""The host's time and memory for programs of 8 billion parameters, each in a process of its own."""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
from jax.sharding import AbstractMesh, AxisType

import tpusim
from examples.decoder import Decoder


def gradients_compiled_for_the_cpu():
    jax.jit(Decoder().gradients).lower(*Decoder().training(1, 2048)[1]).compile()


def gradients_profiled():
    tpusim.profile(Decoder().gradients, *Decoder().training(1, 2048)[1], device="v5p")


def training_profiled(chips):
    mesh = AbstractMesh((chips, 1), ("data", "model"), (AxisType.Auto,) * 2)
    step, args = Decoder(mesh=mesh).training(chips, 2048)
    return tpusim.profile(step, *args, device="v5p")


def page_saved(chips):
    with tempfile.TemporaryDirectory() as folder:
        training_profiled(chips).save_html(path := Path(folder, "page.html"))
        print(f"The page of the step on {chips} chips has {path.stat().st_size / 1e6:.1f} MB")


def timed(work, *args):
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure(work, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed, work, *args).result()


def main():
    (xla, _), (ours, gib) = measure(gradients_compiled_for_the_cpu), measure(gradients_profiled)
    print(f"Gradients: {ours / xla:.1f} times XLA's {xla:.1f} s to compile for the CPU, in {gib:.2f} GiB")
    (few, _), (many, gib) = (measure(training_profiled, chips) for chips in (4, 256))
    print(
        f"A training step on 256 chips: {many / few:.1f} times the {few:.1f} s of one on 4, in {gib:.2f} GiB"
    )
    seconds, gib = measure(page_saved, 256)
    print(f"With its page: {seconds / many:.1f} times that, in {gib:.2f} GiB")


if __name__ == "__main__":
    main()
