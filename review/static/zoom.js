// Zooms and pans the image and its overlay together.

import { byId } from "./page.js";

const MOST = 32;
const panes = byId("panes");
let view = { scale: 1, x: 0, y: 0 }; // The offsets are shares of a pane.

/** @param {number} scale @param {number} x @param {number} y */
function show(scale, x, y) {
  const within = (/** @type {number} */ offset) => Math.min(0, Math.max(1 - scale, offset));
  view = { scale, x: within(x), y: within(y) };
  panes.style.setProperty("--view", `translate(${100 * view.x}%, ${100 * view.y}%) scale(${scale})`);
  panes.classList.toggle("zoomed", scale > 1);
  byId("zoom-reset").textContent = `${Number(scale.toFixed(1))}×`;
}

/** @param {number} factor */
export function zoomBy(factor, x = 0.5, y = 0.5) {
  const scale = Math.min(MOST, Math.max(1, view.scale * factor));
  const gain = scale / view.scale;
  show(scale, x - (x - view.x) * gain, y - (y - view.y) * gain);
}

export const resetZoom = () => show(1, 0, 0);

for (const pane of panes.querySelectorAll("figure")) {
  const zoomAt = (/** @type {MouseEvent} */ event, /** @type {number} */ factor) => {
    const box = pane.getBoundingClientRect();
    zoomBy(factor, (event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height);
  };
  pane.onwheel = (event) => {
    if (view.scale === 1 && event.deltaY > 0) return; // The page scrolls instead.
    event.preventDefault();
    zoomAt(event, Math.exp(-event.deltaY / 400));
  };
  pane.ondblclick = (event) => zoomAt(event, 2);
  pane.onpointerdown = (event) => pane.setPointerCapture(event.pointerId);
  pane.onpointermove = (event) => {
    if (!pane.hasPointerCapture(event.pointerId)) return;
    show(
      view.scale,
      view.x + event.movementX / pane.clientWidth,
      view.y + event.movementY / pane.clientHeight,
    );
  };
}
byId("zoom-in").onclick = () => zoomBy(1.5);
byId("zoom-out").onclick = () => zoomBy(1 / 1.5);
byId("zoom-reset").onclick = resetZoom;
resetZoom();
