import type { Launch } from "./data";

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const CLOSE = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4 });

export const whole = (value: number) => WHOLE.format(value);
export const rough = (value: number) => ROUGH.format(value);
export const counted = (count: number, noun: string) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Never rounds something to nothing. */
export function percent(share: number): string {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

function scaled(value: number, step: number, units: string[], format: Intl.NumberFormat): string {
  const power = Math.min(Math.max(Math.floor(Math.log(value) / Math.log(step)), 0), units.length - 1);
  return `${format.format(value / step ** power)} ${units[power]}`;
}

export const size = (bytes: number) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"], CLOSE);
export const duration = (us: number) => scaled(1000 * us, 1000, ["ns", "µs", "ms", "s"], CLOSE);
export const rate = (per_us: number, unit: string) =>
  `${scaled(per_us * 1e6, 1000, ["", "k", "M", "G", "T", "P"], ROUGH)}${unit}/s`;

export const fileName = (path: string) => path.slice(path.lastIndexOf("/") + 1);

export function lineName(launch: Launch, index: number): string {
  const { file, line } = launch.lines[index];
  if (index === 0) return "the grid's pipeline";
  return file ? `${fileName(file)}:${line}` : "code without a location";
}
