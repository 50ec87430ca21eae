// The keyboard, and the line that explains it.

import { h } from "dom";

const KEYS = [
  { key: "k", action: "keep", label: "keep" },
  { key: "x", action: "reject", label: "remove" },
  { key: "s", action: "suggested", label: "as suggested" },
  { key: "r", action: "refile", label: "refile…" },
  { key: "c", action: "clear", label: "clear" },
  { key: "u", action: "undo", label: "undo" },
  { key: " ", action: "toggleViewer", label: "large" },
  { key: "a", action: "selectVisible", label: "select these" },
  { key: "l", action: "showAlike", label: "most like it" },
  { key: "n", action: "nextQueue", label: "next queue" },
];

export function legend(hasBoxes) {
  const forBoxes = hasBoxes ? { keep: "keep or add", reject: "remove or dismiss", refile: "class…" } : {};
  const entry = (key, label) => h("span", {}, h("kbd", {}, key), label);
  const entries = KEYS.map(({ key, label, action }) =>
    entry(key === " " ? "Space" : key.toUpperCase(), forBoxes[action] ?? label),
  );
  return h("footer.legend", {}, entries, entry("⇧ ←→", "range"));
}

/** The name of the action that a key asks for, or nothing. A key that is held acts once, but for the arrows. */
export function actionOf(event) {
  if (event.target.matches("input, select, textarea")) return undefined;
  if (event.altKey || document.querySelector("dialog.picker[open]")) return undefined;
  if (event.ctrlKey || event.metaKey) return event.key === "z" && !event.repeat ? "undo" : undefined;
  if (event.key.startsWith("Arrow")) return "move";
  return event.repeat ? undefined : KEYS.find(({ key }) => key === event.key.toLowerCase())?.action;
}
