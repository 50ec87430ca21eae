// Choosing a category: type a few letters, or press its number.

import { button, dialog, fill, h } from "dom";
import { store } from "store";

const SHOWN = 9;

export function pickCategory(suggestion, chosen) {
  const all = store.overview.categories.map((category) => category.name);
  const names = [...new Set([suggestion, ...all].filter(Boolean))];
  const list = h("div.options");
  let matches = [];
  const choose = (name) => {
    box.close();
    chosen(name);
  };
  const oninput = () => {
    matches = names.filter((name) => name.toLowerCase().includes(input.value.toLowerCase())).slice(0, SHOWN);
    fill(
      list,
      matches.map((name, place) =>
        button(name, () => choose(name), { key: !input.value && !hasDigits && String(place + 1) }),
      ),
    );
  };
  const hasDigits = names.some((name) => /^\d/.test(name));
  const onkeydown = (event) => {
    const isNumber = !input.value && !hasDigits && /^[1-9]$/.test(event.key);
    const name =
      event.key === "Enter"
        ? (names.find((one) => one === input.value) ?? matches[0])
        : isNumber && matches[event.key - 1];
    if (!name) return;
    event.preventDefault();
    choose(name);
  };
  const input = h("input", {
    type: "search",
    placeholder: "Refile to…",
    "aria-label": "Refile to",
    oninput,
    onkeydown,
  });
  const box = dialog("picker", input, list);
  oninput();
}
