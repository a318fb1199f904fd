// A whole program over time: the core's operations, the collectives beside them, and HBM.

import { Chart, type ChartRow } from "../chart/chart";
import type { Viewport } from "../chart/viewport";
import type { Operation, Profile, Span } from "../data";
import { button, legend, note, section } from "../dom";
import { duration, fileName, size } from "../format";
import { lastAtMost } from "../numbers";
import { KINDS, type Opener } from "./panels";

const CALL_HEIGHT = 26;
const HBM_HEIGHT = 52;

interface Call extends Span {
  operation: Operation;
  hbm_bytes: number;
}

function callsOf({ spans, operations }: Profile): Call[] {
  const calls = [];
  for (let i = 0; i < spans.length; i += 4) {
    const [number, start, length, held] = spans.slice(i, i + 4);
    calls.push({
      operation: operations[number],
      start_us: start / 1000,
      end_us: (start + length) / 1000,
      hbm_bytes: 1024 * held,
    });
  }
  return calls;
}

/** Collectives along different axes overlap, so each takes the first lane that is free. */
function lanesOf(calls: Call[]): Call[][] {
  const lanes: Call[][] = [];
  for (const call of [...calls].sort((a, b) => a.start_us - b.start_us)) {
    const lane = lanes.find((own) => own.at(-1)!.end_us <= call.start_us + 0.001);
    if (lane) lane.push(call);
    else lanes.push([call]);
  }
  return lanes;
}

function callRow(label: string, calls: Call[], choose: (operation: Operation | undefined) => void): ChartRow {
  const starts = calls.map(({ start_us }) => start_us);
  const callAt = (time: number, grain: number) => {
    const call = calls[lastAtMost(starts, time)];
    return call && call.start_us - grain <= time && time < call.end_us + grain ? call : undefined;
  };
  return {
    label,
    height: CALL_HEIGHT,
    draw(brush) {
      for (let i = lastAtMost(starts, brush.start); i < calls.length && starts[i] < brush.end; i++) {
        const { operation, start_us, end_us } = calls[i];
        brush.use(KINDS[operation.kind][0]);
        // Boxes narrower than a pixel keep their true width, so that colours blend in proportion.
        const width = brush.x(end_us) - brush.x(start_us);
        brush.context.fillRect(brush.x(start_us), 0, width > 3 ? width - 1 : width, CALL_HEIGHT);
        brush.label(operation.name, start_us, end_us, CALL_HEIGHT / 2);
      }
    },
    describe(time, grain) {
      const call = callAt(time, grain);
      if (!call) return ["nothing"];
      const { name, location, scope } = call.operation;
      const times = `${duration(call.end_us - call.start_us)}, from ${duration(call.start_us)}`;
      return [`${name}: ${times}`, `${fileName(location)} ${scope}`.trim()].filter(Boolean);
    },
    pick: (time, grain) => choose(callAt(time, grain)?.operation),
  };
}

function hbmRow(calls: Call[], { peak_hbm_bytes, spans_end_us }: Profile): ChartRow {
  const starts = calls.map(({ start_us }) => start_us);
  return {
    label: "HBM",
    height: HBM_HEIGHT,
    draw(brush) {
      // Each column of pixels shows the most that is held in it.
      const most = new Float64Array(Math.ceil(brush.width));
      for (let i = lastAtMost(starts, brush.start); i < calls.length && starts[i] < brush.end; i++) {
        const right = brush.x(starts[i + 1] ?? spans_end_us);
        for (let x = Math.max(Math.floor(brush.x(starts[i])), 0); x < right && x < most.length; x++)
          most[x] = Math.max(most[x], calls[i].hbm_bytes);
      }
      brush.use("faint-ink");
      most.forEach((bytes, x) =>
        brush.context.fillRect(x, HBM_HEIGHT, 1, (-HBM_HEIGHT * bytes) / peak_hbm_bytes),
      );
    },
    describe: (time) => [
      calls.length > 0 && time <= spans_end_us
        ? `${size(calls[lastAtMost(starts, time)].hbm_bytes)} on each chip`
        : "nothing",
    ],
  };
}

export function timelinePanel(profile: Profile, viewport: Viewport, open: Opener): HTMLElement {
  const calls = callsOf(profile);
  const onCore = calls.filter(
    ({ operation }) => operation.kind !== "collective" && !operation.on_sparse_cores,
  );
  const onSparseCores = calls.filter(({ operation }) => operation.on_sparse_cores);
  const lanes = lanesOf(calls.filter(({ operation }) => operation.kind === "collective"));
  let chosen: Operation | undefined;
  const opener = button("Open its kernel", () => chosen && open(chosen), { disabled: "" });
  const choose = (operation: Operation | undefined) => (opener.disabled = !(chosen = operation));
  const chart = new Chart(
    viewport,
    { unit: "µs", unitsPerUs: 1, leastTick: 0.001, end: profile.time_us },
    opener,
  );
  chart.setRows([
    callRow("Compute", onCore, choose),
    ...(onSparseCores.length > 0 ? [callRow("SparseCores", onSparseCores, choose)] : []),
    ...lanes.map((lane, i) => callRow(i === 0 ? "Collectives" : `Collectives ${i + 1}`, lane, choose)),
    hbmRow(onCore, profile),
  ]);
  const kinds = new Set(profile.operations.map(({ kind }) => kind));
  return section(
    "timeline",
    "Timeline",
    legend([...kinds].map((kind) => KINDS[kind])),
    chart.element,
    !profile.has_all_spans &&
      note(
        `The step has too many calls to draw. The timeline stops at ${duration(profile.spans_end_us)}; the tables count them all.`,
      ),
  );
}
