"""Blocks on each bound of the condition and one step beyond it, with the bits of both forms.

witnesses.json comes from our derivation, which computed them twice without tpusim: on a host's
binary32 unit, and with rounding in software. Its `format` key explains the fields.
"""

import json
from pathlib import Path

CONFIGURATIONS = json.loads((Path(__file__).parent / "witnesses.json").read_text())["configurations"]


def name_of(config):
    return f"{config['shape']}-{config['n']}-{config['mode']}"


def flushes(config):
    return "ftz" in config["mode"]
