// Joins the page's parts, and gives them their keys.

import { ask, byId, complain } from "./page.js";
import { Queue } from "./queue.js";
import { showSummary } from "./summary.js";
import { takeUploads } from "./uploads.js";
import { Verdicts } from "./verdicts.js";
import { Viewer } from "./viewer.js";
import { resetZoom, zoomBy } from "./zoom.js";

function start(session) {
  byId("title").textContent = [session.title, `model ${session.version}`].filter(Boolean).join(" · ");
  // Until they give their names, two reviewers must still not share one.
  byId("reviewer").value = localStorage.reviewer ||= `Reviewer ${Math.random().toString(36).slice(2, 6)}`;
  const verdicts = new Verdicts(session, () => queue.draw());
  const viewer = new Viewer(session, (current, view) => current === queue.current && verdicts.open(current, view));
  const queue = new Queue(session.cases, verdicts.isReviewed, (current) => {
    verdicts.close();
    byId("empty").hidden = Boolean(current);
    byId("case").hidden = byId("side").hidden = !current;
    byId("empty-title").textContent = queue.name === "mistakes" ? "The model made no mistake" : "Drop images here";
    if (current) viewer.open(current);
  });
  queue.start();

  takeUploads(session.upload_limit, (added, isFirst) => {
    queue.add(added);
    if (isFirst && !document.activeElement.matches("#comment, #patient")) queue.choose("dropped", added.digest);
  });
  byId("reviewer").onchange = ({ target }) => {
    localStorage.reviewer = target.value = target.value.trim() || localStorage.reviewer;
    queue.open(queue.index);
  };
  byId("open-summary").onclick = () => verdicts.save().then(showSummary).catch((error) => complain(error.message));
  listenToKeys(queue, viewer, verdicts);
}

function listenToKeys(queue, viewer, verdicts) {
  const moves = {
    arrowright: () => queue.step(1),
    arrowleft: () => queue.step(-1),
    j: () => queue.step(1),
    k: () => queue.step(-1),
    "+": () => zoomBy(1.5),
    "=": () => zoomBy(1.5),
    "-": () => zoomBy(1 / 1.5),
    0: resetZoom,
  };
  const toggles = {
    y: () => verdicts.judgeClass(true),
    n: () => verdicts.judgeClass(false),
    m: () => verdicts.judgeMap(true),
    x: () => verdicts.judgeMap(false),
    c: () => verdicts.startComment(),
    o: () => viewer.toggleOverlay(),
  };
  for (let number = 1; number <= 9; number++) toggles[number] = () => verdicts.relabel(number - 1);

  document.onkeydown = (event) => {
    const key = event.key?.toLowerCase();
    if (event.ctrlKey || event.metaKey || event.altKey || byId("summary").open) return;
    if (event.target.matches("input, textarea, select")) {
      if (key === "escape") event.target.blur();
      return;
    }
    if (verdicts.earlyText !== null && event.key.length === 1) {
      verdicts.earlyText += event.key;
      return event.preventDefault();
    }
    const action = moves[key] ?? (event.repeat ? null : toggles[key]);
    if (!action) return;
    event.preventDefault();
    action();
  };
}

ask("session").then(start).catch((error) => complain(error.message));
