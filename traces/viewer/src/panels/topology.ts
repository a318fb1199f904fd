import type { Launch } from "../data";
import { note, section, svg, table } from "../dom";
import { duration, percent, size, whole } from "../format";
import { groupBy } from "../numbers";

const PITCH = 76;
const RADIUS = 14;
/** An arrow's width is in proportion to its link's share, and this much at 100%. */
const THICKEST = 9;
const ROWS_LISTED = 6;
const NAMES_LISTED = 8;

/** One row for each set of equals, so that no tie is hidden. `items` come in their order. */
function tiedRows<T>(items: T[], nameOf: (item: T) => string, cellsOf: (item: T) => string[]): string[][] {
  const groups = [...groupBy(items, (item) => cellsOf(item).join()).values()];
  const rows = groups.slice(0, ROWS_LISTED).map((tied) => {
    const names = tied.slice(0, NAMES_LISTED).map(nameOf).join(", ");
    return [
      tied.length > NAMES_LISTED ? `${names} and ${tied.length - NAMES_LISTED} more` : names,
      ...cellsOf(tied[0]),
    ];
  });
  const rest = groups.slice(ROWS_LISTED).flat();
  return rest.length > 0 ? [...rows, [`${rest.length} more, down to`, ...cellsOf(rest.at(-1)!)]] : rows;
}

/** The last two axes make a plane. Planes lie side by side, with a gap between them. */
function placeOf(chip: number, shape: number[]): [number, number] {
  const [columns, rows] = [shape.at(-1)!, shape.at(-2) ?? 1];
  const plane = Math.floor(chip / (rows * columns));
  const column = plane * (columns + 0.5) + (chip % columns);
  return [(column + 0.7) * PITCH, ((Math.floor(chip / columns) % rows) + 0.7) * PITCH];
}

/** An arc that bends to its right, so that a link's two directions lie apart, and ends in a head. */
function arrow([x1, y1]: [number, number], [x2, y2]: [number, number]): string {
  const length = Math.hypot(x2 - x1, y2 - y1);
  const bend = length > 1.1 * PITCH ? 0.8 * PITCH : 0.24 * PITCH;
  const [cx, cy] = [(x1 + x2) / 2 - (bend * (y2 - y1)) / length, (y1 + y2) / 2 + (bend * (x2 - x1)) / length];
  const heading = Math.atan2(cy - y2, cx - x2);
  const towards = (x: number, y: number, angle: number, distance: number) =>
    [x + distance * Math.cos(angle), y + distance * Math.sin(angle)] as const;
  const tip = towards(x2, y2, heading, RADIUS + 3);
  const [left, right] = [0.55, -0.55].map((turn) => towards(...tip, heading + turn, 8));
  return `M${x1} ${y1}Q${cx} ${cy} ${tip}M${left}L${tip}L${right}`;
}

/** The chips, and how busy each direction of each link was. */
export function topologyPanel({
  topology,
  slices,
  cycles_per_us,
  report: { links, chips: used },
}: Launch): HTMLElement {
  const chips = topology.reduce((product, extent) => product * extent, slices);
  const places = Array.from({ length: chips }, (_, chip) => placeOf(chip, topology));
  const [width, height] = places[chips - 1].map((edge) => edge + 0.7 * PITCH);
  const loaded = links.map((link) => ({
    ...link,
    share: link.utilization,
    name: `${link.source ?? "DCN"} → ${link.target ?? "DCN"}`,
  }));
  const picture = svg(
    "svg",
    {
      viewBox: `0 0 ${width} ${height}`,
      style: `max-width:${1.4 * width}px`,
      role: "img",
      "aria-label": "The chips",
    },
    loaded.map(
      ({ source, target, share, name, bytes }) =>
        source !== null &&
        target !== null &&
        svg(
          "path",
          {
            class: "link",
            d: arrow(places[source], places[target]),
            "stroke-width": Math.max(THICKEST * share, 0.5),
          },
          svg("title", {}, `${name}: ${size(bytes)}, busy ${percent(share)}`),
        ),
    ),
    places.map(([x, y], chip) => [
      svg("circle", { class: "chip", cx: x, cy: y, r: RADIUS }),
      svg("text", { x, y: y + 4, "text-anchor": "middle" }, String(chip)),
    ]),
  );
  const rows = tiedRows(
    loaded,
    ({ name }) => name,
    ({ bytes, share }) => [size(bytes), percent(share)],
  );
  const finishes = tiedRows(
    [...used].sort((a, b) => b.cycles - a.cycles),
    ({ chip }) => String(chip),
    ({ cycles }) => [duration(cycles / cycles_per_us), whole(cycles)],
  );
  return section(
    "topology",
    `Links of the ${topology.join("×")} slice`,
    picture,
    note(
      links.length
        ? "An arrow is as thick as its link was busy. Idle links are left out."
        : "No link carried data.",
    ),
    links.length > 0 && table(["Busiest links", "Carried", "Busy"], rows),
    table(["Chips, the slowest first", "Finish at", "Cycle"], finishes),
  );
}
