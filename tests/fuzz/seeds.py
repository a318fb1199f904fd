"""Sound inputs for the fuzzers to start from."""

import base64
import functools
import itertools
import json
import re
import subprocess
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp

from kernels import collectives
from kernels.lower import stablehlo_text
from tests.goldens.cases import CASES
from tests.python.meshes import over, sending_to
from tests.support import F32, I32, ROOT, Shape, run_kernel
from tpusim import mpmd

PASS_TESTS = ROOT / "tests" / "passes"

CONFIG = {
    "format": 1,
    "meshes": {"m0": {"x": 2}, "m1": {"x": 2}},
    "assignment": {"f": "m0", "g": ["m1", 1]},
    "placement": {"m1": {"slice": 1, "chips": [0, 1]}},
    "input_meshes": ["m0", None],
    "constraints": [[0, 0]],
    "schedule": "GPipe",
    "options": {"mpmd_infer_transfers": True},
}

FLAGS = [
    "\x002x4x4:3",
    "\x01a,b{x=1,y=2},func.func(c,d)",
    "\x02[[0,1],[2,3]]",
    "\x02balanced:32",
    "\x03120:188",
    "\x04{*,70},(8,128),T",
    "\x05axes(0,1) offsets(0,0) slot(r0) sublane(r1,r2,c7) lane(c0..c6)",
]


@functools.cache
def saved_modules():
    x = Shape((32, 128), F32)
    sharded = [sending_to([1]), functools.partial(collectives.all_gather, axis="x")]
    return [stablehlo_text(case.function, *case.inputs) for case in CASES.values()] + [
        stablehlo_text(over(2, function), x) for function in sharded
    ]


@functools.cache
def stages(suffix):
    texts = []
    for module in saved_modules():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "kernel").write_text(module)
            run_kernel(folder / "kernel", "--timing-only", "--dump-passes", folder / "stages")
            texts += [path.read_text() for path in (folder / "stages").glob(f"*{suffix}")]
    return texts


def cases_in(paths):
    """Those of the pass tests, without their comments."""
    cases = [case for path in paths for case in re.split(r"// ?---.*", path.read_text())]
    return [re.sub(r"//.*\n", "", case) for case in cases]


def modules():
    return [*saved_modules(), *stages(".mlir"), *cases_in(PASS_TESTS.glob("*.mlir"))]


def bytecode():
    """As JAX writes it, and in the newest version, whose operations have properties."""
    yield from (base64.b64decode(re.search(r"body\\22: \\22(.*?)\\22", text)[1]) for text in saved_modules())
    for text in stages(".mlir")[::3]:
        command = ["tpu-opt", "--emit-bytecode"]
        yield subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout


def listings():
    return [*stages(".listing"), (PASS_TESTS / "schedule.listing").read_text()]


def devices():
    return [path.read_text() for path in (ROOT / "isa" / "generations").glob("*.toml")]


#: One for each kind of kernel that an operation can become. Each takes f32[8,16] and i32[4].
OPERATIONS = [
    lambda x, i: jnp.tanh(x).astype(jnp.bfloat16) * 2,
    lambda x, i: x @ x.T,
    lambda x, i: (x.sum(0), x.max(1)),
    lambda x, i: jnp.concatenate([x[1:, ::2], x[::-1, 3:11]]).reshape(3, -1),
    lambda x, i: jax.lax.pad(x, 0.0, [(1, -2, 1), (0, 3, 0)]),
    lambda x, i: jax.lax.dynamic_update_slice(x, jax.lax.dynamic_slice(x, (1, 2), (2, 4)), (3, 3)),
    lambda x, i: x[i],
    lambda x, i: x.at[i].add(1),
]


def programs():
    folder = PASS_TESTS / "mpmd"
    prelude = (folder / "prelude.inc").read_text()
    for config in (json.dumps({}), (folder / "two_meshes.json").read_text()):
        yield from (f"{config}\0{prelude}{case}" for case in cases_in(folder.glob("*.mlir")))
    config = mpmd.Config(meshes={"m": 2}, assignment={}).to_json()
    for function, spec in itertools.product(OPERATIONS, [None, jax.P("x")]):
        text = mpmd.lower(function, Shape((8, 16), F32), Shape((4,), I32), shardings=(spec, None))
        bare = subprocess.run(["tpu-opt"], input=text, capture_output=True, text=True, check=True).stdout
        yield f"{config}\0{bare}"
