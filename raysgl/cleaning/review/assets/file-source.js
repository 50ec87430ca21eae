// The run, as report.html holds it. It only records what was chosen in this report: `--decisions` does the rest.
// Each choice stays in the browser under a key of its own, so that tabs agree.

import { isProposal } from "boxes";
import { isSettled } from "groups";
import { Refusal } from "outbox";

const BATCH = 24;
const FORMULA = /^(?!-\d+$)'*\s*[=+\-@\t\r]/; // as in data/storage/csv_files.py

export class FileSource {
  isServed = false;
  limitation = "";
  #data;
  #cards;
  #unsaved = new Map();
  #history = new Map(); // by step and card

  constructor(data) {
    this.#data = data;
    this.name = data.report;
    this.#cards = new Map(data.cards.map((card) => [card.id, card]));
    try {
      localStorage.setItem("raysgl", "");
    } catch {
      this.limitation =
        "Here, decisions can be neither saved nor downloaded. Open this file by itself, or run raysgl review. " +
        "If you go on, use Copy decisions before you leave.";
    }
  }

  overview() {
    return this.#data.overview;
  }

  state(ids) {
    const unsettled = ([kind, entries]) => [
      kind,
      entries.filter((entry) => !isSettled(this.#current(entry.members), kind)).length,
    ];
    const left = Object.fromEntries(Object.entries(this.#data.queues).map(unsettled));
    const decided = this.#data.cards.filter((card) => this.#withStanding(card).decision.choice).length;
    return { decided, left, standings: Object.fromEntries(this.#current(ids).map((card) => [card.id, card])) };
  }

  listed(kind) {
    return this.#data.queues[kind]?.length ?? 0;
  }

  queue(view, seen) {
    const shown = new Set(seen);
    const chosen = (this.#data.queues[view.kind] ?? []).filter(
      (entry) => !shown.has(entry.id) && this.#isInView(entry, view),
    );
    const entries = chosen.slice(0, BATCH);
    return {
      entries,
      later: chosen.length - entries.length,
      cards: this.#current(entries.flatMap((entry) => entry.members)),
    };
  }

  typical(category) {
    return this.#current(Object.hasOwn(this.#data.typical, category) ? this.#data.typical[category] : []);
  }

  decide(changes, ids) {
    if (changes.some(({ id, choice, undoes }) => !choice && !undoes && this.#isOnlyTheRuns(this.#cards.get(id)))) {
      throw new Refusal("That was decided in the run. This file can overrule it, but only raysgl review can clear it.");
    }
    const overruled = [];
    for (const { id, choice, to = "", corners = null, step, undoes } of changes) {
      const key = this.#keyOf(this.#cards.get(id));
      const [before, undone] = [this.#read(key), this.#history.get(`${undoes} ${id}`)];
      if (undoes && undone?.after !== before) {
        overruled.push(id);
        continue;
      }
      const chosen = choice ? JSON.stringify({ choice, to, corners }) : "";
      const after = undoes ? undone.before : chosen;
      this.#history.set(`${step} ${id}`, { before, after });
      if (this.limitation) this.#unsaved.set(key, after);
      else localStorage.setItem(key, after);
    }
    return { ...this.state(ids), overruled };
  }

  picture(card) {
    const jpeg = this.#data.pictures[card.content];
    return jpeg && `data:image/jpeg;base64,${jpeg}`;
  }

  // Only what was decided here, so that the file undoes nothing that its reader has decided since. Files with the same
  // bytes are listed without a decision, so that none is taken for a rejected one.
  decisionsFile() {
    const cell = (text, prefix) => `"${((FORMULA.test(text) ? prefix : "") + text).replaceAll('"', '""')}"`;
    const hasBoxes = this.#data.overview.boxes !== null;
    const row = (card) => {
      const { choice, to, corners } = this.#ownDecisionOf(card) ?? { choice: "", to: "" };
      const cells = [cell(card.path, "./"), cell(card.category, "'"), choice, cell(to, "'"), `sha256:${card.content}`];
      const place = card.box ? [card.box.number, ...(corners ?? card.box.corners)] : Array(5).fill("");
      return [...cells, ...(hasBoxes ? place : [])].join(",");
    };
    const decided = this.#data.cards.filter((card) => this.#ownDecisionOf(card)?.choice);
    const contents = new Set(decided.map((card) => card.content));
    const rows = this.#data.cards.filter((card) => contents.has(card.content)).map(row);
    return [`path,category,decision,to,content${hasBoxes ? ",box,left,top,right,bottom" : ""}`, ...rows, ""].join("\n");
  }

  #isInView(entry, view) {
    const members = this.#current(entry.members);
    const fits = (card) =>
      ["", card.category].includes(view.category) &&
      ["", card.split].includes(view.split) &&
      card.path.toLowerCase().includes(view.search.trim().toLowerCase()) &&
      (card.new || !view.new);
    return members.some(fits) && !(view.undecided && isSettled(members, view.kind));
  }

  #current(ids) {
    const cards = ids.map((id) => this.#cards.get(id)).filter(Boolean);
    return cards.map((card) => this.#withStanding(card));
  }

  // A choice beats every rule, so Python's table says what it does.
  #withStanding(card) {
    const decision = this.#ownDecisionOf(card);
    if (!decision) return card;
    const action = this.#data.actions[isProposal(card) ? "proposal" : "usual"][decision.choice];
    return { ...card, decision, action, destination: decision.to || card.category };
  }

  #isOnlyTheRuns(card) {
    return Boolean(card.decision.choice) && !this.#ownDecisionOf(card);
  }

  #ownDecisionOf(card) {
    return JSON.parse(this.#read(this.#keyOf(card)) || "null");
  }

  #read(key) {
    return (this.limitation ? this.#unsaved.get(key) : localStorage.getItem(key)) ?? "";
  }

  #keyOf(card) {
    return JSON.stringify(["raysgl", this.name, card.path, card.category, card.content]);
  }
}
