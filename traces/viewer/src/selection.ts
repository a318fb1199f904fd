/**
 * What the timeline, the source and the instructions of one launch all point at. Each of them writes it
 * and listens to it, and none knows of the others.
 */
export class Selection extends EventTarget {
  /** Into `Launch.lines`. */
  line: number | undefined;
  /** Undefined beside a line asks the timeline to find where the line first runs. */
  cycle: number | undefined;
  /** Into the timeline's cores. Undefined stands for the one that finished last. */
  core: number | undefined;

  set(change: Partial<Pick<Selection, "line" | "cycle" | "core">>): void {
    Object.assign(this, change);
    this.dispatchEvent(new Event("change"));
  }

  watch(listener: () => void): void {
    this.addEventListener("change", listener);
  }
}
