// Takes images that are dropped on the page, or picked. They are kept first, and classified when a model answers.

import { byId, notify, write } from "./page.js";
import { Failure, patiently, send } from "./server.js";

/** @typedef {{session: Session, onAdded: (added: Case[], isFirst: boolean) => void, onAnswers: () => void}} Page */

const PROBLEMS_LISTED = 10;
// For one request. Proxies refuse an address of over 8 kB.
const MOST_FILES = 64, MOST_BYTES = 4e6, MOST_LETTERS = 6000;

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

/** A large file goes alone. @param {File[]} files */
function* batches(files) {
  const batch = [];
  let bytes = 0, letters = 0;
  for (const file of files) {
    const own = `&${new URLSearchParams({ name: file.name })}&size=${file.size}`.length;
    const isFull = batch.length === MOST_FILES || bytes + file.size > MOST_BYTES;
    if (batch.length && (isFull || letters + own > MOST_LETTERS)) {
      yield batch.splice(0);
      bytes = letters = 0;
    }
    batch.push(file);
    bytes += file.size;
    letters += own;
  }
  if (batch.length) yield batch;
}

/** @param {File} file @param {number} limit @returns {Promise<ArrayBuffer | Error>} */
async function read(file, limit) {
  if (file.size > limit) return new Error(`larger than the limit of ${limit / 1e6} MB`);
  // A file that has gone would fail as an absent server does, and be tried for ever.
  return await file.arrayBuffer().catch(() => new Error("it cannot be read"));
}

/** @param {File[]} files @param {number} limit @returns {Promise<(Case | Error)[]>} */
async function upload(files, limit) {
  const contents = await Promise.all(files.map((file) => read(file, limit)));
  const query = new URLSearchParams(), parts = /** @type {ArrayBuffer[]} */ ([]);
  for (const [number, content] of contents.entries()) {
    if (content instanceof Error) continue;
    query.append("name", files[number].name);
    query.append("size", String(content.byteLength));
    parts.push(content);
  }
  /** @type {(Case | {error: string})[] | Failure} */
  const kept = parts.length ? await patiently(() => send(`uploads?${query}`, new Blob(parts))) : [];
  let taken = 0;
  return contents.map((content) => {
    if (content instanceof Error) return content;
    const outcome = kept instanceof Failure ? kept : kept[taken++];
    return "error" in outcome ? new Error(outcome.error) : outcome;
  });
}

/** @param {File[]} files @param {Page} page @param {() => void} onKept */
async function keep(files, { session, onAdded }, onKept) {
  const problems = [];
  let done = 0;
  for (const batch of batches(files)) {
    write({ add: `Adding ${done + 1} of ${files.length}` });
    const isFirst = done === problems.length, added = [];
    for (const [number, each] of (await upload(batch, session.upload_limit)).entries()) {
      if (each instanceof Error) problems.push(`${batch[number].name}: ${each.message}`);
      else added.push(each);
    }
    done += batch.length;
    if (added.length) onAdded(added, isFirst);
    onKept();
  }
  const more = problems.length > PROBLEMS_LISTED ? [`and ${problems.length - PROBLEMS_LISTED} more`] : [];
  notify("uploads", [...problems.slice(0, PROBLEMS_LISTED), ...more].join("\n"));
}

/** Until no image waits. @param {Page} page @param {Set<Case>} asked */
async function classify({ session, onAnswers }, asked) {
  const waits = (/** @type {Case} */ each) => each.kind === "dropped" && !each.answer && !asked.has(each);
  for (let some; (some = session.cases.filter(waits).slice(0, MOST_FILES)).length;) {
    const digests = some.map((each) => each.digest);
    for (const each of some) asked.add(each);
    /** @type {Record<string, Answer | null> | Failure} */
    const answers = await patiently(() => send("answers", digests));
    notify("answers", answers instanceof Failure ? answers.message : "");
    if (answers instanceof Failure) return;
    notify("model");
    for (const each of some) each.answer = answers[each.digest];
    onAnswers();
  }
}

/** @param {Promise<Page>} ready */
export function takeUploads(ready) {
  /** @type {Set<Case>} */
  const asked = new Set();
  // Two requests at once, so that the model works while an answer is drawn.
  let lanes = [Promise.resolve(), Promise.resolve()], adding = 0, unsent = 0;

  function classifyAll() {
    lanes = lanes.map((lane) => lane.then(async () => classify(await ready, asked)));
  }

  async function add(/** @type {File[]} */ files) {
    byId("add").ariaBusy = "true";
    const page = await ready;
    notify("uploads");
    if (!adding++) asked.clear(); // Those that got no answer have another try.
    unsent += 1;
    await keep(files, page, classifyAll);
    unsent -= 1;
    write({ add: "Add images" });
    await Promise.all(lanes);
    if (!--adding) byId("add").ariaBusy = "false";
  }

  classifyAll();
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
