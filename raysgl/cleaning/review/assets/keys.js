// The keyboard, and the line that explains it.

import { h } from "dom";

export const KEYS = [
  { key: "k", action: "keep", label: "keep" },
  { key: "x", action: "reject", label: "remove" },
  { key: "s", action: "suggested", label: "refile as suggested" },
  { key: "r", action: "refile", label: "refile…" },
  { key: " ", action: "toggleViewer", label: "large" },
  { key: "a", action: "selectPage", label: "select page" },
  { key: "l", action: "showAlike", label: "most like it" },
  { key: "u", action: "undo", label: "undo" },
];

export function legend() {
  const entry = (key, label) => h("span", {}, h("kbd", {}, key), label);
  const entries = KEYS.map(({ key, label }) => entry(key === " " ? "Space" : key.toUpperCase(), label));
  return h("footer.legend", {}, entries, entry("⇧ ←→", "range"));
}

/** The name of the action that a key asks for, or nothing. */
export function actionOf(event) {
  const isTyping = event.target.matches("input:not([type=checkbox]), select, textarea");
  if (isTyping || event.altKey || document.querySelector("dialog.picker")) return undefined;
  if (event.ctrlKey || event.metaKey) return event.key === "z" ? "undo" : undefined;
  if (event.key.startsWith("Arrow")) return "move";
  return KEYS.find(({ key }) => key === event.key.toLowerCase())?.action;
}
