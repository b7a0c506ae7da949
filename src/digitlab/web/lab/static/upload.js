/** The files and options for the user's own data. They last for one upload, and never spill into the next. */

/** @typedef {HTMLInputElement | HTMLSelectElement} Option */

/** @param {{multiple: boolean, accept?: string, webkitdirectory?: boolean}} options */
export async function chooseFiles(options) {
  const chooser = Object.assign(document.createElement("input"), { type: "file", ...options });
  await new Promise((onchange) => Object.assign(chooser, { onchange }).click());
  return [...(chooser.files ?? [])];
}

export class Upload {
  /** By the setting that they are for. @type {Map<string, File[]>} */
  #files = new Map();
  /** The options and files that went with the last data, and have not been set again. @type {Set<Option | string>} */
  #used = new Set();

  /** @param {HTMLElement} form The controls in it come and go, so events are taken from here. */
  constructor(form) {
    this.form = form;
    form.addEventListener("input", ({ target }) => this.#used.delete(/** @type {Option} */ (target)));
  }

  get hasData() {
    return this.#files.has("data");
  }

  /** @returns {Option[]} */
  get #options() {
    return /** @type {Option[]} */ ([...this.form.querySelectorAll("[data-option]")]);
  }

  /** @param {string} setting @param {boolean} folder */
  async choose(setting, folder) {
    this.take(setting, await chooseFiles({ multiple: setting.endsWith("data"), webkitdirectory: folder }));
  }

  /** @param {string} setting @param {File[]} files */
  take(setting, files) {
    if (setting === "data") this.#forget(this.#used);
    this.#files.set(setting, files);
    this.#used.delete(setting);
    this.#show();
  }

  /** Offers the columns that could be the label, and settles once one is chosen. @param {string} why @param {string[]} names */
  askForLabel(why, names) {
    const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("#label-choice"));
    const [reason, buttons] = dialog.querySelectorAll("p");
    // The message ends in a remedy after a semicolon, which the buttons replace.
    reason.textContent = why.replace(/;[^;]*$/, ".");
    buttons.replaceChildren(
      ...names.map((value) => Object.assign(document.createElement("button"), { value, textContent: value })),
    );
    dialog.returnValue = "";
    dialog.showModal();
    return new Promise((resolve) => {
      dialog.onclose = () => {
        const field = /** @type {HTMLInputElement} */ (this.form.querySelector("#upload-labels"));
        field.value = dialog.returnValue;
        if (field.value) resolve(field.value);
      };
    });
  }

  clear() {
    this.#forget([...this.#options, ...this.#files.keys()]);
    this.#show();
  }

  /** @template T @param {(body: FormData) => Promise<T>} send */
  async send(send) {
    const body = new FormData();
    for (const option of this.#options) {
      const unticked = option instanceof HTMLInputElement && option.type === "checkbox" && !option.checked;
      if (!unticked) body.append(option.dataset.option ?? "", option.value);
    }
    for (const [setting, files] of this.#files) {
      for (const file of files) body.append(setting, file, file.webkitRelativePath || file.name);
    }
    if (this.#used.has("data")) body.append("again", "true");
    this.#used = new Set([...this.#options, ...this.#files.keys()]);
    this.#show("Reading…");
    try {
      return await send(body);
    } finally {
      this.#show();
    }
  }

  /** @param {Iterable<Option | string>} things */
  #forget(things) {
    for (const thing of things) {
      if (typeof thing === "string") this.#files.delete(thing);
      else if (thing instanceof HTMLInputElement && thing.type === "checkbox") thing.checked = false;
      else thing.value = "";
    }
    this.#used = new Set();
  }

  /** @param {string} [status] Stands in for the data's names. */
  #show(status) {
    for (const output of this.form.querySelectorAll("output")) {
      const setting = output.dataset.chosen ?? "";
      const [first, ...others] = this.#files.get(setting) ?? [];
      const names = first
        ? `${first.name}${others.length ? ` and ${others.length.toLocaleString("en")} more` : ""}`
        : "";
      output.textContent = (setting === "data" && status) || names;
    }
  }
}
