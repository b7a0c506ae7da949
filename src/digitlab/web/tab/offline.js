/**
 * The site's service worker, which lets it start without a network after one visit.
 *
 * The builder fills in the page and the paths, so a rebuild changes this file, and the browser then installs it anew.
 * The large files are kept by static/files.js, as they are first needed.
 */

/** @type {{html: string, page: string[], all: string[]}} */
const BUILD = JSON.parse("__BUILD__");
const SITE = new URL("./", location.href);
const PATIENCE_MS = 4000;
const kept = () => caches.open(`digitlab ${SITE.pathname}`);
/** @param {string} path */
const urlOf = (path) => new URL(path, SITE).href;

/** The visit has just fetched these, so the browser's own cache has them. */
async function keepThePage() {
  const cache = await kept();
  await cache.addAll(BUILD.page.map((path) => new Request(urlOf(path), { cache: "force-cache" })));
  await cache.put(SITE, new Response(BUILD.html, { headers: { "content-type": "text/html" } }));
}

async function forgetEarlierBuilds() {
  const [cache, current] = [await kept(), new Set([SITE.href, ...BUILD.all.map(urlOf)])];
  for (const request of await cache.keys()) if (!current.has(request.url)) await cache.delete(request);
}

/** Returns the server's page or its redirect, if that arrives whole and in time. @param {string} url */
async function freshPage(url) {
  // A browser refuses a page that a worker has followed a redirect to, so it must follow that itself.
  const response = await fetch(url, {
    cache: "no-cache",
    redirect: "manual",
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.type === "opaqueredirect") return response;
  return response.ok ? new Response(await response.blob(), response) : null;
}

/** Answers from the cache, but for the page: only it is not named by its hash. @param {Request} request */
async function answer(request) {
  const isThePage = request.mode === "navigate";
  const earlier = await (await kept()).match(isThePage ? SITE : request);
  if (!earlier) return fetch(request);
  return (isThePage && (await freshPage(request.url).catch(() => null))) || earlier;
}

/** @type {any} */
const worker = self;
worker.oninstall = (/** @type {any} */ event) => event.waitUntil(keepThePage().then(() => worker.skipWaiting()));
worker.onactivate = (/** @type {any} */ event) => event.waitUntil(forgetEarlierBuilds());
worker.onfetch = (/** @type {any} */ event) => {
  const { pathname } = new URL(event.request.url);
  const isThePage = [SITE.pathname, `${SITE.pathname}index.html`].includes(pathname);
  if (isThePage || pathname.startsWith(`${SITE.pathname}app-`)) event.respondWith(answer(event.request));
};
