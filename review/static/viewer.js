// Shows one case: its image and facts at once, and the model's answer and maps when they come.

import { byId, element, notify, offer, percent, write } from "./page.js";
import { ask, Failure, pause } from "./server.js";
import { resetZoom } from "./zoom.js";

const jpeg = (/** @type {string} */ data) => `data:image/jpeg;base64,${data}`;

export class Viewer {
  /** @type {Case | undefined} */
  current;
  /** Always for the case, class and method that are chosen. @type {View | undefined} */
  view;
  /** The case's last view, whose class holds while another map loads. @type {View | undefined} */
  heard;
  /** @type {Failure | undefined} */
  failure;
  /** @type {{view?: View, heard?: View, current?: Case}} */
  drawn = {};
  mapClass = "";
  asked = 0;
  isAsking = false;

  /** @param {Session} session @param {() => void} onChange */
  constructor(session, onChange) {
    this.session = session;
    this.onChange = onChange;
    byId("palette").value = localStorage.palette ?? "rainbow";
    byId("map-class").onchange = () => this.showClass(byId("map-class").value);
    byId("method").append(...Object.entries(session.methods).map(([name, title]) => new Option(title, name)));
    byId("method").onchange = () => this.refresh();
    byId("palette").onchange = () => {
      localStorage.palette = byId("palette").value;
      this.refresh();
    };
    byId("opacity").oninput = () => byId("overlay").style.opacity = byId("opacity").value;
    byId("overlay").style.opacity = byId("opacity").value;
    byId("legend").style.setProperty("--typical", percent(session.typical_level));
    const image = byId("image");
    image.onload = () =>
      byId("panes").style.setProperty("--shape", `${Math.min(3, image.naturalWidth / image.naturalHeight)}`);
  }

  /** The class on show. A training image's is out of fold, since the model has learnt its label.
   * @returns {Answer | undefined} */
  get answer() {
    const stored = this.current?.answer ?? undefined;
    if (this.current?.kind === "suspect") return stored;
    return this.heard ??
      (this.failure || stored?.version === this.session.model.version ? stored : undefined);
  }

  /** @param {Case | undefined} current */
  open(current) {
    this.current = current;
    this.heard = this.failure = undefined;
    if (!current) notify("model"); // Nothing would be left to hear of its return.
    this.loadImage();
    resetZoom();
    const facts = Object.entries({ ...current?.facts });
    byId("facts").replaceChildren(...facts.map(([k, v]) => element("li", {}, `${k} `, element("b", {}, v))));
    this.showClass(current?.kind === "suspect" ? current.answer?.predicted ?? "" : "");
  }

  loadImage() {
    for (const id of ["image", "under-overlay"]) {
      byId(id).removeAttribute("src"); // Or the last image stays until this one has loaded.
      if (this.current) byId(id).src = `api/cases/${this.current.digest}/image`;
    }
  }

  /** @param {string} name */
  showClass(name) {
    this.mapClass = name;
    this.refresh();
  }

  toggleOverlay() {
    const { style } = byId("overlay");
    style.opacity = style.opacity === "0" ? byId("opacity").value : "0";
  }

  // One request at a time: holding an arrow key down must not queue work for skipped cases.
  async refresh() {
    this.asked += 1;
    this.view = undefined;
    this.onChange();
    if (this.isAsking) return;
    this.isAsking = true;
    for (let shown = 0; this.current && shown !== this.asked;) {
      const asked = this.asked, answer = await this.fetchView(this.current);
      if (asked !== this.asked) continue;
      this.take(answer);
      if (this.failure?.isOutage) await pause();
      else shown = asked;
    }
    this.isAsking = false;
  }

  /** @param {Case} current @returns {Promise<View | Failure>} */
  fetchView({ digest }) {
    const settings = {
      class_index: `${this.session.model.classes.indexOf(this.mapClass)}`,
      method: byId("method").value,
      palette: byId("palette").value,
    };
    return ask(`cases/${digest}/view?${new URLSearchParams(settings)}`);
  }

  /** @param {View | Failure} answer */
  take(answer) {
    if (answer instanceof Failure) this.failure = answer;
    else {
      if (this.failure && !byId("image").naturalWidth) this.loadImage();
      this.failure = undefined;
      this.view = this.heard = answer;
      this.session.model = { version: answer.version, classes: answer.classes };
      notify("model");
    }
    this.onChange();
  }

  draw() {
    const { current, view, heard, failure, session: { title, model } } = this;
    document.body.classList.toggle("waiting", Boolean(current) && !view && !failure);
    write({ title: [title, model.version && `model ${model.version}`].filter(Boolean).join(" · ") });
    if (!current) return;
    const why = failure?.isOutage ? "No map until the model answers again" : failure?.message;
    write({
      name: current.name,
      size: heard?.size.join(" × ") ?? "",
      notes: view?.caption ?? why ?? "Waiting for the model…",
    });
    byId("notes").classList.toggle("failed", !view && Boolean(failure));
    byId("remove").hidden = current.kind !== "dropped";
    const chosen = view && this.mapClass ? view.map_class : this.mapClass;
    const classes = [["As predicted", ""], ...model.classes.map((name) => [name, name])];
    offer(byId("map-class"), classes, model.classes.includes(chosen) ? chosen : "");
    this.drawAnswer(current);
    // Redrawing would take the focus off a bar, and decode the maps again.
    if (this.drawn.view === view && this.drawn.heard === heard && this.drawn.current === current) return;
    this.drawn = { view, heard, current };
    this.drawMaps();
    this.drawOdds(current);
  }

  /** @param {Case} current */
  drawAnswer({ kind, label, facts }) {
    const { answer } = this;
    const unseen = `A model that never saw this ${facts.patient ? "patient" : "image"} says`;
    const odds = kind === "suspect" && label !== answer?.predicted ? answer?.label_probability : null;
    const isOther = answer && answer.version !== this.session.model.version;
    write({
      speaker: kind === "suspect" ? unseen : isOther ? `Model ${answer.version} said` : "The model says",
      predicted: answer?.predicted ?? "–",
      confidence: answer ? percent(answer.confidence) : "",
      labelled: label ? `Labelled ${label}${odds == null ? "" : `, which it gives ${percent(odds)}`}` : "",
    });
    byId("labelled").classList.toggle("failed", Boolean(answer) && label !== answer?.predicted);
  }

  drawMaps() {
    const { view } = this;
    if (view) byId("overlay").src = jpeg(view.overlay);
    else byId("overlay").removeAttribute("src");
    byId("legend").style.background = `linear-gradient(90deg, ${
      this.session.palettes[byId("palette").value]
    })`;
    byId("legend").classList.toggle("measured", Boolean(view?.is_measured));
    const members = (view?.members ?? []).map(({ name, share, overlay }) => {
      const part = element("b", {}, share === null ? "" : `${Math.round(100 * share)}%`);
      const image = element("img", { src: jpeg(overlay), alt: "" });
      return element("figure", {}, image, element("figcaption", {}, `${name} `, part));
    });
    byId("members").replaceChildren(...members);
    byId("members-box").hidden = !members.length;
  }

  /** @param {Case} current */
  drawOdds({ kind }) {
    const { heard } = this;
    const ranked = heard?.probabilities.toSorted((a, b) => b[1] - a[1]) ?? [];
    const doubt = heard?.uncertainty == null
      ? "This model cannot flag unfamiliar images or artefacts. Train it again to get one that can."
      : `Uncertainty ${heard.uncertainty.toFixed(2)} · unfamiliarity ${heard.unfamiliarity?.toFixed(2)}`;
    byId("odds").hidden = !heard;
    byId("flags").replaceChildren(...(heard?.flags ?? []).map((flag) => element("li", {}, flag)));
    byId("probabilities").replaceChildren(...ranked.map(([name, p]) => this.bar(name, p)));
    write({
      "odds-title": kind === "suspect" ? "The model that saw this label" : "Each class",
      doubt: heard ? doubt : "",
    });
  }

  /** @param {string} name @param {number} p */
  bar(name, p) {
    const properties = {
      title: `Show the evidence for ${name}`,
      ariaPressed: String(name === this.view?.map_class),
      onclick: () => this.showClass(name),
    };
    const button = element("button", properties, element("span", {}, name), element("span", {}, percent(p)));
    button.style.setProperty("--p", percent(p));
    return button;
  }
}
