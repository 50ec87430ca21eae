// The run, as `raysgl review` serves it.

export class ServerSource {
  isServed = true;
  limitation = "";
  #token = new URLSearchParams(location.search).get("token");
  #version = "";

  async overview() {
    const overview = await this.#ask("api/overview");
    this.#version = overview.version;
    return overview;
  }

  async state(ids) {
    const pairs = ids.map((id) => ["ids", id]);
    const state = await this.#ask("api/state", pairs);
    if (state.version !== this.#version) location.reload();
    return state;
  }

  queue({ kind, category, split, search, undecided, new: isNew, like, page }) {
    const query = { kind, category, split, search, undecided, new: isNew, page };
    return this.#ask("api/queue", like ? { like } : query);
  }

  typical(category) {
    return this.#ask("api/typical", { category });
  }

  decide(changes) {
    return this.#ask("api/decisions", {}, { version: this.#version, changes });
  }

  plan(choices) {
    return this.#ask("api/plan", {}, choices);
  }

  act(action, choices) {
    return this.#ask(`api/actions/${action}`, {}, choices);
  }

  picture(card, side) {
    return this.#address(`image/${card.id}`, { side, version: this.#version });
  }

  #address(path, query) {
    const parameters = new URLSearchParams(query);
    parameters.set("token", this.#token);
    return `${path}?${parameters}`;
  }

  async #ask(path, query = {}, body = null) {
    const posting = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(this.#address(path, query), body ? posting : {}).catch(() => {
      throw new Error("The server does not answer, so nothing can be saved. Start raysgl review again.");
    });
    if (response.ok) return response.json();
    const problem = await response.json().catch(() => ({ detail: "Open the link that raysgl review printed." }));
    throw new Error(problem.detail);
  }
}
