import type { Report } from "../data";
import { bar, html, legend, section, table } from "../dom";
import { percent, size } from "../format";

type Buffer = Report["vmem"]["buffers"][number];

/** Each copy's data, then its padding, as shares of `scale` bytes. */
function partsOf({ bytes, padding_bytes, copies }: Buffer, scale: number): [string, number][] {
  return Array.from({ length: copies }, (): [string, number][] => [
    ["kernel copy", (bytes - padding_bytes) / scale],
    ["padding hidden", padding_bytes / scale],
  ]).flat();
}

/** The VMEM usage: all buffers against the limit, then each against the largest. */
export function memoryPanel({ vmem }: Report): HTMLElement {
  const limit = Math.max(vmem.limit_bytes, vmem.peak_bytes);
  const largest = Math.max(...vmem.buffers.map(({ bytes, copies }) => bytes * copies));
  const share = percent(vmem.peak_bytes / vmem.limit_bytes);
  const rows = vmem.buffers.map((buffer) => [
    buffer.name,
    bar(partsOf(buffer, largest)),
    `${buffer.copies} × ${size(buffer.bytes)}`,
    percent(buffer.padding_bytes / buffer.bytes),
  ]);
  return section(
    "memory",
    "VMEM",
    html("p", {}, `${size(vmem.peak_bytes)} of the ${size(vmem.limit_bytes)} allowed (${share})`),
    html(
      "div",
      { class: "usage" },
      bar(vmem.buffers.filter(({ at_peak }) => at_peak).flatMap((buffer) => partsOf(buffer, limit))),
    ),
    legend([
      ["kernel", "data"],
      ["padding hidden", "padding"],
      ["free", "free"],
    ]),
    rows.length > 0 && table(["Buffer", "Share", "Size", "Padding"], rows),
  );
}
