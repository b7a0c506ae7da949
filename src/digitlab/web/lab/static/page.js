/** Turns what the visitor does into requests. Templates name the action in a data- attribute. */

import { asFile } from "../../../views/static/figures.js";
import { Client, find, report, save } from "./client.js";
import { editedShape } from "./diagram.js";
import { droppedFiles, importFiles, isPicture, isWork } from "./files.js";
import { HandIn } from "./handin.js";
import { Pad } from "./pad.js";
import { drawFigures, loadPlotly, moveByArrow } from "./panels.js";
import { holdingStill, reveal } from "./scrolling.js";
import { followTheme } from "./theme.js";
import { chooseFiles, Upload } from "./upload.js";

const INSPECTION = ["digits", "explain", "breaking"];
/** The panels that a change to the view outdates, by the first of these that it touches. Others outdate all. */
const DEPENDENTS = {
  removed: INSPECTION,
  image: INSPECTION,
  prepare: ["explain", "pad"],
  digit: ["explain", "pad"],
  reader: ["pad"],
  part: INSPECTION,
  unit: ["explain"],
  truth: ["explain"],
  off: ["explain"],
  page: INSPECTION,
  sample_page: ["training"],
  guess: ["lesson", "lessons", "watch", "experiment", "network", "status"],
  earlier: ["earlier"],
  search: ["earlier"],
  ticked: ["earlier", "together"],
  amount: ["breaking"],
  size: ["curves"],
};

const form = /** @type {HTMLFormElement} */ (find("#experiment"));
const upload = new Upload(form);
/** @param {string} query */
const parse = (query) => Object.fromEntries(new URLSearchParams(query));
const NO_FILTER = { show: "", label: "", answer: "", page: "" };
/** The fields that suit only the data for which they were set. */
const FOR_ONE_DATA_SET = ["train_images", "validation_images", "test_images", "keep"];
const SHAPE = ["preset", "widths", "residual"];
/** An entry of the history is a draft while its form holds changes that its result was not trained with. */
const addHistoryEntry = (state = history.state) => history.pushState(state, "", location.href);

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

/** Only the field that was edited, since the others may be hidden for now. @param {string} name */
function edited(name) {
  const everyBox = name === "drop_branches" && !form.querySelector('[name="drop_branches"]:not(:checked)');
  return { [name]: everyBox ? "all" : new FormData(form).getAll(name).join(",") };
}

/** The changes to the form that choose other data. @param {Client} client @param {string} data Empty for MNIST. */
const withData = (client, data) => ({
  data,
  ...Object.fromEntries(FOR_ONE_DATA_SET.map((name) => [name, data ? "" : client.defaults[name]])),
});

/** Changes the form. The open result keeps its own settings in the history. @param {Client} client @param {Record<string, string>} changes */
function edit(client, changes) {
  if (client.state.id && !history.state?.isDraft) addHistoryEntry({ isDraft: true });
  // The diagram and the film always show one network, so another shape puts the open run away.
  const isReshaped = SHAPE.some((name) => name in changes) && !find("#network").hidden;
  const wasOpen = Boolean(client.state.id);
  if (isReshaped || "data" in changes) client.open("");
  client.set("data" in changes ? withData(client, changes.data) : changes);
  if ("data" in changes || (wasOpen && isReshaped)) return client.ask("view");
  return client.ask("view", wasOpen ? ["experiment"] : ["experiment", "watch", "network", "training"]);
}

/** Starts the form's experiment, or the open lesson's. @param {Client} client @param {"" | "lesson"} subject */
async function run(client, subject = "") {
  const target = { ...client.state };
  if (!subject) await client.ask("view", ["experiment"]);
  /** @type {HTMLElement | null} */
  const invalid = form.querySelector("[aria-invalid]");
  if (!subject && invalid?.checkVisibility()) return invalid.focus();
  const before = location.href;
  const { id } = await client.ask("start", ["watch"], { target, subject });
  client.open(id);
  if (!subject && !find("#lesson [data-goal]")) client.set({ lesson: "" });
  const after = location.href;
  history.replaceState(history.state, "", before);
  history[history.state?.isDraft ? "replaceState" : "pushState"](null, "", after);
  await client.ask("view");
  const isFilmed = !find("#watch").hidden && !client.state.lesson && innerWidth < 820;
  reveal(isFilmed ? "#watch" : "#main");
}

/** @param {Client} client @returns {Promise<void>} */
async function readData(client) {
  const { data, notice, error, candidates } = await upload.send(
    async (body) => (await client.send("upload", body)).json,
  );
  if (candidates) {
    await look(client, { tab: "train" });
    return upload.askForLabel(error, candidates).then(() => readData(client));
  }
  client.open("");
  client.set({ ...withData(client, data), tab: "train", lesson: "" });
  await client.ask("view");
  report(notice, true);
  reveal("#training");
}

/** @param {Client} client @param {string} draft The ID of an earlier student's draft, or nothing for a new student. */
async function switchStudent(client, draft) {
  find("#whose").focus({ preventScroll: true }); // A field that has the focus would keep its text.
  client.open("");
  client.set({ lesson: "" });
  await client.ask("student", undefined, { subject: draft });
}

/** @param {Client} client @param {File[]} files */
const takeIn = (client, files) =>
  importFiles(client, files, async ({ id, kind }) => {
    if (kind !== "hand-in") return open(client, id);
    await look(client, { tab: "lessons" });
    reveal("#marks");
  });

/** @param {Client} client @param {string} id */
async function open(client, id) {
  addHistoryEntry(null);
  client.open(id);
  if (!find("#lesson [data-goal]")) client.set({ lesson: "" });
  if (client.state.tab === "lessons") client.set({ tab: "compare" });
  await client.ask("view");
  find("#main").focus({ preventScroll: true });
  reveal("#main");
}

/** @param {Client} client @param {HTMLInputElement} input */
const rename = (client, input) =>
  client.ask("rename", undefined, { subject: input.value, target: { id: input.dataset.name ?? "" } });

/** @type {Record<string, (client: Client, value: string, control: HTMLElement, event: MouseEvent) => Promise<unknown>>} */
const CLICKS = {
  async set(client, query, control) {
    // An image that is chosen elsewhere need not be among those that the gallery has filtered.
    const filter = "image" in parse(query) && !control.closest("#digits") ? NO_FILTER : {};
    await holdingStill(control, () => look(client, { ...filter, ...parse(query) }));
    const changed = control.dataset.reveal ?? ("unit" in parse(query) ? "#unit" : "");
    if (changed && find(changed)) reveal(changed);
  },
  tab: (client, tab, control, event) => CLICKS.set(client, `tab=${tab}`, control, event),
  async lesson(client, query) {
    const { lesson, id } = parse(query);
    addHistoryEntry();
    client.open(id);
    client.set({ lesson, guess: "", tab: "lessons" });
    await client.ask("view");
    find("#lesson").focus({ preventScroll: true });
    reveal("#lesson");
  },
  take: (client) => run(client, "lesson"),
  afresh: (client) => switchStudent(client, ""),
  async edit(client, kind, control) {
    const at = Number(control.dataset.layer);
    await edit(client, editedShape(control));
    if (kind === "remove") find(`#add-${at}`)?.focus();
  },
  async copy(_, selector, control) {
    getSelection()?.selectAllChildren(find(selector));
    try {
      await navigator.clipboard.writeText(find(selector).textContent ?? "");
      control.textContent = "Copied";
    } catch {
      // Without HTTPS, or in another site's frame, the selection has to do.
      control.textContent = "Press Ctrl+C";
    }
  },
  grid(client, shape, control, event) {
    const [layer, columns, rows] = shape.split(",").map(Number);
    const column = Math.floor((event.offsetX / control.clientWidth) * columns);
    const row = Math.floor((event.offsetY / control.clientHeight) * rows);
    return CLICKS.set(client, `layer=${layer}&unit=${row * columns + column}`, control, event);
  },
  retry: (client, what) => (what === "charts" ? drawFigures() : client.ask("view")),
  async action(client, action, control) {
    const { subject } = control.dataset;
    if (action === "resume" && subject && subject !== client.state.id) client.open(subject);
    await client.ask(action, ["status", "watch", "resume"], { subject, target: client.targetOf(control) });
  },
  ask: (client, query) =>
    Promise.all([look(client, { ...client.defaults, ...parse(query), tab: "train" }), run(client)]),
  async fill(client, query) {
    addHistoryEntry(null);
    const fields = parse(query);
    if ("id" in fields) client.open(fields.id);
    client.set({ ...client.defaults, ...(find("#lesson [data-goal]") ? {} : { lesson: "" }), ...fields });
    await client.ask("view");
    find("#main").focus({ preventScroll: true });
    reveal("id" in fields ? "#main" : "#experiment");
  },
  open,
  async delete(client, subject) {
    if (!confirm((await client.call("weigh", { subject })).json.question)) return;
    await client.ask("delete", [], { subject });
    if (client.state.data === subject) client.set(withData(client, ""));
    if (client.state.id === subject) client.open("");
    await client.ask("view");
  },
  import: async (client) => takeIn(client, await chooseFiles({ multiple: true, accept: ".digitlab" })),
  async choose(client, setting, control) {
    await upload.choose(setting, "folder" in control.dataset);
    if (setting === "data") await readData(client);
  },
  upload: async (client, action) => (action === "clear" ? upload.clear() : readData(client)),
  async download(client, subject, control) {
    const target = client.targetOf(control);
    // A name that was refused as the button took the focus must be refused again, and save nothing.
    const name = control.parentElement?.querySelector("input[data-name]");
    if (name instanceof HTMLInputElement && name.value !== name.dataset.stored) await rename(client, name);
    const { body, filename } = await client.download(subject, target);
    save(body, filename ?? subject);
  },
  async save(client, filename, control) {
    const [name, format] = filename.split(".");
    const subject = `${control.closest("[data-panel=explain]") ? "run-" : ""}figure-${name}`;
    const { body } = await client.download(subject, client.targetOf(control));
    await loadPlotly();
    save(await asFile(JSON.parse(await body.text()), format), filename);
  },
};

/** @param {Client} client @param {HTMLElement} control A control outside the form. */
function changeView(client, control) {
  const { view, also, remove, name, layer, tick } = control.dataset;
  if (name && control instanceof HTMLInputElement) return rename(client, control);
  if ("student" in control.dataset && control instanceof HTMLSelectElement) return switchStudent(client, control.value);
  if (layer) return edit(client, editedShape(control));
  if (tick && control instanceof HTMLInputElement) {
    const others = (client.state.ticked ?? "").split(",").filter((id) => id && id !== tick);
    return look(client, { ticked: [...others, ...(control.checked ? [tick] : [])].join(",") });
  }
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
 * @param {{isInstalled: boolean}} lab Only the installed package can decode a picture's file, or read data.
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
  const pad = new Pad(find("#pad"), read, report, lab.isInstalled);

  /** Wherever files are dropped, each kind goes to its own place. @param {File[]} files */
  async function takeDropped(files) {
    if (files.some(isWork))
      return takeIn(
        client,
        files.filter((file) => isWork(file) || !file.name.includes("/")),
      );
    if (files.length === 1 && isPicture(files[0])) {
      if (client.state.tab !== "draw") await look(client, { tab: "draw" });
      return pad.open(files[0]);
    }
    if (!lab.isInstalled)
      throw new Error("Here you can drop one picture, or .digitlab files. Your own data needs the installed package.");
    upload.take("data", files);
    return readData(client);
  }

  document.addEventListener("click", (event) => {
    /** @type {HTMLElement | null} */
    const button = /** @type {Element} */ (event.target).closest("button, [role=button], [data-grid]");
    // The second half of a double click must not start a second run, nor stop the first.
    if (event.detail > 1 && button?.matches("#run, [data-ask], [data-take], [data-action]"))
      return event.preventDefault();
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
    if (name) attempt(edit(client, edited(name)));
  });
  find("#main").addEventListener("input", ({ target }) => {
    if (!(target instanceof HTMLInputElement)) return;
    const { condition } = target.dataset;
    if (condition) attempt(look(client, { condition, amount: target.value }));
    if (target.id === "search") attempt(look(client, { search: target.value }));
  });
  new HandIn(find("#handin"), client);
  document.addEventListener("change", (event) =>
    attempt(changeView(client, /** @type {HTMLElement} */ (event.target))),
  );
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    attempt(droppedFiles(event.dataTransfer).then(takeDropped));
  });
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
