import { CAUSES, type Launch, type Load, OVERHEADS } from "../data";
import { bar, button, type Child, html, note, rove, scrollWithin, section } from "../dom";
import { fileName, lineName, percent, whole } from "../format";
import { greatest, groupBy, sum } from "../numbers";
import type { Selection } from "../selection";
import { costliestLine, ownedLoads } from "../verdict";

const cyclesOf = (loads: Load[]) => sum(loads, (load) => load.cycles);

/** The user's Python, with the cycles that each line owns, split by cause. */
export function sourcePanel(launch: Launch, selection: Selection): HTMLElement {
  const owned = groupBy(ownedLoads(launch), (load) => load.line);
  const most = cyclesOf(greatest([...owned.values()], cyclesOf) ?? []);
  const buttons = new Map<number, HTMLElement>();

  const linked = (line: number, number: string, text: string) => {
    const loads = owned.get(line) ?? [];
    const parts = CAUSES.flatMap((cause) =>
      [false, true].map((hidden) => ({
        name: hidden ? `${cause} hidden` : cause,
        cycles: cyclesOf(loads.filter((load) => load.cause === cause && load.hidden === hidden)),
      })),
    ).filter(({ cycles }) => cycles > 0);
    const split = parts.map(({ name, cycles }) => `${whole(cycles)} ${name}`).join(", ");
    const element = button(
      [
        html("span", { class: "number" }, whole(cyclesOf(loads))),
        html("span", { class: "share" }, percent(cyclesOf(loads) / launch.report.cycles)),
        bar(parts.map(({ name, cycles }) => [name, cycles / most])),
        html("span", { class: "line" }, number),
        html("span", { class: "text" }, text),
      ],
      () => selection.set(selection.line === line ? { line: undefined } : { line, cycle: undefined }),
      {
        class: "entry",
        "aria-pressed": "false",
        title: `${lineName(launch, line)}: ${split || "no"} cycles`,
      },
    );
    buttons.set(line, element);
    return element;
  };

  const listingOf = (file: string, lines: { line: number; index: number }[]): Child => {
    const text = new Map(launch.sources.find((source) => source.file === file)?.text);
    const indices = new Map(lines.map(({ line, index }) => [line, index]));
    const numbers = [...new Set([...text.keys(), ...indices.keys()])].sort((a, b) => a - b);
    return [
      html(
        "div",
        { class: "entry heading", title: file },
        fileName(file),
        text.size === 0 && " (its text was not found)",
      ),
      numbers.map((number, i) => [
        i > 0 && numbers[i - 1] + 1 < number && html("div", { class: "entry gap" }),
        indices.has(number)
          ? linked(indices.get(number)!, String(number), text.get(number) ?? "")
          : html(
              "div",
              { class: "entry" },
              html("span", { class: "line" }, String(number)),
              html("span", { class: "text" }, text.get(number)),
            ),
      ]),
    ];
  };

  const lines = launch.lines.map((line, index) => ({ ...line, index }));
  const files = groupBy(lines, ({ file }) => file);
  const pane = html(
    "div",
    { class: "pane code" },
    html(
      "div",
      { class: "pinned" },
      (files.get("") ?? []).map(({ index }) => linked(index, "", `(${lineName(launch, index)})`)),
    ),
    [...files].map(([file, own]) => file !== "" && listingOf(file, own)),
  );
  const costliest = buttons.get(costliestLine(launch) ?? 0);
  rove([...buttons.values()], costliest);
  if (costliest) requestAnimationFrame(() => scrollWithin(pane, costliest));
  selection.watch(() => {
    for (const [line, element] of buttons) {
      element.setAttribute("aria-pressed", String(line === selection.line));
      if (line === selection.line) scrollWithin(pane, element);
    }
  });
  const whose =
    "Each cycle of the core that finishes last counts towards one line. Click a line to follow it.";
  const hasOverheads = OVERHEADS.some((cause) => launch.report.overhead[cause].instructions > 0);
  const why =
    " A bar has the cycles in which an overhead's instructions issued or stalled. The verdict has what a rerun " +
    "without them saves, which is less when other work would fill those cycles.";
  return section("source", "Cycles by line", pane, note(whose, hasOverheads && why));
}
