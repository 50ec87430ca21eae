// What will become of the files, and doing it.

import { picture } from "card";
import { button, checkbox, count, fill, h } from "dom";
import { inTurn, store } from "store";

const choices = { refile: true, kinds: [], to: "" };

function steps(title, entries) {
  const row = ({ why, count: number, examples }) =>
    h(
      "div.step",
      {},
      h("p", {}, h("b", {}, count(number)), ` ${why}`),
      h(
        "div.strip",
        {},
        examples.map((id) => picture({ id }, 256)),
      ),
    );
  return entries.length > 0 && [h("h2", {}, title), entries.map(row)];
}

export class Plan {
  #outcome = h("div", { role: "status" });

  async draw(main) {
    const plan = await store.source.plan(choices);
    choices.to ||= plan.exportTo;
    const change = (changes) => {
      Object.assign(choices, changes);
      inTurn(() => this.draw(main));
    };
    const toggle = (name) => (on) =>
      change({ kinds: [...choices.kinds.filter((kind) => kind !== name), ...(on ? [name] : [])] });
    const optional = store.overview.kinds.filter((kind) => kind.count && !kind.removed);
    const act = (action) => () => inTurn(() => this.#act(action, main));
    const oninput = (event) => Object.assign(choices, { to: event.target.value });
    fill(
      main,
      h(
        "div.title",
        {},
        h("h1", {}, "The plan"),
        h("p.muted", {}, `${count(plan.staying)} images stay. Your decisions win over these rules.`),
      ),
      h(
        "div.filters",
        {},
        checkbox("Refile where a category is suggested", choices.refile, (refile) => change({ refile })),
        optional.map(({ name }) => checkbox(`Also remove: ${name}`, choices.kinds.includes(name), toggle(name))),
      ),
      plan.emptied.length > 0 && h("p.notice", {}, `This leaves no image in ${plan.emptied.join(", ")}.`),
      h(
        "div.tiles",
        {},
        h(
          "div.tile",
          {},
          h("b", {}, "Write a cleaned copy"),
          h("p.muted", {}, "Your own files stay as they are."),
          h("input", { value: choices.to, "aria-label": "Export to", oninput }),
          h("div.choices", {}, button("Export", act("export"), { kind: "primary" })),
        ),
        plan.canMove &&
          h(
            "div.tile",
            {},
            h("b", {}, "Or move the files themselves"),
            h(
              "p.muted",
              {},
              `They go to a quarantine folder, and none is deleted. ${count(plan.moved)} are moved now.`,
            ),
            h(
              "div.choices",
              {},
              button("Apply", act("apply")),
              button("Restore", act("restore"), { disabled: !plan.moved }),
            ),
          ),
      ),
      this.#outcome,
      steps("Removed", plan.remove),
      steps("Refiled", plan.refile),
    );
  }

  async #act(action, main) {
    fill(this.#outcome, h("p.muted", {}, "Working…"));
    try {
      const { message, problems } = await store.source.act(action, choices);
      fill(
        this.#outcome,
        h("p.done", {}, message),
        problems.map((problem) => h("p.notice", {}, problem)),
      );
    } catch (error) {
      fill(this.#outcome, h("p.notice", {}, error.message));
    }
    await this.draw(main);
  }
}
