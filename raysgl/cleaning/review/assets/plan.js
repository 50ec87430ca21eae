// What will become of the files, and doing it. Apply and Export name the plan that is shown, and no other is done.

import { picture } from "card";
import { button, checkbox, count, fill, h } from "dom";
import { setRules, soon, store } from "store";

const AT_A_TIME = 120; // pictures of a step
let exportTo = "";

function caption({ path, from, to, newName }) {
  const renaming = newName && `. Its name is taken there, so Apply calls it ${newName}`;
  return h("figcaption", {}, path, from && h("b", {}, ` ${from}`), to && h("b", {}, ` → ${to}`), renaming);
}

function step({ why, items }) {
  const list = h("div.listing");
  const figure = (item) => h("figure", {}, picture(item, 256, { lazy: true }), caption(item));
  const showMore = () => {
    list.append(...items.slice(list.children.length, list.children.length + AT_A_TIME).map(figure));
    more.hidden = list.children.length === items.length;
    fill(more, `Show more of the other ${count(items.length - list.children.length)}`);
  };
  const more = button("", showMore);
  showMore();
  return h("div.step", {}, h("p", {}, h("b", {}, count(items.length)), ` ${why}`), list, more);
}

function totals({ images, removed, refiled, unreadable, boxes }) {
  const parts = [
    `${count(images - removed - refiled - unreadable)} stay where they are`,
    unreadable && `${count(unreadable)} cannot be read, and are in no export`,
    refiled && `${count(refiled)} are refiled`,
    `${count(removed)} are removed`,
  ];
  const changed = Object.entries(boxes).filter(([, number]) => number);
  const ofBoxes = changed.map(([title, number]) => `${title}: ${count(number)}. `).join("");
  return `Of ${count(images)} images, ${parts.filter(Boolean).join(", ")}. ${ofBoxes}Your decisions win over these rules.`;
}

export class Plan {
  #outcome = h("div", { role: "status" });
  #main = null;
  #plan = null;

  async draw(main) {
    const plan = await store.source.plan();
    [this.#main, this.#plan] = [main, plan];
    exportTo ||= plan.exportTo;
    const lost = plan.withoutCopy;
    fill(
      main,
      h("div.title", {}, h("div", {}, h("h1", {}, "The plan"), h("p.muted", {}, totals(plan)))),
      h("div.filters", {}, this.#rules()),
      plan.emptied.length > 0 && h("p.notice", {}, `This leaves no image in ${plan.emptied.join(", ")}.`),
      lost.length > 0 && h("p.notice", {}, `${count(lost.length)} files go with all their copies, such as ${lost[0]}.`),
      h("div.tiles", {}, this.#exporting(), plan.canMove && this.#moving()),
      this.#outcome,
      plan.sections.map(({ title, steps }) => [h("h2", {}, title), ...steps.map(step)]),
    );
  }

  /** A rule that has been applied holds until Restore. */
  #rules() {
    const { rules, overview } = store;
    const { applied } = this.#plan;
    const rule = (label, isOn, isApplied, changes) => {
      const onchange = (on) => {
        setRules(changes(on));
        this.#whileBusy(() => this.draw(this.#main));
      };
      return checkbox(isApplied ? `${label} (applied, until Restore)` : label, isOn || isApplied, onchange, {
        disabled: isApplied,
      });
    };
    const ofKind = ({ name, ofBoxes }) =>
      rule(
        `Also ${ofBoxes ? "mend" : "remove"}: ${name}`,
        rules.kinds.includes(name),
        applied.kinds.includes(name),
        (on) => ({
          kinds: [...rules.kinds.filter((kind) => kind !== name), ...(on ? [name] : [])],
        }),
      );
    const refiling = rule("Refile where a category is suggested", rules.refile, applied.refile, (refile) => ({
      refile,
    }));
    const hasBoxes = overview.boxes !== null;
    const optional = overview.kinds.filter(
      (kind) => (kind.count || rules.kinds.includes(kind.name)) && (!kind.removed || kind.hasUnsure || hasBoxes),
    );
    return [!hasBoxes && refiling, ...optional.map(ofKind)];
  }

  #exporting() {
    const oninput = (event) => {
      exportTo = event.target.value;
    };
    return h(
      "div.tile",
      {},
      h("b", {}, "Write a cleaned copy"),
      h("p.muted", {}, "Your own files stay as they are."),
      h("input", { value: exportTo, "aria-label": "Export to", oninput }),
      h("div.choices", {}, this.#button("Export", "export", { kind: "primary" })),
    );
  }

  #moving() {
    const { moved } = this.#plan;
    return h(
      "div.tile",
      {},
      h("b", {}, "Or move the files themselves"),
      h("p.muted", {}, `They go to a quarantine folder, and none is deleted. ${count(moved)} images are moved now.`),
      h("div.choices", {}, this.#button("Apply", "apply"), this.#button("Restore", "restore", { disabled: !moved })),
    );
  }

  #button(label, action, properties) {
    const { identity } = this.#plan;
    const onclick = (event) => event.detail < 2 && this.#whileBusy(() => this.#act(action, identity));
    return button(label, onclick, properties);
  }

  /** Nothing can be pressed until the plan is drawn again. */
  #whileBusy(work) {
    for (const control of this.#main.querySelectorAll(".choices button, .filters input")) control.disabled = true;
    soon(work);
  }

  async #act(action, identity) {
    fill(this.#outcome, h("p.muted", {}, "Working…"));
    try {
      const { message, problems } = await store.source.act(action, identity, exportTo);
      fill(this.#outcome, h("p.done", {}, message), ...problems.map((problem) => h("p.notice", {}, problem)));
    } catch (error) {
      fill(this.#outcome, h("p.notice", {}, error.message));
    }
    await this.draw(this.#main);
  }
}
