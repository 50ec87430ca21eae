// The yield and the scores over time.

import { button, byId, count, fill, h } from "dom";
import { line, refresh } from "line";

const SPANS = 60;
const PERIODS = { Hour: 1, Day: 24, Month: 720 }; // minutes in a bar
const [WIDTH, HEIGHT] = [6 * SPANS, 64];

function spansOf({ rows }) {
  const spans = Array.from({ length: SPANS }, () => ({ good: 0, defect: 0, unusable: 0, scores: 0 }));
  for (const row of rows.filter(({ span }) => span < SPANS)) {
    spans[row.span][row.verdict] += row.count;
    if (row.verdict !== "unusable") spans[row.span].scores += row.scores;
  }
  return spans;
}

const total = (span) => span.good + span.defect + span.unusable;
const chart = (label, ...marks) =>
  h("svg.chart", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label }, ...marks);

function yieldChart(spans) {
  const bars = spans.flatMap((span, number) => {
    if (!total(span)) return h("rect.none", { x: 6 * number, y: HEIGHT - 2, width: 5, height: 2 });
    let top = 0;
    return ["unusable", "defect", "good"].map((verdict) => {
      const height = (HEIGHT * span[verdict]) / total(span);
      top += height;
      const title = h("title", {}, `${count(span[verdict])} ${verdict} of ${count(total(span))}`);
      return h(`rect.${verdict}`, { x: 6 * number, y: top - height, width: 5, height }, title);
    });
  });
  return chart("The shares of the verdicts", bars);
}

function scoreChart(spans, threshold) {
  const means = spans.map((span) => span.scores / (span.good + span.defect));
  const known = means.filter(Number.isFinite);
  const [low, high] = [Math.min(-1, ...known) - 0.5, Math.max(threshold, ...known) * 1.3];
  const y = (score) => HEIGHT - (HEIGHT * (score - low)) / (high - low);
  const points = means.flatMap((mean, number) => (Number.isFinite(mean) ? [[6 * number + 2.5, y(mean)]] : []));
  return chart(
    "The mean score",
    h("line", { x1: 0, x2: WIDTH, y1: y(threshold), y2: y(threshold) }),
    h("text", { x: 0, y: y(threshold) - 3 }, "limit"),
    points.length > 1 && h("path", { d: `M${points.join("L")}` }),
    points.map(([cx, cy]) => h("circle", { cx, cy, r: 1.8 })),
  );
}

function periodButton([label, step]) {
  const choose = () => {
    line.step = step;
    refresh();
  };
  return button(label, choose, { "data-step": step });
}

export function drawHistory() {
  const { history, last } = line.state;
  const state = JSON.stringify(history);
  if (drawHistory.state === state) return;
  drawHistory.state = state;
  const element = byId("history");
  if (!element.children.length) {
    fill(element, h("h2", {}, "Yield", h("span.periods", {}, Object.entries(PERIODS).map(periodButton))), h("div"));
  }
  for (const one of element.querySelectorAll("button")) {
    one.setAttribute("aria-pressed", Number(one.dataset.step) === history.step);
  }
  const spans = spansOf(history);
  const sum = (verdict) => spans.reduce((before, span) => before + span[verdict], 0);
  const all = sum("good") + sum("defect") + sum("unusable");
  const counts = ["good", "defect", "unusable"].map((one) => h(`span.${one}`, {}, `${count(sum(one))} ${one}`));
  const format = history.step > 24 ? { month: "short", day: "numeric" } : { hour: "2-digit", minute: "2-digit" };
  const start = new Date(60_000 * history.start).toLocaleString([], format);
  fill(
    element.lastChild,
    h("p.figures", {}, h("strong", {}, all ? `${((100 * sum("good")) / all).toFixed(1)}%` : "–"), counts),
    yieldChart(spans),
    h("h2", {}, "Mean score"),
    scoreChart(spans, last?.threshold ?? 3),
    h("p.axis.muted", {}, h("span", {}, start), h("span", {}, "now")),
  );
}
