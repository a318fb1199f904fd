"""How the time of MPMD import grows with the program, beside MLIR's own parsing, CSE and printing."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

T = "tensor<8xf32>"
MESHES = 4


def stage(result: str, name: str, x: str, y: str) -> str:
    """Three operations."""
    return (
        f'{result} = mpmd.named_computation<"{name}"> ({x}, {y}) (%p: {T}, %q: {T}) {{\n'
        f"%r = stablehlo.divide %p, %q : {T}\nmpmd.return %r : {T}\n}} : ({T}, {T}) -> {T}"
    )


def many_stages(count: int) -> Iterator[str]:
    """Each has its own name and its own weight, and hands its result to the next mesh."""
    steps = count // 4
    yield f"func.func @main(%v0: {T}, {', '.join(f'%w{i}: {T}' for i in range(steps))}) -> {T} {{"
    for i in range(steps):
        yield f"%u{i} = stablehlo.tanh %w{i} : {T}"
        yield stage(f"%v{i + 1}", f"s{i}", f"%v{i}", f"%u{i}")
    yield f"return %v{steps} : {T}\n}}"


def one_long_stage(count: int) -> Iterator[str]:
    """Nothing is named, and each value has two users, so inference places every operation."""
    yield f"func.func @main(%v0: {T}, %v1: {T}) -> {T} {{"
    for i in range(count):
        yield f"%v{i + 2} = stablehlo.subtract %v{i}, %v{i + 1} : {T}"
    yield f"return %v{count + 1} : {T}\n}}"


def many_microbatches(count: int) -> Iterator[str]:
    """Counted after inlining."""
    calls = count // (3 * MESHES + 1)
    yield f"func.func @main(%x: {T}, %w: {T}) -> {T} {{\n%v0 = stablehlo.constant dense<0.0> : {T}"
    for i in range(calls):
        yield f"%v{i + 1} = mpmd.call @step(%v{i}, %x, %w) {{call_counter = {i} : ui32}}"
        yield f"    : ({T}, {T}, {T}) -> {T}"
    yield f"return %v{calls} : {T}\n}}\nfunc.func private @step(%sum: {T}, %v0: {T}, %w: {T}) -> {T} {{"
    for i in range(MESHES):
        yield stage(f"%v{i + 1}", f"s{i}", f"%v{i}", "%w")
    yield f"%total = stablehlo.add %sum, %v{MESHES} : {T}\nreturn %total : {T}\n}}"


def seconds(*args: str | Path) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(["tpu-opt", *args, "-o", "/dev/null"], check=True)
        return time.perf_counter() - start

    return min(once(), once())


def measure(program: Callable[[int], Iterator[str]], count: int, folder: Path) -> tuple[float, float]:
    source, config, imported = folder / "program.mlir", folder / "config.json", folder / "imported.mlir"
    source.write_text("\n".join(program(count)))
    meshes = {f"m{i}": {"x": 1} for i in range(MESHES)}
    config.write_text(
        json.dumps({"meshes": meshes, "assignment": {f"s{i}": f"m{i % MESHES}" for i in range(count // 4)}})
    )
    pipeline = f"-mpmd-import-pipeline=config={config}"
    subprocess.run(["tpu-opt", source, pipeline, "-o", imported], check=True)
    return seconds(source, pipeline), seconds(imported, "-cse")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for program in (many_stages, one_long_stage, many_microbatches):
            for count in (10_000, 100_000):
                ours, peer = measure(program, count, Path(folder))
                print(
                    f"{program.__name__:18} {count:7,} operations: {ours:5.2f} s, "
                    f"{ours / peer:4.1f} times `-cse` on the result"
                )


if __name__ == "__main__":
    main()
