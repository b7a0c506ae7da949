/** Draws the figures that Python describes, in the page's own colours. */

/**
 * @typedef {{data: object[], layout: Record<string, any>}} Plot
 * @typedef {object} PlotlyLibrary
 * @property {(node: HTMLElement, data: object[], layout: object, config: object) => Promise<unknown>} react
 * @property {(plot: Plot, options: object) => Promise<string>} toImage
 */

/** @returns {PlotlyLibrary} */
const plotly = () => Reflect.get(window, "Plotly");

/** @param {HTMLElement} node @returns {Plot} */
const plotOf = (node) => JSON.parse(node.dataset.figure ?? "");

/** @param {HTMLElement} node An element with a data-figure attribute. */
export function draw(node) {
  const { data, layout } = plotOf(node);
  layout.font.color = getComputedStyle(node).color;
  layout.width = node.clientWidth;
  return plotly().react(node, data, layout, { displayModeBar: false });
}

/** @param {Plot} plot One that is laid out for paper. @param {string} format svg or png */
export async function asFile(plot, format) {
  const { width, height } = plot.layout;
  const uri = await plotly().toImage(plot, { format, width, height, scale: format === "png" ? 300 / 96 : 1 });
  const data = uri.slice(uri.indexOf(",") + 1);
  if (format === "svg") return new Blob([decodeURIComponent(data)], { type: "image/svg+xml" });
  return new Blob([Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0))], { type: "image/png" });
}
