// The page of one run, or of two side by side.

import { Viewport } from "./chart/viewport";
import { inflate, type Launch, type Run } from "./data";
import { type Child, chooser, fill, html, note, section } from "./dom";
import { counted, duration, whole } from "./format";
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

/** The timeline and the instructions fill in once they are unpacked. The rest needs no waiting. */
function articleOf(launch: Launch, viewport: Viewport, heading: Child): HTMLElement {
  const selection = new Selection();
  const [timeline, instructions] = [html("div", { "aria-busy": "true" }), html("div")];
  inflate(launch.timeline)
    .then((data) => {
      const tracks = tracksOf(data);
      fill(timeline, timelinePanel(launch, data, tracks, selection, viewport));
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

function nameOf({ report: { kernel, device, time_us, cycles } }: Launch): string {
  return `${kernel} on ${device}: ${duration(time_us)}, ${counted(cycles, "cycle")}`;
}

function titleOf(runs: Run[]): string {
  const [run] = runs;
  if (runs.length > 1) return headlineOf(runs);
  if (countOf(run) === 1) return nameOf(run.launches[0]);
  return `${run.label}: ${whole(countOf(run))} launches, ${duration(run.time_us)}`;
}

export function launchesPage(runs: Run[]): [title: string, body: Child] {
  const timeOf = ({ report, count }: Launch) => report.time_us * count;
  const chosen = runs.map((run) => greatest(run.launches, timeOf)!);
  const isComparison = runs.length > 1;
  const body = html("div");

  const render = () => {
    const extent = Math.max(...chosen.map(({ report }) => report.time_us));
    const viewport = new Viewport(extent, FEWEST_CYCLES_SHOWN / chosen[0].cycles_per_us);
    const articles = chosen.map((launch, i) => {
      const tag = isComparison && html("span", { class: "tag" }, runs[i].label);
      return articleOf(launch, viewport, (isComparison || countOf(runs[i]) > 1) && [tag, nameOf(launch)]);
    });
    const layout = html("div", { class: isComparison ? "pair" : "single" }, articles);
    fill(body, isComparison && comparisonPanel(runs, chosen), layout);
  };
  const choosers = runs.map(({ label, launches }, i) => {
    const names = launches.map(
      (launch, n) =>
        `${n + 1}. ${launch.report.kernel}: ${launch.count} × ${duration(launch.report.time_us)}`,
    );
    const choose = (n: number) => ((chosen[i] = launches[n]), render());
    const name = isComparison ? `Launch of ${label}` : "Launch";
    return launches.length > 1 && chooser(name, names, launches.indexOf(chosen[i]), choose);
  });
  render();
  return [titleOf(runs), [html("div", { class: "tools" }, choosers), body]];
}
