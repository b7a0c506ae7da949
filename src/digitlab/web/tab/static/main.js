/** Starts the page over a worker in this tab. */

import { find, report } from "../../lab/static/client.js";
import { start } from "../../lab/static/page.js";
import { charts } from "../../lab/static/panels.js";
import { download, SITE, scriptUrl, unzipped } from "./files.js";
import { PLOTLY } from "./manifest.js";

const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
/** @type {Map<number, {resolve: (reply: any) => void, reject: (error: Error) => void}>} */
const waiting = new Map();
let asked = 0;

/** @param {{what: string, done: number, total: number} | null} progress */
function showProgress(progress) {
  find("#download").hidden = !progress;
  if (!progress) return;
  const { what, done, total } = progress;
  const [some, all] = [done, total].map((bytes) => (bytes / 1e6).toFixed(1));
  find("#download span").textContent = done < total ? `Loading ${what}: ${some} of ${all} MB` : `Preparing ${what}`;
  find("#download progress").setAttribute("value", String(done / total));
  find("#download button").hidden = what !== "MNIST";
}

/** @param {string} problem */
function giveUp(problem) {
  worker.terminate();
  showProgress(null);
  find("#failure span").textContent = problem;
  for (const id of ["#starting", "#failure"]) find(id).hidden = false;
}

/** Asks the browser to keep its storage, only once there is work to keep, since Firefox asks the visitor. */
function askToKeepStorage() {
  navigator.storage?.persist?.().catch(() => {});
  const [advice, status] = [find("#keeping"), find("#status")];
  advice.dataset.tabs = status.dataset.tabs;
  advice.hidden = status.hidden;
}

/** Fetches what the first result and a visit without a network would need, while the visitor reads. */
async function prepare() {
  await client.call("prefetch", { state: {} }).catch(() => {});
  await client.ask("view", ["experiment"]);
  await download(PLOTLY, unzipped);
}

charts.source = async () => scriptUrl(await download(PLOTLY, unzipped));

worker.onerror = () => giveUp("One of the lab’s scripts could not be loaded, or this browser is too old for it.");
worker.onmessage = ({ data }) => {
  if ("progress" in data) showProgress(data.progress);
  if (data.warning) Object.assign(find("#storage"), { textContent: data.warning, hidden: false });
  if (data.holdsWork) askToKeepStorage();
  if (data.problem) report(data.problem);
  if (data.booted) {
    // Working offline is a nicety, and where storage is blocked even asking for it throws.
    (async () => navigator.serviceWorker.register(new URL("offline.js", SITE)))().catch(() => {});
    prepare().catch(() => {}); // Whatever is needed later is tried again then.
  }
  if (data.fatal) giveUp(data.fatal);
  if (data.reply) waiting.get(data.id)?.resolve(data.reply);
  if (data.error) waiting.get(data.id)?.reject(new Error(data.error));
  waiting.delete(data.id);
};

const client = start(
  (action, body) =>
    new Promise((resolve, reject) => {
      waiting.set(++asked, { resolve, reject });
      worker.postMessage({ id: asked, action, body });
    }),
  { isInstalled: false },
);
find("#download button").addEventListener("click", () => worker.postMessage({ action: "cancel" }));
// Here the training lives in the page, so leaving would end it.
addEventListener("beforeunload", (event) => client.progress?.busy && event.preventDefault());
if (location.protocol === "file:") giveUp("This folder needs a web server. In it, run: python -m http.server");
