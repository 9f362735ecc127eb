// The summary of the verdicts, and the downloads.

import { ask, byId, element } from "./page.js";

const HEADINGS = ["Model's class", "Verdicts", "Agree with class", "Agree with map", "Labels changed"];
const agreement = ([agree, answered]) => (answered ? `${agree} of ${answered} (${Math.round((100 * agree) / answered)}%)` : "–");

function row(name, tally) {
  const cells = [tally.verdicts, agreement(tally.class_agrees), agreement(tally.map_agrees), tally.relabelled];
  return element("tr", {}, element("th", {}, name), ...cells.map((cell) => element("td", {}, cell)));
}

function tallies({ version, reviewers, overall, classes }) {
  const table = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, ...HEADINGS.map((heading) => element("th", {}, heading)))),
    element("tbody", {}, ...classes.map((each) => row(each.name, each))),
    element("tfoot", {}, row("All", overall)),
  );
  return [element("h2", {}, `Model ${version}, reviewed by ${reviewers.join(", ")}`), table];
}

export async function showSummary() {
  const summary = await ask("summary");
  const sections = summary.versions.flatMap(tallies);
  byId("tallies").replaceChildren(...(sections.length ? sections : [element("p", {}, "There are no verdicts yet.")]));
  byId("manifest").replaceChildren(...summary.manifest.map((line) => element("p", {}, line)));
  byId("rerun").textContent = summary.rerun;
  byId("rerun").hidden = byId("download-manifest").hidden = !summary.has_manifest;
  byId("folder").textContent = `Verdicts are kept in ${summary.folder}`;
  byId("summary").showModal();
}

byId("close-summary").onclick = () => byId("summary").close();
