/** Starts the page over the installed package's server. */

import { start } from "./page.js";

/** @type {import("./client.js").Transport} */
const overHttp = async (action, body) => {
  const query = body instanceof File ? `?${new URLSearchParams({ name: body.name })}` : "";
  const response = await fetch(`api/${action}${query}`, { method: "POST", body }).catch(() => {
    throw new Error("The lab’s server does not answer. Start it again with: digitlab");
  });
  if (response.status === 413) throw new Error("That is too large to send to the lab.");
  if (!response.ok && !response.headers.get("content-type")?.includes("json")) throw new Error(await response.text());
  return {
    body: await response.blob(),
    filename: decodeURIComponent(response.headers.get("x-filename") ?? "") || null,
  };
};

start(overHttp, { isInstalled: true });
