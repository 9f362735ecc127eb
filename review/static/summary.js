// The summary of the verdicts, and the downloads.

import { byId, element, notify, write } from "./page.js";
import { ask, Failure } from "./server.js";

const HEADINGS = ["Model's class", "Verdicts", "Agree with class", "Agree with map"];
const agreement = (/** @type {number[]} */ [agree, answered]) =>
  answered ? `${agree} of ${answered} (${Math.round(100 * agree / answered)}%)` : "–";

/** @param {string} name @param {Tally} tally */
function row(name, tally) {
  const cells = [`${tally.verdicts}`, agreement(tally.class_agrees), agreement(tally.map_agrees)];
  return element("tr", {}, element("th", {}, name), ...cells.map((cell) => element("td", {}, cell)));
}

/** @param {Tallies} tallies */
function section({ version, reviewers, overall, classes }) {
  const table = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, ...HEADINGS.map((heading) => element("th", {}, heading)))),
    element("tbody", {}, ...classes.map((each) => row(each.name || "No answer", each))),
    element("tfoot", {}, row("All", overall)),
  );
  return [element("h2", {}, `Model ${version || "unknown"}, reviewed by ${reviewers.join(", ")}`), table];
}

export async function showSummary() {
  /** @type {Summary | Failure} */
  const summary = await ask("summary");
  notify("summary", summary instanceof Failure && !summary.isOutage ? summary.message : "");
  if (summary instanceof Failure) return;
  const sections = summary.versions.flatMap(section);
  byId("tallies").replaceChildren(
    ...sections.length ? sections : [element("p", {}, "There are no verdicts yet.")],
  );
  byId("caveat").hidden = !sections.length;
  byId("manifest").replaceChildren(...summary.manifest.map((line) => element("p", {}, line)));
  write({ rerun: summary.rerun, folder: `Verdicts are kept in ${summary.folder}` });
  byId("rerun").hidden = byId("download-manifest").hidden = !summary.has_manifest;
  byId("download-beside").hidden = !summary.beside;
  write({ "download-beside": `Download the manifest of ${summary.beside}` });
  byId("summary").showModal();
}

byId("close-summary").onclick = () => byId("summary").close();
