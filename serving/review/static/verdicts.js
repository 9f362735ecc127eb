// The verdict form. Every change is saved at once.

import { byId, complain, send } from "./page.js";

const BLANK = { class_agrees: null, map_agrees: null, label: null, patient: "", comment: "" };
const TYPING_PAUSE = 800;
const isEmpty = (verdict) => verdict.class_agrees === null && verdict.map_agrees === null && !verdict.comment;

export class Verdicts {
  constructor(session, onSaved) {
    Object.assign(this, { session, onSaved, version: session.version, saving: Promise.resolve() });
    this.byDigest = Map.groupBy(session.verdicts, (each) => each.digest);
    this.unsaved = new Map();
    this.earlyText = null;
    byId("patients").replaceChildren(...session.patients.map((patient) => new Option(patient)));
    byId("class-yes").onclick = () => this.judgeClass(true);
    byId("class-no").onclick = () => this.judgeClass(false);
    byId("map-yes").onclick = () => this.judgeMap(true);
    byId("map-no").onclick = () => this.judgeMap(false);
    byId("label").onchange = (event) => {
      this.relabel(event.target.selectedIndex - 1);
      event.target.blur();
    };
    for (const id of ["comment", "patient"]) {
      byId(id).oninput = () => this.change({ [id]: byId(id).value }, TYPING_PAUSE);
      byId(id).onblur = () => this.save();
    }
    addEventListener("beforeunload", (event) => {
      if (!this.unsaved.size) return;
      this.save();
      event.preventDefault();
    });
  }

  get reviewer() {
    return localStorage.reviewer;
  }

  own(digest) {
    return (this.byDigest.get(digest) ?? []).filter((each) => each.reviewer === this.reviewer);
  }

  isReviewed = ({ digest }) => this.own(digest).some((each) => each.version === this.version && !isEmpty(each));

  // Until the next case's answer is on the page, there is nothing to give a verdict on.
  close() {
    this.save();
    this.view = this.earlyText = null;
    byId("verdict").disabled = true;
  }

  open(current, view) {
    Object.assign(this, { current, view, version: view.version });
    this.classes = view.probabilities.map(([name]) => name);
    const own = this.own(current.digest);
    const patient = own.findLast((each) => each.patient)?.patient ?? "";
    this.verdict = own.find((each) => each.version === view.version) ?? { ...BLANK, patient };
    const numbered = this.classes.map((name, n) => new Option(n < 9 ? `${name} (key ${n + 1})` : name));
    byId("label").replaceChildren(new Option(current.label ? "Leave as it is" : "Not given"), ...numbered);
    byId("patient-field").hidden = Boolean(current.label);
    byId("patient").placeholder = this.session.patients.length ? "Needed to train on it" : "Optional";
    byId("patient").value = current.patient ?? this.verdict.patient;
    byId("patient").readOnly = Boolean(current.patient);
    byId("comment").value = this.verdict.comment;
    byId("earlier").textContent = own
      .filter((each) => each.version !== view.version && (each.label || each.comment))
      .map((each) => `On model ${each.version} you gave: ${[each.label, each.comment].filter(Boolean).join(", ")}`)
      .join("\n");
    byId("verdict").disabled = false;
    this.draw();
    if (this.earlyText !== null) this.startComment();
  }

  // What is typed before the case has loaded waits here. As keys, it would give verdicts.
  startComment() {
    const text = this.earlyText ?? "";
    this.earlyText = this.view ? null : text;
    if (!this.view) return;
    byId("comment").focus();
    if (text) this.change({ comment: (byId("comment").value += text) });
  }

  // The same answer again takes it back. To agree with the class is to give it as the label.
  judgeClass(agrees) {
    if (!this.view) return;
    if (this.verdict.class_agrees === agrees) this.change({ class_agrees: null, label: null });
    else this.change({ class_agrees: agrees, label: agrees ? this.view.predicted : null });
  }

  judgeMap(agrees) {
    if (!this.view) return;
    const { map_class, method } = this.view;
    this.change({ map_agrees: this.mapAnswer === agrees ? null : agrees, map_class, method });
  }

  // A verdict on another class's or method's map is none on the map that is shown.
  get mapAnswer() {
    const { map_class, method, map_agrees } = this.verdict;
    return map_class === this.view.map_class && method === this.view.method ? map_agrees : null;
  }

  relabel(index) {
    if (!this.view || index >= this.classes.length) return;
    const label = this.classes[index] ?? null;
    const without = this.verdict.class_agrees ? null : this.verdict.class_agrees;
    this.change({ label, class_agrees: label ? label === this.view.predicted : without });
  }

  // Only the changes are sent, so that this tab cannot undo what another has saved.
  change(changes, delay = 0) {
    const { version, predicted, map_class, method } = this.view;
    const about = { digest: this.current.digest, version, predicted, reviewer: this.reviewer };
    const key = JSON.stringify([about.digest, version, about.reviewer]);
    this.unsaved.set(key, { map_class, method, ...this.unsaved.get(key), ...changes, ...about });
    const others = (this.byDigest.get(about.digest) ?? []).filter((each) => each !== this.verdict);
    this.verdict = { ...this.verdict, ...changes, ...about };
    this.byDigest.set(about.digest, [...others, this.verdict]);
    this.draw();
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.save(), delay);
  }

  // In order, so that the last change is the one that counts. What fails is tried again.
  save() {
    this.saving = this.saving.then(async () => {
      if (!this.unsaved.size) return;
      this.failure = null;
      for (const [key, verdict] of [...this.unsaved]) {
        try {
          await send(`cases/${verdict.digest}/verdict`, verdict);
          if (this.unsaved.get(key) === verdict) this.unsaved.delete(key);
        } catch (error) {
          this.failure = error;
        }
      }
      if (this.failure) {
        complain(`A verdict is not saved yet. ${this.failure.message}`);
        clearTimeout(this.timer);
        this.timer = setTimeout(() => this.save(), 3000);
      }
      this.drawState();
      this.onSaved();
    });
    return this.saving;
  }

  draw() {
    const { class_agrees, label } = this.verdict;
    for (const [name, answer] of [["class", class_agrees], ["map", this.mapAnswer]]) {
      byId(`${name}-yes`).ariaPressed = String(answer === true);
      byId(`${name}-no`).ariaPressed = String(answer === false);
    }
    byId("label").selectedIndex = this.classes.indexOf(label) + 1;
    this.drawState();
  }

  drawState() {
    const pending = this.failure ? "Not saved" : "Saving…";
    byId("saved").textContent = this.unsaved.size ? pending : isEmpty(this.verdict) ? "" : "Saved";
    byId("saved").classList.toggle("failed", Boolean(this.failure));
  }
}
