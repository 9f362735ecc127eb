// Narrows a list by words, and by the values of its cases' columns. The tab remembers both.

import { byId, element, offer, write } from "./page.js";

const MOST_VALUES = 200; // A column with more is for searching.

export class Filters {
  /** @type {Map<string, string>} */
  chosen = new Map(JSON.parse(sessionStorage.filters ?? "[]"));

  /** @param {(each: Case) => Record<string, string | undefined>} columnsOf @param {() => void} onChange */
  constructor(columnsOf, onChange) {
    this.columnsOf = columnsOf;
    this.onChange = onChange;
    byId("search").value = sessionStorage.search ?? "";
    byId("search").oninput = onChange;
    byId("clear").onclick = () => {
      this.clear();
      onChange();
    };
  }

  get isActive() {
    return this.chosen.size > 0 || byId("search").value.trim() !== "";
  }

  clear() {
    this.chosen.clear();
    byId("search").value = "";
  }

  /** @param {Case[]} cases */
  apply(cases) {
    sessionStorage.search = byId("search").value;
    sessionStorage.filters = JSON.stringify([...this.chosen]);
    const words = folded(byId("search").value).split(/\s+/).filter(Boolean);
    const rows = cases.map(this.columnsOf);
    this.draw(rows);
    return cases.filter(({ name }, n) => {
      const text = words.length ? folded([name, ...Object.values(rows[n])].join("\n")) : "";
      return words.every((word) => text.includes(word)) &&
        [...this.chosen].every(([k, v]) => rows[n][k] === v);
    });
  }

  /** @param {Record<string, string | undefined>[]} rows */
  draw(rows) {
    const columns = new Map([...this.chosen].map(([name, value]) => [name, new Set([value])]));
    for (const [name, value] of rows.flatMap(Object.entries)) {
      if (value && name !== "comment") columns.set(name, (columns.get(name) ?? new Set()).add(value));
    }
    const menus = [...columns].sort(([a], [b]) => a.localeCompare(b))
      .filter(([name, values]) => this.chosen.has(name) || (values.size > 1 && values.size <= MOST_VALUES))
      .map(([name, values]) => this.menu(name, [...values]));
    const focused = document.activeElement?.closest("#filters select")?.id;
    byId("filters").replaceChildren(...menus);
    if (focused) byId(focused)?.focus();
    write({ "filters-title": this.chosen.size ? `Filters (${this.chosen.size})` : "Filters" });
    byId("clear").hidden = !this.isActive;
  }

  /** @param {string} name @param {string[]} values */
  menu(name, values) {
    const menu = Object.assign(document.createElement("select"), { id: `filter-${name}` });
    values.sort(new Intl.Collator("en", { numeric: true }).compare);
    offer(menu, [["Any", ""], ...values.map((value) => [value, value])], this.chosen.get(name) ?? "");
    menu.onchange = () => {
      if (menu.value) this.chosen.set(name, menu.value);
      else this.chosen.delete(name);
      this.onChange();
    };
    return element("label", {}, name, menu);
  }
}

const folded = (/** @type {string} */ text) => text.normalize("NFKC").toLowerCase();
