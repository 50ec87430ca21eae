// What the page knows of the run. A decision is shown only once its source has saved it.

import { warn } from "dom";

export const store = {
  source: null,
  overview: null,
  progress: { decided: 0, left: {} },
  cards: new Map(), // by id. Each has its standing: its decision, and what the plan does with it
  watched: () => [], // the ids of those whose standing is kept up to date
  rules: { refile: true, kinds: [] }, // the plan's
  steps: [], // that can be undone
};

let pending = Promise.resolve();

/** Runs work after all earlier work, so that quick keys keep their order. A failure is shown. */
export function inTurn(work) {
  pending = pending.then(work).catch((error) => warn(error.message));
  return pending;
}

export function learn(cards) {
  for (const card of cards) store.cards.set(card.id, { ...store.cards.get(card.id), ...card, gone: false });
}

async function absorb({ decided, left, standings, version }, asked) {
  store.progress = { decided, left };
  for (const card of asked.map((id) => store.cards.get(id)).filter(Boolean)) {
    Object.assign(card, standings[card.id], { gone: !standings[card.id] });
  }
  if (version !== store.overview.version) store.overview = await store.source.overview();
  dispatchEvent(new Event("decisions"));
}

export async function synchronise() {
  const ids = store.watched();
  await absorb(await store.source.state(ids), ids);
}

async function save(changes) {
  const ids = [...changes.map((change) => change.id), ...store.watched()];
  const state = await store.source.decide(changes, ids);
  await absorb(state, ids);
  warn(store.source.limitation);
  return state.earlier;
}

/**
 * A change has an id and a choice: keep, reject, refile with `to`, or "" for none. With `expected`, it is made only
 * if that is still the choice. `entries` are the cards that they were made on. Gives whether they were saved.
 */
export function decide(entries, changes) {
  const step = { entries, reversal: [] };
  store.steps.push(step);
  return inTurn(async () => {
    const earlier = await save(changes);
    step.reversal = changes
      .filter(({ id }) => id in earlier)
      .map(({ id }) => ({ id, ...earlier[id], expected: expecting(store.cards.get(id).decision) }));
    return true;
  }).then((isSaved) => {
    if (!isSaved) store.steps = store.steps.filter((one) => one !== step);
    return Boolean(isSaved);
  });
}

export const expecting = ({ choice, to = "" }) => [choice, to];

/** Takes back what this tab last did, but nothing that was decided otherwise since. Gives that step's cards at once. */
export function undo() {
  const step = store.steps.pop();
  if (!step) return [];
  inTurn(async () => {
    const earlier = await save(step.reversal).catch((error) => {
      store.steps.push(step);
      throw error;
    });
    if (step.reversal.some(({ id }) => !(id in earlier))) warn("That was decided again elsewhere, so it stays.");
  });
  return step.entries;
}
