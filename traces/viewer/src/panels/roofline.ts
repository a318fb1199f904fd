import type { Launch } from "../data";
import { note, section, svg } from "../dom";
import { percent, rate, rough } from "../format";

const [WIDTH, HEIGHT] = [440, 250];
const [LEFT, RIGHT, TOP, BOTTOM] = [76, WIDTH - 26, 10, HEIGHT - 40];

/** A logarithmic axis of whole decades that holds `values` with some room. */
function axisOf(values: number[], from: number, to: number) {
  const low = Math.floor(Math.log10(Math.min(...values) / 3));
  const high = Math.ceil(Math.log10(Math.max(...values) * 2));
  return {
    ticks: Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)),
    place: (value: number) => from + ((to - from) * (Math.log10(value) - low)) / (high - low),
  };
}

export function rooflinePanel({ report, roofline }: Launch): HTMLElement {
  const { ops, peak_ops_per_us: peak, peak_bytes_per_us: bandwidth } = roofline;
  const unit = roofline.unit.toUpperCase();
  const chips = report.chips.length;
  const bytes = report.hbm.read_bytes + report.hbm.written_bytes;
  if (ops === 0 || bytes === 0)
    return section(
      "roofline",
      "Roofline",
      note(`This launch has no ${ops ? "traffic to HBM" : "vector arithmetic"}.`),
    );
  const [intensity, achieved, ridge] = [ops / bytes, ops / report.time_us, peak / bandwidth];
  const x = axisOf([intensity, ridge], LEFT, RIGHT);
  const y = axisOf([achieved, peak], BOTTOM, TOP);
  const foot = Math.max(x.ticks[0], y.ticks[0] / bandwidth);
  const roof = [
    x.place(foot),
    y.place(foot * bandwidth),
    x.place(ridge),
    y.place(peak),
    RIGHT,
    y.place(peak),
  ];
  const text = (left: number, top: number, anchor: string, words: string) =>
    svg("text", { x: left, y: top, "text-anchor": anchor }, words);
  const summary =
    `${rate(achieved, "OP")} at ${rough(intensity)} operations per byte: ` +
    `${percent(achieved / Math.min(peak, intensity * bandwidth))} of the roof above it.`;
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `Roofline. ${summary}` },
    x.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${x.place(tick)} ${TOP}V${BOTTOM}` }),
      text(x.place(tick), BOTTOM + 15, "middle", rough(tick)),
    ]),
    y.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${LEFT} ${y.place(tick)}H${RIGHT}` }),
      text(LEFT - 6, y.place(tick) + 4, "end", rate(tick, "OP")),
    ]),
    text((LEFT + RIGHT) / 2, HEIGHT - 6, "middle", `${unit} operations per byte of HBM traffic`),
    svg("polyline", { class: "roof", points: roof.join(" ") }),
    text(RIGHT - 4, y.place(peak) - 7, "end", `${unit}: ${rate(peak, "OP")}`),
    text(RIGHT - 4, BOTTOM - 6, "end", `The slope is HBM: ${rate(bandwidth, "B")}`),
    svg("circle", { class: "point", cx: x.place(intensity), cy: y.place(achieved), r: 5.5 }),
  );
  const counting = `It counts what the ${unit} executed, padding and emulation included, in the types that it used.`;
  return section(
    "roofline",
    "Roofline",
    picture,
    note(`${summary} ${counting}`, chips > 1 && ` The point and the roof are totals over ${chips} chips.`),
  );
}
