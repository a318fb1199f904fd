// A track, still folded. Nothing here unfolds more of it than a question needs.

import type { Kind, NodeData, Origin, TimelineData, Timing, TrackData } from "../data";
import { OVERHEADS } from "../data";
import { lastAtMost, runningTotals } from "../numbers";

export interface Instruction {
  text: string;
  kind: Kind;
}

/** One way in which a block issued. Cycles count from its start. */
export class Block {
  /** By bundle, and one more: where its stall begins. It issues in the cycle before the next begins. */
  readonly starts: number[];
  readonly number: number;
  /** The bundles that stalled, the longest stall first. */
  readonly stalled: number[];
  private readonly firsts: number[];

  constructor(
    private readonly data: TimelineData,
    readonly timing: Timing,
  ) {
    this.starts = runningTotals(timing.stalls.map((stall) => stall + 1));
    this.firsts = runningTotals(data.listings[timing.listing].sizes);
    this.stalled = [...timing.stalls.keys()]
      .filter((i) => timing.stalls[i] > 0)
      .sort((a, b) => timing.stalls[b] - timing.stalls[a]);
    this.number = data.listings[timing.listing].block;
  }

  get size(): number {
    return this.timing.stalls.length;
  }

  instructions(bundle: number): Instruction[] {
    const { text, kinds } = this.data.listings[this.timing.listing];
    const found = [];
    for (let i = this.firsts[bundle]; i < this.firsts[bundle + 1]; i++)
      found.push({ text: text[i], kind: this.data.kinds[kinds[i]] });
    return found;
  }
}

export interface Sequence {
  type: "sequence";
  cycles: number;
  steps: number;
  items: { node: Node; count: number }[];
  /** By item, and one more: the cycles and the grid steps before it. */
  starts: number[];
  stepsBefore: number[];
}
export type BlockRun = Extract<NodeData, { type: "block" }> & { block: Block };
export type Leaf = Exclude<NodeData, { type: "sequence" | "block" }> | BlockRun;
export type Node = Leaf | Sequence;
export type Track = TrackData & { root: Sequence };

const stepsOf = (node: Node) => ("steps" in node ? node.steps : 0);

export function tracksOf(data: TimelineData): Track[] {
  const blocks = data.timings.map((timing) => new Block(data, timing));
  const nodes: Node[] = [];
  const sequenceOf = (pairs: number[]): Sequence => {
    const items = [];
    for (let i = 0; i < pairs.length; i += 2) items.push({ node: nodes[pairs[i]], count: pairs[i + 1] });
    const starts = runningTotals(items.map(({ node, count }) => node.cycles * count));
    const stepsBefore = runningTotals(items.map(({ node, count }) => stepsOf(node) * count));
    return {
      type: "sequence",
      cycles: starts.at(-1)!,
      steps: stepsBefore.at(-1)!,
      items,
      starts,
      stepsBefore,
    };
  };
  for (const node of data.nodes) {
    if (node.type === "sequence") nodes.push(sequenceOf(node.items));
    else nodes.push(node.type === "block" ? { ...node, block: blocks[node.timing] } : node);
  }
  return data.tracks.map((track) => ({ ...track, root: sequenceOf(track.items) }));
}

/** An instruction's origin, in a bundle of a run. */
export function originOf({ cause, line }: Kind, run: BlockRun, bundle: number): Origin {
  const isCovered = run.behind_copy || run.block.timing.beside_mxu[bundle] === 1;
  return { cause, line, hidden: isCovered && (OVERHEADS as readonly string[]).includes(cause) };
}

export interface Placed {
  leaf: Leaf;
  start: number;
  /** How many grid steps had begun when the leaf did. */
  steps: number;
}

export function leafAt(root: Sequence, cycle: number): Placed | undefined {
  if (cycle < 0 || cycle >= root.cycles) return undefined;
  let [node, start, steps]: [Node, number, number] = [root, 0, 0];
  while (node.type === "sequence") {
    const index = lastAtMost(node.starts, cycle - start);
    const child: Node = node.items[index].node;
    const repeats = Math.floor((cycle - start - node.starts[index]) / child.cycles);
    start += node.starts[index] + repeats * child.cycles;
    steps += node.stepsBefore[index] + repeats * stepsOf(child);
    node = child;
  }
  return { leaf: node, start, steps };
}

/** The grid step that is under way, from 0. It is -1 before the first. */
export function stepAt(root: Sequence, cycle: number): number {
  const placed = leafAt(root, cycle);
  return (placed ? placed.steps + Math.min(stepsOf(placed.leaf), 1) : root.steps) - 1;
}

/** Where a grid step begins; for one past the last, where the track ends. */
export function startOfStep(root: Sequence, step: number): number {
  if (step >= root.steps) return root.cycles;
  let [node, start]: [Node, number] = [root, 0];
  while (node.type === "sequence") {
    const index = lastAtMost(node.stepsBefore, step);
    const child: Node = node.items[index].node;
    const repeats = Math.floor((step - node.stepsBefore[index]) / stepsOf(child));
    start += node.starts[index] + repeats * child.cycles;
    step -= node.stepsBefore[index] + repeats * stepsOf(child);
    node = child;
  }
  return start;
}

/** Calls `visit` for each item that overlaps [from, to), with where its first repeat starts. */
export function forEachItem(
  sequence: Sequence,
  start: number,
  [from, to]: [number, number],
  visit: (node: Node, start: number, count: number) => void,
): void {
  const { items, starts } = sequence;
  for (let i = lastAtMost(starts, from - start); i < items.length && start + starts[i] < to; i++) {
    const { node, count } = items[i];
    const first = Math.max(Math.floor((from - start - starts[i]) / node.cycles), 0);
    const end = Math.min(Math.ceil((to - start - starts[i]) / node.cycles), count);
    visit(node, start + starts[i] + first * node.cycles, end - first);
  }
}

/** Calls `visit` for each leaf that overlaps `range` and lasts at least `least` cycles. */
export function forEachLeaf(
  sequence: Sequence,
  range: [number, number],
  least: number,
  visit: (leaf: Leaf, start: number) => void,
  offset = 0,
): void {
  forEachItem(sequence, offset, range, (node, start, count) => {
    for (let i = 0; i < count && node.cycles >= least; i++) {
      if (node.type === "sequence") forEachLeaf(node, range, least, visit, start + i * node.cycles);
      else visit(node, start + i * node.cycles);
    }
  });
}

/** The first cycle in which a track issues an instruction of a line, or waits at it. */
export function firstCycleOf(root: Sequence, line: number): number | undefined {
  const lacking = new Set<Node>();
  const search = (node: Node): number | undefined => {
    if (lacking.has(node)) return undefined;
    if (node.type === "wait" && node.line === line) return 0;
    for (let i = 0; node.type === "block" && i < node.block.size; i++) {
      if (node.block.instructions(i).some(({ kind }) => kind.line === line))
        return node.block.starts[i + 1] - 1;
    }
    for (let i = 0; node.type === "sequence" && i < node.items.length; i++) {
      const found = search(node.items[i].node);
      if (found !== undefined) return node.starts[i] + found;
    }
    lacking.add(node);
    return undefined;
  };
  return search(root);
}
