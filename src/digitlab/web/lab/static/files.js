/** Files that come into the page, dropped or chosen: stored work, hand-ins, pictures and data. */

import { report } from "./client.js";

/** @param {File} file */
export const isWork = (file) => /\.digitlab$/i.test(file.name);
/** @param {File} file */
export const isPicture = (file) =>
  file.type.startsWith("image/") || /\.(png|jpe?g|gif|bmp|webp|tiff?|hei[cf]|avif)$/i.test(file.name);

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
