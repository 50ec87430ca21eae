// One image: its picture, why it is here, and what was decided.

import { button, h } from "dom";
import { decide, inTurn, store } from "store";

export function picture(card, side) {
  const address = store.source.picture(card, side);
  const missing = () => h("span.muted", {}, "No picture");
  const onerror = (event) => event.target.replaceWith(missing());
  return h("div.picture", {}, address ? h("img", { src: address, alt: card.path ?? "", onerror }) : missing());
}

export function companionsOf(card, kind) {
  const finding = card.findings.find((one) => one.kind === kind);
  return (finding?.companions ?? []).map((id) => store.cards.get(id)).filter(Boolean);
}

export function verdict({ decision }) {
  if (!decision) return null;
  const words = { keep: "Kept", reject: "Removed", refile: `Refiled to ${decision.to}` };
  return h(`span.verdict.${decision.choice}`, {}, words[decision.choice]);
}

export function reasons(card) {
  if (card.findings.length) {
    return card.findings.map(({ kind, detail }) => h("p.reason", {}, h("span.tag", {}, kind), " ", detail));
  }
  if (card.probability === null) return h("p.reason.muted", {}, card.unjudged);
  const hint = card.suggestion ? ` It is somewhat like ${card.suggestion}.` : "";
  return h("p.reason.muted", {}, `No finding.${hint}`);
}

export function heading(card) {
  const chance = card.probability >= 0.01 && `${Math.round(100 * card.probability)}% likely wrong`;
  const place = [card.split, card.category].filter(Boolean).join(" / ");
  return h("p.heading", {}, h("b", {}, place), card.new && h("span.tag.new", {}, "new"), h("span.muted", {}, chance));
}

/** An image beside its copies, or beside what it leaks or conflicts with. */
export function sideBySide(card, kind, side) {
  const group = [card, ...companionsOf(card, kind)];
  const keepOnly = (chosen) => (event) => {
    event.stopPropagation();
    const own = group.filter((one) => !one.reference);
    inTurn(() => decide(own.map(({ id }) => ({ id, choice: id === chosen.id ? "keep" : "reject" }))));
  };
  const stays = (one) =>
    one.decision
      ? one.decision.choice !== "reject"
      : kind === "copy"
        ? one.survivor
        : one !== card && kind !== "conflict";
  const figures = group.map((one) =>
    h(
      "figure",
      { "data-stays": String(stays(one)) },
      picture(one, side),
      stays(one) ? h("span.verdict.keep", {}, "Stays") : verdict(one),
      h("figcaption", { title: one.path }, one.reference ? `In the dataset: ${one.path}` : one.path),
      button("Keep only this", keepOnly(one)),
    ),
  );
  return h("div.pair", {}, figures);
}

export function cardContent(card, kind, actions) {
  const isPair = companionsOf(card, kind).length > 0;
  const act = (action) => (event) => {
    event.stopPropagation();
    action(card);
  };
  return [
    isPair ? sideBySide(card, kind, 384) : [picture(card, 384), verdict(card)],
    h("div.words", {}, heading(card), reasons(card), !isPair && h("p.path", { title: card.path }, card.path)),
    h(
      "div.choices",
      {},
      button("Keep", act(actions.keep), { kind: "keep" }),
      button("Remove", act(actions.reject), { kind: "reject" }),
      button("Refile…", act(actions.refile)),
    ),
  ];
}
