"""The side file of `run-kernel --mpmd-config`, as an object."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tpusim._errors import InputError


@dataclass(frozen=True, kw_only=True)
class Config:
    """The meshes, and what goes on each. The fields are the keys of the file in docs/how-to/mpmd.md."""

    #: Each mesh's axes and their sizes, or a number of chips for one axis called "x".
    meshes: Mapping[str, int | Mapping[str, int]]
    #: For each name, a mesh, or a mesh and a stage.
    assignment: Mapping[str, str | tuple[str, int]]
    schedule: str = "1F1B"
    #: For a mesh, its "slice" and its "chips".
    placement: Mapping[str, Mapping[str, int | Sequence[int]]] = field(default_factory=dict)
    #: These three count the leaves of the arguments and of the results.
    input_meshes: Sequence[str | None] = ()
    output_meshes: Sequence[str | None] = ()
    constraints: Sequence[tuple[int, int]] = ()
    infer_transfers: bool = False
    infer_cross_mesh_reductions: bool = False

    def to_json(self) -> str:
        try:
            meshes = {
                name: {"x": axes} if isinstance(axes, int) else axes for name, axes in self.meshes.items()
            }
            return json.dumps(
                {
                    "format": 1,
                    "meshes": meshes,
                    "assignment": self.assignment,
                    "schedule": self.schedule,
                    "placement": self.placement,
                    "input_meshes": self.input_meshes,
                    "output_meshes": self.output_meshes,
                    "constraints": self.constraints,
                    "options": {
                        "mpmd_infer_transfers": self.infer_transfers,
                        "mpmd_infer_cross_mesh_reductions": self.infer_cross_mesh_reductions,
                    },
                }
            )
        except (AttributeError, TypeError) as error:
            raise InputError(f"a Config takes plain dicts, lists, strings and numbers: {error}") from None
