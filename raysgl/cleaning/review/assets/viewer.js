// The large view: a picture beside typical ones of its category, and of the suggested one. A box has its whole picture.

import { addHandles, everyBox, isProposal } from "boxes";
import { canRefile, choicesFor, groupWords, heading, picture, reasons, sideBySide, standingOf, verdict } from "card";
import { button, dialog, fill, h } from "dom";
import { isGroup } from "groups";
import { learn, soon, store } from "store";
import { zoomable, zoomByKey } from "zoom";

function typicalRow(title, category) {
  const row = h("div.strip");
  const show = (cards) => fill(row, ...cards.map((card) => picture(card, 256)));
  Promise.resolve(store.source.typical(category)).then(show, () => {});
  return [h("h3", {}, `${title} `, h("b", {}, category)), row];
}

export class Viewer {
  entry = null; // what the keys decide: the queue's card, or a box or the picture that was clicked
  #ofQueue = null;
  #beside = []; // the ids of the picture and its boxes
  #box = null;
  #zoom = null;
  #drawn = "";
  #isPressed = false;

  constructor(actions, onClosed) {
    this.actions = actions;
    this.onClosed = onClosed;
  }

  get isOpen() {
    return Boolean(this.#box?.open);
  }

  get watched() {
    return this.isOpen ? this.#beside : [];
  }

  show(entry) {
    if (this.isOpen && entry === this.#ofQueue) return this.focus(entry);
    if (!this.isOpen) {
      this.#box = dialog("viewer");
      this.#box.addEventListener("pointerdown", (event) => event.button === 0 && this.#holdStillUntilReleased());
      this.#box.addEventListener("close", () => {
        if (!this.isOpen) this.forgetDrag();
        this.onClosed();
      });
    }
    [this.#ofQueue, this.#beside, this.#zoom] = [entry, [], null];
    this.focus(entry);
    const card = store.cards.get(entry.id);
    if (card.boxes === null || isGroup(entry) || !store.source.isServed) return;
    soon(async () => {
      const cards = await store.source.boxesBeside(card);
      learn(cards);
      if (entry === this.#ofQueue) this.#beside = cards.map(({ id }) => id);
      this.refresh();
    });
  }

  /** Corners that were dragged, and not accepted, are dropped. */
  focus(entry) {
    if (this.entry && entry.id !== this.entry.id) store.cards.get(this.entry.id).dragged = null;
    this.entry = entry;
    this.#draw();
  }

  forgetDrag() {
    store.cards.get(this.entry.id).dragged = null;
    if (this.isOpen) this.#draw();
  }

  refresh() {
    if (this.isOpen && !this.#isPressed && this.#drawn !== this.#state()) this.#draw();
  }

  zoomByKey(key) {
    return this.isOpen && zoomByKey(this.#zoom, key);
  }

  close() {
    this.#box?.close();
  }

  /** An answer from the server must not replace what is being dragged or clicked. */
  #holdStillUntilReleased() {
    this.#isPressed = true;
    const listening = new AbortController();
    const release = () => {
      listening.abort();
      this.#isPressed = false;
      setTimeout(() => this.refresh()); // after the click
    };
    for (const name of ["pointerup", "pointercancel"]) {
      addEventListener(name, release, { capture: true, signal: listening.signal });
    }
  }

  #state() {
    return standingOf([...this.entry.members, ...this.#beside].map((id) => store.cards.get(id)));
  }

  #draw() {
    const { entry } = this;
    const card = store.cards.get(entry.id);
    const suggestion = canRefile(entry) && card.suggestion;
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
    const stage = isGroup(entry) ? sideBySide(entry, 1024, this.actions) : [this.#large(card), verdict(card)];
    const words = isGroup(entry) ? groupWords(entry) : [heading(card), h("p.path", {}, card.path), ...reasons(card)];
    const hints = [
      this.#beside.length > 0 && !card.box && "This decides on the whole picture.",
      isProposal(card) && "Drag its corners to fit.",
      this.#beside.length > 1 && "Click any box, or the picture, to decide on that.",
      !isGroup(entry) && "The wheel zooms.",
    ];
    const about = h(
      "div.about",
      {},
      words,
      h("p.muted", {}, hints.filter(Boolean).join(" ")),
      choices,
      card.category && (card.box || card.boxes === null) && typicalRow("Typical of", card.category),
      suggestion && typicalRow("Typical of the suggested", suggestion),
    );
    fill(this.#box, h("div.stage", {}, stage), about);
    this.#drawn = this.#state();
    if (!document.querySelector("dialog.picker[open]")) this.#box.focus();
  }

  #large(card) {
    const shown = store.cards.get(this.#ofQueue.id);
    const element = picture(shown, 2048, { whole: shown.boxes !== null && store.source.isServed });
    const beside = this.#beside.map((id) => store.cards.get(id));
    const boxes = beside.filter((other) => other.box);
    const choose = ({ id }) =>
      this.focus(id === shown.id ? this.#ofQueue : { id, members: [id], kind: "all", isBeside: true });
    if (boxes.length) {
      element.querySelector("svg")?.remove();
      element.append(everyBox(boxes, card, choose));
      element.onclick = () => choose(beside.find((other) => !other.box));
      element.classList.toggle("is-chosen", !card.box);
    }
    if (isProposal(card) && !card.isMoot)
      addHandles(element.querySelector("svg"), card, () => this.actions.reshape(this.entry));
    this.#zoom = zoomable(element, this.#zoom?.state);
    return this.#zoom;
  }
}
