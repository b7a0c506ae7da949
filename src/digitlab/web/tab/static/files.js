/** Fetches the site's own files once, and keeps them for later visits. Each is named by its hash. */

export const SITE = new URL("../../../../", import.meta.url);
/** The cache that offline.js also uses. Without HTTPS, or with storage blocked, there is none, and the browser's own has to do. */
const kept = (async () => caches.open(`digitlab ${SITE.pathname}`))().catch(() => undefined);
const LONGEST_SILENCE_MS = 20_000;
/** When any file last gained bytes. On a slow link, one may wait long for its turn. */
let lastHeard = -Infinity;

/**
 * Fetches a file, however slowly it comes, unless the server falls silent.
 * @param {URL} url @param {(bytes: number) => void} onBytes @param {RequestCache} cache @param {AbortSignal} [signal]
 */
async function fetched(url, onBytes, cache, signal) {
  signal?.throwIfAborted();
  const control = new AbortController();
  signal?.addEventListener("abort", () => control.abort());
  const timer = setInterval(() => {
    if (performance.now() - lastHeard > LONGEST_SILENCE_MS) control.abort(new Error("the server does not answer"));
  }, LONGEST_SILENCE_MS);
  try {
    const response = await fetch(url, { cache, signal: control.signal });
    if (!response.ok || !response.body) throw new Error(`a file could not be fetched (${response.status})`);
    const counting = new TransformStream({
      transform(chunk, onward) {
        lastHeard = performance.now();
        onBytes(chunk.length);
        onward.enqueue(chunk);
      },
    });
    return await new Response(response.body.pipeThrough(counting)).blob();
  } catch (error) {
    throw control.signal.reason ?? error;
  } finally {
    clearInterval(timer);
  }
}

/**
 * Returns what `take` makes of a file. It gives nothing for a damaged one, which is then fetched past every cache.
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
    const fetching = fetched(url, mode === "reload" ? () => {} : onBytes, mode, signal);
    // The browser's cache may also hold an old refusal.
    const content = await (mode === "reload" ? fetching : fetching.catch(() => null));
    const taken = content && (await take(content));
    if (!taken) continue;
    await cache?.put(url, new Response(content)).catch(() => {}); // There may be no room.
    return taken;
  }
  throw new Error(`${path} arrived damaged`);
}

/** Unzips a file, or gives false if its checksum shows damage. @param {Blob} content */
export const unzipped = (content) =>
  new Response(content.stream().pipeThrough(new DecompressionStream("gzip")))
    .blob()
    .catch(() => /** @type {const} */ (false));

/** @param {Blob} script */
export const scriptUrl = (script) => URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
