// Chooses the source, draws the frame, and shows the screen that the address names.

import { currentView, link } from "address";
import { button, byId, count, dialog, fill, h, warn } from "dom";
import { FileSource } from "file-source";
import { actionOf } from "keys";
import { savingLabel } from "outbox";
import { Overview, queueOf } from "overview";
import { Plan } from "plan";
import { Reviewing } from "reviewing";
import { ServerSource } from "server-source";
import { inTurn, open, soon, store, synchronise } from "store";

const SYNCHRONISE_MS = 2000; // other tabs' decisions appear this soon
const saving = h("span.saving", { id: "saving", role: "status" });
let screen = null;

async function download() {
  await store.outbox.flush();
  const file = new Blob(["\ufeff", store.source.decisionsFile()], { type: "text/csv" });
  h("a", { href: URL.createObjectURL(file), download: "decisions.csv" }).click();
}

function showText() {
  const text = h("textarea", { readonly: true, rows: 12, "aria-label": "Decisions" }, store.source.decisionsFile());
  dialog("picker", h("p", {}, "Save this as decisions.csv, and give it to --decisions."), text);
  text.select();
}

function lastStep() {
  if (store.source.isServed) return h("a.button.primary", link({ screen: "plan" }), "Plan and export");
  const [label, action] = store.source.limitation ? ["Copy decisions", showText] : ["Download decisions", download];
  return button(label, action, { kind: "primary" });
}

function drawFrame() {
  const view = currentView();
  const entry = (label, target, isCurrent, left) =>
    h("a", { ...link(target), "aria-current": isCurrent && "page" }, label, h("span.muted", {}, left));
  const isQueue = (kind) => view.screen === "queue" && view.kind === kind && !view.like;
  const kinds = store.overview.kinds
    .filter((kind) => kind.count)
    .map(({ name }) => {
      const left = store.progress.left[name];
      return entry(name, queueOf(name), isQueue(name), left ? count(left) : "✓");
    });
  const state = JSON.stringify([{ ...view, open: "" }, store.progress, store.steps.length > 0, store.overview.version]);
  if (drawFrame.state === state) return;
  drawFrame.state = state;
  const decided = h("span.muted", { id: "decided" }, `${count(store.progress.decided)} decided`);
  const undo =
    view.screen === "queue" && button("Undo", () => screen?.actions.undo(), { disabled: !store.steps.length });
  fill(
    byId("top"),
    h("a.brand", link({}), "raysgl"),
    h("b", {}, store.overview.name),
    decided,
    saving,
    undo,
    lastStep(),
  );
  fill(
    byId("kinds"),
    entry("Overview", {}, view.screen === "overview"),
    kinds,
    entry(store.overview.boxes === null ? "All images" : "Everything", queueOf("all"), isQueue("all")),
  );
}

/** Keys do nothing from the moment that a screen is left until the next one is drawn. */
async function show() {
  screen?.leave?.();
  screen = null;
  show.latest = Symbol();
  const own = show.latest;
  await store.outbox?.flush();
  const again = () => setTimeout(() => own === show.latest && show(), SYNCHRONISE_MS);
  return inTurn(async () => {
    const view = currentView();
    if (own !== show.latest || !store.outbox) return;
    await synchronise();
    const isPlan = view.screen === "plan" && store.source.isServed;
    const next = view.screen === "queue" ? new Reviewing(view) : isPlan ? new Plan() : new Overview();
    scrollTo(0, 0);
    await next.draw(byId("main"));
    if (own === show.latest) screen = next;
    else next.leave?.();
  }).catch(again);
}

store.watched = () => screen?.watched ?? [];
store.source = byId("data") ? new FileSource(JSON.parse(byId("data").textContent)) : new ServerSource();
warn(store.source.limitation);
addEventListener("view", show);
addEventListener("keydown", (event) => {
  if (screen) screen.onKey?.(event);
  else if (["toggleViewer", "move"].includes(actionOf(event))) event.preventDefault(); // or the next screen would scroll
});
addEventListener("decisions", () => {
  drawFrame();
  screen?.refresh?.();
});
addEventListener("saving", () => fill(saving, savingLabel(store.outbox)));
start();

/** What an earlier page left unsaved is sent before anything is drawn. */
async function start() {
  const isOpen = await open().then(
    () => true,
    (error) => warn(error.message),
  );
  if (!isOpen) return setTimeout(start, SYNCHRONISE_MS);
  warn(store.source.limitation);
  show();
  setInterval(() => document.hidden || store.outbox.items.length || soon(synchronise), SYNCHRONISE_MS);
}
