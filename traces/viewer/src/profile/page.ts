// The page of a whole program, or of two side by side. An operation opens its kernel's page in its place.

import { Viewport } from "../chart/viewport";
import { type Operation, OVERHEADS, type Profile } from "../data";
import { button, type Child, fill, html, note, section, table } from "../dom";
import { counted, duration, fileName, percent, size } from "../format";
import { articleOf, nameOf, viewportFor } from "../launches";
import { headlineOf } from "../panels/comparison";
import { OVERHEAD_NAMES } from "../verdict";
import { arraysPanel, breakdownPanel, operationsPanel, summaryPanel } from "./panels";
import { timelinePanel } from "./timeline";

const LEAST_SPAN_US = 0.01;

export const deviceOf = ({ device, topology, chips }: Profile) =>
  chips > 1 ? `${device} ${topology}` : device;

function comparisonPanel(profiles: Profile[]): HTMLElement {
  const rows = profiles.map((profile) => [
    profile.label,
    duration(profile.time_us),
    percent(profile.mxu_share),
    profile.bound_by,
    ...OVERHEADS.map((cause) => duration(profile.overhead_us[cause])),
    size(profile.peak_hbm_bytes),
  ]);
  const overheads = OVERHEADS.map((cause) => OVERHEAD_NAMES[cause].replace("the kernel's ", ""));
  const headings = ["run", "time", "MXU's peak", "bound by", ...overheads, "peak HBM"];
  return section(
    "comparison",
    "Side by side",
    table(
      headings.map((name) => name[0].toUpperCase() + name.slice(1)),
      rows,
    ),
  );
}

function kernelPage(profile: Profile, operation: Operation, back: () => void): Child {
  const launch = profile.launches[operation.launch];
  const sharing = profile.operations.filter((other) => other.launch === operation.launch).length - 1;
  return [
    html("div", { class: "tools" }, button("Back to the whole program", back)),
    note(
      `${counted(operation.calls, "call")} from ${fileName(operation.location) || "no line"}`,
      operation.scope && ` in ${operation.scope}`,
      `, ${duration(operation.time_us)} in all. This is one call by itself, with nothing overlapping it.`,
      sharing > 0 &&
        ` The kernel also serves ${counted(sharing, "other operation")}, and its lines are those of the first.`,
    ),
    html("div", { class: "single" }, articleOf(launch, viewportFor([launch]), nameOf(launch))),
  ];
}

export function profilesPage(profiles: Profile[]): [title: string, body: Child] {
  const isComparison = profiles.length > 1;
  const viewport = new Viewport(Math.max(...profiles.map(({ time_us }) => time_us)) || 1, LEAST_SPAN_US);
  const [overview, kernel] = [html("div"), html("div", { hidden: "" })];

  const articles = profiles.map((profile) => {
    const open = (operation: Operation) => {
      const [opener, top] = [document.activeElement as HTMLElement | null, scrollY];
      const back = () => {
        [overview.hidden, kernel.hidden] = [false, true];
        fill(kernel);
        opener?.focus({ preventScroll: true });
        scrollTo(0, top);
      };
      fill(kernel, kernelPage(profile, operation, back));
      [overview.hidden, kernel.hidden] = [true, false];
      kernel.querySelector("button")!.focus();
      scrollTo(0, 0);
    };
    const heading = isComparison && [
      html("span", { class: "tag" }, profile.label),
      `On ${deviceOf(profile)}`,
    ];
    return html(
      "article",
      {},
      summaryPanel(profile, open, heading),
      breakdownPanel(profile, "Time by scope", (operation) => operation.scope || "(no scope)"),
      breakdownPanel(profile, "Time by line", (operation) => fileName(operation.location) || "(no line)"),
      operationsPanel(profile, open),
      timelinePanel(profile, viewport, open),
      arraysPanel(profile),
    );
  });
  fill(
    overview,
    isComparison && comparisonPanel(profiles),
    html("div", { class: isComparison ? "pair" : "single" }, articles),
  );
  const [first] = profiles;
  const title = isComparison
    ? headlineOf(profiles)
    : `${first.label} on ${deviceOf(first)}: ${duration(first.time_us)}`;
  return [title, [overview, kernel]];
}
