// The screen of a queue. A key is bound to its cards when it is pressed, however long the saving takes.

import { go } from "address";
import { cornersOf, isProposal } from "boxes";
import { picture } from "card";
import { button, byId, count, fill, h, toast } from "dom";
import { filterBar, showFilters } from "filters";
import { bestOf, isGroup, keepingAll, keepingOnly, membersOf } from "groups";
import { actionOf, legend } from "keys";
import { queueOf } from "overview";
import { pickCategory } from "picker";
import { Queue } from "queue";
import { decide, store, undo } from "store";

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
      fill(main, frame.top, frame.bar, frame.body, legend());
    }
    frame.bar.hidden = Boolean(this.view.like);
    showFilters(frame.bar, this.view);
    fill(frame.top, this.title);
    fill(frame.body, this.queue.grid, this.end);
    this.refresh();
    if (this.view.open) this.queue.toggleViewer();
  }

  leave() {
    this.queue.leave();
  }

  refresh() {
    this.queue.refresh();
  }

  onKey(event) {
    const action = actionOf(event);
    if (!action) return;
    event.preventDefault();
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
      return [{ id: card.id, ...decision, corners: isProposal(card) ? cornersOf(card) : null }];
    };
    const refiled = (entry, to) => (!isGroup(entry) && to ? single(entry, { choice: "refile", to }) : []);
    const deciding = (changesOf) => (entry) => this.#decide(entry ? [entry] : this.queue.chosen(), changesOf);
    return {
      keep: deciding((entry) => (isGroup(entry) ? keepingAll(membersOf(entry)) : single(entry, { choice: "keep" }))),
      reject: deciding((entry) => {
        const members = membersOf(entry);
        return isGroup(entry) ? keepingOnly(members, entry.kind, bestOf(members)) : single(entry, { choice: "reject" });
      }),
      suggested: deciding((entry) => refiled(entry, store.cards.get(entry.id).suggestion)),
      clear: deciding((entry) =>
        membersOf(entry)
          .filter((card) => !card.reference)
          .map(({ id }) => ({ id, choice: "" })),
      ),
      keepOnly: (entry, card) => this.#decide([entry], () => keepingOnly(membersOf(entry), entry.kind, card)),
      refile: (entry) => {
        const entries = (entry ? [entry] : this.queue.chosen()).filter((one) => !isGroup(one));
        if (!entries.length) return;
        pickCategory(store.cards.get(entries[0].id).suggestion, (to) =>
          this.#decide(entries, (one) => refiled(one, to)),
        );
      },
      reshape: (entry) => {
        const { action, decision } = store.cards.get(entry.id);
        if (action === "add" && decision.choice) decide([entry], single(entry, decision));
      },
      undo: () => {
        const [entry] = undo();
        if (entry) this.queue.moveTo(entry);
      },
      toggleViewer: () => this.queue.toggleViewer(),
      selectVisible: () => this.queue.selectVisible(),
      showAlike: () => showAlike((byId("toast").matches(":popover-open") && this.#offered) || this.queue.current),
      nextQueue: () => this.#nextQueue(),
    };
  }

  async #decide(entries, changesOf) {
    const changes = entries.flatMap(changesOf).filter(({ id }) => !store.cards.get(id).gone);
    if (!changes.length) return;
    const saving = decide(entries, changes);
    this.#offered = null;
    toast();
    this.queue.moveAfter(entries.at(-1));
    if (!(await saving)) return this.queue.moveTo(entries[0]);
    const card = store.cards.get(entries[0].id);
    if (
      entries.length > 1 ||
      isGroup(entries[0]) ||
      card.action !== "remove" ||
      store.steps.at(-1)?.entries !== entries
    )
      return;
    this.#offered = card;
    const alike =
      store.source.isServed && button("Show the pictures most like it", () => showAlike(card), { key: "L" });
    toast(card.alone ? "Removed. That was its last copy." : "Removed.", alike);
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
