/** Turns what the visitor does in the network's diagram into the hidden widths. */

const STEPS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048];
const FIRST_WIDTH = 32;

/** @type {Record<string, (widths: number[], at: number) => number[]>} */
const EDITS = {
  add: (widths, at) => widths.toSpliced(at, 0, widths[at - 1] ?? widths[0] ?? FIRST_WIDTH),
  remove: (widths, at) => widths.toSpliced(at, 1),
  widen: (widths, at) => widths.with(at, STEPS.find((step) => step > widths[at]) ?? widths[at]),
  narrow: (widths, at) => widths.with(at, STEPS.findLast((step) => step < widths[at]) ?? 1),
};

/**
 * Returns the form's field for the diagram once this control has acted.
 * @param {HTMLElement} control A button that names its edit, or a width that has been typed.
 */
export function editedShape(control) {
  const diagram = /** @type {HTMLElement} */ (control.closest(".layers"));
  const [inputs, at] = [[...diagram.querySelectorAll("input")], Number(control.dataset.layer)];
  const typed = inputs.map((input) => Math.round(Math.min(input.valueAsNumber, Number(input.max))));
  const shown = typed.map((width, layer) => (width >= 1 ? width : Number(inputs[layer].dataset.shown)));
  let widths = EDITS[control.dataset.edit ?? ""]?.(shown, at) ?? shown;
  // A bypass cannot widen, so the other layers follow the one that was changed.
  if ("residual" in diagram.dataset && widths.length === shown.length)
    widths = widths.map((width, layer) => (layer < at ? Math.max : Math.min)(width, widths[at]));
  // A quick second click then starts from here, and not from what the lab last drew.
  if (widths.length === shown.length) for (const [layer, input] of inputs.entries()) input.value = `${widths[layer]}`;
  return { widths: widths.join(",") || "none" };
}
