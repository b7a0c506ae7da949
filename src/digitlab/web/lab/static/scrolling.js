/** Keeps in view what the visitor is working with. */

import { find } from "./client.js";

/** Scrolls by as much as the work has moved a control, so that it stays under the pointer. @param {Element} control @param {() => Promise<unknown>} work */
export async function holdingStill(control, work) {
  const place = () => control.getBoundingClientRect().top + scrollY;
  const before = place();
  const [scrolled, isPinned] = [scrollY, control.closest(".chosen-image")];
  await work();
  if (control.checkVisibility() && !isPinned && place() !== before) scrollTo(scrollX, scrolled + place() - before);
}

/** Brings its top into view, unless much of it is there already. @param {string} selector */
export function reveal(selector) {
  const { top, bottom, height } = find(selector).getBoundingClientRect();
  const isSeen = top >= find(".masthead").offsetHeight && Math.min(bottom, top + 560) <= innerHeight;
  if (!isSeen) find(selector).scrollIntoView({ block: height > innerHeight / 2 ? "start" : "nearest" });
}
