"""Says which operand types are fastest for one matmul on one generation of TPU."""

from __future__ import annotations

import argparse
import sys

import jax

from tpusim._errors import Error
from tpusim._types.ranking import rank_types


def main() -> int:
    parser = argparse.ArgumentParser(prog="tpusim-types", description=__doc__)
    for size in ("rows", "depth", "columns"):
        parser.add_argument(size, type=int)
    parser.add_argument("--device", default="v5e", help="a generation or a device file (default: v5e)")
    parser.add_argument("--compat", default="on", choices=["on", "off", "all"])
    parser.add_argument("--csv", metavar="FILE", help="also write the table there")
    parser.add_argument(
        "--plot", metavar="FILE", help="also draw it there, such as types.png; needs matplotlib"
    )
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    try:
        ranking = rank_types(args.rows, args.depth, args.columns, device=args.device, compat=args.compat)
        print(ranking)
        if args.csv:
            ranking.to_csv(args.csv)
        if args.plot:
            ranking.plot(args.plot)
    except (Error, ImportError, ValueError) as error:
        print(f"tpusim-types: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
