// The first screen: what was found, by kind, and what is left to do.

import { link, viewOf } from "address";
import { picture } from "card";
import { count, fill, h } from "dom";
import { store } from "store";

const SAMPLES = 4;
const MOST_CATEGORIES = 12;

export const queueOf = (kind) => ({
  screen: "queue",
  kind,
  undecided: kind === "all" || store.progress.left[kind] > 0,
});

function fateOf(kind) {
  if (kind.ofBoxes) return "Unchanged until you decide";
  if (kind.hasUnsure) return "Removed only if plainly wrong";
  return kind.removed ? "Removed unless you keep it" : "Stays unless you remove it";
}

function tile(kind) {
  const left = store.progress.left[kind.name] ?? 0;
  const listed = store.source.listed?.(kind.name) ?? kind.count;
  const strip = h("div.strip");
  const show = ({ entries, cards }) => {
    const samples = entries.slice(0, SAMPLES).map(({ id }) => cards.find((card) => card.id === id));
    fill(strip, ...samples.map((card) => picture(card, 256)));
  };
  Promise.resolve(store.source.queue(viewOf({ kind: kind.name }), [])).then(show, () => {});
  return h(
    "a.tile",
    link(queueOf(kind.name)),
    h("p.heading", {}, h("b", {}, kind.name), h("span.number", {}, count(kind.count))),
    h("p.muted", {}, `${kind.description}.`),
    strip,
    h("progress", { max: listed, value: listed - left }),
    h("p.heading", {}, left ? `${count(left)} to decide` : "All decided", h("span.muted", {}, fateOf(kind))),
    listed < kind.count && h("p.muted", {}, `This file holds ${count(listed)}. raysgl review shows them all.`),
  );
}

function categoryRow({ name, images, found }) {
  const cells = [
    h("a", link({ screen: "queue", category: name }), name),
    h("progress", { max: images, value: found }),
    `${count(found)} of ${count(images)}`,
  ];
  return h(
    "tr",
    {},
    cells.map((cell) => h("td", {}, cell)),
  );
}

export class Overview {
  draw(main) {
    const { images, boxes, categories, kinds, notes, skipped, new: newImages } = store.overview;
    const found = kinds.filter((kind) => kind.count);
    const absent = kinds.filter((kind) => !kind.count).map((kind) => kind.name);
    const facts = [
      `${count(images)} images`,
      boxes !== null && `${count(boxes)} boxes`,
      `${count(categories.length)} ${categories.length === 1 ? "category" : "categories"}`,
      newImages && `${count(newImages)} new`,
      skipped && `${count(skipped)} skipped, as skipped.csv lists`,
    ];
    const worst = categories
      .filter((one) => one.found)
      .sort((one, other) => other.found / other.images - one.found / one.images);
    fill(
      main,
      h(
        "div.title",
        {},
        h(
          "div",
          {},
          h("h1", {}, found.length ? "What was found" : "Nothing was found"),
          h("p.muted", {}, facts.filter(Boolean).join(" · ")),
        ),
      ),
      notes.map((note) => h("p.notice", {}, note)),
      h("div.tiles", {}, found.map(tile)),
      absent.length > 0 && h("p.muted", {}, `None: ${absent.join(", ")}.`),
      worst.length > 0 && [
        h("h2", {}, "Categories with the most findings"),
        h("table", {}, worst.slice(0, MOST_CATEGORIES).map(categoryRow)),
      ],
    );
  }
}
