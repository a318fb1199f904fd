// What traces/page/ puts in a page. A page carries its own script, so this is not a stored
// format: change both sides together. traces/timeline/timeline.h explains the ideas.

/** In the order in which they stack, from the bottom. */
export const CAUSES = ["compat", "cast", "relayout", "spill", "kernel", "pipeline"] as const;
export type Cause = (typeof CAUSES)[number];
export const OVERHEADS = ["compat", "cast", "relayout", "spill"] as const;
export type Overhead = (typeof OVERHEADS)[number];

export const UNITS = ["mxu", "weights", "vpu", "xlu", "eup", "load", "store", "scalar"] as const;
export type Unit = (typeof UNITS)[number];
export const ROWS = ["issue", "stall", ...UNITS, "copy"] as const;
export type Row = (typeof ROWS)[number];

/** What follows "waits for". */
export const STALLS = {
  wait: "copies and signals",
  operand: "earlier results",
  mxu: "the MXU",
  vpu: "the VPU",
  xlu: "the XLU",
  eup: "the EUP",
  branch: "the delays of branches",
  copy_setup: "the setup of copies",
  grid_step: "the setup of grid steps",
};
export type StallReason = keyof typeof STALLS;

export type Page = { runs: Run[] } | { profiles: Profile[] } | { pipeline: Pipeline };

export interface Run {
  label: string;
  time_us: number;
  /** `count` says how many launches of the run were just like this one. */
  launches: (Launch & { count: number })[];
}

export interface Launch {
  report: Report;
  cycles_per_us: number;
  /** Line 0 stands for the grid's pipeline. */
  lines: { file: string; line: number }[];
  /** The text of the lines around those, by file and line number. */
  sources: { file: string; text: [number, string][] }[];
  /** These three are of the core that finished last. */
  loads: Load[];
  steps: number;
  /** Cycles spent waiting for copies and signals. */
  waited: number;
  /** Of the operands and results, each counted once. */
  array_bytes: number;
  roofline: { unit: "mxu" | "vpu"; ops: number; peak_ops_per_us: number; peak_bytes_per_us: number };
  /** The shape of a slice. */
  topology: number[];
  slices: number;
  /** A `TimelineData`, as JSON, deflated, in base64. */
  timeline: string;
}

/** The part of docs/reference/reports.md that the page reads. */
export interface Report {
  kernel: string;
  grid: number[];
  scope: string;
  call_site: string;
  device: string;
  cycles: number;
  time_us: number;
  bound_by: string;
  units: Record<string, { busy_cycles: number; utilization: number }>;
  /** The largest saving first. Null if the kernel was too large to try any unasked. */
  advice: { location: string; message: string; saves_cycles: number }[] | null;
  stalls: Record<StallReason, number>;
  overhead: Record<Overhead, { instructions: number; cycles: number }>;
  vmem: {
    peak_bytes: number;
    limit_bytes: number;
    buffers: { name: string; bytes: number; padding_bytes: number; copies: number; at_peak: boolean }[];
  };
  hbm: { read_bytes: number; written_bytes: number };
  ici: { sent_bytes: number };
  chips: { chip: number; cycles: number }[];
  /** The busiest first. The far end of a DCN port is null. */
  links: { source: number | null; target: number | null; bytes: number; utilization: number }[];
  rewrites: { what: string; location: string; instructions: number }[];
  layout_search: { saved_cycles: number } | null;
  warnings: Warning[];
  assumed: string[];
  sparse_cores: number;
}

export interface Warning {
  code: string;
  message: string;
  location: string;
}

/** Why some work exists, and whether it was hidden. */
export interface Origin {
  cause: Cause;
  line: number;
  hidden?: boolean;
}

export interface Load extends Origin {
  row: Row;
  cycles: number;
}

export interface TimelineData {
  rows: Record<Row, { label: string; lanes: number }>;
  phrases: string[];
  kinds: Kind[];
  listings: Listing[];
  timings: Timing[];
  nodes: NodeData[];
  tracks: TrackData[];
  slowest_core: number;
}

/** What instructions have in common. `what` is a phrase. A use without a lane takes the next free slot. */
export interface Kind extends Origin {
  what: number;
  uses: { row: Unit; lane: number | null; cycles: number }[];
}

/** `text` and `kinds` are by instruction, and `sizes` by bundle. */
export interface Listing {
  block: number;
  text: string[];
  kinds: number[];
  sizes: number[];
}

/** By bundle: the cycles that it stalled, the phrase that says why, and the owner's place in it. */
export interface Timing {
  listing: number;
  stalls: number[];
  reasons: number[];
  owners: number[];
  beside_mxu: (0 | 1)[];
}

/** Items are pairs in a flat list: a node's number, and how often it repeats. `what` is a phrase. */
export type NodeData = { cycles: number } & (
  | { type: "idle" }
  | { type: "block"; timing: number; behind_copy: boolean; steps: number }
  | ({ type: "wait"; what: number } & Origin)
  | ({ type: "copy"; what: number; bytes: number; lead: number } & Origin)
  | { type: "summary"; loads: Load[]; steps: number }
  | { type: "sequence"; items: number[] }
);

export interface TrackData {
  name: string;
  chip: number;
  is_core: boolean;
  items: number[];
}

export interface Span {
  start_us: number;
  end_us: number;
}

export interface Fragment extends Span {
  mesh: string;
  name: string;
  microbatch: number;
  backward: boolean;
  kernels: (Span & { name: string; location: string })[];
}

export interface Mesh {
  name: string;
  slice: number;
  chips: number[];
  busy_us: number;
  bubble: number;
  peak_hbm_bytes: number;
  hbm: { time_us: number; bytes: number }[];
}

export interface Transfer extends Span {
  source: string;
  target: string;
  network: string;
  bytes: number;
}

export interface Pipeline {
  device: string;
  schedule: string;
  time_us: number;
  bubble: number;
  meshes: Mesh[];
  fragments: Fragment[];
  transfers: Transfer[];
  warnings: Warning[];
}

/** docs/how-to/profile.md defines these. */
export interface Operation {
  name: string;
  kind: "matmul" | "convolution" | "collective" | "kernel" | "other";
  location: string;
  scope: string;
  calls: number;
  time_us: number;
  duration_us: number;
  flops: number;
  hbm_bytes: number;
  bound_by: string;
  on_sparse_cores: boolean;
  /** Into `Profile.launches`. */
  launch: number;
}

export interface Profile {
  label: string;
  device: string;
  topology: string;
  chips: number;
  time_us: number;
  flops: number;
  mxu_share: number;
  bound_by: string;
  peak_hbm_bytes: number;
  hbm_capacity_bytes: number;
  arrays_at_peak: { type: string; bytes: number; origin: string; location: string }[];
  overhead_us: Record<Overhead, number>;
  operations: Operation[];
  launches: Launch[];
  /** Four numbers for each call: its operation, its start and its length in ns, and HBM in KiB. */
  spans: number[];
  spans_end_us: number;
  has_all_spans: boolean;
  warnings: Warning[];
}

export async function inflate(packed: string): Promise<TimelineData> {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}
