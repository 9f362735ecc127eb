// Takes images that are dropped on the page, or picked.

import { byId, complain, send } from "./page.js";

const PROBLEMS_LISTED = 10;
// Enough to keep the model busy. A browser allows six requests, and the viewer needs some.
const AT_ONCE = 3;

// The files of a dropped file or folder, less the hidden ones.
async function filesIn(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [await new Promise((found, failed) => entry.file(found, failed))];
  const reader = entry.createReader();
  const files = [];
  for (let some; (some = await new Promise((found, failed) => reader.readEntries(found, failed))).length; ) {
    for (const each of some) files.push(...(await filesIn(each)));
  }
  return files;
}

export function takeUploads(limit, onAdded) {
  // Never rejects: one bad file costs no other its result.
  async function upload(file) {
    if (file.size > limit) return new Error(`larger than the limit of ${limit / 1e6} MB`);
    return send(`uploads?${new URLSearchParams({ name: file.name })}`, file).catch((error) => error);
  }

  async function add(files) {
    const problems = [];
    const sent = files.slice(0, AT_ONCE).map(upload);
    for (const [number, file] of files.entries()) {
      byId("add").textContent = `Adding ${number + 1} of ${files.length}`;
      const added = await sent.shift();
      if (files[number + AT_ONCE]) sent.push(upload(files[number + AT_ONCE]));
      if (added instanceof Error) problems.push(`${file.name}: ${added.message}`);
      else onAdded(added, number === problems.length);
    }
    byId("add").textContent = "Add images";
    const more = problems.length > PROBLEMS_LISTED ? [`and ${problems.length - PROBLEMS_LISTED} more`] : [];
    if (problems.length) complain([...problems.slice(0, PROBLEMS_LISTED), ...more].join("\n"));
  }

  byId("add").onclick = () => byId("files").click();
  byId("files").onchange = ({ target }) => {
    add([...target.files]);
    target.value = "";
  };
  document.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  };
  document.ondragleave = () => document.body.classList.remove("dropping");
  document.ondrop = async (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.remove("dropping");
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const found = items.map((item) => (item.webkitGetAsEntry() ? filesIn(item.webkitGetAsEntry()) : [item.getAsFile()]));
    await Promise.all(found).then((lists) => add(lists.flat()), (error) => complain(error.message));
  };
}
