/** Brings a panel up to date in place, so that focus, typing and open folds survive. */

import { draw } from "../../../views/static/figures.js";
import { Idiomorph } from "./vendor/idiomorph.js";

/** Where plotly.js is, which the static site must first unpack. */
export const charts = { source: async () => "plotly.min.js" };
/** @type {Promise<unknown> | undefined} */
let plotlyLoaded;
/** The figures that have changed since they were drawn. @type {Set<HTMLElement>} */
const stale = new Set();

/** @param {Element} panel @param {string} html */
export function update(panel, html) {
  const callbacks = { beforeNodeMorphed: mayPatch, beforeAttributeUpdated: isTheLabs };
  const focused = panel.contains(document.activeElement) ? document.activeElement : null;
  Idiomorph.morph(panel, html.trim(), { morphStyle: "innerHTML", restoreFocus: false, callbacks });
  if (focused && (!focused.isConnected || focused.matches(":disabled"))) rescueFocus(panel);
  for (const group of panel.querySelectorAll("[data-arrows]")) makeOneTabStop(group);
  drawFigures();
}

/** A control that has gone leaves the focus with its panel, and not at the top of the page. @param {Element} panel */
function rescueFocus(panel) {
  const heir = document.querySelector(panel.getAttribute("data-then-focus") ?? `#${panel.id}`);
  // The form has a field called focus, which hides its method.
  HTMLElement.prototype.focus.call(heir, { preventScroll: true });
}

/** Scripts or the visitor fill some elements, whose content stays while their `data-kept` does. @param {Node} old @param {Node} fresh */
function mayPatch(old, fresh) {
  if (!(old instanceof HTMLElement && fresh instanceof HTMLElement)) return true;
  if (old.dataset.figure && fresh.dataset.figure) {
    if (old.dataset.figure !== fresh.dataset.figure) stale.add(old);
    Object.assign(old.dataset, fresh.dataset);
    old.ariaLabel = fresh.ariaLabel;
    return false;
  }
  return !("kept" in old.dataset && old.dataset.kept === fresh.dataset.kept);
}

/** Open folds, what is being typed and the upload's options are the visitor's. @param {string} name @param {Node} node @param {string} change */
function isTheLabs(name, node, change) {
  if (name === "open" || name === "tabindex") return change === "update";
  if (!["value", "checked", "selected"].includes(name) || !(node instanceof Element)) return true;
  const isInUse = node === document.activeElement || node.matches("[type=range]:active");
  return !(node.closest("[data-option]") || (name === "value" && isInUse));
}

/** plotly.js is large, so it is fetched when a figure first needs it. */
export function loadPlotly() {
  plotlyLoaded ??= charts
    .source()
    .then(
      (src) =>
        new Promise((onload, onerror) =>
          document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror })),
        ),
    )
    .catch((error) => {
      plotlyLoaded = undefined;
      throw error;
    });
  return plotlyLoaded;
}

/** @param {HTMLElement} figure */
function offerRetry(figure) {
  figure.role = "group";
  figure.innerHTML =
    '<p class="notice">The charts could not be loaded. <button type="button" data-retry="charts">Try again</button></p>';
}

/** @param {boolean} everyOne As after a change of theme or width. */
export async function drawFigures(everyOne = false) {
  const figures = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-figure]")]).filter(
    (each) => each.clientWidth,
  );
  try {
    if (figures.length) await loadPlotly();
  } catch {
    return figures.filter((figure) => figure.role !== "group").forEach(offerRetry);
  }
  for (const figure of figures) {
    if (figure.role === "group") Object.assign(figure, { role: "img", innerHTML: "" });
    // A new neighbour may have taken some of its room.
    const fits = Number(figure.querySelector("svg")?.getAttribute("width")) === figure.clientWidth;
    if (!(stale.delete(figure) || everyOne || !fits)) continue;
    draw(figure);
    await new Promise((resolve) => setTimeout(resolve)); // The page may answer between two charts.
  }
}

/** @param {Element} group */
const buttonsIn = (group) => /** @type {HTMLElement[]} */ ([...group.querySelectorAll("button, [role=button]")]);

/** Tab passes a grid of buttons in one step; the arrow keys move within it. @param {Element} group */
function makeOneTabStop(group) {
  const buttons = buttonsIn(group);
  const stop =
    buttons.find((button) => button === document.activeElement) ??
    buttons.find((button) => button.ariaPressed === "true") ??
    buttons[0];
  for (const button of buttons) button.tabIndex = button === stop ? 0 : -1;
}

/** @param {KeyboardEvent} event */
export function moveByArrow(event) {
  const from = document.activeElement;
  const group = from?.closest("[data-arrows]");
  const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (from instanceof SVGElement && ["Enter", " "].includes(event.key)) {
    from.dispatchEvent(new MouseEvent("click", { bubbles: true })); // a drawn button has no keys of its own
    event.preventDefault();
  }
  if (!from || !group || !way) return;
  const here = from.getBoundingClientRect();
  /** @param {Element} button */
  const distance = (button) => {
    const there = button.getBoundingClientRect();
    const [x, y] = [there.x - here.x, there.y - here.y];
    const along = x * way[0] + y * way[1];
    return along > 1 ? along + 20 * Math.abs(x * way[1] + y * way[0]) : Infinity;
  };
  const [nearest] = buttonsIn(group)
    .filter((button) => distance(button) < Infinity)
    .sort((a, b) => distance(a) - distance(b));
  nearest?.focus();
  makeOneTabStop(group);
  event.preventDefault();
}
