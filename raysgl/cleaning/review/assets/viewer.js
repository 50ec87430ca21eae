// The large view: a picture beside typical ones of its category, and of the suggested one.

import { companionsOf, heading, picture, reasons, sideBySide, verdict } from "card";
import { button, dialog, fill, h } from "dom";
import { store } from "store";

function typicalRow(title, category) {
  const row = h("div.strip");
  const show = (cards) =>
    fill(
      row,
      cards.map((card) => picture(card, 256)),
    );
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

  show(card, kind) {
    if (!this.isOpen) {
      this.#box = dialog("viewer");
      this.#box.addEventListener("cancel", this.onClosed);
    }
    const isPair = companionsOf(card, kind).length > 0;
    const { keep, reject, suggested, refile, toggleViewer } = this.actions;
    const choices = h(
      "div.choices",
      {},
      button("Keep", () => keep(card), { key: "K", kind: "keep" }),
      button("Remove", () => reject(card), { key: "X", kind: "reject" }),
      card.suggestion && button(`To ${card.suggestion}`, () => suggested(card), { key: "S" }),
      button("Refile…", () => refile(card), { key: "R" }),
      button("Close", toggleViewer, { key: "Esc" }),
    );
    const stage = h("div.stage", {}, isPair ? sideBySide(card, kind, 1024) : [picture(card, 2048), verdict(card)]);
    const about = h(
      "div.about",
      {},
      heading(card),
      h("p.path", {}, card.path),
      reasons(card),
      choices,
      typicalRow("Typical of", card.category),
      card.suggestion && typicalRow("Typical of the suggested", card.suggestion),
    );
    fill(this.#box, stage, about);
    this.#box.focus();
  }

  close() {
    this.#box?.close();
  }
}
