// Keeps the page's slides in step with their folder, which `histoline slide` may still be filling.

import { byId, counted, element, notify, write } from "./page.js";
import { ask, Failure } from "./server.js";

const BETWEEN_LOOKS = 2000;

/** A tile is known by its slide and its box. @param {string} digest
 * @returns {{slide: string, box: Box} | undefined} */
export function placeOf(digest) {
  const [slide, ...box] = digest.split("-");
  return box.length === 4 ? { slide, box: /** @type {Box} */ (box.map(Number)) } : undefined;
}

/** Its verdicts are filed under its slide's model from the start, though its class comes later.
 * @param {Case} slide @param {number[]} box @param {string} name @returns {Case} */
export function tileOf(slide, box, name) {
  const answer = { version: slide.answer?.version ?? "", predicted: "", confidence: 0 };
  const digest = [slide.digest, ...box].join("-");
  return { digest, name, kind: "tile", label: null, facts: {}, answer, classes: slide.classes };
}

/** Resolves after the first look.
 * @param {Session} session @param {() => void} onChange */
export async function watchShelf(session, onChange, revision = "") {
  /** @type {Shelf | Failure} */
  const shelf = await ask(`slides?${new URLSearchParams({ revision })}`);
  const isKnown = !(shelf instanceof Failure);
  setTimeout(() => watchShelf(session, onChange, isKnown ? shelf.revision : revision), BETWEEN_LOOKS);
  if (!isKnown) return notify("shelf", shelf.isOutage ? "" : shelf.message);
  notify("shelf", shelf.problems.join("\n"));
  if (!shelf.cases) return;
  const { missing = [] } = shelf;
  byId("missing").hidden = !missing.length;
  write({ "missing-title": `${counted(missing.length, "slide")} without results` });
  byId("missing-slides").replaceChildren(...missing.map((line) => element("li", {}, line)));
  // A slide that has not changed stays the same object, and so stays open.
  const slides = session.cases.filter(({ kind }) => kind === "slide");
  const known = new Map(slides.map((each) => [each.revision, each]));
  const others = session.cases.filter(({ kind }) => kind !== "slide");
  session.cases = [...others, ...shelf.cases.map((each) => known.get(each.revision) ?? each)];
  if (revision) onChange();
}

/** A tile is in no list until reviewers disagree on it. @param {Session} session @param {Progress} progress */
export function addDisputedTiles({ cases }, { images }) {
  for (const [digest, standing] of Object.entries(images)) {
    const place = standing?.dispute && placeOf(digest);
    if (!place || cases.some((each) => each.digest === digest)) continue;
    const slide = cases.find((each) => each.kind === "slide" && each.digest === place.slide);
    const name = `${slide?.name} at ${place.box[0]}, ${place.box[1]}`;
    if (slide) cases.push(tileOf(slide, place.box, name));
  }
}
