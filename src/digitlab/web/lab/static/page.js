/** Turns what the visitor does into requests. Templates name the action in a data- attribute. */

import { asFile } from "../../../views/static/figures.js";
import { Client, find, report, save } from "./client.js";
import { Pad } from "./pad.js";
import { drawFigures, moveByArrow } from "./panels.js";
import { followTheme } from "./theme.js";
import { chooseFiles, Upload } from "./upload.js";

const INSPECTION = ["digits", "explain", "pad"];
/** The panels that a change to the view outdates, by the first of these that it touches. Others outdate all. */
const DEPENDENTS = {
  removed: INSPECTION,
  image: ["digits", "explain"],
  prepare: ["explain", "pad"],
  digit: ["explain", "pad"],
  reader: ["pad"],
  part: ["explain"],
  unit: ["explain"],
  truth: ["explain"],
  page: ["digits", "training"],
  earlier: ["earlier"],
  size: ["curves"],
};

const form = /** @type {HTMLFormElement} */ (find("#experiment"));
const upload = new Upload(form);
/** @param {string} query */
const parse = (query) => Object.fromEntries(new URLSearchParams(query));
const addHistoryEntry = () => history.pushState(null, "", location.href);

/** @param {Client} client @param {Record<string, string>} changes */
async function look(client, changes) {
  const isMove = "tab" in changes && changes.tab !== (client.state.tab ?? "train");
  if (isMove) addHistoryEntry();
  client.set("image" in changes ? { ...changes, explain: "" } : changes);
  if ("digit" in changes || "prepare" in changes) client.set({ truth: "" }); // It was said of another image.
  if (isMove) scrollTo(0, 0);
  const dependents = Object.entries(DEPENDENTS).find(([name]) => name in changes)?.[1];
  await client.ask("view", isMove ? undefined : dependents);
}

/** Scrolls by as much as the work has moved a control, so that it stays under the pointer. @param {Element} control @param {() => Promise<unknown>} work */
async function holdingStill(control, work) {
  const place = () => control.getBoundingClientRect().top + scrollY;
  const before = place();
  const [scrolled, isPinned] = [scrollY, control.closest(".chosen-image")];
  await work();
  if (control.checkVisibility() && !isPinned && place() !== before) scrollTo(scrollX, scrolled + place() - before);
}

/** Only the field that was edited, since the others may be hidden for now. @param {string} name */
function edited(name) {
  const everyBox = name === "drop_branches" && !form.querySelector('[name="drop_branches"]:not(:checked)');
  return { [name]: everyBox ? "all" : new FormData(form).getAll(name).join(",") };
}

/** @param {Client} client */
async function run(client) {
  const target = { ...client.state };
  await client.ask("view", ["experiment"]);
  /** @type {HTMLElement | null} */
  const invalid = form.querySelector("[aria-invalid]");
  if (invalid?.checkVisibility()) return invalid.focus();
  const before = location.href;
  const { id } = await client.ask("start", ["watch"], { target });
  client.open(id);
  const after = location.href;
  history.replaceState(null, "", before);
  history.pushState(null, "", after);
  await client.ask("view");
  reveal(client.state.lesson && !find("#lesson").hidden ? "#lesson" : "#main");
}

/** Brings its top into view, unless much of it is there already. @param {string} selector */
function reveal(selector) {
  const { top, bottom, height } = find(selector).getBoundingClientRect();
  const isSeen = top >= find(".masthead").offsetHeight && Math.min(bottom, top + 560) <= innerHeight;
  if (!isSeen) find(selector).scrollIntoView({ block: height > innerHeight / 2 ? "start" : "nearest" });
}

/** @param {Client} client */
async function readData(client) {
  const data = await upload.send(async (body) => (await client.send("upload", body)).json.data);
  client.open("");
  client.set({ data, train_images: "", validation_images: "", test_images: "", tab: "train" });
  await client.ask("view");
  reveal("#training");
}

/** A bad file keeps none of the others out. @param {Client} client @param {File[]} files */
async function importFiles(client, files) {
  const [refusals, arrivals] = /** @type {string[][]} */ ([[], []]);
  let id = "";
  for (const file of files) {
    try {
      const { json } = await client.send("import", file);
      id = json.id;
      arrivals.push(`${json.sentence}.`);
    } catch (error) {
      refusals.push(`${/** @type {Error} */ (error).message}.`);
    }
  }
  if (id) await open(client, id);
  report([refusals.join("\n"), arrivals.join("\n")].join("\n\n").trim(), !refusals.length);
}

/** @param {Client} client @param {string} id */
async function open(client, id) {
  addHistoryEntry();
  client.open(id);
  client.set({ lesson: "", guess: "" });
  await client.ask("view");
  find("#main").focus({ preventScroll: true });
  reveal("#main");
}

/** @type {Record<string, (client: Client, value: string, control: HTMLElement, event: MouseEvent) => Promise<unknown>>} */
const CLICKS = {
  async set(client, query, control) {
    await holdingStill(control, () => look(client, parse(query)));
    const changed = control.dataset.reveal ?? ("unit" in parse(query) ? "#unit" : "");
    if (changed && find(changed)) reveal(changed);
  },
  tab: (client, tab, control, event) => CLICKS.set(client, `tab=${tab}`, control, event),
  async lesson(client, query) {
    addHistoryEntry();
    client.open("");
    client.set({ ...client.defaults, ...parse(query), guess: "" });
    await client.ask("view");
    reveal("#lesson");
  },
  async copy(_, selector, control) {
    getSelection()?.selectAllChildren(find(selector));
    // Without HTTPS there is no clipboard to write to, and the selection has to do.
    await navigator.clipboard?.writeText(find(selector).textContent ?? "");
    control.textContent = navigator.clipboard ? "Copied" : "Press Ctrl+C";
  },
  grid(client, shape, control, event) {
    const [layer, columns, rows] = shape.split(",").map(Number);
    const column = Math.floor((event.offsetX / control.clientWidth) * columns);
    const row = Math.floor((event.offsetY / control.clientHeight) * rows);
    return CLICKS.set(client, `layer=${layer}&unit=${row * columns + column}`, control, event);
  },
  retry: (client, what) => (what === "charts" ? drawFigures() : client.ask("view")),
  action: (client, action, control) =>
    client.ask(action, ["status", "watch"], { subject: control.dataset.subject, target: client.targetOf(control) }),
  ask: (client, query) =>
    Promise.all([look(client, { ...client.defaults, ...parse(query), tab: "train" }), run(client)]),
  async fill(client, query) {
    client.set({ ...client.defaults, ...parse(query) });
    await client.ask("view", ["experiment"]);
    reveal("#experiment");
  },
  open,
  async delete(client, subject, control) {
    if (!confirm(`Delete ${control.dataset.title ?? subject} for good?`)) return;
    await client.ask("delete", [], { subject });
    if (client.state.data === subject) client.set({ data: "" });
    if (client.state.id === subject) client.open("");
    await client.ask("view");
  },
  import: async (client) => importFiles(client, await chooseFiles({ multiple: true, accept: ".digitlab" })),
  async choose(client, setting, control) {
    await upload.choose(setting, "folder" in control.dataset);
    if (setting === "data") await readData(client);
  },
  upload: async (client, action) => (action === "clear" ? upload.clear() : readData(client)),
  async download(client, subject, control) {
    const { body, filename } = await client.download(subject, control);
    save(body, filename ?? subject);
  },
  async save(client, filename, control) {
    const [name, format] = filename.split(".");
    const subject = `${control.closest("[data-panel=explain]") ? "run-" : ""}figure-${name}`;
    const { body } = await client.download(subject, control);
    save(await asFile(JSON.parse(await body.text()), format), filename);
  },
};

/** @param {Client} client @param {HTMLElement} control A control outside the form. */
function changeView(client, control) {
  const { view, also, remove, name } = control.dataset;
  if (name && control instanceof HTMLInputElement)
    return client.ask("rename", undefined, { subject: control.value, target: { id: name } });
  if (view && control instanceof HTMLSelectElement)
    return look(client, { [view]: control.value, ...parse(also ?? "") });
  if (view && control instanceof HTMLInputElement) return look(client, { [view]: String(control.checked) });
  if (!remove) return undefined;
  const unticked = [...(control.closest("[role=group]")?.querySelectorAll("[data-remove]:not(:checked)") ?? [])];
  return look(client, { removed: unticked.map((box) => box.getAttribute("data-remove")).join(",") });
}

/** @param {Promise<unknown> | undefined} work */
function attempt(work) {
  if (work) report(null);
  work?.catch(report);
}

/**
 * @param {import("./client.js").Transport} transport
 * @param {{decodesPictures: boolean}} lab Whether the lab behind the transport can decode a picture's file.
 */
export function start(transport, lab) {
  const client = new Client(transport);
  let starting = false;
  /** @param {import("./pad.js").Picture | null} picture */
  const read = (picture) => {
    client.picture = picture;
    client.set({ truth: "" });
    return client.ask("view", client.state.explain ? ["pad", "explain"] : ["pad"]);
  };
  new Pad(find("#pad"), read, report, lab.decodesPictures);

  document.addEventListener("click", (event) => {
    /** @type {HTMLElement | null} */
    const button = /** @type {Element} */ (event.target).closest("button, [role=button], [data-grid]");
    // The second half of a double click must not start a second run.
    if (event.detail > 1 && button?.matches("#run, [data-ask]")) return event.preventDefault();
    const [name, value] = Object.entries(button?.dataset ?? {}).find(([name]) => name in CLICKS) ?? [];
    if (button && name && value) attempt(CLICKS[name](client, value, button, event));
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (starting) return;
    starting = true;
    attempt(run(client).finally(() => (starting = false)));
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.target instanceof HTMLInputElement && event.target.dataset.option)) return;
    event.preventDefault(); // Enter in one of the upload's boxes must not start a study.
    if (upload.hasData) attempt(readData(client));
  });
  form.addEventListener("input", (event) => {
    const { name } = /** @type {HTMLInputElement} */ (event.target);
    if (!name) return;
    client.set(edited(name));
    if (name === "data") {
      client.open("");
      return attempt(client.ask("view"));
    }
    attempt(client.ask("view", client.state.id ? ["experiment"] : ["experiment", "watch", "network", "training"]));
  });
  document.addEventListener("change", (event) =>
    attempt(changeView(client, /** @type {HTMLElement} */ (event.target))),
  );
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener(
    "drop",
    (event) => {
      const files = [...(event.dataTransfer?.files ?? [])];
      const isForThePad = /** @type {Element} */ (event.target).closest("#pad") && !/\.digitlab$/i.test(files[0]?.name);
      if (!files.length || isForThePad) return;
      event.preventDefault();
      event.stopPropagation();
      attempt(importFiles(client, files));
    },
    true,
  );
  document.addEventListener("keydown", moveByArrow);
  document.addEventListener("toggle", () => drawFigures(), true);
  find("#alert").addEventListener("click", () => getSelection()?.isCollapsed && report(null));
  followTheme(find("#theme"), () => drawFigures(true));
  addEventListener("popstate", () => {
    if (document.activeElement instanceof HTMLElement) document.activeElement.blur(); // or its text would stay
    client.restore();
    attempt(client.ask("view"));
  });
  addEventListener("resize", () => drawFigures(true));

  attempt(client.ask("view"));
  return client;
}
