// The verdict form. It belongs to the case on show from the moment that it opens, with or without a model.

import { byId, element, notify, offer, write } from "./page.js";

const TYPING_PAUSE = 800;
const TEXTS = /** @type {const} */ (["comment", "patient"]);

export class Verdicts {
  /** The case that the text boxes were filled for. @type {Case | undefined} */
  drawn;

  /** @param {Session} session @param {import("./viewer.js").Viewer} viewer
   * @param {import("./ledger.js").Ledger} ledger */
  constructor(session, viewer, ledger) {
    this.session = session;
    this.viewer = viewer;
    this.ledger = ledger;
    byId("patients").replaceChildren(...session.patients.map((patient) => new Option(patient)));
    for (const [suffix, agrees] of Object.entries({ yes: true, no: false })) {
      byId(`class-${suffix}`).onclick = () => this.judgeClass(agrees);
      byId(`map-${suffix}`).onclick = () => this.judgeMap(agrees);
    }
    byId("label").onchange = () => this.setLabel(byId("label").value || null);
    byId("settlement").onchange = () => this.change({ settlement: byId("settlement").value || null });
    for (const id of TEXTS) {
      byId(id).oninput = () => this.change({ [id]: byId(id).value }, TYPING_PAUSE);
      byId(id).onblur = () => ledger.sync();
    }
  }

  // The run's, so that no model can change what a digit means.
  get classes() {
    const { classes, model } = this.session;
    return classes.length ? classes : this.viewer.current?.classes ?? model.classes;
  }

  // What a comment is filed under. It holds still while the model comes and goes.
  get context() {
    const { answer, isStored } = this.viewer;
    const version = isStored && answer ? answer.version : this.session.model.version;
    return { version, predicted: answer?.version === version ? answer.predicted : "" };
  }

  /** @template {keyof Opinion} Q @param {Q} question @param {Opinion} [about] */
  said(question, about) {
    return this.ledger.answer(this.viewer.current?.digest ?? "", question, about);
  }

  get classAnswer() {
    const { answer } = this.viewer;
    return answer && this.said("class_agrees", { version: answer.version, predicted: answer.predicted });
  }

  get mapAnswer() {
    const { view } = this.viewer;
    return view && this.said("map_agrees", mapOf(view));
  }

  /** The same answer again takes it back. To agree with the class is to give it as the label.
   * @param {boolean} agrees */
  judgeClass(agrees) {
    const { answer } = this.viewer;
    if (!answer?.predicted) {
      return this.refuse("the model's class is not on show. A digit gives a label without it");
    }
    const { version, predicted } = answer;
    if (agrees) return this.setLabel(this.classAnswer === true ? null : predicted);
    this.change({ version, predicted, label: null, class_agrees: this.classAnswer === false ? null : false });
  }

  /** @param {boolean} agrees */
  judgeMap(agrees) {
    const { view } = this.viewer;
    if (!view) return this.refuse("its map is not on show");
    this.change({
      ...mapOf(view),
      predicted: view.predicted,
      map_agrees: this.mapAnswer === agrees ? null : agrees,
    });
  }

  /** @param {number} number */
  toggleLabel(number) {
    const label = this.classes[number - 1];
    if (label === undefined) return this.refuse(`there is no class ${number}`);
    this.setLabel(label === this.said("label") ? null : label);
  }

  /** @param {string | null} label */
  setLabel(label) {
    const { version, predicted } = this.viewer.answer ?? this.context;
    const implied = { class_agrees: predicted ? label === predicted : null };
    this.change({ version, predicted, label, ...label ? implied : { class_agrees: null, withdraws: true } });
  }

  /** @param {Opinion} opinion */
  change(opinion, delay = 0) {
    const { current } = this.viewer;
    if (!current) return this.refuse("no image is on show");
    notify("refused");
    this.ledger.add(current.digest, { ...this.context, ...opinion }, delay);
  }

  /** @param {string} reason */
  refuse(reason) {
    const name = this.viewer.current?.name;
    notify("refused"); // The same notice may have been dismissed.
    notify("refused", `Not recorded${name ? ` for ${name}` : ""}: ${reason}.`);
  }

  draw() {
    const { current } = this.viewer;
    if (!current) return;
    const standing = this.ledger.progress.images[current.digest];
    for (const [name, answer] of Object.entries({ class: this.classAnswer, map: this.mapAnswer })) {
      byId(`${name}-yes`).ariaPressed = String(answer === true);
      byId(`${name}-no`).ariaPressed = String(answer === false);
    }
    const label = this.said("label") ?? "";
    const numbered = [...new Set([...this.classes, label])].filter(Boolean)
      .map((name, n) => [n < Math.min(9, this.classes.length) ? `${name} (key ${n + 1})` : name, name]);
    offer(byId("label"), [[current.label ? "Leave as it is" : "Not given", ""], ...numbered], label);
    this.drawTexts(current);
    this.drawDispute(standing?.dispute);
    const earlier = standing?.earlier.filter((each) => each.version !== this.context.version) ?? [];
    const isUnsaved = this.ledger.changes.some((each) => each.digest === current.digest);
    const pending = this.ledger.isFailing ? "Not saved" : "Saving…";
    const about = current.whole ?? (current.kind === "tile" && "tile");
    byId("map-choice").hidden = current.kind === "slide";
    write({
      "verdict-title": about ? `Your verdict on the ${about}` : "Your verdict",
      earlier: earlier.map((each) => `On model ${each.version || "unknown"} you gave: ${each.text}`).join(
        "\n",
      ),
      saved: isUnsaved ? pending : standing?.versions.length || this.said("patient") ? "Saved" : "",
    });
    byId("saved").classList.toggle("failed", isUnsaved && this.ledger.isFailing);
  }

  /** @param {Case} current */
  drawTexts(current) {
    const { patients, classes } = this.session;
    const texts = {
      comment: this.said("comment", { version: this.context.version }),
      patient: current.facts.patient ?? this.said("patient"),
    };
    for (const id of TEXTS) {
      if (current !== this.drawn || document.activeElement !== byId(id)) byId(id).value = texts[id] ?? "";
    }
    this.drawn = current;
    // A run that knows no patients has no use for one.
    const isPlaced = Boolean(current.label || current.facts.split) || current.kind === "tile";
    byId("patient-field").hidden = isPlaced || (classes.length > 0 && !patients.length);
    byId("patient").placeholder = patients.length ? "Needed to train on it" : "For all images, or none";
    byId("patient").readOnly = Boolean(current.facts.patient);
  }

  /** @param {Standing["dispute"] | undefined} dispute */
  drawDispute(dispute) {
    byId("dispute").hidden = !dispute;
    if (!dispute) return;
    byId("positions").replaceChildren(...dispute.positions.map((line) => element("li", {}, line)));
    const unsaved = this.said("settlement");
    const options = [["Not settled", ""], ...this.classes.map((name) => [name, name])];
    offer(byId("settlement"), options, (unsaved === undefined ? dispute.settlement : unsaved) ?? "");
  }
}

const mapOf = (/** @type {View} */ { version, map_class, method }) => ({ version, map_class, method });
