/** Loads Python, and digitlab in it, from the site's own files. */

import { download, SITE, scriptUrl, unzipped } from "./files.js";
import * as gpu from "./gpu.js";
import { RUNTIME } from "./manifest.js";

export const PACKAGES = "/packages";

/** @param {(done: number, total: number) => void} onProgress @returns {Promise<any>} Pyodide */
export async function loadRuntime(onProgress) {
  const total = Object.values(RUNTIME).reduce((sum, { size }) => sum + size, 0);
  let done = 0;
  /** @param {number} bytes */
  const count = (bytes) => {
    done += bytes;
    onProgress(done, total);
  };
  const downloads = Object.entries(RUNTIME).map(async ([name, { path }]) => [
    name,
    await download(path, unzipped, count),
  ]);
  /** @type {Record<string, Blob>} */
  const files = Object.fromEntries(await Promise.all(downloads));
  const { loadPyodide } = await import(scriptUrl(files["pyodide.mjs"]));
  const { default: createPyodideModule } = await import(scriptUrl(files["pyodide.asm.mjs"]));
  // Pyodide has no option for its WebAssembly, which it fetches from beside `indexURL`.
  const [indexURL, usualFetch] = [new URL("pyodide/", SITE).href, fetch];
  const wasm = new Response(files["pyodide.asm.wasm"], { headers: { "content-type": "application/wasm" } });
  globalThis.fetch = async (url, options) => (String(url).startsWith(indexURL) ? wasm : usualFetch(url, options));
  const pyodide = await loadPyodide({
    indexURL,
    createPyodideModule,
    stdLibURL: URL.createObjectURL(files["python_stdlib.zip"]),
    lockFileContents: await files["pyodide-lock.json"].text(),
    env: { PYTHONPATH: PACKAGES },
  }).finally(() => Object.assign(globalThis, { fetch: usualFetch }));
  for (const name of ["wheels.zip", "digitlab.zip"]) {
    pyodide.unpackArchive(await files[name].arrayBuffer(), "zip", { extractDir: PACKAGES });
  }
  pyodide.registerJsModule("digitlab_gpu", { ...gpu });
  pyodide.runPython("import importlib; importlib.invalidate_caches()");
  return pyodide;
}
