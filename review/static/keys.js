// Every key has one owner: an open dialog, the box that is being typed in, or else the page's actions.

import { isTyping } from "./page.js";

/** @param {Record<string, () => void>} moves They repeat while a key is held.
 * @param {Record<string, () => void>} toggles */
export function listenToKeys(moves, toggles) {
  document.onkeydown = (event) => {
    const key = event.key?.toLowerCase() ?? "", focused = /** @type {HTMLElement} */ (document.activeElement);
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (document.querySelector("dialog[open]")) return;
    if (isTyping()) {
      if (key !== "escape" && !(key === "enter" && focused.matches("input"))) return;
      event.preventDefault(); // Escape would empty the search.
      return focused.blur();
    }
    // A menu that still has the focus would take these for a choice.
    if (key in moves || key in toggles || (focused.matches("select") && /^\S$/.test(key))) {
      event.preventDefault();
    }
    (moves[key] ?? (event.repeat ? undefined : toggles[key]))?.();
  };
  // After a choice with the pointer, the other arrows and Home, End and the page keys must not alter it.
  let isPointing = false;
  addEventListener("pointerdown", () => isPointing = true);
  addEventListener("keydown", () => isPointing = false);
  addEventListener("change", () => {
    if (isPointing && document.activeElement instanceof HTMLSelectElement) document.activeElement.blur();
  });
}
