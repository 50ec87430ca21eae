// A judged picture with its map and its mask, small and large.

import { button, dialog, fill, h } from "dom";
import { zoomable, zoomByKey } from "zoom";

const SHOWN_DEPTH = 0.55; // of the way from a map's peak down to its median
const FLAGGED = [255, 0, 90];
const PASSED = [0, 170, 255];

/** Where the model looked hardest, on the picture's own scale: red if that is flagged, and blue if it passes. */
export function paint(canvas, card, isFlagged) {
  const { rows, columns } = card.heat;
  const drops = Uint8Array.from(atob(card.heat.drops), (letter) => letter.charCodeAt(0));
  const reach = Math.max(1, SHOWN_DEPTH * drops.toSorted()[drops.length >> 1]);
  const image = new ImageData(columns, rows);
  drops.forEach((drop, place) => {
    image.data.set([...(isFlagged ? FLAGGED : PASSED), 190 * Math.max(0, 1 - drop / reach)], 4 * place);
  });
  Object.assign(canvas, { width: columns, height: rows });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

export function placed(element, [left, top, right, bottom]) {
  const percent = (share) => `${100 * share}%`;
  Object.assign(element.style, { left: percent(left), top: percent(top) });
  Object.assign(element.style, { width: percent(right - left), height: percent(bottom - top) });
  return element;
}

export function framed(card, isFlagged) {
  if (!card.jpeg) return h("div.picture", {}, h("span.muted", {}, "No picture"));
  const image = h("img", { src: `data:image/jpeg;base64,${card.jpeg}`, alt: card.path });
  const canvas = card.heat && placed(h("canvas.overlay"), card.heat.box);
  const mask = card.mask && h("img.overlay", { src: `data:image/png;base64,${card.mask}`, alt: "The flaw's outline" });
  const frame = h("div.frame", {}, image, canvas, mask);
  image.onload = () => frame.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
  if (canvas) paint(canvas, card, isFlagged);
  return h("div.picture", {}, frame);
}

export function probabilityOf({ probability }) {
  if (probability < 0) return "";
  return probability < 0.001 ? probability.toExponential(0) : probability.toFixed(3);
}

/** One of `cards`, with the keys to go on to the others. */
export function enlarge(cards, first, isFlagged) {
  const box = dialog("large");
  let [place, view] = [cards.indexOf(first), null];

  function show(step) {
    place = (place + step + cards.length) % cards.length;
    const card = cards[place];
    const verdict = card.unusable ? `Unusable: ${card.unusable}` : isFlagged(card) ? "Flagged" : "Passed";
    view = zoomable(framed(card, isFlagged(card)));
    const about = h(
      "div.about",
      {},
      h(`b.verdict.${isFlagged(card) ? "flagged" : "passed"}`, {}, verdict),
      h("span", {}, `${card.caption} · ${probabilityOf(card)}`),
      h("span.path", {}, `${card.path} · ${place + 1} of ${cards.length}`),
      button("Previous", () => show(-1), { key: "←" }),
      button("Next", () => show(1), { key: "→" }),
      button("Zoom", () => view.zoomBy(view.state.scale > 1 ? 0 : 3), { key: "+" }),
      card.heat && button("Map", toggleMap, { key: "M" }),
      button("Close", () => box.close(), { key: "Esc" }),
    );
    fill(box, view, about);
    box.focus();
  }

  const toggleMap = () => box.classList.toggle("without-maps");
  box.tabIndex = -1;
  box.onkeydown = ({ key }) => {
    const action = { ArrowLeft: () => show(-1), ArrowRight: () => show(1), m: toggleMap, M: toggleMap }[key];
    if (!zoomByKey(view, key)) action?.();
  };
  show(0);
}
