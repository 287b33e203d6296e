// The spoke list. Only the rows in view exist in the page, so its cost does not grow with the fleet.

import { HEALTHS, MEASURES, NOTHING, byId, count, element, span, sparkline, time, words } from "./draw.js";

const ROW_HEIGHT = 38;
const SPARE_ROWS = 6;
const byName = new Intl.Collator("en", { numeric: true }).compare;
const severity = Object.keys(HEALTHS);

const measured = (name, { title, of, show }) => ({
  title,
  className: `number ${name}`,
  weight: (spoke) => of(spoke.rates) ?? -1,
  cell: (spoke) => span(of(spoke.rates) ? "some" : "quiet", show(of(spoke.rates))),
});

/** A higher weight comes first, and then the name decides. */
const COLUMNS = [
  { title: "Spoke", className: "name", weight: () => 0, cell: (spoke) => spoke.name },
  {
    title: "State",
    weight: (spoke) => -severity.indexOf(spoke.health),
    cell: (spoke) => span(`state ${spoke.health}`, words(spoke.state)),
  },
  { title: "Last minute", cell: (spoke) => sparkline([...spoke.sparkline].map(Number)) },
  ...Object.entries(MEASURES).map(([name, measure]) => measured(name, measure)),
  measured("optional", { title: "Round trip", of: (rates) => rates?.roundTripSeconds, show: time }),
  {
    title: "TLS",
    className: "tls",
    weight: (spoke) => Number(spoke.compliance === "Lagging"),
    cell: (spoke) => span(spoke.compliance === "Lagging" ? "lagging" : "", spoke.tlsProfile ?? NOTHING),
  },
  { title: "Kubernetes", className: "optional quiet", cell: (spoke) => spoke.kubernetesVersion ?? NOTHING },
];

const searchText = (spoke) =>
  [spoke.name, spoke.state, words(spoke.state), spoke.compliance, spoke.tlsProfile, spoke.agentVersion, spoke.kubernetesVersion]
    .concat(Object.entries(spoke.labels).map(([key, value]) => `${key}=${value}`))
    .join(" ")
    .toLowerCase();

export class SpokeList {
  #all = [];
  #shown = [];
  #order = { column: COLUMNS[1], direction: 1 };
  #health = null;
  #filters = new Map();
  selected = null;

  constructor(onSelect) {
    this.onSelect = onSelect;
    byId("search").oninput = () => this.#change();
    byId("scroller").onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(byId("scroller"));
    for (const [health, title] of [[null, "All"], ...Object.entries(HEALTHS)]) {
      const onclick = () => this.#change(() => (this.#health = health));
      this.#filters.set(health, element("button", { onclick }, title, span("quiet")));
    }
    byId("filters").append(...this.#filters.values());
    byId("headings").append(...COLUMNS.map((column) => this.#heading(column)));
  }

  /** Takes the spokes, and puts them in order of name. */
  show(spokes) {
    this.#all = spokes.sort((a, b) => byName(a.name, b.name));
    this.#arrange();
  }

  #heading(column) {
    const reverse = () => (this.#order.column === column ? -this.#order.direction : 1);
    const onclick = () => this.#change(() => (this.#order = { column, direction: reverse() }));
    const label = column.weight ? element("button", { onclick }, column.title) : column.title;
    return element("span", { className: column.className ?? "", role: "columnheader" }, label);
  }

  #change(apply) {
    apply?.();
    byId("scroller").scrollTop = 0;
    this.#arrange();
  }

  #arrange() {
    const terms = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = this.#all.filter((spoke) => terms.every((term) => (spoke.text ??= searchText(spoke)).includes(term)));
    const ofHealth = (health) => found.filter((spoke) => !health || spoke.health === health);
    for (const [health, button] of this.#filters) {
      button.ariaPressed = health === this.#health;
      button.lastChild.textContent = count(ofHealth(health).length);
    }
    const { column, direction } = this.#order;
    this.#shown = ofHealth(this.#health).sort((a, b) => column.weight(b) - column.weight(a));
    if (direction < 0) this.#shown.reverse();
    [...byId("headings").children].forEach((heading, index) => {
      heading.ariaSort = COLUMNS[index] !== column ? null : direction > 0 ? "descending" : "ascending";
    });
    const empty = this.#all.length ? "No spoke matches." : "No spoke yet. Add one with spokewire register NAME.";
    byId("empty").textContent = this.#shown.length ? "" : empty;
    this.draw();
  }

  draw() {
    const [scroller, rows] = [byId("scroller"), byId("rows")];
    const first = Math.max(0, Math.floor(scroller.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const visible = this.#shown.slice(first, first + Math.ceil(scroller.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    rows.style.height = `${this.#shown.length * ROW_HEIGHT}px`;
    rows.style.paddingTop = `${first * ROW_HEIGHT}px`;
    // A row stays the same element through a refresh, so that a click or the keyboard's focus is not lost.
    const existing = new Map([...rows.children].map((row) => [row.dataset.name, row]));
    const next = visible.map((spoke) => this.#fill(existing.get(spoke.name) ?? this.#row(spoke.name), spoke));
    const focused = document.activeElement;
    if (next.length !== rows.children.length || next.some((row, index) => row !== rows.children[index])) {
      rows.replaceChildren(...next);
      if (next.includes(focused)) focused.focus({ preventScroll: true });
    }
  }

  #row(name) {
    const onclick = () => this.onSelect(name);
    const onkeydown = ({ key }) => key === "Enter" && onclick();
    const row = element("div", { className: "row", role: "row", tabIndex: 0, onclick, onkeydown });
    row.dataset.name = name;
    return row;
  }

  #fill(row, spoke) {
    row.title = spoke.problem ?? "";
    row.ariaSelected = spoke.name === this.selected;
    row.replaceChildren(...COLUMNS.map(({ className = "", cell }) => element("span", { className, role: "cell" }, cell(spoke))));
    return row;
  }
}
