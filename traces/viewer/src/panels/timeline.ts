import { Chart } from "../chart/chart";
import type { Viewport } from "../chart/viewport";
import type { Launch, Row, TimelineData } from "../data";
import { button, type Child, chooser, legend, note } from "../dom";
import type { Selection } from "../selection";
import { Rows } from "../timeline/rows";
import { firstCycleOf, type Sequence, startOfStep, stepAt, type Track } from "../timeline/tree";
import { momentAt } from "../timeline/work";

const PIXELS_PER_BUNDLE = 72;

/** Where stepping stops: at a stall or a wait, and at the bundle after it. */
function stopAt(root: Sequence, cycle: number): { start: number; end: number; row: Row } | undefined {
  const moment = momentAt(root, cycle);
  if (!moment) return undefined;
  const { leaf, start, end } = moment;
  if (leaf.type !== "block") return { start, end, row: "stall" };
  return cycle < end - 1 ? { start, end: end - 1, row: "stall" } : { start: end - 1, end, row: "issue" };
}

export const causeLegend = () =>
  legend([
    ["kernel", "kernel"],
    ["compat", "compat cast"],
    ["cast", "own cast"],
    ["relayout", "relayout"],
    ["spill", "spill"],
    ["pipeline", "pipeline"],
    ["compat hidden", "striped: hidden beside the MXU, or behind a copy"],
  ]);

export function timelinePanel(
  launch: Launch,
  data: TimelineData,
  tracks: Track[],
  selection: Selection,
  viewport: Viewport,
): Child {
  const cores = tracks.filter((track) => track.is_core);
  let core = cores[data.slowest_core];
  const rows = new Rows(launch, data, (cycle, line) => selection.set({ cycle: Math.floor(cycle), line }));

  const showStep = () => {
    const step = Math.max(stepAt(core.root, chart.focus), 0);
    chart.show(startOfStep(core.root, step), startOfStep(core.root, step + 1));
  };
  const showBundles = () => {
    const [middle, reach] = [
      Math.min(chart.focus, core.root.cycles),
      chart.element.clientWidth / PIXELS_PER_BUNDLE,
    ];
    chart.show(middle - reach / 2, middle + reach / 2);
  };
  const stepBundle = (isForward: boolean) => {
    const here = stopAt(core.root, chart.focus);
    const next = here && stopAt(core.root, isForward ? here.end : here.start - 1);
    if (!next) return;
    chart.moveCursor(next.start + 0.5, data.rows[next.row].label);
    selection.set({ cycle: next.start });
  };
  const names = cores.map(
    ({ chip, name }, i) => `chip ${chip}, ${name}${i === data.slowest_core ? " (finishes last)" : ""}`,
  );
  const chart: Chart = new Chart(
    viewport,
    { unit: "cycles", unitsPerUs: launch.cycles_per_us, leastTick: 1, end: launch.report.cycles },
    [
      core.root.steps > 1 && button("One step", showStep),
      button("Bundles", showBundles),
      cores.length > 1 && chooser("Core", names, data.slowest_core, (core) => selection.set({ core })),
    ],
    ", comma and full stop step by bundles and stalls, Esc clears the line",
  );
  chart.keys["."] = () => stepBundle(true);
  chart.keys[","] = () => stepBundle(false);
  chart.keys.Escape = () => selection.set({ line: undefined });
  chart.setRows(rows.around(core, tracks));

  const follow = () => {
    const chosen = cores[selection.core ?? data.slowest_core];
    if (chosen !== core) chart.setRows(rows.around((core = chosen), tracks));
    rows.selectLine(selection.line);
    if (selection.cycle === undefined && selection.line !== undefined)
      selection.cycle = firstCycleOf(core.root, selection.line);
    if (selection.cycle !== undefined && selection.cycle !== Math.floor(chart.cursor ?? -1))
      chart.moveCursor(selection.cycle + 0.5);
    chart.redraw();
  };
  selection.watch(follow);
  follow();

  const isSummarised = data.nodes.some((node) => node.type === "summary");
  return [
    causeLegend(),
    chart.element,
    isSummarised &&
      note("This run repeats itself too little to keep whole. Its later part has totals alone."),
  ];
}
