// The top of a launch's page, and the figures behind it.

import { type Launch, OVERHEADS, STALLS, type Warning } from "../data";
import { bar, button, type Child, html, note, section, table, withCode } from "../dom";
import { counted, fileName, lineName, percent, whole } from "../format";
import { sum } from "../numbers";
import type { Selection } from "../selection";
import { OVERHEAD_NAMES, stallsOf, verdictOf } from "../verdict";

const ADVICE_SHOWN = 3;

export function warningList(warnings: Warning[]): Child {
  const item = ({ code, location, message }: Warning) =>
    html(
      "li",
      {},
      html("strong", {}, code),
      location && ` at ${fileName(location)}`,
      ": ",
      withCode(message),
    );
  const codes = [...new Set(warnings.map(({ code }) => code))].join(", ");
  const summary = html("summary", {}, `${counted(warnings.length, "warning")}: ${codes}`);
  return warnings.length > 0 && html("details", {}, summary, html("ul", {}, warnings.map(item)));
}

/** Unlike the words after them, these were tried: each saving is that of a simulated kernel. */
function adviceList({ report }: Launch): Child {
  const items = (report.advice ?? [])
    .slice(0, ADVICE_SHOWN)
    .map(({ location, message, saves_cycles }) =>
      html(
        "li",
        {},
        html("strong", {}, `Saves ${percent(saves_cycles / report.cycles)}`),
        ` (${counted(saves_cycles, "cycle")}), at ${fileName(location)}. `,
        withCode(message),
      ),
    );
  return items.length > 0 && html("ol", { class: "advice" }, items);
}

export function verdictPanel(launch: Launch, selection: Selection, heading: Child): HTMLElement {
  const { bound, costs, advice, line, pointer } = verdictOf(launch);
  const follow = () => selection.set({ line, cycle: undefined });
  return html(
    "section",
    { class: "verdict" },
    heading && html("h2", {}, heading),
    html("p", { class: "lead" }, html("strong", {}, bound), ` ${costs}`),
    adviceList(launch),
    html(
      "p",
      {},
      line !== undefined && [`${pointer} `, button(lineName(launch, line), follow), ". "],
      advice,
    ),
    warningList(launch.report.warnings),
  );
}

export function figuresPanel({ report, loads }: Launch): HTMLElement {
  const units = Object.entries(report.units).filter(([, unit]) => unit.busy_cycles > 0);
  const overheads = OVERHEADS.filter((cause) => report.overhead[cause].instructions > 0).map((cause) => {
    const work = loads.filter((load) => load.cause === cause && load.row !== "issue" && load.row !== "stall");
    const hidden = sum(work, (load) => (load.hidden ? load.cycles : 0)) / sum(work, (load) => load.cycles);
    const { instructions, cycles } = report.overhead[cause];
    return [
      [html("span", { class: `swatch ${cause}` }), OVERHEAD_NAMES[cause]],
      whole(instructions),
      percent(hidden || 0),
      `${whole(cycles)} (${percent(cycles / report.cycles)})`,
    ];
  });
  const stalls = stallsOf(report).map(([reason, cycles]) => [
    STALLS[reason],
    [
      bar([["pipeline", cycles / report.cycles]]),
      html("span", { class: "share" }, percent(cycles / report.cycles)),
    ],
    whole(cycles),
  ]);
  return section(
    "figures",
    "Units, stalls and overheads",
    table(
      ["Unit", "Busy", "Cycles"],
      units.map(([name, { utilization, busy_cycles }]) => [
        name === "scalar" ? "Scalar" : name.toUpperCase(),
        [bar([["kernel", utilization]]), html("span", { class: "share" }, percent(utilization))],
        whole(busy_cycles),
      ]),
    ),
    stalls.length > 0 && table(["Stalled for", "Share", "Cycles"], stalls),
    overheads.length > 0 && [
      table(["Overhead", "Instructions", "Hidden", "Cycles added"], overheads),
      note("The cycles added are what a rerun saves with those instructions free. They do not add up."),
    ],
    report.layout_search &&
      note(`The layout search saved ${counted(report.layout_search.saved_cycles, "cycle")}.`),
    note(
      `These are simulated cycles. ${whole(report.assumed.length)} figures of ${report.device} are assumed.`,
    ),
    report.sparse_cores > 0 &&
      note("The cycles of a SparseCore's kernel have not been checked against a chip."),
  );
}
