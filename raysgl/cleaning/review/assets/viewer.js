// The large view: a picture beside typical ones of its category, and of the suggested one. A box has its whole picture.

import { addHandles, addNeighbours, isProposal } from "boxes";
import { choicesFor, groupWords, heading, picture, reasons, sideBySide, verdict } from "card";
import { button, dialog, fill, h } from "dom";
import { isGroup } from "groups";
import { store } from "store";

function typicalRow(title, category) {
  const row = h("div.strip");
  const show = (cards) => fill(row, ...cards.map((card) => picture(card, 256)));
  Promise.resolve(store.source.typical(category)).then(show, () => {});
  return [h("h3", {}, `${title} `, h("b", {}, category)), row];
}

export class Viewer {
  #box = null;

  constructor(actions, onClosed) {
    this.actions = actions;
    this.onClosed = onClosed;
  }

  get isOpen() {
    return Boolean(this.#box?.open);
  }

  show(entry) {
    if (!this.isOpen) {
      this.#box = dialog("viewer");
      this.#box.addEventListener("close", this.onClosed);
    }
    const card = store.cards.get(entry.id);
    const suggestion = !isGroup(entry) && card.suggestion;
    const choices = h(
      "div.choices",
      {},
      choicesFor(entry).map(({ label, action, key }) =>
        button(label, () => this.actions[action](entry), { key, kind: action }),
      ),
      suggestion && button(`To ${suggestion}`, () => this.actions.suggested(entry), { key: "S" }),
      button("Undo", this.actions.undo, { key: "U", disabled: !store.steps.length }),
      button("Close", this.actions.toggleViewer, { key: "Esc" }),
    );
    const stage = isGroup(entry) ? sideBySide(entry, 1024, this.actions) : [this.#large(entry, card), verdict(card)];
    const words = isGroup(entry) ? groupWords(entry) : [heading(card), h("p.path", {}, card.path), ...reasons(card)];
    const about = h(
      "div.about",
      {},
      words,
      isProposal(card) && h("p.muted", {}, "Drag its corners to fit."),
      choices,
      (card.box || card.boxes === null) && typicalRow("Typical of", card.category),
      suggestion && typicalRow("Typical of the suggested", suggestion),
    );
    fill(this.#box, h("div.stage", {}, stage), about);
    this.#box.focus();
  }

  close() {
    this.#box?.close();
  }

  #large(entry, card) {
    const element = picture(card, 2048, { whole: Boolean(card.box) && store.source.isServed });
    const svg = element.querySelector("svg");
    if (isProposal(card)) addHandles(svg, card, () => this.actions.reshape(entry));
    if (card.box) {
      const draw = (neighbours) => addNeighbours(svg, card, neighbours);
      Promise.resolve(store.source.boxesBeside(card)).then(draw, () => {});
    }
    return element;
  }
}
