"""Runs each fuzzer for a while, from seeds that it makes.

python -m tests.fuzz BUILD SECONDS [TARGET...]

The corpus grows in BUILD/corpus, and an input that fails is left in BUILD/findings.
"""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy

from tests.fuzz import seeds


def arrays():
    x = np.arange(12).reshape(3, 4)
    for save in (np.save, np.savez, np.savez_compressed):
        for array in (x.astype("<f4"), np.asfortranarray(x.astype(">i2")), x > 3, np.float16(1)):
            save(file := io.BytesIO(), array)
            yield file.getvalue()
    yield safetensors.numpy.save({"a": x.astype("f4"), "b": x.astype("u1")}, metadata={"c": "d"})


SEEDS = {
    "module": seeds.modules,
    "bytecode": seeds.bytecode,
    "listing": seeds.listings,
    "arrays": arrays,
    "device": seeds.devices,
    "mpmd_config": lambda: [json.dumps(seeds.CONFIG)],
    "mpmd_program": seeds.programs,
    "flag": lambda: seeds.FLAGS,
}


def fuzz(build, seconds, target):
    corpus, findings = build / "corpus" / target, build / "findings"
    if not corpus.exists():
        contents = [seed if isinstance(seed, bytes) else seed.encode() for seed in SEEDS[target]()]
        corpus.mkdir(parents=True)
        for number, seed in enumerate(contents):
            (corpus / f"seed-{number}").write_bytes(seed)
    findings.mkdir(exist_ok=True)
    environment = os.environ | {"TPUSIM_FUZZ": target}
    flags = [f"-max_total_time={seconds}", f"-artifact_prefix={findings}/{target}-", "-timeout=60"]
    flags += [
        "-rss_limit_mb=4096",
        "-verbosity=0",
        "-print_funcs=0",
        "-mutate_depth=2",
        "-print_final_stats=1",
        "-close_fd_mask=2",
    ]
    print(target, flush=True)
    command = [build / "bin" / "fuzz", corpus, *flags]
    return subprocess.run(command, env=environment, check=False).returncode


if __name__ == "__main__":
    failed = [target for target in sys.argv[3:] or SEEDS if fuzz(Path(sys.argv[1]), sys.argv[2], target)]
    sys.exit(f"findings in: {', '.join(failed)}" if failed else 0)
