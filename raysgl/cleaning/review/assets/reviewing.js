// The screen of a queue. A key is bound to its cards when it is pressed, however long the saving takes.

import { go } from "address";
import { isProposal } from "boxes";
import { canRefile, picture } from "card";
import { button, byId, count, fill, h, toast } from "dom";
import { filterBar, showFilters } from "filters";
import { isGroup, keepingOnly, keepingTheRest, membersOf, removingTheSpare } from "groups";
import { actionOf, legend } from "keys";
import { queueOf } from "overview";
import { pickCategory } from "picker";
import { Queue } from "queue";
import { decide, intended, store, undo } from "store";

let frame = null; // the parts that stay from one queue to the next

export class Reviewing {
  #offered = null; // the card whose like the toast offers

  constructor(view) {
    this.view = view;
    this.actions = this.#createActions();
    this.queue = new Queue(view, this.actions, () => this.#drawWords());
    this.title = h("div.title");
    this.end = h("div.end");
  }

  get watched() {
    return this.queue.watched;
  }

  async draw(main) {
    await this.queue.start();
    if (!frame?.bar.isConnected) {
      frame = { top: h("div"), bar: filterBar(), body: h("div") };
      fill(main, frame.top, frame.bar, frame.body, legend(store.overview.boxes !== null));
    }
    frame.bar.hidden = Boolean(this.view.like);
    showFilters(frame.bar, this.view);
    fill(frame.top, this.title);
    fill(frame.body, this.queue.grid, this.end);
    this.refresh();
    if (this.view.open) this.queue.toggleViewer();
    else if (this.queue.current) this.queue.moveTo(this.queue.current);
  }

  leave() {
    this.queue.leave();
  }

  refresh() {
    this.queue.refresh();
  }

  onKey(event) {
    if (!event.target.matches("input") && !event.ctrlKey && !event.metaKey && this.queue.viewer.zoomByKey(event.key))
      return;
    const action = actionOf(event);
    if (!action) return;
    event.preventDefault();
    if (action !== "showAlike" && this.#offered) this.#offer(null);
    if (action === "move") this.queue.move(event);
    else this.actions[action]();
  }

  #drawWords() {
    const { entries, later } = this.queue;
    const { like, search } = this.view;
    const kind = store.overview.kinds.find((one) => one.name === this.view.kind);
    const title = like ? "Most like that picture" : (kind?.name ?? (search ? "Found" : "Everything"));
    const about = like ? "Undecided ones, the nearest first" : (kind?.description ?? "The most doubtful first");
    const model = like && store.cards.get(Number(like));
    const words = h("div", {}, h("h1", {}, title), h("p.muted", {}, `${about} · ${count(entries.length + later)}`));
    fill(this.title, model && picture(model, 256), words);
    const isPartial = store.source.listed?.(this.view.kind) < (kind?.count ?? store.overview.images);
    const nothing = search ? "No file has that in its path." : "Nothing is left here.";
    fill(
      this.end,
      !later && [
        h("p.muted", {}, entries.length ? "That is the end of this queue." : nothing),
        isPartial && h("p.muted", {}, "This file holds only a part. raysgl review shows all of it."),
        button("Next queue", this.actions.nextQueue, { key: "N" }),
      ],
    );
  }

  #createActions() {
    const single = (entry, decision) => {
      const card = store.cards.get(entry.id);
      if (!isProposal(card)) return [{ id: card.id, ...decision }];
      const { choice, to, corners } = intended(card);
      const withItsClass = decision.choice === "keep" && choice === "refile" ? { choice, to } : decision;
      return [{ id: card.id, ...withItsClass, corners: card.dragged ?? corners ?? card.box.corners }];
    };
    const refiled = (entry, to) => (canRefile(entry) && to ? single(entry, { choice: "refile", to }) : []);
    const deciding = (changesOf) => (entry) => this.#decide(entry ? [entry] : this.queue.chosen(), changesOf);
    return {
      keep: deciding((entry) =>
        isGroup(entry) ? keepingTheRest(membersOf(entry)) : single(entry, { choice: "keep" }),
      ),
      reject: deciding((entry) =>
        isGroup(entry) ? removingTheSpare(membersOf(entry), entry.kind) : single(entry, { choice: "reject" }),
      ),
      suggested: deciding((entry) => refiled(entry, store.cards.get(entry.id).suggestion)),
      clear: deciding((entry) =>
        membersOf(entry)
          .filter((card) => !card.reference)
          .map(({ id }) => ({ id, choice: "" })),
      ),
      keepOnly: (entry, card) => this.#decide([entry], () => keepingOnly(membersOf(entry), entry.kind, card)),
      refile: (entry) => {
        const entries = (entry ? [entry] : this.queue.chosen()).filter(canRefile);
        if (!entries.length) return;
        pickCategory(store.cards.get(entries[0].id).suggestion, (to) =>
          this.#decide(entries, (one) => refiled(one, to)),
        );
      },
      reshape: (entry) => {
        const { choice } = intended(store.cards.get(entry.id));
        if (choice && choice !== "reject") decide([entry], single(entry, { choice: "keep" }));
      },
      undo: () => {
        const shown = store.cards.get(this.queue.viewer.entry?.id);
        if (shown?.dragged) return this.queue.viewer.forgetDrag();
        const [entry] = undo();
        if (entry) this.queue.moveTo(entry);
      },
      toggleViewer: () => this.queue.toggleViewer(),
      selectVisible: () => this.queue.selectVisible(),
      showAlike: () => showAlike((byId("toast").matches(":popover-open") && this.#offered) || this.queue.current),
      nextQueue: () => this.#nextQueue(),
    };
  }

  #decide(entries, changesOf) {
    const isOpen = ({ id }) => !store.cards.get(id).gone && !store.cards.get(id).isMoot;
    const changes = entries.flatMap(changesOf).filter(isOpen);
    if (changes.length) decide(entries, changes);
    if (changes.length || entries.some(isGroup)) this.queue.moveAfter(entries.at(-1));
    const card = changes.length === 1 && !isGroup(entries[0]) && store.cards.get(entries[0].id);
    this.#offer(card && changes[0].choice === "reject" && !isProposal(card) ? card : null);
  }

  #offer(card) {
    this.#offered = card;
    const alike =
      card && store.source.isServed && button("Show the pictures most like it", () => showAlike(card), { key: "L" });
    toast(...[card?.alone && "That was its last copy.", alike].filter(Boolean));
  }

  #nextQueue() {
    const names = store.overview.kinds.map((kind) => kind.name);
    const place = names.indexOf(this.view.kind);
    const next = [...names.slice(place + 1), ...names.slice(0, Math.max(place, 0))].find(
      (name) => store.progress.left[name],
    );
    go(next ? queueOf(next) : { screen: store.source.isServed ? "plan" : "overview" });
  }
}

function showAlike(card) {
  toast();
  if (card && store.source.isServed) go({ screen: "queue", like: String(card.id) });
}
