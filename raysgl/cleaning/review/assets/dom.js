// Building elements. Names only ever reach the page as text nodes and attributes.

export const byId = (id) => document.getElementById(id);

/** `tag` may carry classes, as in "p.muted". Properties that start with "on" are listeners. */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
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

export function checkbox(label, checked, onchange) {
  const input = h("input", { type: "checkbox", checked, onchange: (event) => onchange(event.target.checked) });
  return h("label.check", {}, input, label);
}

export const count = (number) => number.toLocaleString("en");

export function toast(...children) {
  const element = byId("toast");
  fill(element, ...children);
  element.hidden = false;
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => {
    element.hidden = true;
  }, 6000);
}

export function warn(message) {
  fill(byId("notice"), message);
  byId("notice").hidden = !message;
}

/** A modal that is removed when it closes. */
export function dialog(kind, ...children) {
  const element = h(`dialog.${kind}`, { onclose: () => element.remove() }, ...children);
  element.addEventListener("click", (event) => event.target === element && element.close());
  document.body.append(element);
  element.showModal();
  return element;
}
