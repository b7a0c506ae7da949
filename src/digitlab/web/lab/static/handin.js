/** The form that hands lessons in. What is typed into it goes to the store at once, so it outlasts the tab. */

import { report, save } from "./client.js";

export class HandIn {
  /** The fields that have been typed into since the last were sent. @type {Record<string, string>} */
  #unsent = {};
  /** Settles when all that was typed has been saved. @type {Promise<unknown>} */
  #saved = Promise.resolve();

  /** @param {HTMLElement} panel The form in it comes and goes. @param {import("./client.js").Client} client */
  constructor(panel, client) {
    this.client = client;
    panel.addEventListener("input", ({ target }) => {
      const { name, value } = /** @type {HTMLInputElement} */ (target);
      this.#unsent[name] = value;
      // One request goes at a time, so that an older text never overwrites a newer.
      this.#saved = this.#saved.then(() => this.#send()).catch(report);
    });
    panel.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#handIn().catch(report);
    });
    // Another tab may have written more meanwhile, and a field that has the focus would hide that.
    addEventListener("focus", () => {
      if (panel.hidden || !panel.childElementCount) return;
      const field = /** @type {HTMLElement | null} */ (panel.querySelector(":focus"));
      field?.blur();
      const refocus = () => document.activeElement === document.body && field?.focus();
      this.#saved = this.#saved.then(() => client.ask("view", ["handin"])).then(refocus, report);
    });
  }

  async #send() {
    const typed = this.#unsent;
    if (!Object.keys(typed).length) return;
    this.#unsent = {};
    await this.client.call("draft", { typed }).catch((error) => {
      this.#unsent = { ...typed, ...this.#unsent };
      throw error;
    });
    if ("student" in typed) this.client.ask("view", ["whose"]).catch(report);
  }

  async #handIn() {
    await this.#saved.then(() => this.#send());
    const { body, filename } = await this.client.call("download", { subject: "hand-in" });
    save(body, filename ?? "");
    report(`Saved ${filename}. Give that file to your teacher.`, true);
  }
}
