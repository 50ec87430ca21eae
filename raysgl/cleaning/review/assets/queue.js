// A page of cards, with a cursor. A decision moves the cursor on, so that a picture takes one key.

import { currentView, go, link } from "address";
import { cardContent, companionsOf } from "card";
import { button, count, fill, h, toast } from "dom";
import { filterBar } from "filters";
import { actionOf, legend } from "keys";
import { pickCategory } from "picker";
import { decide, inTurn, PAGE, store, undo } from "store";
import { Viewer } from "viewer";

export class Queue {
  #cursor = 0;
  #anchor = 0; // the other end of the range
  #drawn = new Map();
  #lastRejected = null;

  constructor(view, { total, cards, companions }) {
    this.view = view;
    this.total = total;
    this.cards = cards;
    store.cards = new Map([...companions, ...cards].map((card) => [card.id, card]));
    this.actions = this.#createActions();
    this.viewer = new Viewer(this.actions, () => this.#noteOpen(""));
    this.elements = cards.map((card, place) => this.#createElement(card, place));
    const opened = cards.findIndex((card) => String(card.id) === view.open);
    this.#cursor = this.#anchor = Math.max(opened >= 0 ? opened : cards.findIndex((card) => !card.decision), 0);
  }

  draw(main) {
    const kind = store.overview.kinds.find((one) => one.name === this.view.kind);
    const title = this.view.like ? "Most like that picture" : (kind?.name ?? "All images");
    const about = this.view.like
      ? "Undecided ones, the nearest first"
      : (kind?.description ?? "The most doubtful first");
    const heading = h("div.title", {}, h("h1", {}, title), h("p.muted", {}, `${about} · ${count(this.total)}`));
    this.grid = h("div.grid", { role: "listbox", "aria-label": title }, this.elements);
    const empty = !this.cards.length && h("p.empty", {}, "Nothing is left here.");
    fill(main, heading, !this.view.like && filterBar(this.view), this.grid, empty, this.#pager(), legend());
    this.refresh();
    if (this.view.open && this.cards.length) this.viewer.show(this.#current, this.view.kind);
  }

  leave() {
    this.viewer.close();
  }

  /** Only the cards whose decisions have changed are drawn again. */
  refresh() {
    const [first, last] = this.#range;
    let changed = false;
    this.cards.forEach((card, place) => {
      const element = this.elements[place];
      const state = JSON.stringify([card, ...companionsOf(card, this.view.kind)].map((one) => one.decision));
      if (this.#drawn.get(card.id) !== state) {
        fill(element, cardContent(card, this.view.kind, this.actions));
        changed = true;
      }
      this.#drawn.set(card.id, state);
      element.dataset.choice = card.decision?.choice ?? "";
      element.setAttribute("aria-selected", first <= place && place <= last);
    });
    if (changed && this.viewer.isOpen) this.viewer.show(this.#current, this.view.kind);
  }

  onKey(event) {
    const action = actionOf(event);
    if (!action) return;
    event.preventDefault();
    if (action === "move") inTurn(() => this.#move(event));
    else this.actions[action]();
  }

  get #current() {
    return this.cards[this.#cursor];
  }

  get #range() {
    return [Math.min(this.#anchor, this.#cursor), Math.max(this.#anchor, this.#cursor)];
  }

  #createActions() {
    const choosing = (choose) => (card) => inTurn(() => this.#decide(card, choose));
    return {
      keep: choosing(() => ({ choice: "keep" })),
      reject: choosing(() => ({ choice: "reject" })),
      suggested: choosing((card) => card.suggestion && { choice: "refile", to: card.suggestion }),
      refile: (card) =>
        pickCategory((card ?? this.#current)?.suggestion, (to) => choosing(() => ({ choice: "refile", to }))(card)),
      toggleViewer: () => inTurn(() => this.#toggleViewer()),
      selectPage: () => inTurn(() => this.#select(this.cards.length - 1, 0, { scroll: false })),
      showAlike: () => inTurn(() => this.#showAlike(this.#lastRejected ?? this.#current)),
      undo: () => inTurn(() => this.#undo()),
    };
  }

  #createElement(card, place) {
    const onclick = (event) => {
      this.#select(place, event.shiftKey ? this.#anchor : place);
      if (!event.shiftKey && event.target.closest(".picture")) this.#toggleViewer();
    };
    const width = Math.min(1 + companionsOf(card, this.view.kind).length, 2);
    return h("article.card", { role: "option", "data-path": card.path, "data-width": width, onclick });
  }

  #pager() {
    const { page } = this.view;
    const pages = Math.ceil(this.total / PAGE);
    const previous = page > 0 && h("a", link({ ...this.view, page: page - 1, open: "" }), "← Previous");
    const next = page + 1 < pages && button("Next →", () => this.#nextPage());
    return pages > 1 && h("div.pager", {}, previous, h("span.muted", {}, `Page ${page + 1} of ${count(pages)}`), next);
  }

  /** Decided cards leave a queue of undecided ones, which is then ranked again from its start. */
  #nextPage() {
    const isRefilled = this.view.undecided && this.cards.every((card) => card.decision);
    go({ ...this.view, page: this.view.page + (isRefilled ? 0 : 1), open: this.viewer.isOpen ? "first" : "" });
  }

  /** On one card, or without one, on the range. */
  async #decide(card, choose) {
    const [first, last] = card ? Array(2).fill(this.cards.indexOf(card)) : this.#range;
    const changes = this.cards.slice(first, last + 1).map((one) => ({ id: one.id, ...choose(one) }));
    const made = changes.filter((change) => change.choice);
    if (!made.length) return;
    await decide(made);
    this.#lastRejected = made.length === 1 && made[0].choice === "reject" ? this.cards[first] : null;
    if (this.#lastRejected && store.source.isServed) {
      toast("Removed.", button("Show the pictures most like it", this.actions.showAlike, { key: "L" }));
    }
    const hasMore = this.total > (this.view.page + 1) * PAGE;
    if (last + 1 < this.cards.length) this.#select(last + 1);
    else if (hasMore && !this.view.like) this.#nextPage();
    else this.#select(last);
  }

  async #undo() {
    const id = await undo();
    const place = this.cards.findIndex((card) => card.id === id);
    if (place >= 0) this.#select(place);
    else if (id !== null) go(currentView());
  }

  #move({ key, shiftKey }) {
    const columns = this.viewer.isOpen
      ? 1
      : this.elements.filter((one) => one.offsetTop === this.elements[0].offsetTop).length;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
    const place = Math.max(0, Math.min(this.#cursor + steps[key], this.cards.length - 1));
    this.#lastRejected = null;
    this.#select(place, shiftKey ? this.#anchor : place);
  }

  #select(cursor, anchor = cursor, { scroll = true } = {}) {
    this.#cursor = cursor;
    this.#anchor = anchor;
    this.refresh();
    if (scroll) this.elements[cursor]?.scrollIntoView({ block: "nearest" });
    if (!this.viewer.isOpen) return;
    this.viewer.show(this.#current, this.view.kind);
    this.#noteOpen(String(this.#current.id));
  }

  #toggleViewer() {
    if (!this.#current) return;
    if (this.viewer.isOpen) this.viewer.close();
    else this.viewer.show(this.#current, this.view.kind);
    this.#noteOpen(this.viewer.isOpen ? String(this.#current.id) : "");
  }

  #noteOpen(open) {
    go({ ...this.view, open }, { quietly: true });
  }

  #showAlike(card) {
    if (card && store.source.isServed) go({ screen: "queue", like: String(card.id) });
  }
}
