// One picture, box or group: what it shows, why it is here, and what will become of it.

import { isProposal, overlay } from "boxes";
import { button, h } from "dom";
import { bestOf, isGroup, membersOf } from "groups";
import { store } from "store";

/** For a box, its surroundings, or with `whole` all of its picture. */
export function picture(card, side, { whole = false, lazy = false } = {}) {
  const src = store.source.picture(card, side, whole);
  const missing = () => h("span.muted", {}, "No picture");
  const onerror = (event) => event.target.replaceWith(missing());
  const image = src ? h("img", { loading: lazy && "lazy", src, alt: card.path ?? "", onerror }) : missing();
  return h("div.picture", {}, image, card.box && overlay(card, whole ? [0, 0, ...card.box.size] : card.box.window));
}

/** The action is the plan's own. Without a decision, it is shown only if it changes something, or in a group. */
export function verdict(card, { always = false } = {}) {
  const { action, destination, decision, why } = card;
  if (card.gone) return h("span.verdict", {}, "No longer in the run");
  if (card.isMoot) return h("span.verdict", {}, "Its picture is removed");
  const to = `${card.box ? "elabelled" : "efiled"} to ${destination}`;
  if (decision.choice) {
    const kept = isProposal(card) ? "Not added" : "Kept";
    const words = { keep: kept, remove: "Removed", refile: `R${to}`, add: `Added as ${destination}` };
    return h("span.verdict", { "data-action": action }, words[action]);
  }
  const words = {
    keep: always && "Stays",
    remove: `Will be removed: ${why}`,
    refile: `Will be r${to}`,
    add: "Will be added",
  };
  return words[action] && h("span.foreseen", { "data-action": action }, words[action]);
}

export function reasons(card) {
  const warning = card.alone && (card.action === "remove" ? "No copy of it stays." : "It is the last of its copies.");
  const hint = card.suggestion ? ` It is somewhat like ${card.suggestion}.` : "";
  const none = h("p.reason.muted", {}, card.probability === null ? card.unjudged : `No finding.${hint}`);
  const found = card.findings.map(({ kind, detail }) => h("p.reason", {}, h("span.tag", {}, kind), " ", detail));
  return [...(found.length ? found : [none]), warning && h("p.notice", {}, warning)];
}

const placeOf = (card) =>
  [card.split, card.boxes === null || card.box ? card.category : ""].filter(Boolean).join(" / ");

export function heading(card) {
  const doubt = isProposal(card) ? "missing" : "wrong";
  const chance = card.probability >= 0.01 && `${Math.round(100 * card.probability)}% likely ${doubt}`;
  const isNew = card.new && h("span.tag.new", {}, "new");
  return h("p.heading", {}, h("b", {}, placeOf(card)), isNew, h("span.muted", {}, chance));
}

function sizes({ pixels, bytes, boxes }) {
  const large = pixels >= 1e5 ? `${(pixels / 1e6).toFixed(2)} MP` : `${pixels.toLocaleString("en")} px`;
  const parts = [pixels && large, bytes && `${Math.ceil(bytes / 1000)} kB`, boxes !== null && `${boxes} boxes`];
  return parts.filter(Boolean).join(" · ");
}

const labelsOf = (members) => [...new Set(members.map((card) => card.category))];

export function sideBySide(entry, side, actions) {
  const members = membersOf(entry);
  const keepOnly = (card) => (event) => {
    event.stopPropagation();
    actions.keepOnly(entry, card);
  };
  const figures = members.map((card) =>
    h(
      "figure",
      { "data-path": card.path, "data-stays": String(card.action !== "remove") },
      picture(card, side, { lazy: members.length > 6 }),
      verdict(card, { always: true }),
      h("p.heading", {}, h("b", {}, placeOf(card)), h("span.muted", {}, sizes(card))),
      h("figcaption", {}, card.reference ? `In the dataset: ${card.path}` : card.path),
      button(entry.kind === "leak" ? "Keep this split's" : "Keep only this", keepOnly(card), {
        key: card === bestOf(members) && !(entry.kind === "copy" && labelsOf(members).length > 1) && "X",
      }),
    ),
  );
  return h("div.pair", { "data-many": members.length > 4 }, figures);
}

export function groupWords(entry) {
  const members = membersOf(entry);
  const { description } = store.overview.kinds.find((kind) => kind.name === entry.kind);
  const labels = members[0].boxes === null ? labelsOf(members) : [];
  const question =
    entry.kind === "copy" ? "X keeps one of each, and the queue of conflicts asks which." : "Which is right?";
  const isLost = members.every((card) => card.action === "remove");
  return [
    h("p.reason", {}, h("span.tag", {}, entry.kind), ` ${members.length} files. ${description}.`),
    labels.length > 1 && h("p.reason", {}, `It is filed as ${labels.join(" and as ")}. `, question),
    isLost && h("p.notice", {}, "None of them stays."),
  ];
}

export const standingOf = (cards) =>
  JSON.stringify(cards.map((card) => [card.decision, card.action, card.destination, card.why, card.alone, card.gone]));

export function canRefile(entry) {
  const card = store.cards.get(entry.id);
  return !isGroup(entry) && (card.box ? card.box.hasArea : card.boxes === null);
}

/** Each has its label, action and key. */
export function choicesFor(entry) {
  const card = store.cards.get(entry.id);
  const [keep, reject] = isGroup(entry)
    ? [membersOf(entry).some((member) => member.decision.choice) ? "Keep the rest" : "Keep all", "Remove the others"]
    : isProposal(card)
      ? ["Add", "Dismiss"]
      : ["Keep", "Remove"];
  if (card.isMoot) return [];
  const isDecided = membersOf(entry).some((member) => member.decision.choice);
  return [
    { label: keep, action: "keep", key: "K" },
    { label: reject, action: "reject", key: "X" },
    canRefile(entry) && { label: card.box ? "Class…" : "Refile…", action: "refile", key: "R" },
    isDecided && { label: "Clear", action: "clear", key: "C" },
  ].filter(Boolean);
}

export function cardContent(entry, actions) {
  const card = store.cards.get(entry.id);
  const choice = ({ label, action }) => {
    const onclick = (event) => {
      event.stopPropagation();
      actions[action](entry);
    };
    return button(label, onclick, { kind: action });
  };
  const shown = isGroup(entry) ? [sideBySide(entry, 384, actions)] : [picture(card, 384), verdict(card)];
  const words = isGroup(entry) ? groupWords(entry) : [heading(card), reasons(card), h("p.path", {}, card.path)];
  return [...shown, h("div.words", {}, ...words), h("div.choices", {}, choicesFor(entry).map(choice))];
}
