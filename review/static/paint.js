// Paints over the slide. An overlay has one pixel for each tile, so its cost does not grow with their number.

import { byId } from "./page.js";

const SMALLEST_HATCHED = 6, SMALLEST_MARK = 10;
const canvas = /** @type {HTMLCanvasElement} */ (/** @type {HTMLElement} */ (byId("paint")));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** @typedef {{scale: number, left: number, top: number}} Sight */
/** @typedef {{colours?: ImageBitmap, flags?: ImageBitmap, opacity: number}} Layers */
/** @typedef {{box: Box, colour: string, isDashed?: boolean, isAround?: boolean, text?: string}} Mark */

function hatching() {
  const cell = new OffscreenCanvas(10, 10);
  const own = /** @type {OffscreenCanvasRenderingContext2D} */ (cell.getContext("2d"));
  own.strokeStyle = "#fff";
  own.stroke(new Path2D("M-1 11 11-1M-1 1 1-1M9 11 11 9"));
  return pen.createPattern(cell, "repeat") ?? "#fff";
}

/** @type {unknown[]} */
let painted = [];

/** @param {SlideView | undefined} slide @param {Sight} sight @param {Layers} layers @param {Mark[]} marks */
export function paint(slide, sight, layers, marks) {
  const sizes = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
  const shown = [slide, layers.colours, JSON.stringify([sight, layers.opacity, marks, sizes])];
  if (shown.every((each, n) => each === painted[n])) return; // As after each letter of a comment.
  painted = shown;
  clear();
  if (slide && layers.opacity) paintTiles(slide, sight, layers);
  for (const mark of marks) paintMark(sight, mark);
}

/** Empties the canvas, and gives it the screen's resolution. */
function clear() {
  const { clientWidth, clientHeight } = canvas;
  const [width, height] = [clientWidth, clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  pen.reset();
  pen.scale(width / clientWidth || 1, height / clientHeight || 1);
}

/** Flagged tiles are hatched, as on the class map.
 * @param {SlideView} slide @param {Sight} sight @param {Layers} layers */
function paintTiles(slide, sight, { colours, flags, opacity }) {
  const { scale, left, top } = sight, cell = slide.step[0] * scale;
  pen.save();
  pen.beginPath();
  pen.rect(-left * scale, -top * scale, slide.width * scale, slide.height * scale);
  pen.clip(); // The last tiles end at the slide's edge.
  pen.imageSmoothingEnabled = cell * devicePixelRatio < 1; // Or a lone tile could fall between pixels.
  if (flags && cell >= SMALLEST_HATCHED) {
    stretch(flags, slide, sight);
    Object.assign(pen, { globalCompositeOperation: "source-in", fillStyle: hatching() });
    pen.fillRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  }
  Object.assign(pen, { globalCompositeOperation: "destination-over", globalAlpha: opacity });
  if (colours) stretch(colours, slide, sight);
  pen.restore();
}

/** Only the cells in view: a browser loses precision on a rectangle far larger than the screen.
 * @param {ImageBitmap} grid @param {SlideView} slide @param {Sight} sight */
function stretch(grid, { step: [across, down] }, { scale, left, top }) {
  const column = Math.max(0, Math.floor(left / across)), row = Math.max(0, Math.floor(top / down));
  const columns = Math.min(grid.width, Math.ceil((left + canvas.clientWidth / scale) / across)) - column;
  const rows = Math.min(grid.height, Math.ceil((top + canvas.clientHeight / scale) / down)) - row;
  const x = (column * across - left) * scale, y = (row * down - top) * scale;
  if (columns <= 0 || rows <= 0) return;
  pen.drawImage(grid, column, row, columns, rows, x, y, columns * across * scale, rows * down * scale);
}

/** A frame that shows on any tissue, and at any zoom. @param {Sight} sight @param {Mark} mark */
function paintMark({ scale, left, top }, { box, colour, isDashed, isAround, text }) {
  const [width, height] = box.slice(2).map((side) =>
    Math.max(SMALLEST_MARK, side * scale) + (isAround ? 10 : 0)
  );
  const x = (box[0] + box[2] / 2 - left) * scale - width / 2;
  const y = (box[1] + box[3] / 2 - top) * scale - height / 2;
  pen.setLineDash(isDashed ? [9, 6] : []);
  for (const [strokeStyle, lineWidth] of [["#fff", 5], [colour, 3]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).strokeRect(x, y, width, height);
  }
  pen.font = "600 12px system-ui, sans-serif";
  if (!text || width < 48) return;
  const length = Math.min(pen.measureText(text).width, width - 12);
  Object.assign(pen, { fillStyle: "#fff" }).fillRect(x + 3, y + 3, length + 6, 17);
  Object.assign(pen, { fillStyle: "#1f1b2b" }).fillText(text, x + 6, y + 16, length);
}
