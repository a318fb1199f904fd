// What a leaf of a track keeps busy, and when. The drawing at every scale comes from this one account.

import type { Origin, Row } from "../data";
import { lastAtMost } from "../numbers";
import { type BlockRun, type Instruction, type Leaf, leafAt, originOf, type Sequence } from "./tree";

export interface Work {
  row: Row;
  lane: number;
  start: number;
  end: number;
  /** Cycles of one lane. They are fewer than `end - start` only in a summary. */
  cycles: number;
  origin: Origin;
  /** An instruction; or the phrase of a stall, a wait or a copy. */
  subject?: Instruction | number;
}

/** No instruction holds a unit for longer, so work that began earlier than this cannot be in sight. */
const LONGEST_USE = 256;

function forEachInBundle(run: BlockRun, offset: number, bundle: number, visit: (work: Work) => void): void {
  const { timing, starts } = run.block;
  const issue = offset + starts[bundle + 1] - 1;
  const add = (
    row: Row,
    lane: number,
    start: number,
    cycles: number,
    origin: Origin,
    subject: Work["subject"],
  ) => visit({ row, lane, start, end: start + cycles, cycles, origin, subject });
  const taken: Partial<Record<Row, number>> = {};
  run.block.instructions(bundle).forEach((instruction, place) => {
    const origin = originOf(instruction.kind, run, bundle);
    if (place === timing.owners[bundle]) {
      const stall = timing.stalls[bundle];
      if (stall > 0) add("stall", 0, issue - stall, stall, origin, timing.reasons[bundle]);
      add("issue", 0, issue, 1, origin, instruction);
    }
    for (const { row, lane, cycles } of instruction.kind.uses) {
      const slot = taken[row] ?? 0;
      taken[row] = slot + 1;
      add(row, lane ?? slot, issue, cycles, origin, instruction);
    }
  });
}

/** Visits at least the work that overlaps [from, to), of a leaf that begins at `start`. */
export function forEachWork(
  leaf: Leaf,
  start: number,
  [from, to]: [number, number],
  visit: (work: Work) => void,
): void {
  const whole = { lane: 0, start, end: start + leaf.cycles };
  if (leaf.type === "summary") {
    for (const load of leaf.loads) visit({ ...whole, row: load.row, cycles: load.cycles, origin: load });
  } else if (leaf.type === "wait" || leaf.type === "copy") {
    const row = leaf.type === "wait" ? "stall" : "copy";
    visit({ ...whole, row, cycles: leaf.cycles, origin: leaf, subject: leaf.what });
  } else if (leaf.type === "block") {
    const { starts, size } = leaf.block;
    for (let i = lastAtMost(starts, from - start - LONGEST_USE); i < size && start + starts[i] < to; i++)
      forEachInBundle(leaf, start, i, visit);
  }
}

/** A bundle with the stall before it, or a whole leaf of another type. */
export interface Moment {
  leaf: Leaf;
  bundle: number;
  start: number;
  end: number;
}

export function momentAt(root: Sequence, cycle: number): Moment | undefined {
  const placed = leafAt(root, cycle);
  if (!placed) return undefined;
  const { leaf, start } = placed;
  if (leaf.type !== "block") return { leaf, bundle: 0, start, end: start + leaf.cycles };
  const { starts } = leaf.block;
  const bundle = lastAtMost(starts, cycle - start);
  return { leaf, bundle, start: start + starts[bundle], end: start + starts[bundle + 1] };
}
