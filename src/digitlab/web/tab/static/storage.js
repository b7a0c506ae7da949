/** Keeps the store's folders in IndexedDB. Each is written whole and alone, so tabs cannot clash. */

const TABLE = "folders";
/** Each kind of folder, with the file that is replaced last whenever one changes. Data is saved before its runs. */
const RECORDS = /** @type {Record<string, string>} */ ({
  data: "data.json",
  runs: "run.json",
  studies: "study.json",
  handins: "handin.json",
});
const KINDS = Object.keys(RECORDS);

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

export class Storage {
  /** @type {IDBDatabase | undefined} */
  #database;
  /** The folders that have been dealt with, each with its version. @type {Map<string, number>} */
  #known = new Map();
  /** The folders that other tabs have changed since. @type {Set<string>} */
  #outdated = new Set();
  /** @type {BroadcastChannel | undefined} */
  #news;

  /** @param {any} files Pyodide's file system. @param {string} root @param {(problem: string) => void} warn */
  constructor(files, root, warn) {
    this.files = files;
    this.root = root;
    this.warn = warn;
  }

  /** @param {string} name Sites on one host share their storage, so each names its own. */
  async restore(name) {
    for (const kind of KINDS) this.files.mkdirTree(`${this.root}/${kind}`);
    try {
      const opening = indexedDB.open(name);
      opening.onupgradeneeded = () => opening.result.createObjectStore(TABLE, { keyPath: "folder" });
      this.#database = await result(opening);
      this.#news = new BroadcastChannel(`${name} folders`);
      this.#news.onmessage = ({ data: folder }) => this.#outdated.add(folder);
      for (const folder of await result(this.#database.transaction(TABLE).objectStore(TABLE).getAllKeys()))
        this.#outdated.add(String(folder));
      await this.catchUp();
    } catch {
      this.#lament("unavailable");
    }
  }

  get holdsWork() {
    return Boolean(this.#database) && this.#known.size > 0;
  }

  /** Takes in what other tabs have saved or deleted. */
  async catchUp() {
    const folders = [...this.#outdated];
    if (!folders.length || !this.#database) return;
    this.#outdated.clear();
    const table = this.#database.transaction(TABLE).objectStore(TABLE);
    const entries = await Promise.all(folders.map((folder) => result(table.get(folder))));
    for (const [index, folder] of folders.entries()) {
      const path = `${this.root}/${folder}`;
      if (this.#known.delete(folder)) {
        for (const file of this.#list(folder)) this.files.unlink(`${path}/${file}`);
        this.files.rmdir(path);
      }
      if (!entries[index]) continue;
      this.files.mkdirTree(path);
      for (const [file, bytes] of entries[index].contents)
        this.files.writeFile(`${path}/${file}`, bytes, { canOwn: true });
      this.#known.set(folder, this.#version(folder));
    }
  }

  /** @param {string} folder */
  #version(folder) {
    return this.files.stat(`${this.root}/${folder}/${RECORDS[folder.split("/")[0]]}`).ino;
  }

  /** Saves the folders that are new or changed, and forgets those that are gone. */
  async sync() {
    const folders = KINDS.flatMap((kind) => this.#list(kind).map((name) => `${kind}/${name}`));
    const present = new Map(folders.map((folder) => [folder, this.#version(folder)]));
    const added = folders.filter((folder) => this.#known.get(folder) !== present.get(folder));
    const removed = [...this.#known.keys()].filter((folder) => !present.has(folder));
    this.#known = present;
    for (const folder of removed) await this.#change(folder, (table) => table.delete(folder));
    for (const folder of added) {
      const contents = this.#list(folder).map((file) => [file, this.files.readFile(`${this.root}/${folder}/${file}`)]);
      await this.#change(folder, (table) => table.put({ folder, contents }));
    }
  }

  /** @param {string} folder @returns {string[]} */
  #list(folder) {
    return this.files.readdir(`${this.root}/${folder}`).filter((/** @type {string} */ name) => !name.startsWith("."));
  }

  /** @param {string} folder @param {(table: IDBObjectStore) => void} change */
  async #change(folder, change) {
    try {
      const transaction = this.#database?.transaction(TABLE, "readwrite");
      if (!transaction) return;
      change(transaction.objectStore(TABLE));
      await new Promise((oncomplete, onabort) => Object.assign(transaction, { oncomplete, onabort }));
      this.#news?.postMessage(folder);
    } catch {
      this.#lament("full or unavailable");
    }
  }

  /** @param {string} state */
  #lament(state) {
    this.warn(`This browser’s storage is ${state}. New runs are kept in memory only; export them before you leave.`);
  }
}
