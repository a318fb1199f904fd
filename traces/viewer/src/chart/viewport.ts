import { clamp } from "../numbers";

/** The stretch of time that a chart shows, in microseconds. Charts that share one move together. */
export class Viewport extends EventTarget {
  start = 0;
  span: number;

  constructor(
    readonly extent: number,
    private readonly leastSpan: number,
  ) {
    super();
    this.span = extent;
  }

  show(start: number, span: number): void {
    const allowed = this.limit(span);
    this.start = clamp(start + (span - allowed) / 2, 0, this.extent - allowed);
    this.span = allowed;
    this.dispatchEvent(new Event("change"));
  }

  /** `anchor` stays where it is on the screen. */
  zoom(factor: number, anchor: number): void {
    const span = this.limit(this.span / factor);
    this.show(anchor - ((anchor - this.start) * span) / this.span, span);
  }

  pan(share: number): void {
    this.show(this.start + share * this.span, this.span);
  }

  contains(time: number): boolean {
    return time >= this.start && time <= this.start + this.span;
  }

  reveal(time: number): void {
    if (!this.contains(time)) this.show(time - this.span / 2, this.span);
  }

  private limit(span: number): number {
    return Math.min(Math.max(span, this.leastSpan), this.extent);
  }
}
