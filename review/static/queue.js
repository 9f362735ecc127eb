// The lists of cases, and the place in the one that is open.

import { Filters } from "./filters.js";
import { byId, counted, element, offer, percent, write } from "./page.js";

const SHOWN_EACH_SIDE = 60;
const UNRANKED =
  "This run has not ranked its training labels. Run it again with `histoline run` to get this list.";
const sure = (/** @type {Case} */ each) => each.answer?.confidence ?? 0;
const isTest = (/** @type {Case} */ each) => each.kind === "test";

/** A list that `needs` a run, one with a label for each image, slides or cases is offered only with them.
 * @type {Record<string, {title: string, empty: string, needs?: "run" | "labels" | "slides" | "cases",
 *   has: (each: Case, progress: Progress) => unknown, order?: (a: Case, b: Case) => number}>} */
const LISTS = {
  slides: {
    title: "Slides",
    empty: "No slide has finished yet. Each appears here when it does.",
    needs: "slides",
    has: (each) => each.kind === "slide",
  },
  mistakes: {
    title: "Test: mistakes",
    empty: "The model made no mistake",
    needs: "run",
    has: (each) => isTest(each) && each.answer?.predicted !== each.label,
    order: (a, b) => sure(b) - sure(a),
  },
  uncertain: {
    title: "Test: least certain",
    empty: "",
    needs: "run",
    has: isTest,
    order: (a, b) => sure(a) - sure(b),
  },
  random: {
    title: "Test: random order",
    empty: "",
    needs: "run",
    has: isTest,
    order: (a, b) => a.digest < b.digest ? -1 : 1,
  },
  suspects: {
    title: "Training: suspect labels",
    empty: UNRANKED,
    needs: "labels",
    has: (each) => each.kind === "suspect",
  },
  validation: {
    title: "Validation: suspect labels",
    empty: "",
    needs: "cases",
    has: (each) => each.kind === "validation",
    order: (a, b) => (a.answer?.label_probability ?? 0) - (b.answer?.label_probability ?? 0),
  },
  dropped: { title: "Added images", empty: "Drop images here", has: (each) => each.kind === "dropped" },
  disputes: {
    title: "Disputes",
    empty: "No reviewers disagree",
    has: (each, progress) => progress.images[each.digest]?.dispute,
  },
  unplaced: {
    title: "Need a patient",
    empty: "Nothing that is labelled lacks a patient",
    needs: "cases",
    has: (each, progress) =>
      ["dropped", "slide"].includes(each.kind) && progress.left_out.includes(each.digest),
  },
};

export class Queue {
  name = "dropped";
  /** It is not narrowed by verdicts as they are given, so no case slips from under a key. @type {Case[]} */
  listed = [];
  index = 0;
  drawn = "";

  /** @param {Session} session @param {import("./ledger.js").Ledger} ledger
   * @param {(current: Case | undefined) => void} onOpen */
  constructor(session, ledger, onOpen) {
    this.session = session;
    this.ledger = ledger;
    this.onOpen = onOpen;
    this.filters = new Filters((each) => this.columns(each), () => this.choose(this.name));
    byId("queue").onchange = () => this.choose(byId("queue").value);
    byId("previous").onclick = () => this.step(-1);
    byId("next").onclick = () => this.step(1);
  }

  /** @returns {Case | undefined} */
  get current() {
    return this.listed[this.index];
  }

  /** @param {string} name */
  casesOf(name) {
    const cases = this.session.cases.filter((each) => LISTS[name].has(each, this.ledger.progress));
    return name === "disputes" ? [...new Map(cases.map((each) => [each.digest, each])).values()] : cases;
  }

  /** @param {string} name */
  isOffered(name) {
    const { needs } = LISTS[name];
    if (needs === "cases") return name === this.name || this.casesOf(name).length > 0;
    if (needs === "slides") return this.session.has_slides;
    if (needs === "labels" && this.session.has_diagnoses) return false;
    return !needs || this.session.classes.length > 0;
  }

  /** @param {Case} each */
  isDone({ digest, answer }) {
    const standing = this.ledger.progress.images[digest];
    if (this.name === "disputes") return !standing?.dispute || Boolean(standing.dispute.settlement);
    if (this.name === "unplaced") return !this.ledger.progress.left_out.includes(digest);
    return Boolean(
      standing?.versions.some((each) => [this.session.model.version, answer?.version].includes(each)),
    );
  }

  /** @param {Case} each */
  columns(each) {
    const comment = this.ledger.progress.images[each.digest]?.earlier.map(({ text }) => text).join("\n");
    const own = { label: each.label ?? undefined, predicted: each.answer?.predicted, comment };
    return { ...each.facts, ...own, "your review": this.isDone(each) ? "done" : "to do" };
  }

  start() {
    const names = Object.keys(LISTS).filter((name) => this.isOffered(name));
    const usual = this.session.has_slides ? "slides" : localStorage.list;
    const remembered = names.find((name) => name === (sessionStorage.list ?? usual));
    const isChosenHere = remembered &&
      (sessionStorage.list || remembered === "slides" || this.casesOf(remembered).length);
    this.choose(isChosenHere ? remembered : names.find((name) => this.casesOf(name).length) ?? "dropped");
  }

  /** Without a digest, it goes on from the first case that is not done.
   * @param {string} name @param {string} [digest] */
  choose(name, digest) {
    this.name = sessionStorage.list = localStorage.list = name;
    this.listed = this.filters.apply(this.casesOf(name).sort(LISTS[name].order ?? (() => 0)));
    this.open(
      Math.max(0, this.listed.findIndex((each) => digest ? each.digest === digest : !this.isDone(each))),
    );
  }

  // The slides have changed. The one that is open stays so, even if its results or a filter would hide it.
  refresh() {
    const { current, name } = this;
    if (name !== "slides") return this.draw();
    const shown = new Set(this.listed.map(({ digest }) => digest)), slides = this.casesOf(name);
    const passing = new Set(this.filters.apply(slides));
    this.listed = slides.filter((each) => shown.has(each.digest) || passing.has(each));
    const index = this.listed.findIndex(({ digest }) => digest === current?.digest);
    if (current && index < 0) this.listed.unshift(current);
    this.index = Math.max(0, index);
    if (this.current !== current) this.open(this.index);
    else this.draw();
  }

  /** @param {Case[]} added @param {boolean} shows Whether to open the first. */
  add(added, shows) {
    const known = new Set(this.casesOf("dropped").map((each) => each.digest));
    const unknown = added.filter(({ digest }) => !known.has(digest) && known.add(digest));
    this.session.cases.push(...unknown);
    if (shows) {
      this.filters.clear();
      this.choose("dropped", added[0].digest);
    } else if (unknown.length && this.name === "dropped") {
      if (this.listed.push(...unknown) === unknown.length) this.open(0);
    }
    this.draw();
  }

  /** @param {Case} removed */
  remove(removed) {
    const { listed, index } = this;
    this.session.cases = this.session.cases.filter((each) => each !== removed);
    const stays = this.current === removed ? listed[index + 1] ?? listed[index - 1] : this.current;
    this.choose(this.name, stays?.digest);
  }

  /** @param {number} by */
  step(by) {
    if (this.listed[this.index + by]) this.open(this.index + by);
  }

  /** @param {number} index */
  open(index) {
    this.index = index;
    this.onOpen(this.current);
    const [list, row] = [byId("cases"), byId("cases").querySelector("[aria-current=true]")];
    // Not scrollIntoView, which would move the page too.
    if (row instanceof HTMLElement) {
      const lowest = row.offsetTop + row.offsetHeight - list.clientHeight;
      list.scrollTop = Math.min(row.offsetTop, Math.max(lowest, list.scrollTop));
    }
  }

  draw() {
    const { listed, index, name } = this;
    const titled = (/** @type {string} */ each) =>
      `${LISTS[each].title} (${this.casesOf(each).length.toLocaleString("en")})`;
    offer(
      byId("queue"),
      Object.keys(LISTS).filter((n) => this.isOffered(n)).map((n) => [titled(n), n]),
      name,
    );
    const done = `${listed.filter((each) => this.isDone(each)).length} ${
      name === "disputes" ? "settled" : "reviewed"
    }`;
    const hidden = this.casesOf(name).length;
    write({
      position: listed.length ? `${index + 1} of ${listed.length} · ${done}` : "",
      "empty-title": hidden && this.filters.isActive
        ? `The search and filters hide this list's ${counted(hidden, "case")}`
        : LISTS[name].empty,
    });
    byId("empty").hidden = listed.length > 0;
    byId("empty-hint").hidden = name === "slides";
    byId("side").hidden = !listed.length;
    byId("case").hidden = !this.current || ["slide", "tile"].includes(this.current.kind);
    byId("previous").disabled = !listed[index - 1];
    byId("next").disabled = !listed[index + 1];
    const first = Math.max(0, index - SHOWN_EACH_SIDE);
    const rows = listed.slice(first, index + SHOWN_EACH_SIDE).map((each, n) => this.row(each, first + n));
    // A row that is replaced under the pointer loses its click.
    const shown = `${first} ${rows.map((row) => row.outerHTML)}`;
    if (shown !== this.drawn) byId("cases").replaceChildren(...rows);
    this.drawn = shown;
  }

  /** @param {Case} each @param {number} index */
  row(each, index) {
    const { answer, label, name, kind } = each, file = name.split("/").pop() ?? "";
    const call = kind === "tile" ? "Tile" : (answer?.predicted ?? "No answer yet") || "No call";
    const other = label && label !== answer?.predicted ? `labelled ${label}` : "";
    const [first, second] = kind === "slide"
      ? [file, other ? `${call}, ${other}` : call]
      : [call, other || file];
    const sureness = [answer?.is_flagged && "⚠\uFE0E", answer?.predicted && percent(answer.confidence)];
    const verdict = kind === "slide" && this.ledger.answer(each.digest, "label");
    const button = element(
      "button",
      {
        title: name,
        tabIndex: -1,
        ariaCurrent: String(index === this.index),
        onclick: () => this.open(index),
      },
      element("b", {}, first),
      element("span", { className: "sure" }, sureness.filter(Boolean).join(" ")),
      element("span", { className: "soft" }, second),
      element("span", { className: "done" }, verdict ? `✓ ${verdict}` : this.isDone(each) ? "✓" : ""),
    );
    return element("li", {}, button);
  }
}
