// What the page knows of the run. A key's changes wait in the outbox, and are shown once their source has saved them.

import { warn } from "dom";
import { Outbox } from "outbox";

export const store = {
  source: null,
  overview: null,
  outbox: null,
  progress: { decided: 0, left: {} },
  cards: new Map(), // by id. Each has its standing: its decision, and what the plan does with it
  watched: () => [], // the ids of those whose standing is kept up to date
  rules: { refile: true, kinds: [] }, // the plan's
  steps: [], // that can be undone
};

let pending = Promise.resolve();

/** Runs work after all earlier work, so that no answer is older than one before it. A failure is shown. */
export function inTurn(work) {
  const result = pending.then(work);
  pending = result.catch((error) => warn(error.message));
  return result;
}

export const soon = (work) => inTurn(work).catch(() => {});

export async function open() {
  store.overview = await store.source.overview();
  store.outbox = new Outbox(store.source.name ?? store.overview.run, (steps) => inTurn(() => save(steps)));
  store.outbox.onchange = () => dispatchEvent(new Event("saving"));
  store.outbox.onrefusal = (step, why) => {
    store.steps = store.steps.filter((one) => one.key !== step.key);
    warn(why);
  };
  try {
    Object.assign(store.rules, JSON.parse(localStorage.getItem(`raysgl rules ${store.overview.run}`)));
  } catch {
    // Without storage, the rules last as long as the page.
  }
}

export function setRules(changes) {
  Object.assign(store.rules, changes);
  localStorage.setItem(`raysgl rules ${store.overview.run}`, JSON.stringify(store.rules));
}

export function learn(cards) {
  for (const card of cards) {
    store.cards.set(card.id, Object.assign(store.cards.get(card.id) ?? {}, card, { gone: false }));
  }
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

async function save(steps) {
  const changes = steps.flatMap((step) => step.changes.map((change) => ({ ...change, step: step.key })));
  const ids = [...changes.map((change) => change.id), ...store.watched()];
  const state = await store.source.decide(changes, ids);
  await absorb(state, ids);
  warn(state.overruled.length ? "That was decided again elsewhere, so it stays." : store.source.limitation);
}

/** A card's decision, once all that waits is saved. */
export function intended(card) {
  const changes = store.outbox.items.flatMap((step) => step.changes);
  const last = changes.findLast((change) => change.id === card.id);
  return last ? (last.before ?? last) : card.decision;
}

/**
 * A change has an id and a whole decision: a choice, which is keep, reject, refile with `to`, or "" for none; and a
 * proposal's `corners`. `entries` are the cards that they were made on.
 */
export function decide(entries, changes) {
  const reversal = changes.map(({ id }) => ({ id, before: intended(store.cards.get(id)) }));
  for (const { id } of changes) store.cards.get(id).dragged = null;
  const { key } = store.outbox.add({ changes });
  store.steps.push({ key, entries, reversal });
}

/** Takes back what this tab last did, but nothing that was decided otherwise since. Gives that step's cards. */
export function undo() {
  const step = store.steps.pop();
  if (!step) return [];
  store.outbox.add({ changes: step.reversal.map((change) => ({ ...change, undoes: step.key })) });
  return step.entries;
}
