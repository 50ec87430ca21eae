// What the page knows of the run. A decision is shown only once its source has saved it.

import { warn } from "dom";

export const PAGE = 48;

export const store = {
  source: null,
  overview: null,
  progress: { decided: 0, left: {} },
  cards: new Map(), // those on the screen, by id
};

const undoable = [];
let pending = Promise.resolve();

/** Runs work after all earlier work, so that quick keys keep their order. A failure is shown, and gives undefined. */
export function inTurn(work) {
  pending = pending.then(work).catch((error) => warn(error.message));
  return pending;
}

function absorb({ decided, left, decisions }) {
  store.progress = { decided, left };
  for (const [id, decision] of Object.entries(decisions)) {
    const card = store.cards.get(Number(id));
    if (card) card.decision = decision;
  }
  dispatchEvent(new Event("decisions"));
}

export async function synchronise() {
  absorb(await store.source.state([...store.cards.keys()]));
}

/** Each change has an id, a choice (keep, reject, refile, or "" for none), and for refile, where to. */
export async function decide(changes) {
  const before = changes.map(({ id }) => ({ id, choice: "", to: "", ...store.cards.get(id)?.decision }));
  absorb(await store.source.decide(changes.map((change) => ({ to: "", ...change }))));
  warn(store.source.limitation);
  undoable.push(before);
}

/** Gives the id of an image whose decision was taken back. */
export async function undo() {
  const changes = undoable.at(-1);
  if (!changes) return null;
  absorb(await store.source.decide(changes));
  undoable.pop();
  return changes[0].id;
}
