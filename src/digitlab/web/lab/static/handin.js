/** The form that hands lessons in. What is typed into it goes to the store at once, so it outlasts the tab. */

import { report, save } from "./client.js";

export class HandIn {
  /** What has been typed since the last draft was sent. @type {Record<string, FormDataEntryValue> | null} */
  #unsent = null;
  /** Settles when every draft so far has been saved. @type {Promise<unknown>} */
  #saved = Promise.resolve();

  /** @param {HTMLElement} panel The form in it comes and goes. @param {import("./client.js").Client} client */
  constructor(panel, client) {
    this.client = client;
    const typed = () => Object.fromEntries(new FormData(panel.querySelector("form") ?? undefined));
    panel.addEventListener("input", () => this.#keep(typed()));
    panel.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#handIn(typed()).catch(report);
    });
  }

  /** Sends one draft at a time, so that an older one never overwrites a newer. @param {Record<string, FormDataEntryValue>} typed */
  #keep(typed) {
    const isWaiting = this.#unsent !== null;
    this.#unsent = typed;
    if (isWaiting) return;
    const send = async () => {
      const draft = this.#unsent;
      this.#unsent = null;
      await this.client.call("draft", { draft });
      if (document.activeElement?.id === "student") this.client.ask("view", ["whose"]).catch(report);
    };
    this.#saved = this.#saved.then(send).catch(report);
  }

  /** @param {Record<string, FormDataEntryValue>} draft */
  async #handIn(draft) {
    await this.#saved;
    const { body, filename } = await this.client.call("hand-in", { draft });
    save(body, filename ?? "");
    await this.client.ask("view", ["whose"]);
    report(`Saved ${filename}. Give that file to your teacher.`, true);
  }
}
