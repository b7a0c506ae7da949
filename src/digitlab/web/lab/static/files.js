/** Files that come into the page, dropped or chosen: stored work, hand-ins, pictures and data. */

import { report } from "./client.js";

/** @param {File} file */
export const isWork = (file) => /\.digitlab$/i.test(file.name);
/** @param {File} file */
export const isPicture = (file) =>
  file.type.startsWith("image/") || /\.(png|jpe?g|gif|bmp|webp|tiff?|hei[cf]|avif)$/i.test(file.name);

/** Returns the dropped files. Those in a folder have their paths as their names. @param {DataTransfer} dropped */
export async function droppedFiles(dropped) {
  // The browser empties the drop once this first waits, so every item is taken before that.
  const items = [...dropped.items].filter((item) => item.kind === "file");
  const taken = items.map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const found = await Promise.all(taken.map(({ entry, file }) => (entry?.isDirectory ? filesIn(entry) : (file ?? []))));
  if (!found.flat().length) throw new Error("That folder holds no files.");
  return found.flat();
}

/** @param {FileSystemEntry} entry @returns {Promise<File[]>} */
async function filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((...settle) => /** @type {FileSystemFileEntry} */ (entry).file(...settle));
    return [new File([file], entry.fullPath.slice(1), { type: file.type })];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  /** A reader gives some of its entries at a time, and at last none. @returns {Promise<FileSystemEntry[]>} */
  const more = () => new Promise((...settle) => reader.readEntries(...settle));
  const files = [];
  for (let some = await more(); some.length; some = await more())
    files.push(await Promise.all(some.filter(({ name }) => !name.startsWith(".")).map(filesIn)));
  return files.flat(2);
}

/**
 * Imports each file, and a bad one keeps none of the others out.
 * @param {import("./client.js").Client} client @param {File[]} files
 * @param {(last: {id: string, kind: string}) => Promise<unknown>} show
 */
export async function importFiles(client, files, show) {
  const [refusals, arrivals] = /** @type {string[][]} */ ([[], []]);
  let last;
  for (const file of files) {
    try {
      last = (await client.send("import", file)).json;
      arrivals.push(`${last.sentence}.`);
    } catch (error) {
      refusals.push(`${/** @type {Error} */ (error).message}.`);
    }
  }
  if (last) await show(last);
  const told = arrivals.length > 5 ? `Imported ${arrivals.length} files.` : arrivals.join("\n");
  report([refusals.join("\n"), told].join("\n\n").trim(), !refusals.length);
}
