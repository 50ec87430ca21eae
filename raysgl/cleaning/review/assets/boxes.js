// Boxes, drawn over a picture. Only a proposal's corners can be dragged.

import { h } from "dom";

const HANDLES = [
  [0, 1],
  [2, 1],
  [2, 3],
  [0, 3],
]; // which of left, top, right and bottom each one moves

export const isProposal = (card) => card.box?.number === null;
export const cornersOf = (card) => card.dragged ?? card.decision?.corners ?? card.box.corners;

function place(rect, [left, top, right, bottom]) {
  const values = { x: left, y: top, width: Math.max(right - left, 0), height: Math.max(bottom - top, 0) };
  for (const [name, value] of Object.entries(values)) rect.setAttribute(name, value);
  return rect;
}

/** It fits as the picture does. `window` is the part that the picture shows. */
export function overlay(card, [left, top, right, bottom]) {
  const own = place(h(isProposal(card) ? "rect.own.proposed" : "rect.own"), cornersOf(card));
  return h("svg", { viewBox: [left, top, right - left, bottom - top].join(" ") }, own);
}

export function addNeighbours(svg, card, neighbours) {
  const letters = svg.viewBox.baseVal.width / 60;
  for (const other of neighbours) {
    if (other.id === card.id || (isProposal(other) && other.action !== "add")) continue;
    const [x, y] = cornersOf(other);
    const label = h("text", { x: x + letters / 4, y: y + letters, "font-size": letters }, other.destination);
    svg.prepend(place(h("rect", { "data-action": other.action }), cornersOf(other)), label);
  }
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
    const onpointerdown = (event) => event.target.setPointerCapture(event.pointerId);
    return h("circle", { r: svg.viewBox.baseVal.width / 110, onpointerdown, onpointermove, onpointerup: onDropped });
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
