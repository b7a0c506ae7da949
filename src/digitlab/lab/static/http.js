/** Starts the page over the installed package's server. */

import { start } from "./page.js";

start(async (action, request) => {
  const response = await fetch(`api/${action}`, { method: "POST", body: JSON.stringify(request) }).catch(() => {
    throw new Error("The lab’s server does not answer. Start it again with: digitlab");
  });
  if (response.status === 413) throw new Error("That is too large to send to the lab.");
  return { body: await response.blob(), filename: response.headers.get("x-filename") };
});
