// The run, as `raysgl review` serves it.

import { ask } from "outbox";
import { store } from "store";

export class ServerSource {
  isServed = true;
  limitation = "";
  #token = new URLSearchParams(location.search).get("token");

  overview() {
    return this.#ask("api/overview");
  }

  state(ids) {
    return this.#ask("api/state", {}, { ids });
  }

  queue({ kind, category, split, search, undecided, new: isNew, like }, seen) {
    const view = { kind, category, split, search, undecided, new: isNew };
    return this.#ask("api/queue", {}, like ? { like: Number(like), ids: [Number(like)], seen } : { view, seen });
  }

  typical(category) {
    return this.#ask("api/typical", { category });
  }

  boxesBeside(card) {
    return this.#ask(`api/boxes/${card.id}`, {}, {});
  }

  decide(changes, ids) {
    return this.#ask("api/decisions", {}, { changes, ids });
  }

  plan() {
    return this.#ask("api/plan", {}, {});
  }

  act(action, plan, to) {
    return this.#ask(`api/actions/${action}`, {}, { plan, to });
  }

  picture(card, side, whole) {
    return this.#address(`image/${card.id}`, { side, whole });
  }

  #address(path, query) {
    const parameters = new URLSearchParams(query);
    parameters.set("token", this.#token);
    return `${path}?${parameters}`;
  }

  #ask(path, query = {}, request = null) {
    return ask(this.#address(path, query), request ? { ...store.rules, ...request } : undefined);
  }
}
