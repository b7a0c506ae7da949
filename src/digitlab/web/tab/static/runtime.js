/** Loads Python, and digitlab in it, from the site's own files. */

import * as gpu from "./gpu.js";

export const SITE = new URL("../../../", import.meta.url);
export const PACKAGES = "/packages";

/**
 * A file of the site's, whole.
 * @param {string} path @param {(bytes: number) => void} onBytes @param {RequestInit} options
 */
export async function download(path, onBytes = () => {}, options = {}) {
  const response = await fetch(new URL(path, SITE), options);
  if (!response.ok || !response.body) throw new Error(`${path} could not be fetched (${response.status})`);
  const counting = new TransformStream({
    transform(chunk, onward) {
      onBytes(chunk.length);
      onward.enqueue(chunk);
    },
  });
  return new Uint8Array(await new Response(response.body.pipeThrough(counting)).arrayBuffer());
}

/** @param {(done: number, total: number) => void} onProgress @returns {Promise<any>} Pyodide */
export async function loadRuntime(onProgress) {
  /** @type {Record<string, number>} */
  const sizes = JSON.parse(new TextDecoder().decode(await download("runtime.json", undefined, { cache: "no-cache" })));
  const total = Object.values(sizes).reduce((sum, size) => sum + size);
  let done = 0;
  /** @param {number} bytes */
  const count = (bytes) => {
    done += bytes;
    onProgress(done, total);
  };
  // Pyodide's own files are fetched here only to show progress; it then finds them in the cache.
  const files = await Promise.all(
    Object.keys(sizes).map(async (path) => ({ path, bytes: await download(path, count) })),
  );
  const indexURL = new URL("pyodide/", SITE).href;
  const { loadPyodide } = await import(`${indexURL}pyodide.js`);
  const { default: createPyodideModule } = await import(`${indexURL}pyodide.asm.js`);
  const pyodide = await loadPyodide({ indexURL, createPyodideModule, env: { PYTHONPATH: PACKAGES } });
  for (const { path, bytes } of files) {
    if (path.startsWith("python/")) pyodide.unpackArchive(bytes, "zip", { extractDir: PACKAGES });
  }
  pyodide.registerJsModule("digitlab_gpu", { ...gpu });
  pyodide.runPython("import importlib; importlib.invalidate_caches()");
  return pyodide;
}
