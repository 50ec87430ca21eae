// The bar above a queue. It is made once, so that a control keeps the focus while the cards change.

import { currentView, go } from "address";
import { checkbox, h } from "dom";
import { store } from "store";

const change = (changes) => go({ ...currentView(), ...changes, open: "" });

/** After a click, the keys go back to the cards. After typing, they stay with the control until Escape or Enter. */
function leftAfterClick(control) {
  let wasClicked = false;
  control.addEventListener("pointerdown", () => {
    wasClicked = true;
  });
  control.addEventListener("keydown", () => {
    wasClicked = false;
  });
  control.addEventListener("change", (event) => wasClicked && event.target.blur());
  return control;
}

function menu(name, everything, names) {
  const options = ["", ...names].map((value) => h("option", { value }, value || everything));
  const onchange = (event) => change({ [name]: event.target.value });
  return leftAfterClick(h("select", { name, "aria-label": name, onchange }, options));
}

function tick(name, label) {
  return leftAfterClick(checkbox(label, false, (isOn) => change({ [name]: isOn }), { name }));
}

/** A file is looked for everywhere, decided or not. */
function find(event) {
  go({ screen: "queue", search: event.target.value });
}

export function filterBar() {
  const { categories, splits, new: newImages } = store.overview;
  const names = categories.map((category) => category.name);
  return h(
    "div.filters",
    { onkeydown: (event) => ["Escape", "Enter"].includes(event.key) && event.target.blur() },
    menu("category", "All categories", names),
    splits.length > 0 && menu("split", "All splits", splits),
    tick("undecided", "Undecided"),
    newImages > 0 && tick("new", "New"),
    h("input", {
      type: "search",
      name: "search",
      placeholder: "Find a file",
      "aria-label": "Find a file",
      onchange: find,
    }),
  );
}

export function showFilters(bar, view) {
  for (const control of bar.querySelectorAll("[name]")) {
    const property = control.type === "checkbox" ? "checked" : "value";
    if (control[property] !== view[control.name]) control[property] = view[control.name];
  }
}
