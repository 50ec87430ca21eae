// Learn, the comparison that it gives, Switch and Go back.

import { button, byId, dialog, fill, h, toast } from "dom";
import { address, line, outbox, refresh } from "line";
import { ask } from "outbox";

let isAwaited = false; // this page has pressed Learn

async function change(action, said) {
  try {
    await outbox.flush();
    const versions = await ask(address(`api/${action}`), {});
    line.saves++;
    line.state.versions = versions;
    isAwaited = action === "learn";
    if (said) toast(`${said} ${versions.model}.`);
  } catch (error) {
    toast(error.message);
  }
  refresh();
}

function showComparison({ comparison }) {
  const { runs, good, defects, changes, left_out: leftOut } = comparison;
  const row = (title, text) => h("tr", {}, h("th", {}, title), ...runs.map((run) => h("td", {}, text(run))));
  const switched = () => {
    element.close();
    change("switch", "The line now uses");
  };
  const element = dialog(
    "comparison",
    h("h1", {}, "What it has learnt"),
    h("p.muted", {}, "On the marked pictures, each judged by a model that did not learn it."),
    h(
      "table",
      {},
      h("tr", {}, h("th"), h("th", {}, "Now"), h("th", {}, "New")),
      defects > 0 && row("Defects caught", (run) => `${run.caught} of ${defects}`),
      good > 0 && row("Fine parts rejected", (run) => `${run.false_alarms} of ${good}`),
    ),
    changes.missed.length > 0 && h("p.warning", {}, `The new run misses No. ${changes.missed.join(", ")}.`),
    Object.entries(leftOut)
      .slice(0, 8)
      .map(([id, why]) => h("p.warning", {}, `No. ${id} is not learnt: ${why}.`)),
    h(
      "footer",
      {},
      button("Not now", () => element.close()),
      button("Switch", switched, { kind: "primary" }),
    ),
  );
}

export function drawVersions() {
  const { versions, marks } = line.state;
  if (isAwaited && !versions.learning) {
    isAwaited = false;
    if (versions.problem) toast(versions.problem);
    else if (versions.candidate) showComparison(versions.candidate);
  }
  const marked = (marks.good ?? 0) + (marks.defect ?? 0);
  const state = JSON.stringify([versions, marked]);
  if (drawVersions.state === state) return;
  drawVersions.state = state;
  fill(byId("model"), versions.model);
  fill(
    byId("versions"),
    h("span.muted", {}, `${marked} marked`),
    versions.earlier && button("Go back", () => change("back", "The line is back at"), { title: versions.earlier }),
    button(versions.learning ? "Learning…" : "Learn", () => change("learn"), {
      disabled: versions.learning || !marked,
    }),
    versions.candidate &&
      !versions.learning &&
      button("See the new run", () => showComparison(versions.candidate), { kind: "primary" }),
  );
}
