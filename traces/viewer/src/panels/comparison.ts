import { type Launch, OVERHEADS, type Run } from "../data";
import { section, table } from "../dom";
import { duration, rough, size, whole } from "../format";
import { OVERHEAD_NAMES } from "../verdict";

/** Times that differ by less than this share count as equal. */
const TIE = 0.005;

export function headlineOf([first, second]: Pick<Run, "label" | "time_us">[]): string {
  const [fast, slow] = first.time_us <= second.time_us ? [first, second] : [second, first];
  const ratio = slow.time_us / fast.time_us;
  const times = `${duration(fast.time_us)} against ${duration(slow.time_us)}`;
  if (!(ratio > 1 + TIE)) return `${fast.label} and ${slow.label} take about the same time: ${times}`;
  return `${fast.label} is ${rough(ratio)} times as fast as ${slow.label}: ${times}`;
}

export function comparisonPanel(runs: Run[], launches: Launch[]): HTMLElement {
  const figures: [string, (launch: Launch) => string][] = [
    ["Time", ({ report }) => duration(report.time_us)],
    ["Bound by", ({ report }) => report.bound_by],
    ["Steps a core", ({ steps }) => whole(Math.max(steps, 1))],
    ...OVERHEADS.map((cause): [string, (launch: Launch) => string] => [
      OVERHEAD_NAMES[cause].replace("the kernel's ", ""),
      ({ report, cycles_per_us }) => duration(report.overhead[cause].cycles / cycles_per_us),
    ]),
    ["HBM traffic", ({ report }) => size(report.hbm.read_bytes + report.hbm.written_bytes)],
    ["VMEM", ({ report }) => size(report.vmem.peak_bytes)],
  ];
  const rows = launches.map((launch, i) => [runs[i].label, ...figures.map(([, of]) => of(launch))]);
  const headings = ["Run", ...figures.map(([name]) => name[0].toUpperCase() + name.slice(1))];
  return section("comparison", "Side by side", table(headings, rows));
}
