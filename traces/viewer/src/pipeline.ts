// The page of a program that runs over several meshes.

import { Chart, type ChartRow } from "./chart/chart";
import { Viewport } from "./chart/viewport";
import type { Fragment, Mesh, Pipeline, Span, Transfer } from "./data";
import { bar, type Child, html, legend, section, table } from "./dom";
import { counted, duration, fileName, percent, size } from "./format";
import { greatest, groupBy, lastAtMost, sum } from "./numbers";
import { warningList } from "./panels/summary";
import { type Column, sortableTable } from "./sortable";

const FRAGMENT_HEIGHT = 26;
const KERNEL_HEIGHT = 15;
const HBM_HEIGHT = 26;
const TRANSFER_HEIGHT = 18;
/** Microbatches take these in turn. */
const COLOURS = ["kernel", "compat", "spill", "cast", "relayout"];

const lengthOf = (span: Span) => span.end_us - span.start_us;
const timesOf = (span: Span) => `${duration(lengthOf(span))}, from ${duration(span.start_us)}`;

/** Those that are under way at `time`, or else those that are too short to hit. */
function spansAt<T extends Span>(spans: T[], time: number, grain: number): T[] {
  const within = (slack: number) =>
    spans.filter((span) => span.start_us - slack <= time && time < span.end_us + slack);
  return within(0).length > 0 ? within(0) : within(grain);
}

function fragmentRow(mesh: Mesh, fragments: Fragment[]): ChartRow {
  return {
    label: mesh.name,
    height: FRAGMENT_HEIGHT + KERNEL_HEIGHT,
    draw(brush) {
      for (const { name, microbatch, backward, start_us, end_us, kernels } of fragments) {
        if (end_us < brush.start || start_us > brush.end) continue;
        brush.use(COLOURS[microbatch % COLOURS.length] ?? "pipeline", backward);
        brush.box(start_us, end_us, 0, FRAGMENT_HEIGHT - 1);
        const fits = brush.x(end_us) - brush.x(start_us) > 10 + 7 * name.length;
        brush.label(
          fits || microbatch < 0 ? name : String(microbatch),
          start_us,
          end_us,
          FRAGMENT_HEIGHT / 2,
        );
        for (const kernel of kernels) {
          brush.use("rule");
          brush.box(kernel.start_us, kernel.end_us, FRAGMENT_HEIGHT, KERNEL_HEIGHT);
          brush.label(kernel.name, kernel.start_us, kernel.end_us, FRAGMENT_HEIGHT + KERNEL_HEIGHT / 2);
        }
      }
    },
    describe(time, grain) {
      const [fragment] = spansAt(fragments, time, grain);
      if (!fragment) return ["idle: part of the bubble"];
      const kernels = spansAt(fragment.kernels, time, grain).slice(0, 1);
      return [
        `${fragment.name}: ${timesOf(fragment)}`,
        ...kernels.map((kernel) => `${kernel.name}: ${timesOf(kernel)} ${fileName(kernel.location)}`.trim()),
      ];
    },
  };
}

/** Every mesh's curve has the scale `most`. */
function hbmRow({ name, hbm }: Mesh, most: number, end: number): ChartRow {
  const times = hbm.map((sample) => sample.time_us);
  return {
    label: `${name} HBM`,
    height: HBM_HEIGHT,
    draw(brush) {
      brush.use("pipeline");
      brush.context.beginPath();
      hbm.forEach(({ time_us, bytes }, i) => {
        const width = brush.x(times[i + 1] ?? end) - brush.x(time_us);
        brush.context.rect(brush.x(time_us), HBM_HEIGHT, width, (-HBM_HEIGHT * bytes) / most);
      });
      brush.context.fill();
    },
    describe: (time) => [`${size(time >= times[0] ? hbm[lastAtMost(times, time)].bytes : 0)} on each chip`],
  };
}

function transferRow(label: string, transfers: Transfer[]): ChartRow {
  return {
    label,
    height: TRANSFER_HEIGHT,
    draw(brush) {
      for (const { start_us, end_us, bytes } of transfers) {
        brush.use("faint-ink");
        brush.box(start_us, Math.max(end_us, start_us + 1.5 / brush.scale), 0, TRANSFER_HEIGHT);
        brush.label(size(bytes), start_us, end_us, TRANSFER_HEIGHT / 2);
      }
    },
    describe(time, grain) {
      const lines = spansAt(transfers, time, 2 * grain).map(
        (transfer) => `${size(transfer.bytes)} over ${transfer.network.toUpperCase()}: ${timesOf(transfer)}`,
      );
      return lines.length > 0 ? lines : ["nothing"];
    },
  };
}

function verdictOf({ meshes, transfers, bubble, warnings, time_us }: Pipeline): HTMLElement {
  const busiest = greatest(meshes, (mesh) => mesh.busy_us);
  const fullest = greatest(meshes, (mesh) => mesh.peak_hbm_bytes);
  const longest = greatest(transfers, lengthOf);
  return section(
    "verdict",
    `${duration(time_us)} on ${meshes.length} ${meshes.length === 1 ? "mesh" : "meshes"}`,
    html(
      "p",
      { class: "lead" },
      html("strong", {}, `The bubble is ${percent(bubble)} of the run.`),
      busiest && ` The busiest mesh, ${busiest.name}, works for ${duration(busiest.busy_us)}.`,
      fullest && ` Peak HBM is ${size(fullest.peak_hbm_bytes)} a chip, on ${fullest.name}.`,
    ),
    longest &&
      html(
        "p",
        {},
        `${size(sum(transfers, ({ bytes }) => bytes))} moved between meshes in `,
        `${counted(transfers.length, "transfer")}; the longest took ${duration(lengthOf(longest))}.`,
      ),
    warningList(warnings),
  );
}

function fragmentsPanel({ fragments, time_us }: Pipeline): HTMLElement {
  const slowestIn = ({ kernels }: Fragment) => greatest(kernels, lengthOf);
  const columns: Column<Fragment>[] = [
    { heading: "Fragment", key: ({ name }) => name },
    { heading: "Mesh", key: ({ mesh }) => mesh },
    { heading: "Time", key: lengthOf, cell: (row) => duration(lengthOf(row)) },
    { heading: "Share", key: lengthOf, cell: (row) => percent(lengthOf(row) / time_us) },
    { heading: "Start", key: ({ start_us }) => start_us, cell: ({ start_us }) => duration(start_us) },
    { heading: "Kernels", key: ({ kernels }) => kernels.length },
    { heading: "Longest", key: (row) => slowestIn(row)?.name ?? "" },
    { heading: "Line", key: (row) => fileName(slowestIn(row)?.location ?? "") },
  ];
  return section("operations", "Fragments", sortableTable(columns, fragments, "Time"));
}

export function pipelinePage(pipeline: Pipeline): [title: string, body: Child] {
  const { meshes, time_us } = pipeline;
  const fragments = groupBy(pipeline.fragments, ({ mesh }) => mesh);
  const routes = [...groupBy(pipeline.transfers, ({ source, target }) => `${source} → ${target}`)];
  routes.sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const most = Math.max(1, ...meshes.map((mesh) => mesh.peak_hbm_bytes));
  const chart = new Chart(new Viewport(time_us || 1, 0.01), {
    unit: "µs",
    unitsPerUs: 1,
    leastTick: 0.001,
    end: time_us,
  });
  chart.setRows([
    ...meshes.map((mesh) => fragmentRow(mesh, fragments.get(mesh.name) ?? [])),
    ...routes.map(([label, transfers]) => transferRow(label, transfers)),
    ...meshes.map((mesh) => hbmRow(mesh, most, time_us)),
  ]);
  const key = legend([
    ["kernel", "a fragment, coloured and numbered by microbatch"],
    ["kernel hidden", "striped: backward"],
    ["rule", "its kernels"],
  ]);
  const meshRows = meshes.map((mesh) => [
    mesh.name,
    `${mesh.chips.length} in slice ${mesh.slice}`,
    duration(mesh.busy_us),
    [bar([["compat", mesh.bubble]]), html("span", { class: "share" }, percent(mesh.bubble))],
    size(mesh.peak_hbm_bytes),
  ]);
  const routeRows = routes.map(([label, transfers]) => [
    label,
    transfers[0].network.toUpperCase(),
    String(transfers.length),
    size(sum(transfers, ({ bytes }) => bytes)),
    duration(sum(transfers, lengthOf) / transfers.length),
  ]);
  const article = html(
    "article",
    {},
    verdictOf(pipeline),
    section("timeline", "Timeline", key, chart.element),
    section("meshes", "Meshes", table(["Mesh", "Chips", "Busy", "Bubble", "Peak HBM"], meshRows)),
    fragmentsPanel(pipeline),
    routes.length > 0 &&
      section("routes", "Transfers", table(["Route", "Over", "Count", "Bytes", "Mean time"], routeRows)),
  );
  const title = `Pipeline on ${pipeline.device}${pipeline.schedule && `, schedule ${pipeline.schedule}`}`;
  return [title, html("div", { class: "single" }, article)];
}
