// Elements are made only here, and a string always becomes a text node: no name can turn into markup.

export type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number>;

function present(children: Child[]): (Node | string)[] {
  return children.flatMap((child) => (Array.isArray(child) ? present(child) : child ? [child] : []));
}

export function fill<T extends Element>(element: T, ...children: Child[]): T {
  element.replaceChildren();
  for (const child of present(children)) element.append(child);
  return element;
}

function make<T extends Element>(element: T, attributes: Attributes, children: Child[]): T {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return fill(element, children);
}

export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return make(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return make(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function section(name: string, title: string, ...children: Child[]): HTMLElement {
  return html("section", { class: name }, html("h2", {}, title), children);
}

export function note(...children: Child[]): HTMLElement {
  return html("p", { class: "note" }, children);
}

export function button(label: Child, action: () => void, attributes: Attributes = {}): HTMLButtonElement {
  const element = html("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", action);
  return element;
}

export function chooser(label: string, options: string[], chosen: number, action: (index: number) => void) {
  const select = html(
    "select",
    { autocomplete: "off" }, // Or else Back restores the choice, and not what it showed.
    options.map((text) => html("option", {}, text)),
  );
  select.selectedIndex = chosen;
  select.addEventListener("change", () => action(select.selectedIndex));
  return html("label", {}, `${label} `, select);
}

/** The first cell of each row is its heading. */
export function table(headings: string[], rows: Child[][]): HTMLElement {
  const heading = (scope: string, child: Child) => html("th", { scope }, child);
  const head = headings.map((text) => heading("col", text));
  const body = rows.map(([first, ...rest]) =>
    html(
      "tr",
      {},
      heading("row", first),
      rest.map((cell) => html("td", {}, cell)),
    ),
  );
  return scrolling(html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body)));
}

/** What is too wide scrolls by itself, and does not widen the page. */
export function scrolling(child: Child): HTMLElement {
  return html("div", { class: "scrolling", tabindex: 0 }, child);
}

/** A message, with what it has between backticks set as code. */
export function withCode(message: string): Child {
  return message.split(/`([^`]*)`/).map((part, i) => (i % 2 ? html("code", {}, part) : part));
}

/** A bar in parts, each with its classes and its share of the full width. */
export function bar(parts: [string, number][]): HTMLElement {
  const piece = ([name, share]: [string, number]) =>
    share > 0 && html("span", { class: name, style: `width:${100 * share}%` });
  return html("span", { class: "bar" }, parts.map(piece));
}

export function legend(entries: [string, string][]): HTMLElement {
  const entry = ([name, text]: [string, string]) =>
    html("li", {}, html("span", { class: `swatch ${name}` }), text);
  return html("ul", { class: "legend" }, entries.map(entry));
}

/** Makes `buttons` one stop of the Tab key, within which the arrow keys move. */
export function rove(buttons: HTMLElement[], first: HTMLElement | undefined = buttons[0]): void {
  buttons.forEach((element, index) => {
    element.tabIndex = element === first ? 0 : -1;
    element.addEventListener("keydown", (event) => {
      const next = buttons[index + ({ ArrowDown: 1, ArrowUp: -1 }[event.key] ?? NaN)];
      if (!next) return;
      event.preventDefault();
      [element.tabIndex, next.tabIndex] = [-1, 0];
      next.focus();
    });
  });
}

/** Scrolls `pane` to its descendant, and leaves the page where it is. */
export function scrollWithin(pane: HTMLElement, element: HTMLElement): void {
  const [outer, inner] = [pane.getBoundingClientRect(), element.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom)
    pane.scrollTop += inner.top - outer.top - outer.height / 3;
}
