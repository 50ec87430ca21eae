// Chooses the source, draws the frame, and shows the screen that the address names.

import { currentView, link } from "address";
import { button, byId, count, dialog, fill, h, warn } from "dom";
import { FileSource } from "file-source";
import { Overview, queueOf } from "overview";
import { Plan } from "plan";
import { Queue } from "queue";
import { ServerSource } from "server-source";
import { inTurn, store, synchronise } from "store";

const SYNCHRONISE_MS = 2000; // other tabs' decisions appear this soon
let screen = null;

function download() {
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
  const state = JSON.stringify([view, store.progress]);
  if (drawFrame.state === state) return;
  drawFrame.state = state;
  const decided = h("span.muted", { id: "decided" }, `${count(store.progress.decided)} decided`);
  fill(byId("top"), h("a.brand", link({}), "raysgl"), h("b", {}, store.overview.name), decided, lastStep());
  fill(
    byId("kinds"),
    entry("Overview", {}, view.screen === "overview"),
    kinds,
    entry("All images", queueOf("all"), isQueue("all")),
  );
}

async function show() {
  const view = currentView();
  screen?.leave?.();
  store.cards = new Map();
  await synchronise();
  if (view.screen === "queue") screen = new Queue(view, await store.source.queue(view));
  else screen = view.screen === "plan" && store.source.isServed ? new Plan() : new Overview();
  await screen.draw(byId("main"));
  scrollTo(0, 0);
}

store.source = byId("data") ? new FileSource(JSON.parse(byId("data").textContent)) : new ServerSource();
warn(store.source.limitation);
addEventListener("view", () => inTurn(show));
addEventListener("keydown", (event) => screen?.onKey?.(event));
addEventListener("decisions", () => {
  drawFrame();
  screen?.refresh?.();
});
inTurn(async () => {
  store.overview = await store.source.overview();
  await show();
  setInterval(() => document.hidden || inTurn(synchronise), SYNCHRONISE_MS);
});
