// Pictures, their maps and the counts, at the threshold that the slider gives. Names only reach the page as text.

import { byId, count, fill, h } from "dom";
import { enlarge, framed, paint, probabilityOf } from "pictures";
import { drawRegionTool } from "region";

const data = JSON.parse(byId("data").textContent);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const FIRST_CARDS = 12;
const MOST_KINDS = 30;
const opened = new Set();

const stop = () => Number(byId("threshold").value);
const isFlagged = (card) => card.probability >= data.thresholds[stop()];

function cardOf(card, among) {
  if (!card.element) {
    const heading = h("p", {}, h("b", {}, card.caption), h("span.muted", {}, probabilityOf(card)));
    const cause = card.unusable && h("p.cause", {}, `Unusable: ${card.unusable}`);
    card.element = h("button.card", {}, framed(card, isFlagged(card)), heading, cause, h("p.path", {}, card.path));
  } else if (card.jpeg && card.heat && card.wasFlagged !== isFlagged(card)) {
    paint(card.element.querySelector("canvas"), card, isFlagged(card));
  }
  card.wasFlagged = isFlagged(card);
  card.element.onclick = () => enlarge(among, card, isFlagged);
  return card.element;
}

function section(title, total, cards, nothing) {
  const shown = opened.has(title) || !data.badOnes ? cards : cards.slice(0, FIRST_CARDS);
  const rest = cards.length - shown.length;
  const more = rest > 0 && h("button.more", { onclick: () => opened.add(title) && draw() }, `Show ${rest} more`);
  const part = total > cards.length && h("span.muted", {}, `This page holds ${count(cards.length)} of them`);
  const heading = h("h2", {}, title, h("span.number", {}, count(total)), part);
  const grid = h("div.grid", {}, ...shown.map((card) => cardOf(card, cards)));
  return h("section", {}, heading, total ? grid : h("p.muted", {}, nothing), more);
}

/** How many pictures some tallies hold, and how many are flagged. */
function totals(tallies, at = stop()) {
  return { pictures: sum(tallies.map((one) => one.pictures)), flagged: sum(tallies.map((one) => one.flagged[at])) };
}

/** Its width does not change with the count, so the slider stays where it is. */
function figure({ pictures, flagged }, words) {
  const number = h("b", { style: `width: ${count(pictures).length}ch` }, count(flagged));
  return h("p.figure", {}, number, h("span.muted", {}, `of ${count(pictures)} ${words}`));
}

function drawKinds(tallies) {
  const isOneCategory = tallies.every((tally) => tally.category === tallies[0].category);
  const atStart = (tally) => tally.flagged[data.start] / tally.pictures;
  const rows = tallies
    .toSorted((one, other) => atStart(one) - atStart(other))
    .slice(0, MOST_KINDS)
    .map(({ category, kind, pictures, flagged }) => [
      h("span", {}, isOneCategory ? kind : `${category}: ${kind}`),
      h("progress", { max: pictures, value: flagged[stop()] }),
      h("span.muted", {}, `${count(flagged[stop()])} of ${count(pictures)}`),
    ]);
  const heading = h("h2", {}, "Caught, by kind", h("span.muted", {}, "The hardest first"));
  fill(byId("kinds"), rows.length > 0 && [heading, h("div.bars", {}, rows)]);
}

/** A bar lies between two stops, and holds the pictures that only the lower one flags. */
function drawHistogram() {
  const last = data.thresholds.length;
  const bars = (tallies, kind) => {
    const flagged = [totals(tallies, 0).pictures, ...data.thresholds.map((_, at) => totals(tallies, at).flagged), 0];
    const counts = flagged.slice(1).map((next, at) => flagged[at] - next);
    const heights = counts.map((number) => Math.sqrt(number / Math.max(...counts, 1)));
    return heights.map((height, at) => h(`rect.${kind}`, { x: at - 1, width: 0.9, y: 1 - height, height }));
  };
  const sorts = Object.groupBy(data.tallies, (tally) => (tally.kind ? "bad" : data.badOnes ? "good" : "any"));
  const all = Object.entries(sorts).map(([kind, tallies]) => bars(tallies, kind));
  fill(byId("histogram"), h("svg", { viewBox: `-1 0 ${last + 1} 1`, preserveAspectRatio: "none" }, all));
}

function drawLabelled(flagged, passed) {
  const badTallies = data.tallies.filter((tally) => tally.kind);
  const [bad, good] = [totals(badTallies), totals(data.tallies.filter((tally) => !tally.kind))];
  const labelled = (cards, isBad) => cards.filter((card) => card.isBad === isBad);
  fill(
    byId("figures"),
    bad.pictures > 0 && figure(bad, `${data.badOnes} caught`),
    good.pictures > 0 && figure(good, "good ones flagged"),
  );
  fill(
    byId("sections"),
    bad.pictures > 0 && section("Missed", bad.pictures - bad.flagged, labelled(passed, true).reverse(), "None."),
    good.pictures > 0 && section("False alarms", good.flagged, labelled(flagged, false), "None."),
    bad.pictures > 0 && section("Caught", bad.flagged, labelled(flagged, true), "None."),
  );
  drawKinds(badTallies);
}

function draw() {
  const [flagged, passed] = [data.cards.filter(isFlagged), data.cards.filter((card) => !isFlagged(card))];
  const threshold = data.thresholds[stop()];
  const isImplied = threshold === 0.5 && data.flags.includes("--false-alarms");
  byId("flag").textContent = `${data.flags} ${isImplied ? "" : `--threshold ${threshold}`}`.trim();
  if (data.badOnes) return drawLabelled(flagged, passed);
  const all = totals(data.tallies);
  fill(byId("figures"), figure(all, "flagged"));
  fill(
    byId("sections"),
    section("Flagged", all.flagged, flagged, "None."),
    section("Passed", all.pictures - all.flagged, passed, "None."),
  );
}

if (data.tallies.length) {
  data.cards.sort((one, other) => other.probability - one.probability);
  Object.assign(byId("threshold"), { max: data.thresholds.length - 1, value: data.start, oninput: draw });
  byId("maps-switch").hidden = byId("legend").hidden = !data.cards.some((card) => card.heat);
  byId("maps").onchange = (event) => byId("gallery").classList.toggle("without-maps", !event.target.checked);
  drawHistogram();
  draw();
}
if (data.sample) drawRegionTool(data.sample);
