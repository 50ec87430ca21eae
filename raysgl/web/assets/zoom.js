// A view that the wheel, a double click and the keys + and - zoom, and that dragging pans.

import { h } from "dom";

const MOST = 16;
const STEP = 1.5;
const SLIP = 4; // pixels that a click may move

/** `content` fills the view. `view.zoomBy(factor)` zooms about its middle, and `view.state` can be handed on. */
export function zoomable(content, state = { scale: 1, x: 0, y: 0 }) {
  const layer = h("div.zoomed", {}, content);
  const view = h("div.zoom", {}, layer);
  let drag = null;

  /** `x` and `y` are in shares of the view. */
  function place(scale, x, y) {
    const within = (offset) => Math.min(0, Math.max(1 - scale, offset));
    Object.assign(state, { scale, x: within(x), y: within(y) });
    layer.style.transform = `translate(${100 * state.x}%, ${100 * state.y}%) scale(${scale})`;
    view.style.setProperty("--zoom", scale);
    view.classList.toggle("is-zoomed", scale > 1);
  }

  function zoomBy(factor, event) {
    const { left, top, width, height } = view.getBoundingClientRect();
    const [x, y] = event ? [(event.clientX - left) / width, (event.clientY - top) / height] : [0.5, 0.5];
    const scale = Math.min(MOST, Math.max(1, state.scale * factor));
    place(scale, x - ((x - state.x) * scale) / state.scale, y - ((y - state.y) * scale) / state.scale);
  }

  view.onwheel = (event) => {
    event.preventDefault();
    zoomBy(STEP ** -Math.sign(event.deltaY), event);
  };
  view.ondblclick = (event) => zoomBy(state.scale > 1 ? 1 / MOST : 3, event);
  view.onpointerdown = (event) => {
    drag = event.defaultPrevented ? null : { ...state, from: event, hasMoved: false };
  };
  view.onpointermove = (event) => {
    if (!drag || !event.buttons || state.scale === 1) return;
    const [across, down] = [event.clientX - drag.from.clientX, event.clientY - drag.from.clientY];
    drag.hasMoved ||= Math.hypot(across, down) > SLIP;
    if (drag.hasMoved) place(state.scale, drag.x + across / view.clientWidth, drag.y + down / view.clientHeight);
  };
  view.addEventListener("click", (event) => drag?.hasMoved && event.stopPropagation(), true);
  view.ondragstart = () => false;
  place(state.scale, state.x, state.y);
  return Object.assign(view, { zoomBy, state });
}

/** Whether the key was one for zooming. */
export function zoomByKey(view, key) {
  const factor = { "+": STEP, "=": STEP, "-": 1 / STEP, 0: 1 / MOST }[key];
  if (factor) view?.zoomBy(factor);
  return Boolean(factor);
}
