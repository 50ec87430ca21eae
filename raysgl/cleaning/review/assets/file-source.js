// The run, as report.html holds it. Decisions stay in the browser, each under a key of its own, so that tabs agree.

import { PAGE } from "store";

const FORMULA = /^(?!-\d+$)'*\s*[=+\-@\t\r]/; // as in data/storage/csv_files.py

export class FileSource {
  isServed = false;
  limitation = "";
  #data;
  #cards;
  #unsaved = new Map();

  constructor(data) {
    this.#data = data;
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
    const undecided = this.#data.cards.filter((card) => !this.#decisionOf(card));
    const left = {};
    for (const { kind } of undecided.flatMap((card) => card.findings)) left[kind] = (left[kind] ?? 0) + 1;
    const decisions = Object.fromEntries(ids.map((id) => [id, this.#decisionOf(this.#cards.get(id))]));
    return { decided: this.#data.cards.length - undecided.length, left, decisions };
  }

  listed(kind) {
    return this.#data.cards.filter((card) => card.findings.some((finding) => finding.kind === kind)).length;
  }

  queue(view) {
    const chosen = this.#data.cards
      .filter((card) => !card.reference && this.#isInView(card, view))
      .sort((one, other) => (other.probability ?? -1) - (one.probability ?? -1));
    const cards = chosen.slice(view.page * PAGE, (view.page + 1) * PAGE);
    const beside = cards.flatMap((card) => card.findings.flatMap((finding) => finding.companions));
    return {
      total: chosen.length,
      cards: this.#current(cards.map((card) => card.id)),
      companions: this.#current(beside),
    };
  }

  typical(category) {
    return this.#current(Object.hasOwn(this.#data.typical, category) ? this.#data.typical[category] : []);
  }

  decide(changes) {
    for (const { id, choice, to } of changes) {
      const key = this.#keyOf(this.#cards.get(id));
      const value = JSON.stringify(choice ? { choice, to } : null);
      if (this.limitation) this.#unsaved.set(key, value);
      else localStorage.setItem(key, value);
    }
    return this.state(changes.map((change) => change.id));
  }

  picture(card) {
    const jpeg = this.#data.pictures[card.content];
    return jpeg && `data:image/jpeg;base64,${jpeg}`;
  }

  // Only what was decided here, so that the file undoes nothing that its reader has decided since. Files with the same
  // bytes are listed without a decision, so that none is taken for a rejected one.
  decisionsFile() {
    const cell = (text, prefix) => `"${((FORMULA.test(text) ? prefix : "") + text).replaceAll('"', '""')}"`;
    const row = (card) => {
      const { choice, to } = this.#ownDecisionOf(card) ?? { choice: "", to: "" };
      return [cell(card.path, "./"), cell(card.category, "'"), choice, cell(to, "'"), `sha256:${card.content}`].join(
        ",",
      );
    };
    const contents = new Set(this.#data.cards.filter((card) => this.#ownDecisionOf(card)).map((card) => card.content));
    const rows = this.#data.cards.filter((card) => contents.has(card.content)).map(row);
    return ["path,category,decision,to,content", ...rows, ""].join("\n");
  }

  #isInView(card, view) {
    return (
      (view.kind === "all" || card.findings.some((finding) => finding.kind === view.kind)) &&
      ["", card.category].includes(view.category) &&
      ["", card.split].includes(view.split) &&
      card.path.toLowerCase().includes(view.search.toLowerCase()) &&
      (card.new || !view.new) &&
      !(view.undecided && this.#decisionOf(card))
    );
  }

  #current(ids) {
    const cards = ids.map((id) => this.#cards.get(id)).filter(Boolean);
    return cards.map((card) => ({ ...card, decision: this.#decisionOf(card) }));
  }

  #decisionOf(card) {
    const own = this.#ownDecisionOf(card);
    return own === undefined ? card.decision : own;
  }

  // null if it was taken back here, and undefined if it was not touched.
  #ownDecisionOf(card) {
    const key = this.#keyOf(card);
    const stored = this.limitation ? this.#unsaved.get(key) : localStorage.getItem(key);
    return stored ? JSON.parse(stored) : undefined;
  }

  #keyOf(card) {
    return JSON.stringify(["raysgl", this.#data.overview.run, card.path, card.category, card.content]);
  }
}
