// Asks who is reviewing. The name is the tab's own: the browser's last one is only a suggestion.

import { byId, counted, element, write } from "./page.js";
import { ask, Failure, patiently, send } from "./server.js";

/** Resolves to a name, which is `current` if the dialog is only closed. @returns {Promise<string>} */
export async function askName(current = "") {
  const [dialog, box] = [byId("naming"), byId("reviewer")];
  box.value = current || (localStorage.lastReviewer ?? "");
  box.oninput = () => box.setCustomValidity("");
  dialog.showModal();
  box.select();
  offerKnown();
  const name = await new Promise((named) => {
    dialog.oncancel = (event) => current || event.preventDefault();
    dialog.onclose = () => current ? named(current) : dialog.showModal();
    byId("name-form").onsubmit = (event) => {
      event.preventDefault();
      // As the server would refuse it, with every verdict under it.
      const typed = box.value.replace(/[\s\p{Cc}]+/gu, " ").trim();
      box.setCustomValidity(typed ? "" : "Type your name");
      if (box.reportValidity()) named(typed);
    };
  });
  const unnamed = [...byId("unnamed").querySelectorAll("input")].filter((each) => each.checked);
  if (unnamed.length) {
    await patiently(() => send("claims", { reviewer: name, unnamed: unnamed.map((each) => each.value) }));
  }
  dialog.onclose = null;
  dialog.close();
  return sessionStorage.reviewer = localStorage.lastReviewer = name;
}

async function offerKnown() {
  write({ unnamed: "" });
  /** @type {{named: string[], unnamed: Record<string, number>} | Failure} */
  const known = await ask("reviewers");
  if (known instanceof Failure) return;
  byId("reviewers").replaceChildren(...known.named.map((name) => new Option(name)));
  for (const [value, count] of Object.entries(known.unnamed)) {
    const where = value === localStorage.reviewer ? " in this browser" : "";
    const text = `Mine too: ${counted(count, "verdict")} given without a name${where}, as “${value}”`;
    byId("unnamed").append(element("label", {}, element("input", { type: "checkbox", value }), text));
  }
}
