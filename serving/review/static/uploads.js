// Takes images that are dropped on the page, or picked.

import { byId, complain, send } from "./page.js";

const PROBLEMS_LISTED = 10;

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
  // One bad file costs no other its result.
  async function add(files) {
    const problems = [];
    for (const [number, file] of files.entries()) {
      byId("add").textContent = `Adding ${number + 1} of ${files.length}`;
      try {
        if (file.size > limit) throw new Error(`larger than the limit of ${limit / 1e6} MB`);
        const added = await send(`uploads?${new URLSearchParams({ name: file.name })}`, file);
        onAdded(added, number === problems.length);
      } catch (error) {
        problems.push(`${file.name}: ${error.message}`);
      }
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
