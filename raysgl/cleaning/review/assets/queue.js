// A list of cards with a cursor. It only grows, so a card keeps its place, and a decision moves the cursor on at once.

import { go } from "address";
import { cardContent, standingOf } from "card";
import { fill, h, isOnScreen } from "dom";
import { isGroup, isSettled, membersOf } from "groups";
import { inTurn, learn, store } from "store";
import { Viewer } from "viewer";

const RETRY_MS = 1000;
const AHEAD = 16; // cards beyond the cursor, below which more are asked for

/** A card counts as seen when its pictures are, whatever else of it is on the screen. */
function isSeen(card) {
  const { top, bottom } = card.querySelector(".picture")?.getBoundingClientRect() ?? { top: -1, bottom: -1 };
  const middle = (top + bottom) / 2;
  return middle > 0 && middle < innerHeight;
}

export class Queue {
  entries = []; // each has an id, a kind and its members' ids
  later = Number.POSITIVE_INFINITY; // how many are still to come
  grid = h("div.grid", { role: "listbox", "aria-label": "Cards" });
  #cursor = 0; // past the last card, it waits for more
  #anchor = 0; // the other end of the range
  #drawn = new Map(); // by entry: its element, the state that it shows, and whether it has been on the screen
  #isLoading = false;
  #isLeft = false;
  #watcher = new IntersectionObserver(() => this.#look(), { threshold: [0, 0.5] });

  constructor(view, actions, onChanged) {
    this.view = view;
    this.actions = actions;
    this.onChanged = onChanged;
    this.viewer = new Viewer(actions, () => this.#noteOpen());
  }

  get current() {
    return this.entries[this.#cursor];
  }

  /** Of the cards on the screen or ahead of it. The others are brought up to date when they come back. */
  get watched() {
    const near = this.entries.filter((entry, place) => {
      const isAhead = place >= this.#cursor - AHEAD && place <= this.#cursor + 3 * AHEAD;
      return isAhead || isOnScreen(this.#drawn.get(entry).element);
    });
    return [...near.flatMap((entry) => entry.members), ...this.viewer.watched];
  }

  async start() {
    await this.#load();
    const opened = this.entries.findIndex((entry) => String(entry.id) === this.view.open);
    const open = this.entries.findIndex((entry) => !isSettled(membersOf(entry), entry.kind));
    this.#cursor = this.#anchor = Math.max(opened >= 0 ? opened : open, 0);
  }

  leave() {
    this.#isLeft = true;
    this.#watcher.disconnect();
    this.viewer.close();
  }

  /** What a key acts on: those of the range that have been seen. If the cursor is out of sight, it is shown instead. */
  chosen() {
    if (this.viewer.isOpen) return this.current ? [this.viewer.entry] : [];
    if (!this.current) return [];
    this.#look();
    const range = this.entries.slice(Math.min(this.#anchor, this.#cursor), Math.max(this.#anchor, this.#cursor) + 1);
    if (range.some((entry) => isSeen(this.#drawn.get(entry).element))) {
      return range.filter((entry) => this.#drawn.get(entry).wasSeen);
    }
    this.#select(this.#cursor);
    return [];
  }

  moveAfter(entry) {
    const next = this.entries.indexOf(entry) + 1;
    if (next > 0) this.#select(next);
  }

  /** A card of another queue is put in at the cursor. */
  moveTo(entry) {
    if (this.viewer.watched.includes(entry.id) && entry.isBeside) return this.viewer.focus(entry);
    const place = this.entries.findIndex((own) => own.id === entry.id && isGroup(own) === isGroup(entry));
    if (place < 0) this.#insert([entry], this.#cursor);
    this.#select(place < 0 ? this.#cursor : place);
  }

  move({ key, shiftKey }) {
    if (!this.entries.length) return;
    const tops = this.entries.map((entry) => this.#drawn.get(entry).element.offsetTop);
    const columns = this.viewer.isOpen ? 1 : tops.filter((top) => top === tops[0]).length;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
    const place = Math.max(0, Math.min(this.#cursor + steps[key], this.entries.length - 1));
    this.#select(place, shiftKey && !this.viewer.isOpen ? this.#anchor : place);
  }

  selectVisible() {
    const isVisible = this.entries.map((entry) => isSeen(this.#drawn.get(entry).element));
    if (this.viewer.isOpen || !isVisible.includes(true)) return;
    [this.#anchor, this.#cursor] = [isVisible.indexOf(true), isVisible.lastIndexOf(true)];
    this.refresh();
  }

  toggleViewer() {
    if (this.viewer.isOpen) this.viewer.close();
    else if (this.current) this.viewer.show(this.current);
    if (this.current) this.#select(this.#cursor);
  }

  /** Only the cards that have changed are drawn again. */
  refresh() {
    const [first, last] = [Math.min(this.#anchor, this.#cursor), Math.max(this.#anchor, this.#cursor)];
    this.entries.forEach((entry, place) => {
      const drawn = this.#drawn.get(entry);
      const state = standingOf(membersOf(entry));
      if (drawn.state !== state) fill(drawn.element, ...cardContent(entry, this.actions));
      drawn.state = state;
      drawn.element.dataset.choice = isGroup(entry) ? "" : store.cards.get(entry.id).decision.choice;
      drawn.element.setAttribute("aria-selected", first <= place && place <= last);
    });
    this.viewer.refresh();
  }

  #select(cursor, anchor = cursor) {
    this.#cursor = cursor;
    this.#anchor = anchor;
    this.refresh();
    const element = this.#drawn.get(this.current)?.element;
    element?.scrollIntoView({ block: "nearest" });
    if (element && !isSeen(element)) element.querySelector(".picture").scrollIntoView({ block: "center" });
    if (this.viewer.isOpen && this.current) this.viewer.show(this.current);
    else if (!this.later) this.viewer.close();
    this.#noteOpen();
    this.#look();
  }

  /** Notes what is on the screen, and asks for more before the cursor or the scrolling gets to the end. */
  #look() {
    for (const drawn of this.#drawn.values()) drawn.wasSeen ||= isSeen(drawn.element);
    const isNearEnd =
      this.entries.length - this.#cursor <= AHEAD || this.grid.getBoundingClientRect().bottom < 1.5 * innerHeight;
    if (!isNearEnd || !this.later || this.#isLoading || this.#isLeft) return;
    this.#isLoading = true;
    inTurn(async () => {
      const loaded = this.entries.length;
      await this.#load().finally(() => {
        this.#isLoading = false;
      });
      const wasWaiting = this.#cursor >= loaded; // it may have got to the end during the request
      if (wasWaiting && !this.#isLeft) this.#select(this.#cursor);
    }).catch(() => setTimeout(() => this.#look(), RETRY_MS));
  }

  async #load() {
    const seen = this.entries.map((entry) => entry.id);
    const { entries, later, cards } = await store.source.queue(this.view, seen);
    learn(cards);
    this.later = later;
    const fresh = entries.filter(({ id }) => !this.entries.some((own) => own.id === id));
    this.#insert(
      fresh.map((entry) => ({ ...entry, kind: this.view.kind })),
      this.entries.length,
    );
    this.refresh();
    this.onChanged();
  }

  #insert(entries, place) {
    const following = this.#drawn.get(this.entries[place])?.element ?? null;
    for (const entry of entries) {
      const onclick = (event) => {
        const own = this.entries.indexOf(entry);
        this.#select(own, event.shiftKey ? this.#anchor : own);
        if (!event.shiftKey && event.target.closest(".picture")) this.toggleViewer();
      };
      const { path } = store.cards.get(entry.id);
      const width = isGroup(entry) ? 2 : 1;
      const element = h("article.card", {
        role: "option",
        "data-id": entry.id,
        "data-path": path,
        "data-width": width,
        onclick,
      });
      this.#drawn.set(entry, { element, state: "", wasSeen: false });
      this.grid.insertBefore(element, following);
      this.#watcher.observe(element);
    }
    this.entries.splice(place, 0, ...entries);
  }

  #noteOpen() {
    const open = this.viewer.isOpen && this.current ? String(this.current.id) : "";
    if (this.#isLeft || open === this.view.open) return;
    this.view = { ...this.view, open };
    go(this.view, { quietly: true });
  }
}
