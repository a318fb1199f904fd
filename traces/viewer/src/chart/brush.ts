import { clamp } from "../numbers";

const LEAST_LABEL_WIDTH = 28;
const LETTER_WIDTH = 6.7;

/** Draws on a chart's canvas, in the chart's units of time and in the colours of style.css. */
export class Brush {
  private readonly style = getComputedStyle(document.documentElement);
  private readonly fills = new Map<string, string | CanvasPattern>();
  /** Pixels per unit of time. */
  readonly scale: number;

  constructor(
    readonly context: CanvasRenderingContext2D,
    readonly width: number,
    readonly start: number,
    readonly end: number,
  ) {
    this.scale = width / (end - start);
    context.font = `11px ${this.style.getPropertyValue("--mono")}`;
    context.textBaseline = "middle";
  }

  x(time: number): number {
    return clamp((time - this.start) * this.scale, -1, this.width + 1);
  }

  /** `colour` names a CSS variable. */
  use(colour: string, hatched = false, faded = false): void {
    const key = `${colour} ${hatched}`;
    if (!this.fills.has(key)) {
      const value = this.style.getPropertyValue(`--${colour}`);
      this.fills.set(key, hatched ? this.hatching(value) : value);
    }
    this.context.fillStyle = this.fills.get(key)!;
    this.context.globalAlpha = faded ? 0.18 : 1;
  }

  /** Fills a stretch of time with the colour in use, leaving a hairline before the next if there is room. */
  box(from: number, to: number, top: number, height: number): void {
    const [left, width] = [this.x(from), this.x(to) - this.x(from)];
    this.context.fillRect(left, top, width > 3 ? width - 1 : Math.max(width, 0.5), height);
  }

  /** Writes as much of `text` as fits in a stretch of time, on a plate that keeps it legible. */
  label(text: string, from: number, to: number, middle: number): void {
    const left = Math.max(this.x(from), 0) + 2;
    const room = this.x(to) - left - 7;
    const letters = Math.floor(room / LETTER_WIDTH);
    if (room < LEAST_LABEL_WIDTH && letters < text.length) return;
    const shown = text.length <= letters ? text : `${text.slice(0, letters - 1)}…`;
    this.use("paper");
    this.context.globalAlpha = 0.85;
    this.context.fillRect(left, middle - 6, Math.min(this.context.measureText(shown).width, room) + 4, 12);
    this.use("ink");
    this.context.fillText(shown, left + 2, middle + 0.5, room);
  }

  private hatching(colour: string): CanvasPattern {
    const tile = Object.assign(document.createElement("canvas"), { width: 5, height: 5 }).getContext("2d")!;
    tile.fillStyle = colour;
    for (let i = 0; i < 5; i++) tile.fillRect(i, 4 - i, 1, 1);
    tile.globalAlpha = 0.3;
    tile.fillRect(0, 0, 5, 5);
    return this.context.createPattern(tile.canvas, "repeat")!;
  }
}
