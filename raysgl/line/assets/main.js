// Keeps the operator's page up to date, and hears its keys.

import { byId, fill, h } from "dom";
import { drawHistory } from "history";
import { line, markOf, outbox, pictureOf, refresh } from "line";
import { savingLabel } from "outbox";
import { clock, drawPart, hold, mark, regionsOf } from "part";
import { drawVersions } from "versions";
import { zoomByKey } from "zoom";

const REFRESH_MS = 400;
const SILENT_MS = 4000; // a verdict must not stay green while the server hangs
const tiles = new Map(); // by id, so that a picture is fetched once

function tileOf(verdict) {
  if (!tiles.has(verdict.id)) {
    const picture = verdict.has_picture && verdict.width > 1 && h("img", { src: pictureOf(verdict, 240), alt: "" });
    const parts = [h("span.picture", {}, picture, regionsOf(verdict)), h("small", {}, clock(verdict))];
    tiles.set(verdict.id, h(`button.tile.${verdict.verdict}`, { type: "button", title: verdict.reason }, parts));
  }
  const tile = tiles.get(verdict.id);
  tile.onclick = () => hold(verdict);
  tile.dataset.mark = markOf(verdict).mark ?? "";
  tile.setAttribute("aria-current", line.held?.id === verdict.id);
  return tile;
}

function drawRejects() {
  const { rejects } = line.state;
  const wanted = rejects.map(tileOf);
  for (const id of tiles.keys()) if (!rejects.some((verdict) => verdict.id === id)) tiles.delete(id);
  const element = byId("rejects");
  if (!wanted.length) fill(element, h("p.muted", {}, "None."));
  else if (wanted.some((tile, number) => element.children[number] !== tile)) fill(element, wanted);
}

function stepThroughRejects(step) {
  const { rejects } = line.state;
  const next = rejects.findIndex((verdict) => verdict.id === line.held?.id) + step;
  if (next < rejects.length) hold(rejects[next] ?? null);
}

const KEYS = {
  f: () => mark("good"),
  d: () => mark("defect"),
  backspace: () => mark(null),
  escape: () => hold(null),
  arrowright: () => stepThroughRejects(1),
  arrowleft: () => stepThroughRejects(-1),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || document.querySelector("dialog")) return;
  if (!zoomByKey(document.querySelector(".zoom"), event.key)) KEYS[event.key.toLowerCase()]?.();
});

addEventListener("line", () => {
  fill(byId("saving"), savingLabel(outbox));
  drawPart();
  if (!line.state) return;
  const alarms = line.state.alarms.map(({ message }) => message);
  if (alarms.join("") !== byId("alarms").textContent) fill(byId("alarms"), ...alarms.map((text) => h("p", {}, text)));
  drawRejects();
  drawHistory();
  drawVersions();
});

async function keepUp() {
  const silence = setTimeout(() => {
    line.isConnected = false;
    drawPart();
  }, SILENT_MS);
  await refresh();
  clearTimeout(silence);
  setTimeout(keepUp, REFRESH_MS);
}

outbox.flush();
keepUp();
