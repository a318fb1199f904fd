import type { Launch } from "../data";
import { note, section, svg, table } from "../dom";
import { percent, size } from "../format";

const PITCH = 76;
const RADIUS = 14;
const LINKS_LISTED = 6;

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
export function topologyPanel({ topology, slices, report: { links } }: Launch): HTMLElement {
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
          { class: "link", d: arrow(places[source], places[target]), "stroke-width": 1 + 4 * share },
          svg("title", {}, `${name}: ${size(bytes)}, busy ${percent(share)}`),
        ),
    ),
    places.map(([x, y], chip) => [
      svg("circle", { class: "chip", cx: x, cy: y, r: RADIUS }),
      svg("text", { x, y: y + 4, "text-anchor": "middle" }, String(chip)),
    ]),
  );
  const rows = loaded
    .slice(0, LINKS_LISTED)
    .map(({ name, bytes, share }) => [name, size(bytes), percent(share)]);
  return section(
    "topology",
    `Links of the ${topology.join("×")} slice`,
    picture,
    note(
      links.length
        ? "A thicker arrow was busy for longer. Idle links are left out."
        : "No link carried data.",
    ),
    links.length > 0 && table(["Busiest links", "Carried", "Busy"], rows),
  );
}
