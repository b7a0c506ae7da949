/** Keeps the store's folders in IndexedDB. Each is written whole and alone, so tabs cannot clash. */

const TABLE = "folders";
const KINDS = ["runs", "studies"];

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
      for (const { folder, contents } of await result(this.#database.transaction(TABLE).objectStore(TABLE).getAll())) {
        this.files.mkdirTree(`${this.root}/${folder}`);
        for (const [file, bytes] of contents)
          this.files.writeFile(`${this.root}/${folder}/${file}`, bytes, { canOwn: true });
        this.#known.set(folder, this.#version(folder));
      }
    } catch {
      this.#lament("unavailable");
    }
  }

  /** A study's record is replaced as it goes on, and a run never changes. @param {string} folder */
  #version(folder) {
    return folder.startsWith("studies/") ? this.files.stat(`${this.root}/${folder}/study.json`).ino : 0;
  }

  /** Saves the folders that are new or changed, and forgets those that are gone. */
  async sync() {
    const folders = KINDS.flatMap((kind) => this.#list(kind).map((name) => `${kind}/${name}`));
    const present = new Map(folders.map((folder) => [folder, this.#version(folder)]));
    const added = folders.filter((folder) => this.#known.get(folder) !== present.get(folder));
    const removed = [...this.#known.keys()].filter((folder) => !present.has(folder));
    this.#known = present;
    for (const folder of removed) await this.#change((table) => table.delete(folder));
    for (const folder of added) {
      const contents = this.#list(folder).map((file) => [file, this.files.readFile(`${this.root}/${folder}/${file}`)]);
      await this.#change((table) => table.put({ folder, contents }));
    }
  }

  /** @param {string} folder @returns {string[]} */
  #list(folder) {
    return this.files.readdir(`${this.root}/${folder}`).filter((/** @type {string} */ name) => !name.startsWith("."));
  }

  /** @param {(table: IDBObjectStore) => void} change */
  async #change(change) {
    try {
      const transaction = this.#database?.transaction(TABLE, "readwrite");
      if (!transaction) return;
      change(transaction.objectStore(TABLE));
      await new Promise((oncomplete, onabort) => Object.assign(transaction, { oncomplete, onabort }));
    } catch {
      this.#lament("full or unavailable");
    }
  }

  /** @param {string} state */
  #lament(state) {
    this.warn(`This browser’s storage is ${state}. New runs are kept in memory only; export them before you leave.`);
  }
}
