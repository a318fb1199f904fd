"""Replays times measured on real TPUs, and prints the simulator's error. See docs/reference/accuracy.md."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Callable

import jax

import tpusim
from tests.accuracy import cross_validation, publish, results
from tests.accuracy.groups import GROUPS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.accuracy", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="replay only these")
    parser.add_argument("--rows", action="store_true", help="print every row too")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--check", action="store_true", help="sample the slow groups, and fail if any is worse than recorded"
    )
    mode.add_argument(
        "--update", action="store_true", help="rewrite the record, the manual and the generations' errors"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no group is called {', '.join(sorted(unknown))}: there are {', '.join(GROUPS)}")
    if missing := [name for name in arguments.groups if not GROUPS[name].can_replay()]:
        parser.error(f"{missing[0]} needs tokamax {GROUPS[missing[0]].tokamax}")
    return arguments


def update(replayed: list[results.Result], tell: Callable[[str], None]) -> None:
    """The rows that were not replayed keep their record."""
    merged = {result.row.id: result for result in [*results.read_record(), *replayed]}
    cross_validation.record_effects(replayed, tell)
    for name, group in results.by_group(replayed).items():
        tell(f"{name}: fitting without it")
        merged |= {result.row.id: result for result in cross_validation.held_out(group, [*merged.values()])}
    results.write_record(merged[row.id] for row in results.counted_rows() if row.id in merged)
    record = results.read_record()
    for path, text in publish.texts(record).items():
        path.write_text(text)
    publish.plot(record)


def main() -> int:
    arguments = parse_arguments()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    warnings.simplefilter("ignore", tpusim.KernelWarning)

    counted, replayed = results.counted_rows(), []
    for name in arguments.groups or [name for name, group in GROUPS.items() if group.can_replay()]:
        rows = [row for row in counted if row.group == name]
        for row in rows[:: GROUPS[name].check_every if arguments.check else 1]:
            replayed.append(result := results.replay(row))
            if arguments.rows:
                print(f"{row.id:28} {result.simulated_us:12.3f} us {result.error:+6.1f}%", flush=True)
    print(publish.group_table(replayed, with_held_out=False), end="")

    if arguments.update:
        update(replayed, print if arguments.rows else lambda _: None)
    if arguments.check and (worse := results.regressions(replayed, results.read_record())):
        print(*worse, "If that is the price of a better model, record it with --update.", sep="\n")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
