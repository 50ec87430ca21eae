// Reviewing a clean run. Names only ever reach the page through textContent and attributes.
"use strict";
const PAGE = 48;
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const categories = JSON.parse($("galleries").textContent).map((gallery, number) => {
  const category = { ...data.categories[number], ...gallery };
  const unpack = ([path, content, score, probability, outlier, home, copyOf, source]) =>
    ({ path, content, score, probability, outlier, home, copyOf, source, key: `${content} ${category.name}` });
  return { ...category, strange: gallery.strange.map(unpack), typical: gallery.typical.map(unpack) };
});

// state.decisions maps "content category" to [rejected, path]. A null threshold means the run's own flags.
const storageKey = `raysgl ${data.id}`;
const earlier = Object.fromEntries(data.earlier.map(([content, name, ...decision]) => [`${content} ${name}`, decision]));
let state = { threshold: null, decisions: {} };
let current = categories[0];
let page = 0;
remembering(() => (state = JSON.parse(localStorage.getItem(storageKey)) ?? state));

function remembering(action) {
  try {
    action();
  } catch {
    $("no-storage").hidden = false;
  }
}

function changed() {
  remembering(() => localStorage.setItem(storageKey, JSON.stringify(state)));
  refresh();
}

const decisionOf = (image) => (state.decisions[image.key] ?? earlier[image.key])?.[0];
const threshold = () => state.threshold ?? data.threshold;

function isFlagged(image) {
  const byThreshold = image.probability !== null && image.probability >= threshold();
  return decisionOf(image) ?? (state.threshold === null ? image.outlier === 1 : byThreshold);
}

function decide(image, rejected) {
  if (state.decisions[image.key]?.[0] === rejected) delete state.decisions[image.key];
  else state.decisions[image.key] = [rejected, image.path];
  changed();
}

function card(image, judged) {
  const node = $("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => node.querySelector(selector);
  const noPicture = () => (part(".picture").textContent = "no picture");
  part("img").onerror = noPicture;
  if (image.source) part("img").src = image.source;
  else noPicture();
  part(".path").textContent = image.path.split("/").pop();
  node.title = image.path + (image.copyOf ? `\na copy of ${image.copyOf}` : "");
  node.image = image;
  if (!judged) {
    part(".facts").remove();
    part(".choices").remove();
    return node;
  }
  const chance = image.probability === null ? "not judged" : `${Math.round(100 * image.probability)}%`;
  part(".facts").textContent = chance + (image.home ? ` → ${image.home}` : "") + (image.copyOf ? " · copy" : "");
  part(".keep").onclick = () => decide(image, false);
  part(".reject").onclick = () => decide(image, true);
  return node;
}

function drawHistogram() {
  const svg = $("histogram");
  const add = (tag, attributes, text = "") => {
    const node = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
  };
  svg.replaceChildren();
  svg.style.display = current.counts.length ? "" : "none";
  const [low, high] = current.range;
  const over = current.strange.filter((image) => image.probability !== null && image.probability >= threshold());
  const cut = (798 * (over.reduce((least, image) => Math.min(least, image.score), high) - low)) / (high - low);
  const width = 800 / current.counts.length;
  const most = Math.sqrt(Math.max(...current.counts));
  current.counts.forEach((count, bin) => {
    const height = (64 * Math.sqrt(count)) / most;
    const kind = over.length && (bin + 1) * width > cut ? "over" : "under";
    add("rect", { x: bin * width, y: 78 - height, width: width - 2, height, class: kind });
  });
  add("line", { x1: cut + 1, x2: cut + 1, y1: 2, y2: 80 });
  add("text", { x: cut + (cut > 700 ? -4 : 6), y: 11, "text-anchor": cut > 700 ? "end" : "start" }, "threshold");
  add("text", { x: 0, y: 93 }, `typical (score ${low.toFixed(1)})`);
  add("text", { x: 800, y: 93, "text-anchor": "end" }, `strange (score ${high.toFixed(1)})`);
}

function refresh() {
  let total = 0;
  for (const category of categories) {
    const flagged = category.strange.filter(isFlagged).length;
    const label = category.note ? "not judged" : `${flagged} / ${category.images}`;
    if (category.button.lastChild.textContent !== label) category.button.lastChild.textContent = label;
    category.button.setAttribute("aria-current", category === current);
    total += flagged;
  }
  for (const node of $("strange").children) {
    node.classList.toggle("flagged", isFlagged(node.image));
    node.querySelector(".keep").setAttribute("aria-pressed", decisionOf(node.image) === false);
    node.querySelector(".reject").setAttribute("aria-pressed", decisionOf(node.image) === true);
  }
  $("total").textContent = total;
  $("decided").textContent = Object.keys({ ...earlier, ...state.decisions }).length;
  $("threshold").value = threshold();
  $("threshold-value").textContent = threshold().toFixed(2);
  drawHistogram();
}

function show(category, number) {
  [current, page] = [category, number];
  const pages = Math.ceil(current.strange.length / PAGE);
  $("name").textContent = current.name;
  $("note").textContent = current.note;
  $("note").hidden = !current.note;
  $("strange").replaceChildren(...current.strange.slice(page * PAGE, (page + 1) * PAGE).map((image) => card(image, true)));
  $("typical").replaceChildren(...current.typical.map((image) => card(image, false)));
  $("page").textContent = `${page + 1} of ${pages}`;
  $("previous").disabled = page === 0;
  $("next").disabled = page + 1 >= pages;
  refresh();
}

// Your own choices, and whatever moving the threshold changed. Cells are guarded as in storage/tables.py.
function decisionsFile() {
  const all = {};
  for (const image of categories.flatMap((category) => category.strange)) {
    if (isFlagged(image) !== (image.outlier === 1)) all[image.key] = [isFlagged(image), image.path];
  }
  const cell = (text, prefix) => `"${((/^(?!-\d+$)'*\s*[=+\-@\t\r]/.test(text) ? prefix : "") + text).replaceAll('"', '""')}"`;
  const lines = Object.entries({ ...all, ...earlier, ...state.decisions }).map(([key, [rejected, path]]) =>
    [cell(path, "./"), cell(key.slice(65), "'"), rejected ? "reject" : "keep", `sha256:${key.slice(0, 64)}`].join(","));
  return new Blob([["\ufeffpath,category,decision,content", ...lines, ""].join("\n")], { type: "text/csv" });
}

for (const category of categories) {
  category.button = $("categories").appendChild(document.createElement("button"));
  category.button.append(document.createElement("span"), document.createElement("small"));
  category.button.firstChild.textContent = category.name;
  category.button.onclick = () => show(category, 0);
}
$("filter").oninput = () => {
  const wanted = $("filter").value.toLowerCase();
  for (const category of categories) category.button.hidden = !category.name.toLowerCase().includes(wanted);
};
$("threshold").oninput = () => {
  state.threshold = Number($("threshold").value);
  changed();
};
$("reset").onclick = () => {
  state.threshold = null;
  changed();
};
$("confirm").onclick = () => {
  for (const { image } of $("strange").children) state.decisions[image.key] = [isFlagged(image), image.path];
  changed();
};
$("previous").onclick = () => show(current, page - 1);
$("next").onclick = () => show(current, page + 1);
$("download").onclick = () => {
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(decisionsFile()), download: "decisions.csv" }).click();
};
show(current, 0);
