// Joins the page's parts. Each change of state is followed by one redrawing of them all.

import { listenToKeys } from "./keys.js";
import { Ledger } from "./ledger.js";
import { byId, counted, element, isTyping, notify, write } from "./page.js";
import { Queue } from "./queue.js";
import { askName } from "./reviewer.js";
import { ask, Failure, patiently, send } from "./server.js";
import { addDisputedTiles, watchShelf } from "./shelf.js";
import { showSummary } from "./summary.js";
import { takeUploads } from "./uploads.js";
import { Verdicts } from "./verdicts.js";
import { Viewer } from "./viewer.js";
import { resetZoom, zoomBy } from "./zoom.js";

/** @param {Session} session @param {string} reviewer */
async function start(session, reviewer) {
  const ledger = new Ledger(draw);
  const viewer = new Viewer(session, draw);
  const verdicts = new Verdicts(session, viewer, ledger);
  const slides = session.has_slides ? new (await slideViewer())(session, viewer, ledger) : undefined;
  const queue = new Queue(session, ledger, (current) => (slides ?? viewer).open(current));

  function draw() {
    const count = ledger.progress.left_out.length;
    const remedy = "Give each a patient in the list “Need a patient”.";
    const which = counted(count, session.has_slides ? "labelled case" : "labelled image");
    notify("left out", count ? `Left out of the export: ${which}. ${remedy}` : "");
    write({ "reviewer-name": ledger.progress.reviewer });
    addDisputedTiles(session, ledger.progress);
    for (const part of [queue, viewer, verdicts, slides]) part?.draw();
  }

  if (slides) await watchShelf(session, () => queue.refresh());
  await ledger.become(reviewer);
  queue.start();
  byId("rename").onclick = async () => ledger.become(await askName(ledger.reviewer));
  byId("open-summary").onclick = () => ledger.sync().then(showSummary);
  byId("remove").onclick = async () => {
    const { current } = viewer;
    if (!current) return;
    await ledger.sync();
    const answer = await send(`cases/${current.digest}/removal`, {});
    notify("refused", answer instanceof Failure ? answer.message : "");
    if (!(answer instanceof Failure)) queue.remove(current);
  };
  giveKeys(queue, viewer, verdicts, slides);
  return {
    session,
    onAnswers: draw,
    onAdded: (/** @type {Case[]} */ added, isFirst = false) => queue.add(added, isFirst && !isTyping()),
  };
}

// OpenSeadragon is large, and only slides need it.
async function slideViewer() {
  await new Promise((onload, onerror) => {
    document.head.append(element("script", { src: "openseadragon.min.js", onload, onerror }));
  });
  return (await import("./slides.js")).Slides;
}

/** @param {Queue} queue @param {Viewer} viewer @param {Verdicts} verdicts
 * @param {import("./slides.js").Slides} [slides] */
function giveKeys(queue, viewer, verdicts, slides) {
  const next = () => queue.step(1), previous = () => queue.step(-1);
  const closer = () => slides?.current ? slides.scope.zoomBy(2) : zoomBy(1.5);
  const digits = [1, 2, 3, 4, 5, 6, 7, 8, 9].map((number) => [number, () => verdicts.toggleLabel(number)]);
  listenToKeys({
    arrowright: next,
    j: next,
    arrowleft: previous,
    k: previous,
    "+": closer,
    "=": closer,
    "-": () => slides?.current ? slides.scope.zoomBy(1 / 2) : zoomBy(1 / 1.5),
    0: () => slides?.current ? slides.scope.home() : resetZoom(),
    ".": () => slides?.jump(1),
    ",": () => slides?.jump(-1),
  }, {
    y: () => verdicts.judgeClass(true),
    n: () => verdicts.judgeClass(false),
    m: () => verdicts.judgeMap(true),
    x: () => verdicts.judgeMap(false),
    c: () => byId("comment").focus(),
    "/": () => byId("search").focus(),
    o: () => slides?.current ? slides.overlays.hide(!slides.overlays.isHidden) : viewer.toggleOverlay(),
    ...slides && {
      a: () => slides.overlays.next(),
      t: () => slides.pickInView(),
      escape: () => slides.leaveTile(),
    },
    ...Object.fromEntries(digits),
  });
}

async function load() {
  document.onkeydown = ({ key }) => {
    const isMeant = /^\w$/.test(key) && !isTyping();
    if (isMeant) notify("refused", "Not recorded: the page is still loading.");
  };
  /** @type {Promise<Session | Failure>} */
  const asked = patiently(() => ask("session"));
  const reviewer = sessionStorage.reviewer ?? await askName();
  const session = await asked;
  if (!(session instanceof Failure)) return start(session, reviewer);
  notify("session", session.message);
  throw session;
}

takeUploads(load()); // Images that are dropped before the page is ready wait for it.
