// Shows one slide with its results. The verdict form is about the slide, or about the tile that is picked.

import { Overlays } from "./overlays.js";
import { byId, counted, listFacts, notify, write } from "./page.js";
import { paint } from "./paint.js";
import { Scope } from "./scope.js";
import { ask, Failure, patiently } from "./server.js";
import { placeOf, tileOf } from "./shelf.js";

const TILES_AROUND = 4, INK = "#1f1b2b";

export class Slides {
  /** In the list. @type {Case | undefined} */
  chosen;
  /** The slide on show. @type {Case | undefined} */
  current;
  /** @type {SlideView | undefined} */
  slide;
  /** @type {Case | undefined} */
  tile;
  region = -1;
  problem = "";
  // Each choice outdates the answers that are still on their way.
  opened = 0;
  picked = 0;

  /** @param {Session} session @param {import("./viewer.js").Viewer} viewer
   * @param {import("./ledger.js").Ledger} ledger */
  constructor(session, viewer, ledger) {
    this.session = session;
    this.viewer = viewer;
    this.ledger = ledger;
    this.scope = new Scope({
      onMove: () => this.paint(),
      onClick: (x, y) => this.pick(x, y),
      onFailure: ({ message }) => this.fail(message),
    });
    this.overlays = new Overlays(session, () => this.paint());
    byId("slide-in").onclick = () => this.scope.zoomBy(2);
    byId("slide-out").onclick = () => this.scope.zoomBy(1 / 2);
    byId("slide-whole").onclick = () => this.scope.home();
    byId("previous-region").onclick = () => this.jump(-1);
    byId("next-region").onclick = () => this.jump(1);
    byId("about-slide").onclick = () => this.leaveTile();
    byId("about-tile").onclick = () => this.tile || this.pickInView();
  }

  /** Any case: a slide, a tile of one, or else an image, which is the viewer's alone.
   * @param {Case | undefined} chosen */
  async open(chosen) {
    const place = chosen?.kind === "tile" ? placeOf(chosen.digest) : undefined;
    const digest = place?.slide ?? (chosen?.kind === "slide" && chosen.digest);
    const current = this.session.cases.find((each) => each.kind === "slide" && each.digest === digest);
    if (current && chosen === this.chosen && !this.problem) return; // As while a search is typed.
    const opened = ++this.opened;
    Object.assign(this, { chosen, current, slide: undefined, region: -1, problem: "" });
    this.scope.close();
    this.overlays.open();
    byId(current ? "tile-place" : "case").prepend(byId("picture"));
    this.turnTo(place && chosen, chosen);
    if (!current) return;
    listFacts("slide-facts", current.facts);
    const path = `slides/${current.digest}`;
    /** @type {SlideView | Failure} */
    const slide = await patiently(async () =>
      opened === this.opened ? await ask(path) : new Failure("", 404)
    );
    if (opened !== this.opened) return;
    if (slide instanceof Failure) return this.fail(slide.message);
    this.slide = slide;
    this.overlays.open({ path, slide });
    await this.scope.open(path, slide);
    if (place) this.showTile(place.box);
    this.viewer.onChange();
  }

  /** @param {Case | undefined} tile */
  turnTo(tile, otherwise = this.current) {
    this.picked += 1;
    this.tile = tile;
    this.viewer.open(tile ?? otherwise);
  }

  leaveTile() {
    if (this.current && this.viewer.current !== this.current) this.turnTo(undefined);
  }

  /** The form turns to the tile at once, so that a quick key cannot land on the slide.
   * @param {number} x @param {number} y */
  async pick(x, y) {
    const { current, scope: { slide } } = this;
    if (!current) return;
    if (!slide) return notify("refused", "No tile can be picked while its slide is not on show.");
    if (x < 0 || y < 0 || x >= slide.width || y >= slide.height) return this.leaveTile();
    const [across, down] = slide.step;
    const left = Math.floor(x / across) * across, top = Math.floor(y / down) * down;
    const box = [left, top, Math.min(across, slide.width - left), Math.min(down, slide.height - top)];
    const tile = tileOf(current, box, `Tile at ${left}, ${top}`);
    this.turnTo(tile);
    const { picked } = this;
    /** @type {Pick<Case, "answer" | "label"> | Failure} */
    const known = await patiently(() => ask(`tiles/${tile.digest}`));
    if (picked !== this.picked) return;
    notify("tile", known instanceof Failure ? known.message : "");
    if (!(known instanceof Failure)) Object.assign(tile, known);
    this.viewer.onChange();
  }

  // The region's strongest tile while that is in view, and otherwise the one in the middle.
  pickInView() {
    const { centre, view } = this.scope, [x, y] = this.slide?.regions[this.region]?.peak ?? [-Infinity, 0];
    const isInView = Math.abs(x - centre.x) < centre.x - view.left &&
      Math.abs(y - centre.y) < centre.y - view.top;
    return isInView ? this.pick(x, y) : this.pick(centre.x, centre.y);
  }

  /** @param {Box} box */
  showTile(box) {
    const [left, top, width, height] = box;
    this.scope.showBox(box, TILES_AROUND * height);
    const [across, down] = this.slide?.step ?? [];
    // It may have been judged under a model with other tiles.
    if (width === across && height === down && !(left % across) && !(top % down)) this.pick(left, top);
  }

  /** @param {number} by */
  jump(by) {
    const region = this.scope.slide?.regions[this.region + by];
    if (!region || !this.slide) return;
    this.region += by;
    this.scope.showBox(region.box, TILES_AROUND * this.slide.step[1]);
    this.turnTo(undefined);
  }

  /** @param {string} problem */
  fail(problem) {
    this.problem = problem;
    this.viewer.onChange();
  }

  draw() {
    const { current, slide, region, tile } = this, regions = slide?.regions ?? [];
    byId("slide").hidden = byId("about").hidden = !current;
    byId("picture").hidden = Boolean(current) && !tile;
    if (!current) return notify("other model");
    write({
      "slide-name": current.name,
      "slide-problem": this.problem,
      "slide-size": slide?.size ?? "",
      region: regions[region]
        ? `${region + 1} of ${regions.length}: ${regions[region].text}`
        : slide
        ? counted(regions.length, "region") + " to look at"
        : "",
    });
    byId("previous-region").disabled = !regions[region - 1];
    byId("next-region").disabled = !regions[region + 1];
    byId("about-slide").ariaPressed = String(!tile);
    byId("about-tile").ariaPressed = String(Boolean(tile));
    notify("other model", slide && otherModel(slide.model, this.session.model));
    this.paint();
  }

  paint() {
    const { slide, view } = this.scope;
    paint(slide, view, this.overlays.layers, slide ? [...this.marks(slide)] : []);
  }

  /** The region on show, this reviewer's verdicts, and the picked tile.
   * @param {SlideView} slide @returns {Generator<import("./paint.js").Mark>} */
  *marks(slide) {
    const region = slide.regions[this.region], picked = this.tile && placeOf(this.tile.digest);
    if (region) yield { box: region.box, colour: INK, isDashed: true };
    if (picked) yield { box: picked.box, colour: INK, isAround: true };
    for (const digest of this.ledger.digests) {
      const place = placeOf(digest);
      const label = place?.slide === this.current?.digest && this.ledger.answer(digest, "label");
      const colour = slide.classes.find(({ name }) => name === label)?.colour ?? INK;
      if (place && label) yield { box: place.box, colour, text: `✓ ${label}` };
    }
  }
}

/** @param {ModelFacts} scored @param {ModelFacts} explaining */
function otherModel(scored, explaining) {
  if (!explaining.model_id || scored.model_id === explaining.model_id) return "";
  const which = ({ version, model_id } = scored) =>
    version === model_id ? version : `${version} (${model_id})`;
  return `This slide's results are from model ${which(scored)}, but the heatmaps come from model ` +
    `${which(explaining)}, so they do not explain them. Name the first with --run or --server, or run ` +
    "`histoline slide` with the second.";
}
