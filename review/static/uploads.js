// Takes images that are dropped on the page, or picked. They are kept first, and classified when a model answers.

import { byId, notify, write } from "./page.js";
import { Failure, patiently, send } from "./server.js";

/** @typedef {{session: Session, onAdded: (added: Case, isFirst: boolean) => void, onAnswers: () => void}} Page */

const PROBLEMS_LISTED = 10, ASKED_AT_ONCE = 16;
// A browser allows six requests, and the viewer and the verdicts need some.
const SENT_AT_ONCE = 2;

/** The files of a dropped file or folder, less the hidden ones.
 * @param {FileSystemEntry} entry @returns {Promise<File[]>} */
async function filesIn(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) {
    return [await new Promise((...ends) => /** @type {FileSystemFileEntry} */ (entry).file(...ends))];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const files = [];
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length;) {
    for (const each of some) files.push(...await filesIn(each));
  }
  return files;
}

/** @param {File} file @param {number} limit @returns {Promise<Case | Error>} */
async function upload(file, limit) {
  if (file.size > limit) return new Error(`larger than the limit of ${limit / 1e6} MB`);
  // A file that has gone would fail as an absent server does, and be tried for ever.
  const bytes = await file.arrayBuffer().catch(() => null);
  if (!bytes) return new Error("it cannot be read");
  return patiently(() => send(`uploads?${new URLSearchParams({ name: file.name })}`, new Blob([bytes])));
}

/** @param {File[]} files @param {Page} page */
async function keep(files, { session, onAdded }) {
  const problems = [];
  const sent = files.slice(0, SENT_AT_ONCE).map((file) => upload(file, session.upload_limit));
  for (const [number, file] of files.entries()) {
    write({ add: `Adding ${number + 1} of ${files.length}` });
    const added = await sent[number], next = files[number + SENT_AT_ONCE];
    if (next) sent.push(upload(next, session.upload_limit));
    if (added instanceof Error) problems.push(`${file.name}: ${added.message}`);
    else onAdded(added, number === problems.length);
  }
  const more = problems.length > PROBLEMS_LISTED ? [`and ${problems.length - PROBLEMS_LISTED} more`] : [];
  notify("uploads", [...problems.slice(0, PROBLEMS_LISTED), ...more].join("\n"));
}

/** @param {Page} page */
async function classify({ session, onAnswers }) {
  const waiting = session.cases.filter((each) => each.kind === "dropped" && !each.answer);
  while (waiting.length) {
    const some = waiting.splice(0, ASKED_AT_ONCE);
    /** @type {Record<string, Answer | null> | Failure} */
    const answers = await patiently(() => send("answers", some.map((each) => each.digest)));
    notify("answers", answers instanceof Failure ? answers.message : "");
    if (answers instanceof Failure) return;
    notify("model");
    for (const each of some) each.answer = answers[each.digest];
    onAnswers();
  }
}

/** @param {Promise<Page>} ready */
export function takeUploads(ready) {
  let classifying = ready.then(classify), unsent = 0;

  async function add(/** @type {File[]} */ files) {
    byId("add").ariaBusy = "true";
    const page = await ready;
    notify("uploads");
    unsent += 1;
    await keep(files, page);
    unsent -= 1;
    write({ add: "Add images" });
    await (classifying = classifying.then(() => classify(page)));
    byId("add").ariaBusy = "false";
  }

  addEventListener("beforeunload", (event) => unsent && event.preventDefault());
  byId("add").onclick = () => byId("files").click();
  byId("files").onchange = () => {
    add([...byId("files").files ?? []]);
    byId("files").value = "";
  };
  document.ondragover = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  };
  document.ondragleave = () => document.body.classList.remove("dropping");
  document.ondrop = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.remove("dropping");
    const found = [...event.dataTransfer.items].map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? filesIn(entry) : item.getAsFile() ?? [];
    });
    Promise.all(found).then((lists) => add(lists.flat()), (error) => notify("uploads", error.message));
  };
}
