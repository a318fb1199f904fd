// Adds a track's work up into columns of pixels. The cost follows the pixels, not the cycles: a node that
// is narrow on the screen is added up once, and then stamped wherever it repeats.

import { CAUSES, type Origin, type Row, ROWS } from "../data";
import { forEachItem, type Node, type Sequence } from "./tree";
import { forEachWork } from "./work";

/** A node that is wider than this is taken apart instead. */
const WIDEST_STAMP = 256;

/** Work that is drawn alike. */
export interface Channel {
  row: Row;
  cause: Origin["cause"];
  hidden: boolean;
  /** It is not of the selected line. */
  faded: boolean;
}

/** In the order in which they stack. */
const CHANNELS: Channel[] = ROWS.flatMap((row) =>
  [false, true].flatMap((faded) =>
    CAUSES.flatMap((cause) => [false, true].map((hidden) => ({ row, cause, hidden, faded }))),
  ),
);

function numberOf(row: Row, { cause, hidden }: Origin, faded: boolean): number {
  return (
    ((ROWS.indexOf(row) * 2 + Number(faded)) * CAUSES.length + CAUSES.indexOf(cause)) * 2 + Number(!!hidden)
  );
}

/** Busy cycles by channel, in `width` equal columns over [start, end). */
export class Raster {
  readonly columns = new Map<number, Float32Array>();
  readonly grain: number;

  constructor(
    readonly start: number,
    readonly end: number,
    readonly width: number,
  ) {
    this.grain = (end - start) / width;
  }

  /** Spreads `cycles` evenly over [from, to). */
  add(channel: number, from: number, to: number, cycles: number): void {
    let values = this.columns.get(channel);
    if (!values) this.columns.set(channel, (values = new Float32Array(this.width)));
    const [left, right] = [(from - this.start) / this.grain, (to - this.start) / this.grain];
    const density = cycles / (right - left);
    for (let x = Math.max(Math.floor(left), 0); x < right && x < this.width; x++)
      values[x] += density * (Math.min(x + 1, right) - Math.max(x, left));
  }

  /** Stretches `stamp` over [from, to), with its cycles multiplied by `times`. */
  press(stamp: Raster, from: number, to: number, times: number): void {
    const pitch = (to - from) / stamp.width;
    for (const [channel, values] of stamp.columns) {
      for (let x = 0; x < stamp.width; x++) {
        if (values[x] > 0) this.add(channel, from + x * pitch, from + (x + 1) * pitch, values[x] * times);
      }
    }
  }

  /** The channels of a row, from the bottom up. */
  layers(row: Row): [Channel, Float32Array][] {
    const numbers = [...this.columns.keys()].filter((number) => CHANNELS[number].row === row);
    return numbers.sort((a, b) => a - b).map((number) => [CHANNELS[number], this.columns.get(number)!]);
  }
}

export class Rasterizer {
  /** By node, and by the logarithm of the width. */
  private readonly stamps = new Map<Node, Raster[]>();

  constructor(readonly selectedLine: number | undefined) {}

  isFaded({ line }: Origin): boolean {
    return this.selectedLine !== undefined && line !== this.selectedLine;
  }

  rasterOf(root: Sequence, start: number, end: number, width: number): Raster {
    const raster = new Raster(start, end, width);
    this.addParts(root, 0, raster);
    return raster;
  }

  private stampOf(node: Node, width: number): Raster {
    const level = Math.max(Math.ceil(Math.log2(width)), 0);
    const known = this.stamps.get(node) ?? [];
    this.stamps.set(node, known);
    if (!known[level]) this.addParts(node, 0, (known[level] = new Raster(0, node.cycles, 2 ** level)));
    return known[level];
  }

  private addParts(node: Node, offset: number, raster: Raster): void {
    const range: [number, number] = [raster.start, raster.end];
    if (node.type === "sequence") {
      forEachItem(node, offset, range, (child, start, count) => this.addRepeats(child, start, count, raster));
      return;
    }
    forEachWork(node, offset, range, ({ row, origin, start, end, cycles }) => {
      // Work that outlasts its block is squeezed into it, so that a stamp loses none.
      const last = Math.min(end, offset + node.cycles);
      raster.add(numberOf(row, origin, this.isFaded(origin)), start, last, cycles);
    });
  }

  private addRepeats(node: Node, start: number, count: number, raster: Raster): void {
    const width = node.cycles / raster.grain;
    const isWorthStamping = (node.type === "block" || node.type === "sequence") && width <= WIDEST_STAMP;
    if (width < 2 && count > 1) {
      raster.press(this.stampOf(node, 1), start, start + count * node.cycles, count);
      return;
    }
    for (let i = 0, from = start; i < count; i++, from += node.cycles) {
      if (isWorthStamping) raster.press(this.stampOf(node, width), from, from + node.cycles, 1);
      else this.addParts(node, from, raster);
    }
  }
}
