import { button, type Child, fill, html, scrolling } from "./dom";

/** More rows than this wait behind a button, so that a large table opens at once. */
const FIRST_ROWS = 25;

export interface Column<T> {
  heading: string;
  /** Numbers sort from the largest, and text from A. */
  key(row: T): number | string;
  /** By default, the key. */
  cell?(row: T): Child;
}

/** A table that a click on a heading sorts, and a second click turns round. */
export function sortableTable<T>(columns: Column<T>[], rows: T[], firstSortedBy: string): HTMLElement {
  let chosen = columns.find(({ heading }) => heading === firstSortedBy)!;
  let [isReversed, shown] = [false, FIRST_ROWS];
  const isText = (column: Column<T>) => rows.length > 0 && typeof column.key(rows[0]) === "string";
  const classOf = (column: Column<T>) => (isText(column) ? "words" : "");
  const body = html("tbody");
  const more = button(`Show all ${rows.length}`, () => ((shown = rows.length), render()));
  const headings = columns.map((column) => {
    const choose = () => {
      isReversed = column === chosen && !isReversed;
      chosen = column;
      render();
    };
    return html("th", { scope: "col", class: classOf(column) }, button(column.heading, choose));
  });

  const compare = (a: T, b: T) => {
    const [x, y] = [chosen.key(a), chosen.key(b)];
    const order = isText(chosen)
      ? String(x).localeCompare(String(y), "en", { numeric: true })
      : Number(y) - Number(x);
    return isReversed ? -order : order;
  };
  const cellsOf = (row: T) =>
    columns.map((column) =>
      html("td", { class: classOf(column) }, column.cell?.(row) ?? String(column.key(row))),
    );
  const render = () => {
    fill(
      body,
      [...rows]
        .sort(compare)
        .slice(0, shown)
        .map((row) => html("tr", {}, cellsOf(row))),
    );
    headings.forEach((heading, i) => {
      if (columns[i] !== chosen) heading.removeAttribute("aria-sort");
      else heading.setAttribute("aria-sort", isText(chosen) !== isReversed ? "ascending" : "descending");
    });
    more.hidden = shown >= rows.length;
  };
  render();
  const head = html("thead", {}, html("tr", {}, headings));
  return html("div", {}, scrolling(html("table", { class: "sortable" }, head, body)), more);
}
