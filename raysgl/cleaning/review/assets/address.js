// The view lives in the address, so that Back and reload work.

const DEFAULTS = {
  screen: "overview",
  kind: "all",
  category: "",
  split: "",
  search: "",
  undecided: false,
  new: false,
  like: "",
  open: "",
};

// A sandboxed frame may refuse to change its address. The view is then only held here.
let held = location.hash;
addEventListener("popstate", () => {
  held = location.hash;
  dispatchEvent(new Event("view"));
});

export const viewOf = (changes) => ({ ...DEFAULTS, ...changes });

export function currentView() {
  const view = { ...DEFAULTS };
  for (const [key, value] of new URLSearchParams(held.slice(1))) {
    if (!(key in DEFAULTS)) continue;
    view[key] = typeof DEFAULTS[key] === "boolean" ? value === "true" : value;
  }
  return view;
}

export function addressOf(view) {
  const given = Object.entries(view).filter(([key, value]) => value !== DEFAULTS[key]);
  return `#${new URLSearchParams(given)}`;
}

/** With `quietly`, nothing is drawn again, and Back passes over it. */
export function go(view, { quietly = false } = {}) {
  held = addressOf(view);
  try {
    history[quietly ? "replaceState" : "pushState"](null, "", held);
  } catch {
    // See `held`.
  }
  if (!quietly) dispatchEvent(new Event("view"));
}

export function link(view) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    go(view);
  };
  return { href: addressOf(view), onclick };
}
