// Puts a launch into words. Every figure comes from its report or its timeline; the advice is a rule of
// thumb chosen by them.

import {
  type Launch,
  type Load,
  type Overhead,
  OVERHEADS,
  type Report,
  type Row,
  type StallReason,
  STALLS,
} from "./data";
import { counted, fileName, lineName, percent, rough, size, whole } from "./format";
import { greatest, groupBy, sum } from "./numbers";

/** An overhead that costs this share of the launch is the first thing to fix. */
const WORTH_FIXING = 0.05;
/** A unit that is this busy leaves little to gain by overlapping more. */
const SATURATED = 0.85;
/** Traffic of this many times the arrays' size means that blocks are fetched again. */
const REFETCHING = 1.25;

export const OVERHEAD_NAMES: Record<Overhead, string> = {
  compat: "compat casts",
  cast: "the kernel's own casts",
  relayout: "relayouts",
  spill: "spills",
};

const BOUNDS: Record<string, [name: string, rows: Row[]] | undefined> = {
  mxu: ["the MXU", ["mxu", "weights"]],
  vpu: ["the VPU", ["vpu"]],
  xlu: ["the cross-lane unit", ["xlu"]],
  eup: ["the transcendental unit", ["eup"]],
  vmem: ["VMEM loads and stores", ["load", "store"]],
  scalar: ["the scalar unit", ["scalar"]],
  hbm: ["HBM bandwidth", []],
  ici: ["the links between chips", []],
};

const AGAINST_STALL: Record<Exclude<StallReason, "wait">, string> = {
  operand: "Try more independent work in each step.",
  mxu: "Try larger matmuls, or several that do not depend on each other.",
  vpu: "Try more independent work in each step.",
  xlu: "Try fewer reductions and moves across lanes, or several that do not depend on each other.",
  eup: "Try fewer transcendental functions, or other work beside them.",
  branch: "Try unrolling its loops, or more work in each trip.",
  copy_setup: "Try fewer and larger copies.",
  grid_step: "Try fewer and larger steps.",
};

export interface Verdict {
  bound: string;
  costs: string;
  advice: string;
  /** Introduces the line. */
  pointer: string;
  line: number | undefined;
}

/** These add up to the core's cycles. */
export function ownedLoads({ loads }: Launch): Load[] {
  return loads.filter(({ row }) => row === "issue" || row === "stall");
}

const cyclesOf = (loads: Load[]) => sum(loads, (load) => load.cycles);

function lineWithMost(loads: Load[]): number | undefined {
  const inKernel = loads.filter((load) => load.line !== 0);
  return greatest([...groupBy(inKernel, (load) => load.line)], ([, own]) => cyclesOf(own))?.[0];
}

export const costliestLine = (launch: Launch) => lineWithMost(ownedLoads(launch));

/** Those that take any cycles, the most first. */
export function stallsOf({ stalls }: Report): [StallReason, number][] {
  const all = Object.entries(stalls) as [StallReason, number][];
  return all.filter(([, cycles]) => cycles > 0).sort(([, a], [, b]) => b - a);
}

/** Line 0, if the grid's pipeline owns more cycles than any line does. */
function costliestOwner(launch: Launch): number | undefined {
  return greatest([...groupBy(ownedLoads(launch), (load) => load.line)], ([, own]) => cyclesOf(own))?.[0];
}

function boundOf({ report }: Launch): string {
  const unit = report.units[report.bound_by];
  if (!unit) return "Bound by latency: no unit is busy for even half the time.";
  return `Bound by ${nameOfUnit(report.bound_by)}, busy ${percent(unit.utilization)} of the time.`;
}

function costsOf({ report }: Launch): string {
  const present = OVERHEADS.filter((cause) => report.overhead[cause].instructions > 0);
  if (present.length === 0) return "It has no casts, relayouts or spills.";
  const list = (items: string[]) => new Intl.ListFormat("en-GB").format(items);
  const shareOf = (cause: Overhead) => report.overhead[cause].cycles / report.cycles;
  const dear = present.filter((cause) => shareOf(cause) >= 0.005).sort((a, b) => shareOf(b) - shareOf(a));
  const cheap = present.filter((cause) => !dear.includes(cause)).map((cause) => OVERHEAD_NAMES[cause]);
  const clauses = dear.map((cause, i) => {
    const share = percent(shareOf(cause));
    const amount =
      i > 0 ? share : `cost ${share} of the time (${counted(report.overhead[cause].cycles, "cycle")})`;
    return `${OVERHEAD_NAMES[cause]} ${amount}`;
  });
  if (cheap.length > 0) clauses.push(`${list(cheap)} ${dear.length ? "" : "cost "}next to nothing`);
  return `${clauses.join("; ")}.`.replace(/^./, (letter) => letter.toUpperCase());
}

function againstOverhead(launch: Launch, cause: Overhead): [string, number | undefined] {
  const own = launch.loads.filter((load) => load.cause === cause);
  const exposed = own.filter((load) => !load.hidden);
  const line = lineWithMost(exposed) ?? lineWithMost(own);
  const { rewrites, device, layout_search } = launch.report;
  const here = rewrites.filter(({ location }) => line && fileName(location) === lineName(launch, line));
  const rewrite = greatest(here, ({ instructions }) => instructions);
  const advice = {
    compat:
      `Compat mode emulates ${rewrite ? `“${rewrite.what}”` : "a type"}. Try types that ${device} has, a ` +
      "cheaper cast of your own, or blocks that use each converted value more often.",
    cast: "Try casting fewer elements, to a nearer type, or using each cast value more often, as with a taller block.",
    relayout: `Try ${layout_search ? "" : "the layout search (layouts = best), or "}shapes and slices that keep to whole tiles.`,
    spill: "Try keeping fewer values alive at once: work through the block in pieces, or make it smaller.",
  };
  return [advice[cause], line];
}

function roomOf({ report: { vmem } }: Launch): string {
  return `VMEM has ${size(Math.max(vmem.limit_bytes - vmem.peak_bytes, 0))} to spare`;
}

function waitingOf({ report, waited }: Launch): string {
  const what = report.ici.sent_bytes > 0 ? "copies and signals" : "copies";
  return `It waits for ${what} ${percent(waited / report.cycles)} of the time.`;
}

function againstLatency(launch: Launch): string {
  const { report, steps } = launch;
  const stalls = stallsOf(report);
  if (stalls.length === 0) return "It never stalls: its work is spread thinly over the units.";
  const named = stalls
    .slice(0, 3)
    .filter(([, cycles], i) => i === 0 || cycles >= WORTH_FIXING * report.cycles);
  const clauses = named.map(([reason, cycles]) => `${percent(cycles / report.cycles)} for ${STALLS[reason]}`);
  const finding = `Of its time, it stalls ${new Intl.ListFormat("en-GB").format(clauses)}.`;
  const [reason] = stalls[0];
  const isPipeline = costliestOwner(launch) === 0;
  if (!isPipeline && reason !== "wait") return `${finding} ${AGAINST_STALL[reason]}`;
  let advice = "Try fewer and larger copies, started earlier, with more under way at once.";
  if (isPipeline) {
    advice =
      steps > 2
        ? `Each of its ${whole(steps)} steps takes only about ${whole(report.cycles / steps)} cycles. Try larger blocks; ${roomOf(launch)}.`
        : "With so few steps, nothing overlaps the first and last. Try more steps, or fusing it with its neighbours.";
  }
  return `${finding} ${advice}`;
}

function againstBound(launch: Launch, bound: string): string {
  const { report, loads } = launch;
  const busy = (row: Row) => cyclesOf(loads.filter((load) => load.row === row));
  const traffic = report.hbm.read_bytes + report.hbm.written_bytes;
  const room = roomOf(launch);
  switch (bound) {
    case "mxu":
      if (busy("weights") > busy("mxu"))
        return "Loading weights takes longer than multiplying by them. Try more rows in the left operand's block.";
      if (report.units.mxu.utilization >= SATURATED)
        return "That is near the MXU's peak: only a narrower native type, or fewer multiplications, will gain much.";
      return launch.waited > WORTH_FIXING * report.cycles
        ? `${waitingOf(launch)} Try other blocks; ${room}.`
        : "Try larger blocks, or less vector work between the multiplications.";
    case "hbm":
      if (traffic > REFETCHING * launch.array_bytes)
        return `The kernel moves ${rough(traffic / launch.array_bytes)} times the size of its arrays. Try larger blocks; ${room}.`;
      return report.units.hbm.utilization < SATURATED
        ? `HBM pauses between copies. Try other blocks, or more copies under way at once; ${room}.`
        : "The kernel moves little more than it must, so try narrower types in HBM, or fusing it with its neighbours.";
    case "ici":
      return "Try sending fewer bytes, using both directions of more links, or computing while they move.";
    case "latency":
      return againstLatency(launch);
    case "scalar":
      return "Try fewer and larger steps, or less index arithmetic.";
    case "xlu":
      return "Try reducing or moving data along sublanes instead of lanes, or fewer transposes.";
    default:
      return "Try doing less of that work, or doing it in a narrower type that the chip computes in.";
  }
}

export const nameOfUnit = (unit: string) => BOUNDS[unit]?.[0] ?? unit.toUpperCase();

export function verdictOf(launch: Launch): Verdict {
  const { report } = launch;
  const findings = { bound: boundOf(launch), costs: costsOf(launch) };
  const worst = greatest(OVERHEADS, (cause) => report.overhead[cause].cycles)!;
  if (report.overhead[worst].cycles >= WORTH_FIXING * report.cycles) {
    const [advice, line] = againstOverhead(launch, worst);
    return { ...findings, advice, line, pointer: "Look at" };
  }
  if (["latency", "hbm", "ici"].includes(report.bound_by)) {
    const line = costliestOwner(launch);
    return {
      ...findings,
      advice: againstBound(launch, report.bound_by),
      line,
      pointer: line === 0 ? "The most cycles go to" : "The costliest line is",
    };
  }
  const work = launch.loads.filter((load) => BOUNDS[report.bound_by]?.[1].includes(load.row));
  let advice = againstBound(launch, report.bound_by);
  // The overheads may fill the busiest unit and still cost little, if another is close behind.
  if (cyclesOf(work.filter((load) => load.cause in OVERHEAD_NAMES)) > cyclesOf(work) / 2) {
    const others = Object.entries(report.units).filter(([name]) => name !== report.bound_by);
    const [next, { utilization }] = greatest(others, ([, unit]) => unit.utilization)!;
    advice =
      `It is mostly overhead, but removing that gains little. Next comes ${nameOfUnit(next)}, busy ` +
      `${percent(utilization)}. ${againstBound(launch, next)}`;
  }
  return {
    ...findings,
    advice,
    line: lineWithMost(work),
    pointer: `Most work for ${nameOfUnit(report.bound_by)} comes from`,
  };
}
