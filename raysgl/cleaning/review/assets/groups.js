// A group is one card, and one decision. Its members come with the best to keep first.
// `spare` and `isSettled` are those of groups.py, and one table tests both.

import { intended, store } from "store";

export const membersOf = (entry) => entry.members.map((id) => store.cards.get(id));
export const isGroup = (entry) => entry.members.length > 1;
const isRejected = (card) => card.decision.choice === "reject";
const asIntended = (members) => members.map((card) => ({ ...card, decision: intended(card) }));
const rejecting = (cards) => cards.map(({ id }) => ({ id, choice: "reject" }));

export function bestOf(members) {
  return members.find((card) => !isRejected(card)) ?? members[0];
}

/** Those that have to go for the best remaining one. Among copies, a conflict of labels is left to its queue. */
export function spare(members, kind) {
  const remaining = members.filter((card) => !isRejected(card));
  const rules = {
    leak: (card) => card.split !== remaining[0].split,
    copy: (card) => card !== remaining.find((other) => other.category === card.category),
  };
  return remaining.filter(rules[kind] ?? ((card) => card !== remaining[0])).filter((card) => !card.reference);
}

export function isSettled(members, kind) {
  return (members.length > 1 ? spare(members, kind) : members).every((card) => card.decision.choice || card.isMoot);
}

export const removingTheSpare = (members, kind) => rejecting(spare(asIntended(members), kind));

/** That choice beats every flag and rule. A leak ends when one split has the picture. */
export function keepingOnly(members, kind, stayer) {
  const stays = (card) => card.id === stayer.id || (kind === "leak" && card.split === stayer.split);
  const isKept = !stayer.reference && intended(stayer).choice !== "refile";
  const others = members.filter((card) => !stays(card) && !card.reference);
  return [...(isKept ? [{ id: stayer.id, choice: "keep" }] : []), ...rejecting(others)];
}

/** What was decided about a member stays. */
export function keepingTheRest(members) {
  const undecided = asIntended(members).filter((card) => !card.reference && !card.decision.choice);
  return undecided.map(({ id }) => ({ id, choice: "keep" }));
}
