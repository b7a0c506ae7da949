/** Plays the film of a network learning. The lab draws each frame, and they are kept here to be shown at once. */

import { update } from "./panels.js";

/** @typedef {{id: string, replays?: string, total?: number, ready?: number, first?: number, frames?: string[]}} FilmUpdate */

/** A small network has finished before anyone could watch, so the film keeps a pace of its own. */
const FRAME_MS = 150;

export class Player {
  #id = "";
  /** @type {string[]} */
  #frames = [];
  #total = 0;
  #at = 0;
  #playing = false;
  #timer = 0;

  /** @param {HTMLElement} panel The controls in it come and go, so events are taken from here. */
  constructor(panel) {
    this.panel = panel;
    panel.addEventListener("input", ({ target }) => {
      if (!(target instanceof HTMLInputElement && target.id === "slider")) return;
      this.#playing = false;
      this.#show(target.valueAsNumber);
    });
    panel.addEventListener("click", ({ target }) => {
      if (!(target instanceof HTMLElement && target.id === "play")) return;
      this.#playing = !this.#playing;
      this.#show(this.#playing && this.#at >= this.#total - 1 ? 0 : this.#at);
    });
  }

  /** The film that it has and how many of its frames, if it is in view. @returns {[string, number] | null} */
  get held() {
    return this.panel.hidden ? null : [this.#id, this.#frames.length];
  }

  get isWaiting() {
    return !this.panel.hidden && this.#frames.length < this.#total;
  }

  /** Whether to ask soon. Each request takes time from training, so then only the first frames are in a hurry. @param {boolean} [isTraining] */
  isRunningOut(isTraining) {
    return this.isWaiting && (!isTraining || this.#frames.length < 8);
  }

  /** @param {FilmUpdate} update */
  receive({ id, total = 0, first = 0, frames = [] }) {
    if (id !== this.#id) {
      this.#playing = !matchMedia("(prefers-reduced-motion: reduce)").matches;
      [this.#id, this.#frames, this.#at] = [id, [], this.#playing ? 0 : Infinity];
      this.panel.querySelector("#frame")?.removeAttribute("data-shown");
    }
    this.#total = total;
    if (first === this.#frames.length) this.#frames.push(...frames);
    this.#show(this.#at);
  }

  /** @param {number} wanted One that has not arrived yet is shown once it has. */
  #show(wanted) {
    this.#at = wanted;
    const at = Math.min(wanted, this.#frames.length - 1);
    /** @type {(HTMLElement | null)[]} */
    const [frame, slider, play] = ["#frame", "#slider", "#play"].map((id) => this.panel.querySelector(id));
    if (!frame || !slider || !play || at < 0) return;
    if (frame.dataset.shown !== String(at)) update(frame, this.#frames[at]);
    frame.dataset.shown = String(at);
    if (at >= this.#total - 1) this.#playing = false;
    Object.assign(slider, { max: this.#total - 1, value: Math.min(wanted, this.#total - 1) });
    slider.ariaValueText = frame.querySelector("#moment")?.textContent ?? "";
    play.textContent = this.#playing ? "Pause" : "Play";
    if (this.#playing && !this.#timer) this.#timer = setTimeout(() => this.#advance(), FRAME_MS);
  }

  #advance() {
    this.#timer = 0;
    if (this.#playing && this.#at < this.#frames.length - 1 && !this.panel.hidden) this.#show(this.#at + 1);
  }
}
