/**
 * The site's service worker, which lets it start without a network after one visit.
 *
 * The builder fills in the page and the paths, so a rebuild changes this file, and the browser then installs it anew.
 * The large files are kept by static/files.js, as they are first needed.
 */

/** @type {{html: string, page: string[], all: string[]}} */
const BUILD = JSON.parse("__BUILD__");
const SITE = new URL("./", location.href);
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

/** Every other file is named by its hash, so only the page must be asked for again. @param {Request} request */
async function answer(request) {
  const cache = await kept();
  if (request.mode !== "navigate") return (await cache.match(request)) ?? fetch(request);
  const fresh = await fetch(request.url, { cache: "no-cache" }).catch(() => null);
  return fresh?.ok ? fresh : ((await cache.match(SITE)) ?? fresh ?? Response.error());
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
