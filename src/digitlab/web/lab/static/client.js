/** Holds the page's state, which is its URL, and keeps the panels in step with the lab. */

import { update } from "./panels.js";

/**
 * @typedef {{body: Blob, filename: string | null}} Reply
 * @typedef {(action: string, body: string | FormData | File) => Promise<Reply>} Transport
 * @typedef {{id: string, busy: boolean, stopping: boolean, standing: unknown, ended: number, epochs: number}} Progress
 * @typedef {Progress & {panels: Record<string, string>, defaults: Record<string, string>, linked: string[], notice: string}} Drawing
 */

const POLL_MS = { stopping: 40, training: 300, idle: 2000 };
/** Charts cost the browser far more than gates do, and it shares its cores with the training. */
const CHART_MS = 1200;

/** @param {string} selector */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {Blob} content @param {string} filename */
export function save(content, filename) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {unknown} problem An error to show, or null to show none. @param {boolean} [isGoodNews] */
export function report(problem, isGoodNews = false) {
  const text = problem instanceof Error ? problem.message : String(problem ?? "");
  // A message may begin with a file's name, whose letters must stay as they are.
  const sentence = text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
  Object.assign(find("#alert"), { textContent: sentence, hidden: !text });
  find("#alert").classList.toggle("good", isGoodNews);
}

export class Client {
  /** @type {Record<string, string>} */
  state = Object.fromEntries(new URLSearchParams(location.search));
  /** The form's fields, with their values in the first experiment. @type {Record<string, string>} */
  defaults = {};
  /** The fields that a link holds even at their defaults, since the other lab's differ. @type {string[]} */
  #linked = [];
  /** @type {Progress | undefined} */
  progress;
  /** What is on the pad. @type {import("./pad.js").Picture | null} */
  picture = null;
  everyPanel = [...document.querySelectorAll("[data-panel]")].map((panel) => panel.getAttribute("data-panel") ?? "");
  /** What the slower panels were last drawn for. */
  #drawn = { stage: "", ended: 0, epochs: 0, at: 0 };
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
  #timer = 0;
  #lost = false;

  /** @param {Transport} transport */
  constructor(transport) {
    this.transport = transport;
  }

  /** @param {Record<string, string>} changes */
  set(changes) {
    Object.assign(this.state, changes);
    const changed = Object.entries(this.state).filter(([name, value]) => value !== (this.defaults[name] ?? ""));
    const linked = this.#linked.map((name) => [name, this.state[name] ?? this.defaults[name]]);
    const query = [...changed.filter(([name]) => !this.#linked.includes(name)), ...linked];
    const search = query.length ? `?${new URLSearchParams(query)}` : "";
    if (search !== location.search) history.replaceState(null, "", location.pathname + search);
  }

  /** Forgets the view, and keeps the form. @param {string} id */
  open(id) {
    this.state = Object.fromEntries(Object.entries(this.state).filter(([name]) => name in this.defaults));
    this.picture = null;
    document.querySelector("canvas")?.getContext("2d")?.reset();
    this.set({ id });
  }

  /** @param {string} action @param {object} more */
  call(action, more) {
    return this.send(action, JSON.stringify({ state: this.state, ...more }));
  }

  /** @param {string} action @param {string | FormData | File} body @returns {Promise<Reply & {json?: any}>} */
  async send(action, body) {
    const reply = await this.transport(action, body);
    if (reply.filename) return reply;
    const json = JSON.parse(await reply.body.text());
    if (json.error) throw new Error(json.error);
    return { ...reply, json };
  }

  /**
   * Requests go one at a time, so that an old answer never overwrites a newer one.
   * @param {string} action @param {string[]} panels @param {object} more
   */
  ask(action, panels = this.everyPanel, more = {}) {
    const asked = this.#queue.then(async () => {
      const { id } = this.state;
      const shown = panels.includes("pad") || (panels.includes("explain") && this.state.explain);
      /** @type {Drawing} */
      const drawing = (await this.call(action, { panels, picture: shown ? this.picture : null, ...more })).json;
      this.defaults = drawing.defaults;
      this.#linked = drawing.linked;
      if (this.state.id === id) this.set(drawing.id ? { id: drawing.id } : {});
      this.#show(drawing);
    });
    this.#queue = asked.catch(() => {}).then(() => this.#pollSoon());
    return asked;
  }

  /** @param {Drawing} drawing */
  #show(drawing) {
    const { panels, ended, epochs } = drawing;
    const stage = this.#stage();
    this.progress = drawing;
    if (stage !== this.#stage() && !panels.status) report(null); // It was about a state that has passed.
    if (drawing.notice) report(drawing.notice);
    if ("earlier" in panels && "experiment" in panels) this.#drawn.stage = this.#stage();
    if ("results" in panels) this.#drawn.ended = ended;
    if ("curves" in panels) Object.assign(this.#drawn, { epochs, at: performance.now() });
    for (const [name, html] of Object.entries(panels)) update(find(`[data-panel="${name}"]`), html);
  }

  #stage() {
    const now = this.progress;
    // What trains elsewhere is drawn again whenever one of its runs has ended.
    return `${now?.id} ${now?.busy} ${now?.standing} ${now?.busy || now?.ended}`;
  }

  /** The panels that training has outdated. */
  #outdated() {
    const [now, drawn] = [this.progress, this.#drawn];
    if (!now || this.#lost || drawn.stage !== this.#stage()) return this.everyPanel;
    if (!now.busy) return [];
    const due = !now.stopping && performance.now() - drawn.at > CHART_MS;
    return [
      ...["status", "network"],
      ...(due && now.epochs !== drawn.epochs ? ["curves"] : []),
      ...(due && now.ended !== drawn.ended ? ["results", "digits"] : []),
    ];
  }

  #pollSoon() {
    const now = this.progress;
    let wait = now?.busy ? POLL_MS[now.stopping ? "stopping" : "training"] : POLL_MS.idle;
    if (now && this.#drawn.stage !== this.#stage()) wait = 0;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#poll(), this.#lost ? POLL_MS.idle : wait);
  }

  #poll() {
    const recovering = this.#lost;
    const polled = this.ask("view", this.#outdated());
    polled.then(
      () => {
        if (recovering) report(null);
        this.#lost = false;
      },
      (error) => {
        this.#lost = true;
        report(error);
      },
    );
  }
}
