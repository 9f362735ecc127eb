// Shows one case: its image and facts at once, and the model's answer and maps when they come.

import { byId, element, listFacts, notify, offer, percent, write } from "./page.js";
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
  /** @type {unknown[]} */
  drawn = [];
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

  // A training image's class is out of fold, since the model has learnt its label. A slide's or a
  // patient's is for all its tiles, and a tile's is the one that the slide's overlay shows.
  get isStored() {
    const { kind, whole } = this.current ?? {};
    return Boolean(kind === "suspect" || whole || kind === "tile");
  }

  /** The class on show. @returns {Answer | undefined} */
  get answer() {
    const stored = this.current?.answer ?? undefined;
    if (this.isStored) return stored;
    return this.heard ??
      (this.failure || stored?.version === this.session.model.version ? stored : undefined);
  }

  // A slide has no one image.
  get pictured() {
    return this.current?.kind === "slide" ? undefined : this.current;
  }

  /** @param {Case | undefined} current */
  open(current) {
    this.current = current;
    this.heard = this.failure = undefined;
    if (!this.pictured) notify("model"); // Nothing would be left to hear of its return.
    this.loadImage();
    resetZoom();
    listFacts("facts", { ...current?.facts });
    this.showClass(this.isStored ? current?.answer?.predicted ?? "" : "");
  }

  loadImage() {
    for (const id of ["image", "under-overlay"]) {
      byId(id).removeAttribute("src"); // Or the last image stays until this one has loaded.
      if (this.pictured) byId(id).src = `api/cases/${this.pictured.digest}/image`;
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
    for (let shown = 0; this.pictured && shown !== this.asked;) {
      const asked = this.asked, answer = await this.fetchView(this.pictured);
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
      this.session.model = { version: answer.version, classes: answer.classes, model_id: answer.model_id };
      notify("model");
    }
    this.onChange();
  }

  draw() {
    const { current, view, heard, failure, session: { title, model } } = this;
    document.body.classList.toggle("waiting", Boolean(this.pictured) && !view && !failure);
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
    const shown = [view, heard, current, current.answer];
    if (shown.every((each, n) => each === this.drawn[n])) return;
    this.drawn = shown;
    this.drawMaps();
    this.drawOdds(current);
  }

  /** @param {Case} current */
  drawAnswer({ kind, label, facts, whole }) {
    const { answer } = this;
    const unseen = `A model that never saw this ${facts.patient ? "patient" : "image"} says`;
    const odds = kind === "suspect" && label !== answer?.predicted ? answer?.label_probability : null;
    const isOther = answer && answer.version !== this.session.model.version;
    const says = isOther ? `Model ${answer.version} said` : "The model says";
    write({
      speaker: kind === "suspect" ? unseen : whole ? `${says} of the whole ${whole}` : says,
      predicted: answer?.predicted || (kind === "slide" ? "No call" : "–"),
      confidence: answer?.predicted ? percent(answer.confidence) : "",
      labelled: label ? `Labelled ${label}${odds == null ? "" : `, which it gives ${percent(odds)}`}` : "",
    });
    byId("labelled").classList.toggle("failed", Boolean(answer?.predicted) && label !== answer?.predicted);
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
  drawOdds({ kind, whole, answer }) {
    const heard = answer?.probabilities ? answer : this.heard;
    const ranked = heard?.probabilities?.toSorted((a, b) => b[1] - a[1]) ?? [];
    const unfamiliarity = this.heard?.unfamiliarity?.toFixed(2);
    const doubt = heard?.uncertainty == null
      ? "This model cannot flag unfamiliar images or artefacts. Train it again to get one that can."
      : `Uncertainty ${heard.uncertainty.toFixed(2)}${
        unfamiliarity ? ` · unfamiliarity ${unfamiliarity}` : ""
      }`;
    const attention = answer?.attention == null ? "" : ` · ${percent(answer.attention)} of the attention`;
    const isOfTile = whole && heard !== answer;
    byId("odds").hidden = !ranked.length && !heard?.flags?.length;
    byId("flags").replaceChildren(...(heard?.flags ?? []).map((flag) => element("li", {}, flag)));
    byId("probabilities").replaceChildren(...ranked.map(([name, p]) => this.bar(name, p)));
    const title = isOfTile ? "The deciding tile alone" : ranked.length ? "Each class" : "Take care";
    write({
      "odds-title": kind === "suspect" ? "The model that saw this label" : title,
      doubt: ranked.length && kind !== "slide" ? doubt + attention : "",
    });
  }

  /** @param {string} name @param {number} p */
  bar(name, p) {
    const properties = {
      title: this.pictured ? `Show the evidence for ${name}` : "",
      ariaPressed: String(name === this.view?.map_class),
      onclick: () => this.showClass(name),
    };
    const button = element("button", properties, element("span", {}, name), element("span", {}, percent(p)));
    button.style.setProperty("--p", percent(p));
    return button;
  }
}
