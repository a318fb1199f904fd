// The words and the tables of a whole program's page.

import type { Operation, Profile } from "../data";
import { bar, button, type Child, html, note, section, table } from "../dom";
import { duration, fileName, percent, rate, size, whole } from "../format";
import { groupBy, sum } from "../numbers";
import { warningList } from "../panels/summary";
import { type Column, sortableTable } from "../sortable";
import { nameOfUnit } from "../verdict";

export type Opener = (operation: Operation) => void;

const OPERATIONS_NAMED = 3;
const GROUPS_LISTED = 10;

/** The colour of each kind of operation, and what a legend calls it. */
export const KINDS: Record<Operation["kind"], [colour: string, name: string]> = {
  matmul: ["kernel", "matmul"],
  convolution: ["spill", "convolution"],
  kernel: ["relayout", "Pallas kernel"],
  collective: ["compat", "collective"],
  other: ["pipeline", "other"],
};

const timeOf = (operations: Operation[]) => sum(operations, ({ time_us }) => time_us);
const boundName = (unit: string) => (unit === "latency" ? unit : nameOfUnit(unit));

export function summaryPanel(profile: Profile, open: Opener, heading: Child): HTMLElement {
  const { operations, time_us, overhead_us } = profile;
  const shareOf = (us: number) => percent(us / time_us || 0);
  const bound = timeOf(operations.filter(({ bound_by }) => bound_by === profile.bound_by));
  const cost = (us: number) => (us > 0 ? `${shareOf(us)} (${duration(us)})` : "nothing");
  const collectives = operations.filter(({ kind }) => kind === "collective");
  const slowest = [...operations].sort((a, b) => b.time_us - a.time_us).slice(0, OPERATIONS_NAMED);
  const item = (operation: Operation) =>
    html(
      "li",
      {},
      button(operation.name, () => open(operation)),
      operation.location && ` at ${fileName(operation.location)}`,
      `: ${shareOf(operation.time_us)} of the step, bound by ${boundName(operation.bound_by)}`,
    );
  return html(
    "section",
    { class: "verdict" },
    heading && html("h2", {}, heading),
    html(
      "p",
      { class: "lead" },
      html(
        "strong",
        {},
        `${duration(time_us)} a step, at ${percent(profile.mxu_share)} of the MXU's bf16 peak.`,
      ),
      ` ${shareOf(bound)} of that is in operations that are bound by ${boundName(profile.bound_by)}.`,
    ),
    html(
      "p",
      {},
      `The program's casts cost ${cost(overhead_us.cast)}, and emulating what ${profile.device} lacks costs ${cost(overhead_us.compat)}.`,
      collectives.length > 0 &&
        ` Collectives take ${duration(sum(collectives, ({ duration_us }) => duration_us))}, and the step waits for ` +
          `${duration(timeOf(collectives))} of that.`,
    ),
    slowest.length > 0 && html("ol", {}, slowest.map(item)),
    warningList(profile.warnings),
  );
}

export function breakdownPanel(
  profile: Profile,
  title: string,
  keyOf: (operation: Operation) => string,
): HTMLElement {
  const groups = [...groupBy(profile.operations, keyOf)].sort(([, a], [, b]) => timeOf(b) - timeOf(a));
  const rest = groups.splice(GROUPS_LISTED);
  if (rest.length > 0) groups.push([`${rest.length} more`, rest.flatMap(([, operations]) => operations)]);
  const rows = groups.map(([name, operations]) => {
    const parts = Object.entries(KINDS).map(([kind, [colour]]): [string, number] => [
      colour,
      timeOf(operations.filter((operation) => operation.kind === kind)) / profile.time_us,
    ]);
    const share = html("span", { class: "share" }, percent(timeOf(operations) / profile.time_us));
    return [name, [bar(parts), share], duration(timeOf(operations))];
  });
  return section(
    "breakdown",
    title,
    table(
      [title.replace("Time by ", "").replace(/^./, (letter) => letter.toUpperCase()), "Share", "Time"],
      rows,
    ),
  );
}

export function operationsPanel(profile: Profile, open: Opener): HTMLElement {
  const perChip = (amount: number, { duration_us }: Operation) => amount / profile.chips / duration_us || 0;
  const orBlank = (amount: number, unit: string) => (amount > 0 ? rate(amount, unit) : "");
  const columns: Column<Operation>[] = [
    {
      heading: "Operation",
      key: ({ name }) => name,
      cell: (row) =>
        button([html("span", { class: `swatch ${KINDS[row.kind][0]}` }), row.name], () => open(row)),
    },
    { heading: "Kind", key: ({ kind }) => kind },
    { heading: "Time", key: ({ time_us }) => time_us, cell: ({ time_us }) => duration(time_us) },
    {
      heading: "Share",
      key: ({ time_us }) => time_us,
      cell: ({ time_us }) => percent(time_us / profile.time_us),
    },
    { heading: "Calls", key: ({ calls }) => calls, cell: ({ calls }) => whole(calls) },
    {
      heading: "Arithmetic",
      key: (row) => perChip(row.flops, row),
      cell: (row) => orBlank(perChip(row.flops, row), "FLOP"),
    },
    {
      heading: "HBM",
      key: (row) => perChip(row.hbm_bytes, row),
      cell: (row) => orBlank(perChip(row.hbm_bytes, row), "B"),
    },
    { heading: "Bound by", key: ({ bound_by }) => bound_by },
    { heading: "Line", key: ({ location }) => fileName(location) },
    { heading: "Scope", key: ({ scope }) => scope },
  ];
  return section(
    "operations",
    "Operations",
    sortableTable(columns, profile.operations, "Time"),
    note("Time that overlaps counts once, so the times add up to the step. The rates are those of one chip."),
  );
}

export function arraysPanel({ arrays_at_peak, peak_hbm_bytes, hbm_capacity_bytes }: Profile): HTMLElement {
  const rows = arrays_at_peak.map(({ type, bytes, origin, location }) => [
    type,
    size(bytes),
    origin,
    fileName(location),
  ]);
  return section(
    "arrays",
    "HBM at its peak",
    html(
      "p",
      {},
      `${size(peak_hbm_bytes)} of each chip's ${size(hbm_capacity_bytes)} (${percent(peak_hbm_bytes / hbm_capacity_bytes)})`,
    ),
    rows.length > 0 && table(["Largest arrays", "Size", "From", "Line"], rows),
  );
}
