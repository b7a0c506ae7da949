/** Tabs tell each other what they are training. Web Locks would do, but a page over plain HTTP has none. */

const EVERY_MS = 250;
/** A tab that has been silent for this long has been closed. One step of a large network may take seconds. */
const SILENCE_MS = 5000;

export class Neighbours {
  #self = Math.random();
  /** What each other tab last said, and when. @type {Map<number, {ids: string, at: number}>} */
  #heard = new Map();
  #said = { ids: "", at: 0 };

  /** @param {string} name The site's. */
  constructor(name) {
    this.channel = new BroadcastChannel(`${name} training`);
    this.channel.onmessage = ({ data: [tab, ids] }) => this.#heard.set(tab, { ids, at: performance.now() });
  }

  /** The IDs that other tabs are training, with spaces between. */
  get training() {
    const recent = [...this.#heard.values()].filter(({ at }) => performance.now() - at < SILENCE_MS);
    return recent.map(({ ids }) => ids).join(" ");
  }

  /** @param {string} ids */
  tell(ids) {
    const isDue = ids && performance.now() - this.#said.at > EVERY_MS;
    if (ids === this.#said.ids && !isDue) return;
    this.#said = { ids, at: performance.now() };
    this.channel.postMessage([this.#self, ids]);
  }
}
