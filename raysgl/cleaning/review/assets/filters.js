// The bar above a queue.

import { go } from "address";
import { checkbox, h } from "dom";
import { store } from "store";

export function filterBar(view) {
  const change = (changes) => go({ ...view, ...changes, page: 0, open: "" });
  const menu = (field, everything, names) =>
    h(
      "select",
      { "aria-label": field, onchange: (event) => change({ [field]: event.target.value }) },
      ["", ...names].map((name) => h("option", { value: name, selected: name === view[field] }, name || everything)),
    );
  const { categories, splits, new: newImages } = store.overview;
  const search = { type: "search", placeholder: "Find a file", "aria-label": "Find a file", value: view.search };
  return h(
    "div.filters",
    {},
    menu(
      "category",
      "All categories",
      categories.map((category) => category.name),
    ),
    splits.length > 0 && menu("split", "All splits", splits),
    checkbox("Undecided", view.undecided, (undecided) => change({ undecided })),
    newImages > 0 && checkbox("New", view.new, (isNew) => change({ new: isNew })),
    h("input", { ...search, onchange: (event) => change({ search: event.target.value }) }),
  );
}
