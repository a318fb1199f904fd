import { button, type Child, fill, html, note } from "../dom";
import { clamp, lastAtMost, runningTotals } from "../numbers";
import { Brush } from "./brush";
import type { Viewport } from "./viewport";

/** Times are in the chart's units. */
export interface ChartRow {
  label: string;
  height: number;
  /** The row's top is at y = 0. */
  draw(brush: Brush): void;
  /** Lines that say what is at `time`. One pixel is `grain` long. */
  describe(time: number, grain: number): string[];
  pick?(time: number, grain: number): void;
}

export interface Axis {
  unit: string;
  unitsPerUs: number;
  /** The ticks are at least this far apart. */
  leastTick: number;
  /** Where the chart's own run ends. The viewport may go on, for a slower one beside it. */
  end: number;
}

const AXIS_HEIGHT = 22;
const ROW_GAP = 3;
const TICK_SPACING = 120;
/** Even a narrow chart has about this many ticks. */
const FEWEST_TICKS = 4;
const DRAG_THRESHOLD = 4;
const ZOOM_STEP = 2;
const HELP =
  "Drag to pan. Pinch, double-click or Ctrl-scroll to zoom. Keys: + and − zoom, 0 shows all, ← and → move " +
  "the cursor, ↑ and ↓ choose a row";

/** Rows over an axis of time that zooms and pans, by pointer and by key. */
export class Chart {
  readonly element: HTMLElement;
  cursor: number | undefined;
  /** Further keys. */
  readonly keys: Record<string, () => void> = {};

  private readonly canvas = html("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": `Timeline. ${HELP}`,
  });
  private readonly labels = html("div", { class: "labels", style: `padding-top:${AXIS_HEIGHT}px` });
  private readonly range = html("span", { class: "range" });
  private readonly status = html("p", { class: "status", role: "status" });
  private readonly tip = html("div", { class: "tip", hidden: "" });
  private rows: ChartRow[] = [];
  private tops = [0];
  private row = 0;
  private isStale = false;

  constructor(
    readonly viewport: Viewport,
    private readonly axis: Axis,
    tools: Child = [],
    moreHelp = "",
  ) {
    const zooms = [
      button("Zoom in", () => this.zoom(ZOOM_STEP)),
      button("Zoom out", () => this.zoom(1 / ZOOM_STEP)),
      button("Whole run", () => viewport.show(0, viewport.extent)),
    ];
    this.element = html(
      "div",
      {},
      html("div", { class: "tools" }, zooms, tools, this.range),
      html("div", { class: "chart" }, this.labels, html("div", { class: "plot" }, this.canvas, this.tip)),
      this.status,
      note(`${HELP}${moreHelp}.`),
    );
    viewport.addEventListener("change", () => this.redraw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    this.canvas.addEventListener("keydown", (event) => this.onKey(event));
    this.followPointer();
  }

  setRows(rows: ChartRow[]): void {
    this.rows = rows;
    this.row = Math.min(this.row, rows.length - 1);
    this.tops = runningTotals(rows.map((row) => row.height + ROW_GAP));
    const label = ({ label, height }: ChartRow) =>
      html("div", { style: `height:${height + ROW_GAP}px;line-height:${height}px`, title: label }, label);
    fill(this.labels, rows.map(label));
    this.canvas.style.height = `${AXIS_HEIGHT + this.tops[rows.length]}px`;
    if (this.cursor !== undefined) this.describeCursor(this.cursor);
    this.redraw();
  }

  /** The cursor if it is in sight, and otherwise the middle of what is in sight of the run. */
  get focus(): number {
    const { cursor, viewport, axis } = this;
    const isInSight = cursor !== undefined && viewport.contains(cursor / axis.unitsPerUs);
    return Math.min(isInSight ? cursor : (this.timeAt(0) + Math.min(this.timeAt(1), axis.end)) / 2, axis.end);
  }

  show(from: number, to: number): void {
    this.viewport.show(from / this.axis.unitsPerUs, (to - from) / this.axis.unitsPerUs);
  }

  /** `label` chooses another row. */
  moveCursor(time: number, label?: string): void {
    this.cursor = time;
    if (label)
      this.row = Math.max(
        this.rows.findIndex((row) => row.label === label),
        0,
      );
    this.viewport.reveal(time / this.axis.unitsPerUs);
    this.describeCursor(time);
    this.redraw();
  }

  redraw(): void {
    const tick = new Intl.NumberFormat("en-US", { maximumFractionDigits: this.axis.leastTick < 1 ? 3 : 0 });
    this.range.textContent = `${tick.format(this.timeAt(0))} to ${tick.format(this.timeAt(1))} ${this.axis.unit}`;
    if (!this.isStale) requestAnimationFrame(() => this.draw(tick));
    this.isStale = true;
  }

  private describeCursor(time: number): void {
    this.status.textContent = this.linesAt(this.rows[this.row], time).join(" · ");
  }

  private get grain(): number {
    return (this.viewport.span * this.axis.unitsPerUs) / this.canvas.clientWidth;
  }

  private timeAt(share: number): number {
    return (this.viewport.start + share * this.viewport.span) * this.axis.unitsPerUs;
  }

  private zoom(factor: number, anchor = this.focus): void {
    this.viewport.zoom(factor, anchor / this.axis.unitsPerUs);
  }

  private linesAt(row: ChartRow, time: number): string[] {
    return [row.label, ...row.describe(time, this.grain)];
  }

  private pick(row: number, time: number): void {
    this.row = clamp(row, 0, this.rows.length - 1);
    this.moveCursor(clamp(time, 0, this.viewport.extent * this.axis.unitsPerUs));
    this.rows[this.row].pick?.(this.cursor!, this.grain);
  }

  private onKey(event: KeyboardEvent): void {
    const stride = (this.timeAt(1) - this.timeAt(0)) / (event.shiftKey ? 2 : 25);
    const actions: Record<string, (() => void) | undefined> = {
      "+": () => this.zoom(ZOOM_STEP),
      "=": () => this.zoom(ZOOM_STEP),
      "-": () => this.zoom(1 / ZOOM_STEP),
      "0": () => this.viewport.show(0, this.viewport.extent),
      ArrowLeft: () => this.pick(this.row, this.focus - stride),
      ArrowRight: () => this.pick(this.row, this.focus + stride),
      ArrowUp: () => this.pick(this.row - 1, this.focus),
      ArrowDown: () => this.pick(this.row + 1, this.focus),
      ...this.keys,
    };
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  private followPointer(): void {
    const { canvas, tip } = this;
    const timeOf = (event: MouseEvent) => this.timeAt(event.offsetX / canvas.clientWidth);
    const rowOf = (event: MouseEvent) =>
      Math.min(lastAtMost(this.tops, event.offsetY - AXIS_HEIGHT), this.rows.length - 1);
    let drag: { x: number; hasMoved: boolean } | undefined;
    const fingers = new Map<number, number>();
    const pinch = (event: PointerEvent) => {
      const [before, other] = [
        fingers.get(event.pointerId)!,
        [...fingers].find(([id]) => id !== event.pointerId)![1],
      ];
      const apart = (x: number) => Math.max(Math.abs(x - other), DRAG_THRESHOLD);
      this.zoom(apart(event.offsetX) / apart(before), this.timeAt(other / canvas.clientWidth));
    };
    const release = (event: PointerEvent) => {
      fingers.delete(event.pointerId);
      drag = undefined;
    };

    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      fingers.set(event.pointerId, event.offsetX);
      drag = fingers.size === 1 ? { x: event.clientX, hasMoved: false } : undefined;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (fingers.has(event.pointerId)) {
        if (fingers.size === 2) pinch(event);
        fingers.set(event.pointerId, event.offsetX);
      }
      if (drag && (drag.hasMoved || Math.abs(event.clientX - drag.x) > DRAG_THRESHOLD)) {
        this.viewport.pan((drag.x - event.clientX) / canvas.clientWidth);
        drag = { x: event.clientX, hasMoved: true };
      }
      tip.hidden = fingers.size > 0 || event.offsetY < AXIS_HEIGHT;
      if (tip.hidden) return;
      const lines = this.linesAt(this.rows[rowOf(event)], timeOf(event));
      fill(
        tip,
        lines.map((line) => html("div", {}, line)),
      );
      tip.style.left = `${clamp(event.offsetX + 12, 0, canvas.clientWidth - tip.offsetWidth)}px`;
      tip.style.top = `${event.offsetY + 16}px`;
    });
    canvas.addEventListener("pointerup", (event) => {
      if (drag && !drag.hasMoved) this.pick(rowOf(event), timeOf(event));
      release(event);
    });
    canvas.addEventListener("pointercancel", release);
    canvas.addEventListener("pointerleave", () => (tip.hidden = true));
    canvas.addEventListener("dblclick", (event) => this.zoom(ZOOM_STEP ** 2, timeOf(event)));
    canvas.addEventListener("wheel", (event) => {
      // A plain turn of the wheel is left to scroll the page. A pinch arrives with `ctrlKey`.
      const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (event.ctrlKey || event.metaKey) this.zoom(2 ** (-clamp(event.deltaY, -50, 50) / 50), timeOf(event));
      else if (isSideways) this.viewport.pan(event.deltaX / canvas.clientWidth);
      else return;
      event.preventDefault();
      tip.hidden = true;
    });
  }

  private draw(tick: Intl.NumberFormat): void {
    this.isStale = false;
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (width === 0) return;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const context = canvas.getContext("2d")!;
    context.scale(devicePixelRatio, devicePixelRatio);
    const brush = new Brush(context, width, this.timeAt(0), this.timeAt(1));
    this.drawAxis(brush, tick);
    this.rows.forEach((row, index) => {
      context.save();
      context.translate(0, AXIS_HEIGHT + this.tops[index]);
      brush.use("track");
      context.fillRect(0, 0, width, row.height);
      row.draw(brush);
      context.restore();
      this.labels.children[index].classList.toggle("chosen", this.cursor !== undefined && index === this.row);
    });
    if (this.axis.end < brush.end)
      brush.label("this run has finished", this.axis.end, brush.end, AXIS_HEIGHT + 8);
    brush.use("ink");
    if (this.cursor !== undefined)
      context.fillRect(brush.x(this.cursor) - 0.75, AXIS_HEIGHT - 4, 1.5, height);
  }

  private drawAxis(brush: Brush, tick: Intl.NumberFormat): void {
    const least = Math.max(
      Math.min(TICK_SPACING, brush.width / FEWEST_TICKS / 1.5) / brush.scale,
      this.axis.leastTick,
    );
    const decade = 10 ** Math.floor(Math.log10(least));
    const step = decade * [1, 2, 5, 10].find((multiple) => multiple * decade >= least)!;
    brush.use("faint-ink");
    // Where the ticks are closer than their numbers are long, only some have one.
    for (let i = Math.ceil(brush.start / step), free = 0; i * step < brush.end; i++) {
      const [x, text] = [brush.x(i * step), tick.format(i * step)];
      const right = x + 4 + brush.context.measureText(text).width;
      const isNumbered = x >= free && right < brush.width;
      const top = isNumbered ? 4 : AXIS_HEIGHT - 6;
      brush.context.fillRect(x, top, 1, AXIS_HEIGHT - 2 - top);
      if (!isNumbered) continue;
      brush.context.fillText(text, x + 4, 10);
      free = right + 6;
    }
  }
}
