/** Holds the page's state, which is its URL, and keeps the panels in step with the lab. */

import { update } from "./panels.js";
import { Player } from "./player.js";

/**
 * @typedef {{body: Blob, filename: string | null}} Reply
 * @typedef {(action: string, body: string | FormData | File) => Promise<Reply>} Transport
 * @typedef {{id: string, busy: boolean, stopping: boolean, standing: unknown, ended: number, epochs: number}} Progress
 * @typedef {Progress & {panels: Record<string, string>, defaults: Record<string, string>, linked: string[], student: string | null, notice: string, film: import("./player.js").FilmUpdate}} Drawing
 */

const POLL_MS = { stopping: 40, unfinished: 40, filming: 100, training: 500, idle: 2000 };
/** What a page keeps of its state when it opens another study. */
const PLACE = ["tab", "lesson", "search", "ticked", "earlier", "student"];
/** Safari refuses to change the address as often as a slider moves, and a link must suit any student. */
const UNLINKED = ["amount", "student"];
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
  if (problem instanceof TypeError) console.error(problem); // It is a fault of the page's own.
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
  #player = new Player(find("#watch"));
  /** The panels of each request that has not been sent yet. @type {string[][]} */
  #waiting = [];
  /** The state that each panel was last drawn for. @type {Map<string, Record<string, string>>} */
  #shown = new Map();
  /** The runs whose replay has been asked for unprompted, which is tried once. */
  #replayed = new Set();
  /** What the slower panels were last drawn for. */
  #drawn = { stage: "", ended: 0, epochs: 0, at: 0 };
  /** @type {Promise<unknown>} */
  #queue = Promise.resolve();
  /** The latest request. @type {{key: string, asked?: Promise<Drawing>}} */
  #last = { key: "" };
  #timer = 0;
  #lost = false;

  /** @param {Transport} transport */
  constructor(transport) {
    this.transport = transport;
    if (this.state.lesson) this.state.tab ??= "lessons";
    this.#showTab();
  }

  get everyPanel() {
    return [...document.querySelectorAll("[data-panel]:not([hidden])")].map(
      (panel) => panel.getAttribute("data-panel") ?? "",
    );
  }

  #showTab() {
    const tabs = [...document.querySelectorAll("nav [data-tab]")];
    const current = tabs.find((tab) => tab.getAttribute("data-tab") === this.state.tab) ?? tabs[0];
    for (const tab of tabs) tab.ariaCurrent = String(tab === current);
    for (const part of document.querySelectorAll("[data-tabs]")) {
      part.toggleAttribute("hidden", !part.matches(`[data-tabs~="${current.getAttribute("data-tab")}"]`));
    }
  }

  /** Takes the state from the address, as after Back. */
  restore() {
    const state = Object.fromEntries(new URLSearchParams(location.search));
    if (state.id !== this.state.id) this.#wipePad();
    const { student } = this.state;
    this.state = { ...state, ...(student === undefined ? {} : { student }), truth: "" }; // The picture that it was said of is not in the address.
    this.#showTab();
  }

  #wipePad() {
    this.picture = null;
    document.querySelector("canvas")?.getContext("2d")?.reset();
  }

  /** @param {Record<string, string>} changes */
  set(changes) {
    Object.assign(this.state, changes);
    if ("run" in changes) this.#replayed.clear(); // Its replay may have given way to another's.
    this.#showTab();
    const changed = Object.entries(this.state).filter(
      ([name, value]) => value !== (this.defaults[name] ?? "") && !UNLINKED.includes(name),
    );
    const linked = this.#linked.map((name) => [name, this.state[name] ?? this.defaults[name]]);
    const query = [...changed.filter(([name]) => !this.#linked.includes(name)), ...linked];
    const search = query.length ? `?${new URLSearchParams(query)}` : "";
    if (search !== location.search) history.replaceState(history.state, "", location.pathname + search);
  }

  /** Forgets the view, and keeps the form. @param {string} id */
  open(id) {
    this.state = Object.fromEntries(
      Object.entries(this.state).filter(([name]) => name in this.defaults || PLACE.includes(name)),
    );
    this.#wipePad();
    this.set({ id });
  }

  /**
   * The state that a control acts on. On a slow link, its panel may still show a study that the visitor has left.
   * @param {Element} control
   */
  targetOf(control) {
    const shown = this.#shown.get(control.closest("[data-panel]")?.getAttribute("data-panel") ?? "");
    return shown && shown.id !== (this.state.id ?? "") ? shown : { ...this.state };
  }

  /** Fetches a file, which reflects all that was asked before it. @param {string} subject @param {Record<string, string>} target */
  async download(subject, target) {
    await this.#queue;
    return this.call("download", { subject, target });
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
    if (json.error && !json.candidates) throw new Error(json.error);
    return { ...reply, json };
  }

  /**
   * Requests go one at a time, so that an old answer never overwrites a newer one.
   * Panels are drawn for the state at the time of sending, so an action must bring its own target.
   * @param {string} action @param {string[]} [panels] By default, all that are in view.
   * @param {{subject?: string, target?: Record<string, string>}} more
   * @returns {Promise<Drawing>}
   */
  ask(action, panels = undefined, more = {}) {
    const wanted = ["bar", ...(panels ?? this.everyPanel)].filter((name) => this.everyPanel.includes(name));
    // A view that is still waiting will be drawn for the newest state anyway.
    const key = action === "view" ? `${wanted} ${!panels}` : "";
    if (key && this.#waiting.length && this.#last.key === key && this.#last.asked) return this.#last.asked;
    clearTimeout(this.#timer);
    this.#waiting.push(wanted);
    const asked = this.#queue.then(async () => {
      this.#waiting.shift();
      const state = { ...this.state };
      const shown = wanted.includes("pad") || (wanted.includes("explain") && this.state.explain);
      const request = { panels: [...new Set(wanted)], picture: shown ? this.picture : null, frames: this.#player.held };
      /** @type {Drawing} */
      const drawing = (await this.call(action, { ...request, ...more })).json;
      this.defaults = drawing.defaults;
      this.#linked = drawing.linked;
      // A tab keeps to the student whom it has shown, whoever takes over in another.
      if (action === "student") delete this.state.student;
      if (drawing.student !== null) this.state.student ??= drawing.student;
      if (this.state.id === state.id) this.set(drawing.id ? { id: drawing.id } : {});
      this.#show(drawing, { ...state, id: drawing.id }, !panels);
      return drawing;
    });
    this.#last = { key, asked };
    this.#queue = asked.catch(() => {}).then(() => this.#pollSoon());
    return asked;
  }

  /** @param {Drawing} drawing @param {Record<string, string>} state What it was drawn for. @param {boolean} isWhole */
  #show(drawing, state, isWhole) {
    const { panels, ended, epochs, film } = drawing;
    const stage = this.#stage();
    this.progress = drawing;
    if (stage !== this.#stage() && !panels.status) report(null); // It was about a state that has passed.
    if (drawing.notice) report(drawing.notice);
    if (isWhole) this.#drawn.stage = this.#stage();
    if ("results" in panels) this.#drawn.ended = ended;
    if ("curves" in panels) Object.assign(this.#drawn, { epochs, at: performance.now() });
    for (const [name, html] of Object.entries(panels)) {
      // An older answer would undo what the visitor has done since. But a slider must answer as it is dragged.
      if (name !== "breaking" && this.#waiting.flat().includes(name)) continue;
      update(find(`[data-panel="${name}"]`), html);
      this.#shown.set(name, state);
    }
    find("#starting").hidden = true;
    if (!document.querySelector("canvas")) this.picture = null;
    this.#player.receive(film);
    if (film.replays && this.#player.held && !this.#replayed.has(film.replays)) {
      this.#replayed.add(film.replays);
      this.ask("replay", ["watch"], { target: state }).catch(report);
    }
  }

  /** The panels that the lab has drawn only in part, so as to answer quickly. */
  get #unfinished() {
    return this.everyPanel.filter((name) => find(`[data-panel="${name}"] [data-unfinished]`));
  }

  #stage() {
    const now = this.progress;
    // What trains elsewhere is drawn again whenever one of its runs has ended.
    return `${now?.id} ${now?.busy} ${now?.standing} ${now?.busy || now?.ended} ${this.#player.isWaiting}`;
  }

  /** The panels that training has outdated, unless that is all of them. */
  #outdated() {
    const [now, drawn] = [this.progress, this.#drawn];
    if (!now || this.#lost || drawn.stage !== this.#stage()) return undefined;
    if (!now.busy) return this.#unfinished;
    const due = !now.stopping && performance.now() - drawn.at > CHART_MS;
    return [
      ...["status", "network"],
      ...(due && now.epochs !== drawn.epochs ? ["curves"] : []),
      ...(due && now.ended !== drawn.ended ? ["results", "inspected", "digits"] : []),
    ];
  }

  #pollSoon() {
    const now = this.progress;
    let wait = now?.busy ? POLL_MS[now.stopping ? "stopping" : "training"] : POLL_MS.idle;
    if (this.#player.isRunningOut(now?.busy)) wait = Math.min(wait, POLL_MS.filming);
    if (!now?.busy && this.#unfinished.length) wait = POLL_MS.unfinished;
    if (now && this.#drawn.stage !== this.#stage()) wait = 0;
    clearTimeout(this.#timer);
    if (this.#waiting.length) return; // The last of those will call this again.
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
