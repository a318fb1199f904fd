// The rows of a launch's timeline. From afar, a row's height is how busy its unit was. From close by, each
// instruction is a box in the lane of its unit or slot.

import type { Brush } from "../chart/brush";
import type { ChartRow } from "../chart/chart";
import { type Launch, type Origin, type Row, type TimelineData, UNITS } from "../data";
import { counted, lineName, percent, size, whole } from "../format";
import { clamp, greatest, groupBy, sum } from "../numbers";
import { type Raster, Rasterizer } from "./raster";
import { forEachLeaf, leafAt, startOfStep, stepAt, type Track } from "./tree";
import { forEachWork, type Work } from "./work";

const ROW_HEIGHT = 20;
const LANE_HEIGHT = 13;
/** The VPU's row always is, since that is where casts show. */
const TALLEST = 4 * LANE_HEIGHT;
/** In pixels. From this width of a cycle on, instructions are drawn singly. */
const BOX_WIDTH = 3;
const NAMED_WIDTH = 8;

const causeName = ({ cause, hidden }: Pick<Origin, "cause" | "hidden">) =>
  hidden ? `${cause}, hidden` : cause;

export class Rows {
  private rasterizer = new Rasterizer(undefined);
  /** A core's rows share one raster for as long as the frame lasts. */
  private readonly frames = new WeakMap<Brush, Map<Track, Raster>>();

  constructor(
    private readonly launch: Launch,
    private readonly data: TimelineData,
    private readonly onPick: (cycle: number, line: number | undefined) => void,
  ) {}

  selectLine(line: number | undefined): void {
    if (line !== this.rasterizer.selectedLine) this.rasterizer = new Rasterizer(line);
  }

  /** The rows of a core, and of the queues and links beside it. A unit that never works has none. */
  around(core: Track, tracks: Track[]): ChartRow[] {
    const used = new Set(this.data.kinds.flatMap((kind) => kind.uses.map((use) => use.row)));
    const own: Row[] = ["issue", "stall", ...UNITS.filter((unit) => used.has(unit))];
    const beside = tracks.filter(({ is_core, chip }) => !is_core && chip === core.chip);
    return [
      ...(core.root.steps > 1 ? [this.steps(core)] : []),
      ...own.map((row) => this.row(core, row, this.data.rows[row].label)),
      ...beside.map((track) => this.row(track, "copy", track.name)),
    ];
  }

  private steps({ root }: Track): ChartRow {
    return {
      label: "Grid step",
      height: 16,
      draw: (brush) => {
        const [first, last] = [Math.max(stepAt(root, brush.start), 0), stepAt(root, brush.end)];
        const stride = 10 ** Math.max(Math.ceil(Math.log10(((last - first + 1) * 12) / brush.width)), 0);
        for (let step = first - (first % stride); step <= last; step += stride) {
          const [from, to] = [startOfStep(root, step), startOfStep(root, step + stride)];
          brush.use("rule");
          brush.box(from, to, 0, 16);
          const text = whole(step);
          if (brush.x(to) - brush.x(from) > 9 + 7 * text.length) brush.label(text, from, to, 8);
        }
      },
      describe: (cycle) => {
        const step = stepAt(root, cycle);
        if (step < 0 || cycle >= root.cycles) return ["outside the grid's loop"];
        return [`step ${whole(step)} of this core's ${whole(root.steps)}, counted from 0`];
      },
      pick: (cycle) => this.onPick(cycle, undefined),
    };
  }

  private row(track: Track, row: Row, label: string): ChartRow {
    const { lanes } = this.data.rows[row];
    const height = row === "vpu" ? TALLEST : clamp(lanes * LANE_HEIGHT, ROW_HEIGHT, TALLEST);
    return {
      label,
      height,
      draw: (brush) => {
        if (brush.scale >= BOX_WIDTH) return this.drawBoxes(brush, track, row, height / lanes);
        this.drawAreas(brush, track, row, height / lanes, height);
        if (row === "stall" || row === "copy") this.drawNames(brush, track, row, height);
      },
      describe: (cycle, grain) => this.describe(track, row, lanes, cycle, grain),
      pick: (cycle) => {
        const byLine = groupBy(this.workAt(track, row, cycle), (work) => work.origin.line);
        this.onPick(cycle, greatest([...byLine], ([, works]) => sum(works, (work) => work.cycles))?.[0]);
      },
    };
  }

  private drawAreas(brush: Brush, track: Track, row: Row, laneHeight: number, height: number): void {
    const frame = this.frames.get(brush) ?? new Map<Track, Raster>();
    const raster =
      frame.get(track) ?? this.rasterizer.rasterOf(track.root, brush.start, brush.end, brush.width);
    this.frames.set(brush, frame.set(track, raster));
    const tops = new Float32Array(raster.width).fill(height);
    for (const [{ cause, hidden, faded }, cycles] of raster.layers(row)) {
      brush.use(cause, hidden, faded);
      brush.context.beginPath();
      for (let x = 0; x < raster.width; x++) {
        const rise = Math.min((cycles[x] / raster.grain) * laneHeight, tops[x]);
        if (rise > 0) brush.context.rect(x, (tops[x] -= rise), 1, rise);
      }
      brush.context.fill();
    }
  }

  /** Stalls, waits and copies can be long enough to name while bundles are still far too small. */
  private drawNames(brush: Brush, { root }: Track, row: Row, height: number): void {
    const least = NAMED_WIDTH / brush.scale;
    const name = (phrase: number, start: number, cycles: number) => {
      brush.use("paper");
      brush.context.fillRect(brush.x(start), 0, 1, height);
      brush.label(this.labelOf(row, phrase), start, start + cycles, height / 2);
    };
    forEachLeaf(root, [brush.start, brush.end], least, (leaf, start) => {
      if (leaf.type === "wait" || leaf.type === "copy") name(leaf.what, start, leaf.cycles);
      if (leaf.type !== "block") return;
      const { stalled, starts, timing } = leaf.block;
      for (let i = 0; timing.stalls[stalled[i]] >= least; i++)
        name(timing.reasons[stalled[i]], start + starts[stalled[i]], timing.stalls[stalled[i]]);
    });
  }

  private labelOf(row: Row, phrase: number): string {
    return `${row === "stall" ? "for " : ""}${this.data.phrases[phrase]}`;
  }

  private drawBoxes(brush: Brush, { root }: Track, row: Row, laneHeight: number): void {
    const range: [number, number] = [brush.start, brush.end];
    forEachLeaf(root, range, 0, (leaf, offset) =>
      forEachWork(leaf, offset, range, ({ row: own, lane, start, end, origin, subject }) => {
        if (own !== row || subject === undefined || end <= brush.start) return;
        brush.use(origin.cause, origin.hidden, this.rasterizer.isFaded(origin));
        brush.box(start, end, lane * laneHeight, laneHeight - 1);
        const text = typeof subject === "number" ? this.labelOf(row, subject) : mnemonicIn(subject.text);
        if (laneHeight >= LANE_HEIGHT) brush.label(text, start, end, (lane + 0.5) * laneHeight - 0.5);
      }),
    );
  }

  private workAt({ root }: Track, row: Row, cycle: number): Work[] {
    const found: Work[] = [];
    const placed = leafAt(root, cycle);
    if (!placed) return found;
    forEachWork(placed.leaf, placed.start, [cycle, cycle + 1], (work) => {
      if (work.row === row && work.start <= cycle && cycle < work.end) found.push(work);
    });
    return found;
  }

  private describe(track: Track, row: Row, lanes: number, cycle: number, grain: number): string[] {
    const lines = [];
    if (grain > 1) {
      const layers = this.rasterizer
        .rasterOf(track.root, cycle - 2 * grain, cycle + 2 * grain, 1)
        .layers(row);
      const shares = [...groupBy(layers, ([channel]) => causeName(channel))]
        .map(([name, parts]) => [name, sum(parts, ([, cycles]) => cycles[0]) / (4 * grain * lanes)] as const)
        .filter(([, share]) => share > 0)
        .map(([name, share]) => `${percent(share)} ${name}`);
      lines.push(`Around here: ${shares.join("; ") || "nothing"}`);
    }
    const leaf = leafAt(track.root, cycle)?.leaf;
    if (leaf?.type === "summary") return [...lines, "Only totals were kept here: the run is too irregular"];
    const works = this.workAt(track, row, cycle);
    lines.push(`Cycle ${whole(Math.floor(cycle))}${works.length ? "" : ": nothing"}`);
    for (const { subject, cycles, origin } of works) {
      const what =
        typeof subject === "number"
          ? `${row === "stall" ? "waits " : ""}${this.labelOf(row, subject)}, ${counted(cycles, "cycle")}`
          : subject?.text;
      lines.push(`${what} (${causeName(origin)}; ${lineName(this.launch, origin.line)})`);
    }
    if (leaf?.type === "copy" && leaf.bytes > 0) lines.push(size(leaf.bytes));
    if (leaf?.type === "copy" && leaf.lead > 0)
      lines.push(`started ${counted(leaf.lead, "cycle")} before it moved`);
    return lines;
  }
}

/** Of "v1 = vadd.f32 v2, v3", that is "vadd.f32". */
function mnemonicIn(text: string): string {
  const words = text.split(" ", 3);
  return words[1] === "=" ? words[2] : words[0];
}
