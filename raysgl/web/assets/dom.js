// Building elements. Names only ever reach the page as text nodes and attributes.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

/** `tag` may carry classes, as in "p.muted". Properties that start with "on" are listeners. */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const isDrawn = ["svg", "rect", "circle", "text", "line", "path", "title"].includes(name);
  const element = isDrawn ? document.createElementNS(SVG, name) : document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter((child) => child instanceof Node || (child && child !== true)));
}

export function button(label, onclick, { key, kind = "plain", ...properties } = {}) {
  return h(`button.${kind}`, { type: "button", onclick, ...properties }, label, key && h("kbd", {}, key));
}

export function checkbox(label, checked, onchange, properties = {}) {
  const changed = (event) => onchange(event.target.checked);
  const input = h("input", { type: "checkbox", checked, onchange: changed, ...properties });
  return h("label.check", {}, input, label);
}

export const count = (number) => number.toLocaleString("en");

/** Both messages are popovers, which are put above whatever dialog is open. */
function announce(element, children) {
  if (element.matches(":popover-open")) element.hidePopover();
  fill(element, ...children);
  if (children.length) element.showPopover();
}

export function toast(...children) {
  announce(byId("toast"), children);
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => announce(byId("toast"), []), 8000);
}

export function warn(message) {
  announce(byId("notice"), message ? [message] : []);
}

export function isOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  const margin = 80; // the bars above and below
  return bottom > margin && top < innerHeight - margin;
}

/** A modal that is removed when it closes. */
export function dialog(kind, ...children) {
  const element = h(`dialog.${kind}`, { onclose: () => element.remove() }, ...children);
  element.addEventListener("click", (event) => event.target === element && element.close());
  document.body.append(element);
  element.showModal();
  warn(byId("notice").textContent);
  return element;
}
