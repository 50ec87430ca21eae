// Boxes, drawn over a picture. Only a proposal's corners can be dragged.

import { h } from "dom";
import { intended } from "store";

const HANDLES = [
  [0, 1],
  [2, 1],
  [2, 3],
  [0, 3],
]; // which of left, top, right and bottom each one moves

export const isProposal = (card) => card.box?.number === null;
export const cornersOf = (card) => card.dragged ?? intended(card)?.corners ?? card.box.corners;

function place(rect, [left, top, right, bottom]) {
  const values = { x: left, y: top, width: Math.max(right - left, 0), height: Math.max(bottom - top, 0) };
  for (const [name, value] of Object.entries(values)) rect.setAttribute(name, value);
  return rect;
}

/** It fits as the picture does. `window` is the part that the picture shows. */
export function overlay(card, [left, top, right, bottom]) {
  const svg = h("svg", { viewBox: [left, top, right - left, bottom - top].join(" ") });
  const others = card.box.others.map(({ corners, category, isTwin }) => {
    const rect = place(h(isTwin ? "rect.other.twin" : "rect.other"), corners);
    return { rect, corners, name: category, isBelow: isTwin };
  });
  const own = place(h(isProposal(card) ? "rect.own.proposed" : "rect.own"), cornersOf(card));
  const named = others.length ? [{ corners: cornersOf(card), name: card.destination ?? card.category }, ...others] : [];
  svg.append(...others.map(({ rect }) => rect), own, ...labels(named, [left, top, right], (right - left) / 20));
  return svg;
}

/** A name that would cover an earlier one is left out. */
function labels(boxes, [left, top, right], size) {
  const taken = [];
  return boxes.flatMap(({ corners, name, isBelow }) => {
    const x = Math.max(corners[0], left) + size / 4;
    const y = isBelow ? corners[3] - size / 3 : Math.max(corners[1], top) + size;
    const end = x + 0.6 * size * name.length;
    const covers = (other) => Math.abs(other.y - y) < size && x < other.end && other.x < end;
    const isOutside = x > right || corners[2] < left + size || corners[3] < top + size;
    if (isOutside || taken.some(covers)) return [];
    taken.push({ x, y, end });
    return h("text", { x, y, "font-size": size }, name);
  });
}

/** All boxes of a whole picture, as the plan leaves them. The smaller lie on top, so that each can be clicked. */
export function everyBox(cards, chosen, onChosen) {
  const [width, height] = cards[0].box.size;
  const area = (card) => {
    const [left, top, right, bottom] = cornersOf(card);
    return (right - left) * (bottom - top);
  };
  const rects = cards
    .toSorted((one, other) => area(other) - area(one))
    .map((card) => {
      const kind = [card === chosen ? "own" : "other", isProposal(card) && "proposed"].filter(Boolean).join(".");
      const onclick = (event) => {
        event.stopPropagation();
        onChosen(card);
      };
      const properties = { "data-action": card.action, "data-id": card.id, onclick };
      return place(h(`rect.${kind}`, properties, h("title", {}, card.destination)), cornersOf(card));
    });
  const chosenFirst = cards.toSorted((one, other) => (other === chosen) - (one === chosen));
  const named = chosenFirst.map((card) => ({ corners: cornersOf(card), name: card.destination }));
  return h("svg.clickable", { viewBox: `0 0 ${width} ${height}` }, rects, labels(named, [0, 0, width], width / 60));
}

export function addHandles(svg, card, onDropped) {
  const corners = [...cornersOf(card)];
  const handles = HANDLES.map(([across, down]) => {
    const onpointermove = (event) => {
      if (!event.target.hasPointerCapture(event.pointerId)) return;
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
      corners[across] = within(x, across);
      corners[down] = within(y, down);
      card.dragged = [...corners];
      draw();
    };
    const onpointerdown = (event) => {
      event.preventDefault(); // else the view would pan
      event.target.setPointerCapture(event.pointerId);
    };
    const listeners = {
      onpointerdown,
      onpointermove,
      onpointerup: onDropped,
      onclick: (event) => event.stopPropagation(),
    };
    return h("circle", { r: svg.viewBox.baseVal.width / 110, ...listeners });
  });
  const within = (value, side) =>
    side < 2
      ? Math.max(0, Math.min(value, corners[side + 2] - 2))
      : Math.min(card.box.size[side - 2], Math.max(value, corners[side - 2] + 2));
  const draw = () => {
    place(svg.querySelector(".own"), corners);
    HANDLES.forEach(([across, down], number) => {
      handles[number].setAttribute("cx", corners[across]);
      handles[number].setAttribute("cy", corners[down]);
    });
  };
  svg.append(...handles);
  draw();
}
