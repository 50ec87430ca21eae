// Choosing a category: type a few letters, use the arrows, or press its number.

import { button, dialog, fill, h } from "dom";
import { store } from "store";

const SHOWN = 200;
const NUMBERED = 9;

export function pickCategory(suggestion, chosen) {
  const all = store.overview.categories.map((category) => category.name);
  const names = [...new Set([suggestion, ...all].filter(Boolean))];
  const list = h("div.options");
  let matches = [];
  let marked = 0;
  const mark = (place) => {
    marked = (place + matches.length) % matches.length;
    for (const [own, option] of [...list.children].entries()) option.setAttribute("aria-current", own === marked);
    list.children[marked]?.scrollIntoView({ block: "nearest" });
  };
  const choose = (name) => {
    box.close();
    chosen(name);
  };
  const oninput = () => {
    const containing = names.filter((name) => name.toLowerCase().includes(input.value.toLowerCase()));
    matches = containing.sort((one, other) => (other === input.value) - (one === input.value)).slice(0, SHOWN);
    fill(
      list,
      matches.map((name, place) =>
        button(name, () => choose(name), { key: !input.value && !hasDigits && place < NUMBERED && String(place + 1) }),
      ),
    );
    mark(0);
  };
  const hasDigits = names.some((name) => /^\d/.test(name));
  const onkeydown = (event) => {
    const isNumber = !input.value && !hasDigits && /^[1-9]$/.test(event.key);
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) mark(marked + step);
    const name = event.key === "Enter" ? matches[marked] : isNumber && matches[event.key - 1];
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
