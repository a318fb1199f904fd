import type { Launch, TimelineData } from "../data";
import { button, type Child, fill, html, note, rove, scrollWithin } from "../dom";
import { counted, lineName, whole } from "../format";
import type { Selection } from "../selection";
import { firstCycleOf, originOf, type Sequence, type Track } from "../timeline/tree";
import { type Moment, momentAt } from "../timeline/work";
import { costliestLine } from "../verdict";

/** How many bundles are listed on each side of the cursor. */
const REACH = 24;

function momentsAround(root: Sequence, cycle: number): Moment[] {
  const middle = momentAt(root, Math.min(cycle, root.cycles - 1));
  const moments = middle ? [middle] : [];
  for (let i = 0; middle && i < REACH; i++) {
    const [before, after] = [momentAt(root, moments[0].start - 1), momentAt(root, moments.at(-1)!.end)];
    if (before) moments.unshift(before);
    if (after) moments.push(after);
  }
  return moments;
}

/** The bundles around the cursor, in the order in which they issued. */
export function instructionsPanel(
  launch: Launch,
  data: TimelineData,
  tracks: Track[],
  selection: Selection,
): Child {
  const cores = tracks.filter((track) => track.is_core);
  const pane = html("div", { class: "pane listing" });
  let moments: Moment[] = [];

  const placeOf = (line: number) =>
    launch.sources.length === 1 && launch.lines[line].file
      ? `line ${launch.lines[line].line}`
      : lineName(launch, line);
  const pause = (start: number, text: string) =>
    html("div", { class: "entry pause" }, html("span", { class: "number" }, whole(start)), text);
  const waiting = (start: number, cycles: number, phrase: number) =>
    pause(start, `waits ${counted(cycles, "cycle")} for ${data.phrases[phrase]}`);

  const entriesOf = ({ leaf, bundle, start, end }: Moment): Child => {
    if (leaf.type === "wait") return waiting(start, leaf.cycles, leaf.what);
    if (leaf.type !== "block")
      return pause(start, leaf.type === "idle" ? "idle" : "only totals were kept here");
    const { timing, number } = leaf.block;
    const instructions = leaf.block.instructions(bundle).map(({ text, kind }, place) => {
      const { cause, hidden, line } = originOf(kind, leaf, bundle);
      return button(
        [
          html("span", { class: "number" }, place === 0 ? whole(end - 1) : ""),
          html("span", { class: `swatch ${cause} ${hidden ? "hidden" : ""}` }),
          html("span", { class: "text" }, text),
          html("span", { class: "why" }, line === 0 ? cause : `${cause} · ${placeOf(line)}`),
        ],
        () => selection.set({ line, cycle: end - 1 }),
        { class: `entry ${line === selection.line ? "selected" : ""}`, title: data.phrases[kind.what] },
      );
    });
    return [
      bundle === 0 && html("div", { class: "entry heading" }, `L${number}:`),
      timing.stalls[bundle] > 0 && waiting(start, timing.stalls[bundle], timing.reasons[bundle]),
      instructions,
    ];
  };

  const render = () => {
    const { root } = cores[selection.core ?? data.slowest_core];
    const cycle = selection.cycle ?? firstCycleOf(root, costliestLine(launch) ?? 0) ?? 0;
    const hadFocus = pane.contains(document.activeElement);
    moments = momentsAround(root, cycle);
    const groups = moments.map((moment) => html("div", { class: "bundle" }, entriesOf(moment)));
    fill(pane, groups);
    const current = groups[moments.findIndex(({ end }) => cycle < end)] ?? groups.at(-1);
    if (selection.cycle !== undefined) current?.setAttribute("aria-current", "true");
    const first = current?.querySelector<HTMLElement>(".selected") ?? current?.querySelector("button");
    rove([...pane.querySelectorAll("button")], first ?? undefined);
    if (hadFocus) first?.focus({ preventScroll: true });
    if (current) requestAnimationFrame(() => scrollWithin(pane, current));
  };
  selection.watch(render);
  render();

  const turnTo = (moment: Moment | undefined) => moment && selection.set({ cycle: moment.end - 1 });
  return [
    pane,
    note(
      button("Earlier", () => turnTo(moments[0])),
      " ",
      button("Later", () => turnTo(moments.at(-1))),
      " Each number is the cycle in which a bundle issues.",
    ),
  ];
}
