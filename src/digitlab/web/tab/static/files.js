/** Fetches the site's own files once, and keeps them for later visits. Each is named by its hash. */

export const SITE = new URL("../../../../", import.meta.url);
/** As in offline.js. Without HTTPS there is none, and the browser's own cache has to do. */
const kept = globalThis.caches?.open(`digitlab ${SITE.pathname}`).catch(() => undefined);

/**
 * @param {URL} url @param {(bytes: number) => void} onBytes @param {RequestInit} options
 */
async function fetched(url, onBytes, options) {
  const response = await fetch(url, options);
  if (!response.ok || !response.body) throw new Error(`a file could not be fetched (${response.status})`);
  const counting = new TransformStream({
    transform(chunk, onward) {
      onBytes(chunk.length);
      onward.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counting)).blob();
}

/**
 * What `take` makes of a file. It gives nothing for a damaged one, which is then fetched past every cache.
 * @template T
 * @param {string} path @param {(content: Blob) => Promise<T | false>} take
 * @param {(bytes: number) => void} onBytes @param {AbortSignal} [signal]
 */
export async function download(path, take, onBytes = () => {}, signal = undefined) {
  const [url, cache] = [new URL(path, SITE), await kept];
  const earlier = await (await cache?.match(url))?.blob().catch(() => undefined);
  const fromEarlier = earlier && (await take(earlier));
  if (fromEarlier) {
    onBytes(earlier.size);
    return fromEarlier;
  }
  for (const mode of /** @type {const} */ (["force-cache", "reload"])) {
    const fetching = fetched(url, mode === "reload" ? () => {} : onBytes, { signal, cache: mode });
    // The browser's cache may also hold an old refusal.
    const content = await (mode === "reload" ? fetching : fetching.catch(() => null));
    const taken = content && (await take(content));
    if (!taken) continue;
    await cache?.put(url, new Response(content)).catch(() => {}); // There may be no room.
    return taken;
  }
  throw new Error(`${path} arrived damaged`);
}

/** Gzip's checksum tells of damage. @param {Blob} content */
export const unzipped = (content) =>
  new Response(content.stream().pipeThrough(new DecompressionStream("gzip")))
    .blob()
    .catch(() => /** @type {const} */ (false));

/** @param {Blob} script */
export const scriptUrl = (script) => URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
