// The page of one run, or of two side by side.

import { Viewport } from "./chart/viewport";
import { inflate, type Launch, type Run } from "./data";
import { type Child, chooser, fill, html, note, section } from "./dom";
import { counted, duration, fileName, whole } from "./format";
import { greatest, sum } from "./numbers";
import { comparisonPanel, headlineOf } from "./panels/comparison";
import { instructionsPanel } from "./panels/instructions";
import { memoryPanel } from "./panels/memory";
import { rooflinePanel } from "./panels/roofline";
import { sourcePanel } from "./panels/source";
import { figuresPanel, verdictPanel } from "./panels/summary";
import { timelinePanel } from "./panels/timeline";
import { topologyPanel } from "./panels/topology";
import { Selection } from "./selection";
import { tracksOf } from "./timeline/tree";

const FEWEST_CYCLES_SHOWN = 4;

export function viewportFor(launches: Launch[]): Viewport {
  const extent = Math.max(...launches.map(({ report }) => report.time_us));
  return new Viewport(extent, FEWEST_CYCLES_SHOWN / launches[0].cycles_per_us);
}

function clockNote({ report, cycles_per_us }: Launch): HTMLElement {
  const clock = `${report.device}'s own clock, at ${whole(cycles_per_us)} MHz`;
  return note(`Both timelines show the same stretch of time. This one counts cycles of ${clock}.`);
}

/** The timeline and the instructions fill in once they are unpacked. The rest needs no waiting. */
export function articleOf(
  launch: Launch,
  viewport: Viewport,
  heading: Child,
  isCompared = false,
): HTMLElement {
  const selection = new Selection();
  const [timeline, instructions] = [html("div", { "aria-busy": "true" }), html("div")];
  inflate(launch.timeline)
    .then((data) => {
      const tracks = tracksOf(data);
      fill(
        timeline,
        timelinePanel(launch, data, tracks, selection, viewport),
        isCompared && clockNote(launch),
      );
      fill(instructions, instructionsPanel(launch, data, tracks, selection));
    })
    .catch((error) => {
      fill(timeline, note(`This browser cannot show the timeline: ${error}`));
      reportError(error);
    })
    .finally(() => timeline.removeAttribute("aria-busy"));
  return html(
    "article",
    {},
    verdictPanel(launch, selection, heading),
    section("timeline", "Timeline", timeline),
    sourcePanel(launch, selection),
    section("instructions", "Instructions", instructions),
    figuresPanel(launch),
    memoryPanel(launch.report),
    rooflinePanel(launch),
    [...launch.topology, launch.slices].some((extent) => extent > 1) && topologyPanel(launch),
  );
}

const countOf = ({ launches }: Run) => sum(launches, (launch) => launch.count);

export function nameOf({ report: { kernel, device, time_us, cycles } }: Launch): string {
  return `${kernel} on ${device}: ${duration(time_us)}, ${counted(cycles, "cycle")}`;
}

/** What tells one launch of a kernel from another, such as "layer0, grid 4 × 2, model.py:31". */
function callerOf({ report: { scope, grid, call_site } }: Launch): string {
  const parts = [scope, grid.length > 0 && `grid ${grid.join(" × ")}`, call_site && fileName(call_site)];
  return parts.filter(Boolean).join(", ");
}

function titleOf(runs: Run[]): string {
  const [run] = runs;
  if (runs.length > 1) return headlineOf(runs);
  if (countOf(run) === 1) return nameOf(run.launches[0]);
  return `${run.label}: ${whole(countOf(run))} launches, ${duration(run.time_us)}`;
}

export function launchesPage(runs: Run[]): [title: string, body: Child] {
  const timeOf = ({ report, count }: Run["launches"][number]) => report.time_us * count;
  const chosen = runs.map((run) => greatest(run.launches, timeOf)!);
  const isComparison = runs.length > 1;
  const body = html("div");

  const render = () => {
    const viewport = viewportFor(chosen);
    const articles = chosen.map((launch, i) => {
      const tag = isComparison && html("span", { class: "tag" }, runs[i].label);
      return articleOf(
        launch,
        viewport,
        (isComparison || countOf(runs[i]) > 1) && [tag, nameOf(launch)],
        isComparison,
      );
    });
    const layout = html("div", { class: isComparison ? "pair" : "single" }, articles);
    fill(body, isComparison && comparisonPanel(runs, chosen), layout);
  };
  const choosers = runs.map(({ label, launches }, i) => {
    const names = launches.map((launch, n) => {
      const { kernel, time_us } = launch.report;
      const caller = callerOf(launch);
      return `${n + 1}. ${kernel}: ${launch.count} × ${duration(time_us)}${caller && ` (${caller})`}`;
    });
    const choose = (n: number) => ((chosen[i] = launches[n]), render());
    const name = isComparison ? `Launch of ${label}` : "Launch";
    return launches.length > 1 && chooser(name, names, launches.indexOf(chosen[i]), choose);
  });
  render();
  return [titleOf(runs), [html("div", { class: "tools" }, choosers), body]];
}
