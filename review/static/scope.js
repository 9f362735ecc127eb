// Pans and zooms a whole slide, through OpenSeadragon. Positions are in the slide's full-size pixels.

import { byId, write } from "./page.js";
import { Failure, patiently, picture } from "./server.js";

// A browser allows six requests, and the verdicts and the maps need some.
const LOADED_AT_ONCE = 4;
const BETWEEN_DRAFTS = 400, CLOSEST = 4, LONGEST_BAR = 140;
const OPTIONS = {
  drawer: "canvas",
  showNavigationControl: false,
  keyboardNavEnabled: false,
  imageLoaderLimit: LOADED_AT_ONCE,
  maxTilesPerFrame: 64,
  maxImageCacheCount: 200,
  timeout: 2 ** 30, // A piece waits for its server, which may have to read a whole slide for it.
  immediateRender: true,
  minPixelRatio: 0.7, // The level that is nearest to the screen's pixels, not the next finer one.
  maxZoomPixelRatio: CLOSEST,
  minZoomImageRatio: 0.5,
  animationTime: 0.25,
  zoomPerScroll: 1.4,
  preserveImageSizeOnResize: true,
  gestureSettingsMouse: { clickToZoom: false },
  gestureSettingsTouch: { dblClickToZoom: false },
};

// Unless it finds this, OpenSeadragon adds an inline style, which the page's policy refuses.
document.head.appendChild(document.createElementNS(null, "style")).setAttribute(
  "data-openseadragon-mobile-css",
  "",
);

export class Scope {
  /** @type {SlideView | undefined} */
  slide;
  loading = new AbortController();
  isWhole = true; // Then it stays so when the window changes.

  /** @param {{onMove: () => void, onClick: (x: number, y: number) => void,
   *   onFailure: (failure: Failure) => void}} listeners */
  constructor({ onMove, onClick, onFailure }) {
    this.onFailure = onFailure;
    this.stage = byId("stage");
    const dragon = this.dragon = OpenSeadragon({ element: this.stage, ...OPTIONS });
    this.spareFrames(onMove);
    dragon.addHandler("canvas-key", (event) => event.preventDefaultAction = true);
    dragon.addHandler("viewport-change", () => {
      dragon.imageLoader.clear(); // What is still in view is asked for again.
      this.stage.ariaBusy = "true";
    });
    dragon.addHandler("canvas-click", ({ quick, position }) => {
      const { scale, left, top } = this.view;
      if (quick) onClick(left + position.x / scale, top + position.y / scale);
    });
    dragon.addHandler("update-viewport", () => this.draw());
    dragon.addHandler("after-resize", () => setTimeout(() => this.isWhole && this.home()));
    for (const gesture of ["drag", "scroll", "pinch"]) {
      dragon.addHandler(`canvas-${gesture}`, () => this.isWhole = false);
    }
  }

  /** OpenSeadragon draws every frame while a piece is missing. Without a graphics card, that
   * takes several times as long as to load them. @param {() => void} onMove */
  spareFrames(onMove) {
    const { dragon, stage } = this, draw = dragon.drawer.draw.bind(dragon.drawer);
    let drawn = { view: "", slide: this.slide, time: 0 };
    dragon.drawer.draw = (images) => {
      const view = JSON.stringify([this.view, stage.clientWidth, stage.clientHeight, devicePixelRatio]);
      const hasMoved = view !== drawn.view || this.slide !== drawn.slide;
      const isDue = !images.length || this.isLoaded ||
        performance.now() - drawn.time > BETWEEN_DRAFTS;
      if (!hasMoved && !isDue) return;
      draw(images);
      if (hasMoved) onMove();
      drawn = { view, slide: this.slide, time: performance.now() };
    };
  }

  /** The screen's pixels for one of the slide's, and the slide's position at the top left. */
  get view() {
    const { x, y, width } = this.dragon.viewport.getBounds(true), unit = this.slide?.width ?? 1;
    return { scale: this.stage.clientWidth / (width * unit), left: x * unit, top: y * unit };
  }

  // The viewer's own answer may still be for the last slide.
  get isLoaded() {
    return Boolean(this.dragon.world.getItemAt(0)?.getFullyLoaded());
  }

  get centre() {
    const { x, y } = this.dragon.viewport.getCenter(), unit = this.slide?.width ?? 1;
    return { x: x * unit, y: y * unit };
  }

  close() {
    this.slide = undefined;
    this.loading.abort();
    this.dragon.close();
    this.stage.ariaBusy = "true";
    byId("scale-bar").hidden = true;
  }

  /** @param {string} path @param {SlideView} slide @returns {Promise<void>} */
  open(path, slide) {
    this.close();
    const { signal } = this.loading = new AbortController();
    const { width, height, piece } = slide, finest = Math.ceil(Math.log2(Math.max(width, height, piece)));
    const tileSource = {
      ...{ width, height, tileSize: piece, minLevel: Math.log2(piece), maxLevel: finest },
      /** @param {number} level @param {number} column @param {number} row */
      getTileUrl: (level, column, row) => `${path}/pieces/${finest - level}/${column}/${row}`,
      hasTransparency: () => false,
      downloadTileStart: (/** @type {PieceJob} */ job) => this.load(job, signal),
      downloadTileAbort() {},
    };
    return new Promise((opened) => {
      const success = () => {
        if (signal.aborted) return;
        this.slide = slide;
        this.home();
        opened();
      };
      this.dragon.addTiledImage({ tileSource, success });
    });
  }

  /** @param {PieceJob} job @param {AbortSignal} signal */
  async load(job, signal) {
    const image = await patiently(() => picture(job.src, signal));
    if (!(image instanceof Failure)) return job.finish(image, null, "imageBitmap");
    job.fail(image.message, null);
    if (!signal.aborted) this.onFailure(image);
  }

  home() {
    this.isWhole = true;
    this.dragon.viewport.goHome(true);
  }

  /** @param {number} factor */
  zoomBy(factor) {
    const { x, y } = this.centre;
    this.show(x, y, 2 ** Math.round(Math.log2(this.view.scale * factor)));
  }

  /** With room around it. @param {Box} box */
  showBox([left, top, width, height], context = 0) {
    const fit = (/** @type {number} */ room, /** @type {number} */ side) =>
      room / Math.max(1.1 * side, context);
    const scale = Math.min(fit(this.stage.clientWidth, width), fit(this.stage.clientHeight, height), 2);
    this.show(left + width / 2, top + height / 2, 2 ** Math.floor(Math.log2(scale)));
  }

  /** Keys and jumps end on a power of two, where the image is sharpest and quickest to load.
   * @param {number} x @param {number} y @param {number} scale */
  show(x, y, scale) {
    if (!this.slide) return;
    this.isWhole = false;
    const { viewport } = this.dragon, unit = this.slide.width;
    const zoom = Math.min(CLOSEST, scale) * unit / this.stage.clientWidth;
    viewport.zoomTo(Math.max(zoom, viewport.getMinZoom()), null, true);
    viewport.panTo(new OpenSeadragon.Point(x / unit, y / unit), true);
  }

  draw() {
    if (!this.slide) return;
    this.stage.ariaBusy = String(!this.isLoaded);
    const microns = this.slide.microns / this.view.scale, most = LONGEST_BAR * microns;
    const power = 10 ** Math.floor(Math.log10(most));
    const length = power * ([5, 2].find((each) => each * power <= most) ?? 1);
    byId("scale-bar").hidden = false;
    byId("scale-bar").style.width = `${length / microns}px`;
    write({ "scale-bar": length < 1000 ? `${length} µm` : `${length / 1000} mm` });
  }
}
