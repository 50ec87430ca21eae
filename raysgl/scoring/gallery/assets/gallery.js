// Pictures, their maps and the counts, at the threshold that the slider gives. Names only reach the page as text.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const count = (number) => number.toLocaleString("en");
const logit = (probability) => Math.max(-36, Math.min(Math.log(probability / (1 - probability)), 36));
const FIRST_CARDS = 12;
const MOST_KINDS = 30;
const GLOW = 3; // in log odds: how far below the threshold a map begins to show

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

/** Clear where it is cool, yellow near the threshold, and red above it. Only the hottest part shows. */
function paint(canvas, card, threshold) {
  const { rows, columns, drops } = card.heat;
  const image = new ImageData(columns, rows);
  const peak = logit(card.probability) - logit(threshold);
  [...atob(drops)].forEach((letter, place) => {
    const drop = letter.charCodeAt(0) / data.heatSteps;
    const excess = peak - drop;
    const strength = Math.min(1 + excess / GLOW, 1, 1.25 - drop / (GLOW + Math.max(peak, 0) / 2));
    const green = Math.max(30, Math.min(130 - 45 * excess + 25 * drop, 225));
    image.data.set([255, green, 20, 150 * Math.max(strength, 0)], 4 * place);
  });
  Object.assign(canvas, { width: columns, height: rows });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function framed(card, threshold) {
  if (!card.jpeg) return element("div", "picture", element("span", "muted", "No picture"));
  const image = Object.assign(new Image(), { src: `data:image/jpeg;base64,${card.jpeg}`, alt: card.path });
  const canvas = card.heat && document.createElement("canvas");
  const frame = element("div", "frame", image, canvas);
  image.onload = () => frame.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
  if (canvas) paint(canvas, card, threshold);
  return element("div", "picture", frame);
}

function enlarge(card) {
  const threshold = data.thresholds[byId("threshold").value];
  const views = [card.heat && framed({ ...card, heat: null }), framed(card, threshold)];
  const box = element("dialog", "", element("div", "views", ...views), element("p", "", card.path));
  box.onclick = () => box.close();
  box.onclose = () => box.remove();
  document.body.append(box);
  box.showModal();
}

function cardOf(card, threshold) {
  if (!card.element) {
    const digits = card.probability < 0.001 ? card.probability.toExponential(0) : card.probability.toFixed(3);
    const heading = element(
      "p",
      "",
      element("b", "", card.caption),
      card.probability >= 0 && element("span", "muted", digits),
    );
    card.element = element("button", "card", framed(card, threshold), heading, element("p", "path", card.path));
    card.element.onclick = () => enlarge(card);
  } else if (card.jpeg && card.heat) {
    paint(card.element.querySelector("canvas"), card, threshold);
  }
  return card.element;
}

const opened = new Set();

function section(title, total, cards, threshold, nothing) {
  const shown = opened.has(title) || !data.badOnes ? cards : cards.slice(0, FIRST_CARDS);
  const more = shown.length < cards.length && element("button", "more", `Show ${cards.length - shown.length} more`);
  if (more) more.onclick = () => opened.add(title) && draw();
  const part = total > cards.length && element("span", "muted", `This page holds ${count(cards.length)} of them`);
  const heading = element("h2", "", title, element("span", "number", count(total)), part);
  const grid = element("div", "grid", ...shown.map((card) => cardOf(card, threshold)));
  return element("section", "", heading, total ? grid : element("p", "muted", nothing), more);
}

/** How many pictures some tallies hold, how many are flagged, and the mean of the categories' shares. */
function totals(tallies, stop) {
  const of = (some) => ({
    pictures: sum(some.map((one) => one.pictures)),
    flagged: sum(some.map((one) => one.flagged[stop])),
  });
  const categories = [...Map.groupBy(tallies, (tally) => tally.category).values()].map(of);
  return { ...of(tallies), share: sum(categories.map((one) => one.flagged / one.pictures)) / categories.length };
}

function figure(number, words) {
  return element("p", "figure", element("b", "", number), element("span", "muted", words));
}

function drawKinds(tallies, stop) {
  const isOneCategory = tallies.every((tally) => tally.category === tallies[0].category);
  const atStart = (tally) => tally.flagged[data.start] / tally.pictures;
  const rows = tallies
    .toSorted((one, other) => atStart(one) - atStart(other))
    .slice(0, MOST_KINDS)
    .map(({ category, kind, pictures, flagged }) => [
      element("span", "", isOneCategory ? kind : `${category}: ${kind}`),
      Object.assign(document.createElement("progress"), { max: pictures, value: flagged[stop] }),
      element("span", "muted", `${count(flagged[stop])} of ${count(pictures)}`),
    ]);
  const heading = element("h2", "", "Caught, by kind", element("span", "muted", "The hardest first"));
  byId("kinds").replaceChildren(...(rows.length ? [heading, element("div", "bars", ...rows.flat())] : []));
}

function drawLabelled(flagged, passed, stop, threshold) {
  const badTallies = data.tallies.filter((tally) => tally.kind);
  const goodTallies = data.tallies.filter((tally) => !tally.kind);
  const [bad, good] = [totals(badTallies, stop), totals(goodTallies, stop)];
  const labelled = (cards, isBad) => cards.filter((card) => card.isBad === isBad);
  const percent = (share) => String(Math.round(100 * share));
  const figures = [
    bad.pictures && figure(percent(bad.share), `of 100 ${data.badOnes} caught`),
    good.pictures && figure(percent(good.share), "of 100 good ones flagged"),
  ];
  const sections = [
    bad.pictures &&
      section("Missed", bad.pictures - bad.flagged, labelled(passed, true).reverse(), threshold, "It misses none."),
    good.pictures &&
      section("False alarms", good.flagged, labelled(flagged, false), threshold, "It flags no good picture."),
    bad.pictures && section("Caught", bad.flagged, labelled(flagged, true), threshold, "It catches none."),
  ];
  byId("figures").replaceChildren(...figures.filter(Boolean));
  byId("sections").replaceChildren(...sections.filter(Boolean));
  drawKinds(badTallies, stop);
}

function draw() {
  const stop = Number(byId("threshold").value);
  const threshold = data.thresholds[stop];
  const flagged = data.cards.filter((card) => card.probability >= threshold);
  const passed = data.cards.filter((card) => card.probability < threshold);
  byId("flag").textContent = `--threshold ${threshold}`;
  if (data.badOnes) return drawLabelled(flagged, passed, stop, threshold);
  const all = totals(data.tallies, stop);
  byId("figures").replaceChildren(figure(count(all.flagged), `of ${count(all.pictures)} flagged`));
  byId("sections").replaceChildren(
    section("Flagged", all.flagged, flagged, threshold, "None."),
    section("Passed", all.pictures - all.flagged, passed, threshold, "None."),
  );
}

if (data.tallies.length) {
  data.cards.sort((one, other) => other.probability - one.probability);
  Object.assign(byId("threshold"), { max: data.thresholds.length - 1, value: data.start, oninput: draw });
  byId("maps-switch").hidden = !data.cards.some((card) => card.heat);
  byId("maps").onchange = (event) => byId("gallery").classList.toggle("without-maps", !event.target.checked);
  draw();
}
