// The choice of a slide's overlay, with its pictures and its legend.

import { byId, element, notify, offer } from "./page.js";
import { Failure, patiently, picture } from "./server.js";

export class Overlays {
  /** @type {{path: string, slide: SlideView} | undefined} */
  source;
  /** @type {{colours?: ImageBitmap, flags?: ImageBitmap}} */
  pictures = {};
  isHidden = false;
  loading = new AbortController();

  /** @param {Session} session @param {() => void} onChange */
  constructor(session, onChange) {
    this.session = session;
    this.onChange = onChange;
    byId("layer").onchange = () => this.choose(byId("layer").value);
    byId("layer-opacity").oninput = () => this.hide(false);
  }

  get layers() {
    return { ...this.pictures, opacity: this.isHidden ? 0 : Number(byId("layer-opacity").value) };
  }

  /** @param {{path: string, slide: SlideView}} [source] */
  open(source) {
    this.source = source;
    this.load();
  }

  /** @param {boolean} isHidden */
  hide(isHidden) {
    this.isHidden = isHidden;
    this.onChange();
  }

  next() {
    const titles = this.source?.slide.overlays.map(({ title }) => title) ?? [];
    if (titles.length) this.choose(titles[(titles.indexOf(byId("layer").value) + 1) % titles.length]);
  }

  /** @param {string} title */
  choose(title) {
    sessionStorage.layer = title;
    this.isHidden = false;
    this.load();
  }

  async load() {
    this.loading.abort();
    this.pictures = {};
    this.onChange();
    byId("layer-key").replaceChildren();
    if (!this.source) return;
    const { path, slide } = this.source, { signal } = this.loading = new AbortController();
    const titles = slide.overlays.map(({ title }) => title);
    const index = Math.max(0, titles.indexOf(sessionStorage.layer));
    offer(byId("layer"), titles.map((title) => [title, title]), titles[index]);
    const get = (/** @type {string} */ name) => patiently(() => picture(`${path}/${name}`, signal));
    const colours = await get(`overlays/${index}`), flags = await get("flags");
    if (signal.aborted) return;
    notify("overlay", colours instanceof Failure ? colours.message : "");
    if (colours instanceof Failure || flags instanceof Failure) return;
    this.pictures = { colours, flags };
    byId("layer-key").replaceChildren(...this.legend(slide, slide.overlays[index].ends));
    this.onChange();
  }

  /** @param {SlideView} slide @param {string[] | null} ends Of a scale. Without one, the classes. */
  legend({ classes }, ends) {
    const entry = (/** @type {string} */ className, background = "", text = "") => {
      const swatch = element("i", { className });
      if (background) swatch.style.background = background;
      return element("span", {}, swatch, text);
    };
    const scale = `linear-gradient(90deg, ${this.session.palettes.viridis})`;
    const entries = ends
      ? [ends[0], entry("ramp", scale), ends[1]].map((each) => element("span", {}, each))
      : classes.filter(({ area }) => area).map((each) => entry("", each.colour, `${each.name} ${each.area}`));
    return [...entries, entry("hatched", "", "flagged")];
  }
}
