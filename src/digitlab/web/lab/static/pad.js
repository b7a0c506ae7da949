/** The drawing pad, and pictures dropped on it. Python prepares them, and where it can it decodes them too. */

/** @typedef {{width: number, height: number, rgba: string} | {file: string}} Picture */

const PEN = 13;
/** As in pictures/decode.py, so that the preparation gets the same pixels either way. */
const LONGEST_SIDE = 2000;
const LARGEST_FILE = 50e6;

/** @param {Uint8Array | Uint8ClampedArray} bytes */
function base64(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  return btoa(text);
}

/** @param {CanvasImageSource & {width: number, height: number}} source @returns {Picture} */
function pictureOf(source) {
  const factor = Math.ceil(Math.max(source.width, source.height) / LONGEST_SIDE);
  const [width, height] = [source.width, source.height].map((side) => Math.ceil(side / factor));
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(width, height).getContext("2d")
  );
  context.imageSmoothingQuality = "high";
  context.drawImage(source, 0, 0, width, height);
  return { width, height, rgba: base64(context.getImageData(0, 0, width, height).data) };
}

export class Pad {
  /** @type {{x: number, y: number} | null} */
  #pen = null;
  #holdsFile = false;
  #reading = false;
  /** @type {(() => Picture | null) | null} */
  #unread = null;

  /**
   * @param {HTMLElement} panel The canvas in it comes and goes, so events are taken from here.
   * @param {(picture: Picture | null) => Promise<unknown>} read
   * @param {(problem: unknown) => void} report
   * @param {boolean} sendsFiles Whether the lab decodes files itself, as `predict` does.
   */
  constructor(panel, read, report, sendsFiles) {
    this.panel = panel;
    this.sendsFiles = sendsFiles;
    this.read = read;
    this.report = report;
    const chooser = Object.assign(document.createElement("input"), { type: "file", accept: "image/*" });
    chooser.addEventListener("change", () => this.open(chooser.files?.[0]));
    panel.addEventListener("pointerdown", (event) => this.#press(event));
    panel.addEventListener("pointermove", (event) => this.#drag(event));
    panel.addEventListener("lostpointercapture", () => {
      this.#pen = null;
    });
    panel.addEventListener("click", ({ target }) => {
      const { id } = /** @type {Element} */ (target);
      if (id === "choose") Object.assign(chooser, { value: "" }).click();
      if (id === "clear") {
        this.#wipe();
        this.#changed(() => null);
      }
    });
  }

  get #context() {
    const canvas = /** @type {HTMLCanvasElement} */ (document.querySelector("#canvas"));
    return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  }

  #wipe() {
    this.#context.reset();
    this.#holdsFile = false;
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (!(event.target instanceof HTMLCanvasElement) || event.button) return;
    if (this.#holdsFile) this.#wipe();
    const context = this.#context;
    // White goes under whatever is drawn already, so that the picture is ink on paper.
    Object.assign(context, { globalCompositeOperation: "destination-over", fillStyle: "#fff" });
    context.fillRect(0, 0, context.canvas.width, context.canvas.height);
    Object.assign(context, { globalCompositeOperation: "source-over", lineWidth: PEN, lineCap: "round" });
    event.target.setPointerCapture(event.pointerId);
    this.#pen = this.#place(event);
    this.#drag(event);
  }

  /** @param {PointerEvent} event */
  #place(event) {
    const { canvas } = this.#context;
    const box = canvas.getBoundingClientRect();
    return {
      x: ((event.clientX - box.x) * canvas.width) / box.width,
      y: ((event.clientY - box.y) * canvas.height) / box.height,
    };
  }

  /** @param {PointerEvent} event */
  #drag(event) {
    if (!this.#pen) return;
    const [context, from, to] = [this.#context, this.#pen, this.#place(event)];
    context.beginPath();
    context.moveTo(from.x, from.y);
    context.lineTo(to.x, to.y + 0.01);
    context.stroke();
    this.#pen = to;
    this.#changed(() => pictureOf(context.canvas));
  }

  /** @param {File | undefined} file */
  async open(file) {
    if (!file) return;
    this.panel.dataset.stale = ""; // That hides the last picture's boxes and answer until this one has its own.
    // A browser would apply a colour profile, which Pillow does not.
    const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => null);
    this.#wipe();
    this.#holdsFile = true;
    if (bitmap) {
      const { canvas } = this.#context;
      const scale = Math.min(canvas.width / bitmap.width, canvas.height / bitmap.height);
      const [width, height] = [bitmap.width * scale, bitmap.height * scale];
      this.#context.drawImage(bitmap, (canvas.width - width) / 2, (canvas.height - height) / 2, width, height);
    }
    if (this.sendsFiles && file.size <= LARGEST_FILE) {
      const picture = { file: base64(new Uint8Array(await file.arrayBuffer())) };
      return this.#changed(() => picture);
    }
    await this.#changed(() => bitmap && pictureOf(bitmap));
    if (!bitmap) this.report(`This browser cannot read ${file.name} as a picture. Try PNG or JPEG.`);
  }

  /** One reading at a time, always of the latest picture. @param {() => Picture | null} latest */
  async #changed(latest) {
    this.#unread = latest;
    if (this.#reading) return;
    this.#reading = true;
    while (this.#unread) {
      const picture = this.#unread();
      this.#unread = null;
      await this.read(picture).then(() => this.report(null), this.report);
    }
    this.#reading = false;
    delete this.panel.dataset.stale;
  }
}
