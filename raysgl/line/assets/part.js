// The last part, or the one that is held: its verdict, its picture with its regions, and marking it.

import { button, byId, fill, h, toast } from "dom";
import { line, markOf, outbox, pictureOf, redraw } from "line";
import { zoomable } from "zoom";

const WORDS = { good: ["✓", "Good"], defect: ["✕", "Defect"], unusable: ["!", "Unusable"] };
const MARKS = { good: "fine", defect: "a defect" };
const IDLE_MS = 20_000; // then a held part gives way to the live one
let shown = null; // a new verdict is shown once its picture has come, so that a key means what is seen
let wanted = null;
let idle = null;

export const clock = (verdict) => new Date(verdict.time).toLocaleTimeString();

export function hold(verdict) {
  line.held = verdict;
  clearTimeout(idle);
  if (verdict) idle = setTimeout(() => hold(null), IDLE_MS);
  redraw();
}

export function mark(choice, spot = {}) {
  if (!shown) return;
  const [verdict, earlier] = [shown, markOf(shown)];
  outbox.add({ id: verdict.id, mark: choice, ...spot });
  const undo = () => {
    outbox.add({ id: verdict.id, mark: earlier.mark, x: earlier.x, y: earlier.y });
    toast();
  };
  const said = choice ? `is marked as ${MARKS[choice]}` : "has no mark";
  toast(`No. ${verdict.id} ${said}. `, button("Undo", undo));
  if (line.held) hold(line.held);
}

export function regionsOf(verdict) {
  const boxes = verdict.region_list.map(({ left, top, right, bottom }) =>
    h("rect", { x: left, y: top, width: right - left, height: bottom - top, rx: verdict.width / 150 }),
  );
  return h("svg", { viewBox: `0 0 ${verdict.width} ${verdict.height}` }, boxes);
}

function pointAt(event) {
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(
    event.currentTarget.getScreenCTM().inverse(),
  );
  const isWithin = point.x >= 0 && point.y >= 0 && point.x <= shown.width && point.y <= shown.height;
  if (isWithin) mark("defect", { x: Math.round(point.x), y: Math.round(point.y) });
}

async function load(verdict) {
  wanted = verdict;
  const image = h("img", { src: verdict.has_picture && pictureOf(verdict, 1600), alt: "" });
  const hasPicture = await image.decode().then(
    () => true,
    () => false,
  );
  wanted = null;
  shown = verdict;
  const drawing = regionsOf(verdict);
  drawing.addEventListener("pointerdown", () => hold(verdict));
  drawing.addEventListener("click", pointAt);
  const picture = zoomable(h("div.picture", {}, image, drawing));
  picture.ondblclick = null; // its clicks would mark
  fill(byId("stage"), hasPicture ? picture : h("p.muted", {}, "There is no picture to show."));
  redraw();
}

function drawVerdict() {
  const element = byId("verdict");
  const isLive = line.isConnected || line.held;
  element.className = shown && isLive ? shown.verdict : "waiting";
  if (!isLive) return fill(element, h("strong", {}, "No connection"), h("p", {}, "The server does not answer."));
  if (!shown) return fill(element, h("strong", {}, "Waiting"), h("p", {}, "No picture has come yet."));
  const [sign, word] = WORDS[shown.verdict];
  const count = `${shown.regions} flawed ${shown.regions === 1 ? "region" : "regions"}`;
  const why = shown.verdict === "defect" ? count : shown.reason;
  const origin = [`No. ${shown.id}`, clock(shown), shown.serial || shown.path, shown.camera];
  const score = shown.verdict !== "unusable" && `Score ${shown.score.toFixed(1)}, limit ${shown.threshold.toFixed(1)}`;
  const about = h("div", {}, h("b", {}, why), h("p", {}, origin.filter(Boolean).join(" · ")), h("p", {}, score));
  fill(element, h("strong", {}, h("i", { "aria-hidden": true }, sign), word), about);
}

function drawMarking() {
  const { mark: current, x, y } = shown ? markOf(shown) : {};
  const state = JSON.stringify([shown?.id, current, x, y, Boolean(line.held)]);
  if (drawMarking.state === state) return;
  drawMarking.state = state;
  const drawing = byId("stage").querySelector("svg");
  drawing?.querySelector("circle")?.remove();
  if (x != null) drawing?.append(h("circle", { cx: x, cy: y, r: shown.width / 40 }));
  if (!byId("marking").children.length) fill(byId("marking"), markButtons());
  const [fine, defect, live] = byId("marking").querySelectorAll("button");
  for (const [element, choice] of [
    [fine, "good"],
    [defect, "defect"],
  ]) {
    element.disabled = !shown;
    element.setAttribute("aria-pressed", current === choice);
  }
  live.hidden = !line.held;
}

/** They are made once, so that a tap is not lost when the next part comes. */
function markButtons() {
  const toggle = (choice) => () => mark(markOf(shown).mark === choice ? null : choice);
  return [
    button("Fine", toggle("good"), { key: "F", kind: "fine" }),
    button("Defect", toggle("defect"), { key: "D", kind: "flawed" }),
    h("span.muted", {}, "Tap a flaw in the picture to say where it is."),
    button("Back to live", () => hold(null), { key: "Esc", kind: "primary" }),
  ];
}

export function drawPart() {
  const verdict = line.held ?? line.state?.last;
  if (verdict && verdict.id === shown?.id) shown = verdict;
  else if (verdict && !wanted) load(verdict);
  drawVerdict();
  drawMarking();
}
