// A group is one card, and one decision. Its members come with the best to keep first. groups.py has the same rule.

import { expecting, store } from "store";

export const membersOf = (entry) => entry.members.map((id) => store.cards.get(id));
export const isGroup = (entry) => entry.members.length > 1;
const isRejected = (card) => card.decision.choice === "reject";

export function bestOf(members) {
  return members.find((card) => !isRejected(card)) ?? members[0];
}

/** Those that have to go for `stayer`. A leak ends when one split has the picture. */
function spare(members, kind, stayer) {
  return members.filter(
    (card) => card !== stayer && !card.reference && (kind !== "leak" || card.split !== stayer.split),
  );
}

export function isSettled(members, kind) {
  const open = members.length > 1 ? spare(members, kind, bestOf(members)) : members;
  return open.every((card) => card.decision.choice);
}

/** Nothing changes about `stayer`, unless it was rejected. */
export function keepingOnly(members, kind, stayer) {
  const revived = { id: stayer.id, choice: "", expected: expecting({ choice: "reject" }) };
  const rejected = spare(members, kind, stayer).map(({ id }) => ({ id, choice: "reject" }));
  return stayer.reference ? rejected : [revived, ...rejected];
}

/** A refiled member stays refiled. */
export function keepingAll(members) {
  const own = members.filter((card) => !card.reference && card.decision.choice !== "refile");
  return own.map(({ id }) => ({ id, choice: "keep" }));
}
