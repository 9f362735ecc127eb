// The lists of cases, and the place in the one that is open.

import { byId, element, percent } from "./page.js";

const SHOWN_EACH_SIDE = 60;
const ofRun = (cases) => cases.filter((each) => !each.dropped);
const QUEUES = {
  mistakes: {
    title: "Mistakes",
    of: (cases) => ofRun(cases).filter((c) => c.predicted !== c.label).sort((a, b) => b.confidence - a.confidence),
  },
  uncertain: { title: "Least certain first", of: (cases) => ofRun(cases).sort((a, b) => a.confidence - b.confidence) },
  random: { title: "Random order", of: (cases) => ofRun(cases).sort((a, b) => (a.digest < b.digest ? -1 : 1)) },
  dropped: { title: "Added images", of: (cases) => cases.filter((each) => each.dropped) },
};

export class Queue {
  constructor(cases, isReviewed, onOpen) {
    Object.assign(this, { cases, isReviewed, onOpen });
    byId("queue").onchange = (event) => {
      this.choose(event.target.value);
      event.target.blur();
    };
    byId("previous").onclick = () => this.step(-1);
    byId("next").onclick = () => this.step(1);
  }

  get current() {
    return this.listed[this.index];
  }

  start() {
    this.choose(Object.keys(QUEUES).find((name) => QUEUES[name].of(this.cases).length) ?? "dropped");
  }

  // Without a digest, it goes on from the first case that has no verdict.
  choose(name, digest) {
    this.name = name;
    this.list();
    const isWanted = (each) => (digest ? each.digest === digest : !this.isReviewed(each));
    this.open(Math.max(0, this.listed.findIndex(isWanted)));
  }

  add(dropped) {
    const known = this.cases.find((each) => each.dropped && each.digest === dropped.digest);
    if (known) Object.assign(known, dropped);
    else this.cases.push(dropped);
    this.list();
    this.draw();
  }

  step(by) {
    if (this.listed[this.index + by]) this.open(this.index + by);
  }

  open(index) {
    this.index = index;
    this.draw();
    byId("cases").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    this.onOpen(this.current);
  }

  list() {
    const names = ofRun(this.cases).length ? Object.keys(QUEUES) : ["dropped"];
    const counted = (name) => `${QUEUES[name].title} (${QUEUES[name].of(this.cases).length.toLocaleString("en")})`;
    byId("queue").replaceChildren(...names.map((name) => new Option(counted(name), name, false, name === this.name)));
    this.listed = QUEUES[this.name].of(this.cases);
  }

  draw() {
    const { listed, index } = this;
    const reviewed = listed.filter(this.isReviewed).length;
    byId("position").textContent = listed.length ? `${index + 1} of ${listed.length} · ${reviewed} reviewed` : "";
    byId("previous").disabled = !listed[index - 1];
    byId("next").disabled = !listed[index + 1];
    const first = Math.max(0, index - SHOWN_EACH_SIDE);
    const rows = listed.slice(first, index + SHOWN_EACH_SIDE).map((each, offset) => this.row(each, first + offset));
    byId("cases").replaceChildren(...rows);
  }

  row(each, index) {
    const isWrong = each.label && each.label !== each.predicted;
    const button = element(
      "button",
      { title: each.name, tabIndex: -1, ariaCurrent: String(index === this.index), onclick: () => this.open(index) },
      element("b", {}, each.predicted ?? "Added earlier"),
      element("span", {}, each.predicted ? `${each.is_flagged ? "⚠\uFE0E " : ""}${percent(each.confidence)}` : ""),
      element("span", { className: "soft" }, isWrong ? `labelled ${each.label}` : each.name.split("/").pop()),
      element("span", { className: "done" }, this.isReviewed(each) ? "✓" : ""),
    );
    return element("li", {}, button);
  }
}
