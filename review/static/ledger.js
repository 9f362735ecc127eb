// One reviewer's verdicts: what the server holds, with this tab's unsaved changes on top.

import { counted, notify } from "./page.js";
import { ask, Failure, send } from "./server.js";

const RETRY = 1000;

export class Ledger {
  /** @type {Progress} */
  progress = { reviewer: "", images: {}, left_out: [] };
  /** A change keeps its image and reviewer, whatever the page shows when it is sent.
   * @type {{digest: string, reviewer: string, opinion: Opinion, isSent?: boolean}[]} */
  changes = [];
  reviewer = "";
  isFailing = false;
  syncing = Promise.resolve();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  timer;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.onChange = onChange;
    addEventListener("beforeunload", (event) => {
      if (this.changes.every((each) => each.isSent)) return;
      this.sync();
      event.preventDefault();
    });
    addEventListener("focus", () => this.sync());
  }

  /** @param {string} reviewer */
  become(reviewer) {
    this.reviewer = reviewer;
    this.progress = { reviewer, images: {}, left_out: this.progress.left_out };
    return this.sync();
  }

  // Of all that has a verdict, saved or not.
  get digests() {
    return new Set([...Object.keys(this.progress.images), ...this.changes.map((each) => each.digest)]);
  }

  /** The newest answer to a question, among those that match `about`.
   * @template {keyof Opinion} Q @param {string} digest @param {Q} question @param {Opinion} [about] */
  answer(digest, question, about = {}) {
    const own = this.changes.filter((each) => each.digest === digest && each.reviewer === this.reviewer);
    const said = [...this.progress.images[digest]?.said ?? [], ...own.map((each) => each.opinion)];
    const wanted = /** @type {[keyof Opinion, unknown][]} */ (Object.entries(about));
    return said.findLast((each) => question in each && wanted.every(([k, v]) => each[k] === v))?.[question];
  }

  /** Only the change is sent, so that this tab cannot undo what another has saved.
   * @param {string} digest @param {Opinion} opinion */
  add(digest, opinion, delay = 0) {
    // Of a text that is being typed, only the newest form is worth a row.
    const form = (/** @type {Opinion} */ each) => `${Object.keys(each)} ${each.version}`;
    const last = this.changes.at(-1);
    if (delay && last?.digest === digest && last.reviewer === this.reviewer) {
      if (form(last.opinion) === form(opinion)) this.changes.pop();
    }
    this.changes.push({ digest, reviewer: this.reviewer, opinion });
    this.syncAfter(delay);
    this.onChange();
  }

  /** @param {number} delay */
  syncAfter(delay) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.sync(), delay);
  }

  // One at a time and in order, so that the last change is the one that counts.
  sync() {
    return this.syncing = this.syncing.then(async () => {
      const failure = await this.save() ?? await this.load();
      const unsaved = this.changes.filter((each) => !each.isSent).length;
      const cause = failure?.isOutage ? "" : failure?.message;
      this.isFailing = Boolean(failure);
      notify(
        "unsaved",
        failure && unsaved ? `Not saved yet: ${counted(unsaved, "change")}. ${cause}` : cause,
      );
      if (failure) this.syncAfter(RETRY);
      this.onChange();
    });
  }

  async save() {
    for (const change of this.changes.filter((each) => !each.isSent)) {
      const { digest, reviewer, opinion } = change;
      const answer = await send(`cases/${digest}/verdict`, { reviewer, ...opinion });
      if (answer instanceof Failure) {
        if (![404, 422].includes(answer.status)) return answer;
        notify("rejected", `A verdict could not be saved. ${answer.message}`); // Nor would it later.
      }
      change.isSent = true;
    }
  }

  async load() {
    const { reviewer } = this;
    /** @type {Progress | Failure} */
    const progress = await ask(`progress?${new URLSearchParams({ reviewer })}`);
    if (progress instanceof Failure) return progress;
    if (reviewer === this.reviewer) this.progress = progress;
    this.changes = this.changes.filter((each) => !each.isSent);
  }
}
