/** Brings a panel up to date in place, so that focus, typing and open folds survive. */

import { draw } from "../../../views/static/figures.js";

/** @type {Promise<unknown> | undefined} */
let plotlyLoaded;
/** The figures that have changed since they were drawn. @type {Set<HTMLElement>} */
const stale = new Set();

/** @param {Element} panel @param {string} html */
export function update(panel, html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  patchChildren(panel, template.content);
  for (const group of panel.querySelectorAll("[data-arrows]")) makeOneTabStop(group);
  drawFigures();
}

/** @param {Node} old @param {Node} fresh */
function patchChildren(old, fresh) {
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  news.forEach((child, index) => {
    const current = olds[index];
    if (current instanceof Element && child instanceof Element && alike(current, child)) patch(current, child);
    else if (current instanceof Text && child instanceof Text) {
      if (current.data !== child.data) current.data = child.data;
    } else if (current) current.replaceWith(child);
    else old.appendChild(child);
  });
  for (const surplus of olds.slice(news.length)) surplus.remove();
}

/** @param {Element} old @param {Element} fresh */
function alike(old, fresh) {
  const sameFigure = old.getAttribute("data-name") === fresh.getAttribute("data-name");
  return old.tagName === fresh.tagName && old.id === fresh.id && sameFigure;
}

/** @param {Element} old @param {Element} fresh */
function patch(old, fresh) {
  if (old instanceof HTMLElement && fresh instanceof HTMLElement && fresh.dataset.figure) {
    if (old.dataset.figure !== fresh.dataset.figure) stale.add(old);
    old.dataset.figure = fresh.dataset.figure;
    return;
  }
  if (old instanceof HTMLOutputElement) return; // A script fills it, and not the lab.
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !["open", "tabindex"].includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
  // What is in the form is the visitor's. Any other control shows the view.
  if (old instanceof HTMLInputElement && !old.form) old.checked = old.defaultChecked;
  if (old instanceof HTMLOptionElement && !old.form) old.selected = old.defaultSelected;
}

/** plotly.js is large, so it is fetched when a figure first needs it. */
export function loadPlotly() {
  plotlyLoaded ??= new Promise((onload, reject) => {
    const onerror = () => {
      plotlyLoaded = undefined;
      reject(new Error("The charts could not be loaded."));
    };
    document.head.append(Object.assign(document.createElement("script"), { src: "plotly.min.js", onload, onerror }));
  });
  return plotlyLoaded;
}

/** @param {boolean} everyOne As after a change of theme or width. */
export async function drawFigures(everyOne = false) {
  /** @type {NodeListOf<HTMLElement>} */
  const figures = document.querySelectorAll("[data-figure]");
  if (figures.length) await loadPlotly();
  for (const figure of figures) {
    // A new neighbour may have taken some of its room.
    const fits = Number(figure.querySelector("svg")?.getAttribute("width")) === figure.clientWidth;
    if (figure.clientWidth && (stale.delete(figure) || everyOne || !fits)) draw(figure);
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
