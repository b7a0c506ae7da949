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

/**
 * The figure as an SVG file, dark on white whatever the page's theme.
 * @param {HTMLElement} node @param {number} width
 */
export async function asSvg(node, width) {
  const { data, layout } = plotOf(node);
  const onPaper = { ...layout, paper_bgcolor: "#fff", font: { ...layout.font, color: "#1b2330" } };
  const uri = await plotly().toImage({ data, layout: onPaper }, { format: "svg", width, height: layout.height });
  return decodeURIComponent(uri.slice(uri.indexOf(",") + 1));
}
