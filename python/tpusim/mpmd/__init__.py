"""Programs that span several meshes: name the stages, assign them, and run or estimate.

def model(w0, w1, x):
    x = mpmd.named_computation(layer, "first")(w0, x)
    return mpmd.named_computation(layer, "second")(w1, x)

config = mpmd.Config(meshes={"m0": 1, "m1": 1}, assignment={"first": "m0", "second": "m1"})
run = mpmd.run(model, w0, w1, x, config=config)
print(run, run.outputs)
"""

from tpusim.mpmd._config import Config
from tpusim.mpmd._marks import broadcast, microbatch, named_computation, named_tensor, reduce
from tpusim.mpmd._run import Run, estimate, lower, run

__all__ = [
    "Config",
    "Run",
    "broadcast",
    "estimate",
    "lower",
    "microbatch",
    "named_computation",
    "named_tensor",
    "reduce",
    "run",
]
