/** The lab's back end, in a worker: it answers the page between slices of training. */

import { download, SITE, unzipped } from "./files.js";
import { PLOTLY } from "./manifest.js";
import { Neighbours } from "./neighbours.js";
import { loadRuntime, PACKAGES } from "./runtime.js";
import { Storage } from "./storage.js";

const HOME = "/store";
const SIDE_BY_SIDE = 4;
const LARGEST_IMPORT = 500_000_000;
const NAME = `digitlab ${SITE.pathname}`;
const neighbours = new Neighbours(NAME);

/** @param {string} what @param {number} done @param {number} total */
const tellProgress = (what, done, total) => postMessage({ progress: { what, done, total } });

/** @param {Blob} content */
const bytesOf = async (content) => new Uint8Array(await content.arrayBuffer());

/** The downloads under way: at first, one for the page and one for its experiment. @type {Set<AbortController>} */
const downloads = new Set();
let hasCancelled = false;

function cancelDownloads() {
  hasCancelled = true;
  for (const control of downloads) control.abort();
}

async function boot() {
  const pyodide = await loadRuntime((done, total) => tellProgress("Python", done, total));
  const storage = new Storage(pyodide.FS, HOME, (warning) => postMessage({ warning }));
  await storage.restore(NAME);
  return { pyodide, storage, tab: pyodide.pyimport("digitlab.web.tab").Tab(HOME) };
}

const booted = boot();
/** @type {Promise<unknown>} */
let queue = booted.catch(() => {});
let hasToldOfWork = false;

/**
 * Queues a job, since Python does one thing at a time, even while it waits for the GPU.
 * @param {string} method @param {unknown[]} values @returns {Promise<any>}
 */
function callPython(method, ...values) {
  const called = queue.then(async () => {
    const { tab, storage } = await booted;
    await storage.catchUp();
    tab.exchange_training(neighbours.training);
    const bound = tab[method];
    const result = "Suspending" in WebAssembly ? await bound.callPromising(...values) : bound(...values);
    // Other tabs hear of a study before they can see it, and of its end only once that is saved.
    const ids = tab.exchange_training(neighbours.training);
    if (ids) neighbours.tell(ids);
    await storage.sync();
    if (storage.holdsWork && !hasToldOfWork) {
      hasToldOfWork = true;
      postMessage({ holdsWork: true });
    }
    neighbours.tell(ids);
    return result;
  });
  queue = called.catch(() => {});
  return called;
}

/** Lets waiting messages in. A timer would be slowed down while the tab is hidden. */
const breathe = () =>
  new Promise((onmessage) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = onmessage;
    port2.postMessage(null);
  });

let training = false;

async function trainToTheEnd() {
  if (training) return;
  training = true;
  try {
    while (await callPython("advance")) await breathe();
  } finally {
    training = false;
  }
}

/** @param {[string, number][]} pieces Each one's path and size. */
async function fetchPieces(pieces) {
  const total = pieces.reduce((sum, [, size]) => sum + size, 0);
  const control = new AbortController();
  downloads.add(control);
  let done = 0;
  /** @param {number} bytes */
  const count = (bytes) => {
    done += bytes;
    if (!control.signal.aborted) tellProgress("MNIST", done, total);
  };
  const work = async () => {
    for (let piece = pieces.shift(); piece; piece = pieces.shift()) {
      const [path] = piece;
      await download(
        path,
        async (content) => callPython("add_piece", path, await bytesOf(content)),
        count,
        control.signal,
      );
    }
  };
  try {
    count(0);
    await Promise.all(Array.from({ length: SIDE_BY_SIDE }, work));
  } finally {
    control.abort();
    downloads.delete(control);
    if (!downloads.size) postMessage({ progress: null });
  }
}

/** @param {string} action @param {string | File} body */
async function answer(action, body) {
  if (body instanceof File) {
    if (body.size > LARGEST_IMPORT) throw new Error(`${body.name} is too large for a tab; use the installed package`);
    const reply = await callPython("import_file", body.name, await bytesOf(body));
    return { body: new Blob([reply]), filename: null };
  }
  const trains = ["start", "resume", "replay"].includes(action);
  if (action === "download" && JSON.parse(body).subject.endsWith("report")) {
    const { pyodide } = await booted;
    pyodide.FS.writeFile(
      `${PACKAGES}/plotly/package_data/plotly.min.js`,
      await bytesOf(await download(PLOTLY, unzipped)),
    );
  }
  let [content, filename, wanted] = await callPython("handle", action, body);
  if (wanted.length && !(action === "prefetch" && hasCancelled)) {
    try {
      await fetchPieces(wanted);
      [content, filename] = await callPython("handle", action, body);
    } catch (error) {
      const { name, message } = /** @type {Error} */ (error);
      const problem = name === "AbortError" ? "The download was cancelled." : `The download failed: ${message}.`;
      if (trains) throw new Error(`${problem} Nothing was trained, so try again.`);
      if (action !== "prefetch") postMessage({ problem }); // the panels that lack their images offer to try again
    }
  }
  if (trains) trainToTheEnd().catch((error) => postMessage({ problem: String(error) }));
  return { body: new Blob([content]), filename: filename ?? null };
}

self.onmessage = ({ data: { id, action, body } }) => {
  if (action === "cancel") return cancelDownloads();
  answer(action, body).then(
    (reply) => postMessage({ id, reply }),
    (error) => postMessage({ id, error: error.message }),
  );
};
booted.then(
  () => postMessage({ progress: null, booted: true }),
  (error) => postMessage({ fatal: `The lab could not start: ${error.message}.` }),
);
