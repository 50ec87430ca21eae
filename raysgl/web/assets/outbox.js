// What a person has said, and a server has not yet saved. It outlasts a reload, and a network that fails.

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 4000;

/** The server has understood, and will not do it. Any other failure is tried again. */
export class Refusal extends Error {}

/** A request with a JSON body, or none. */
export async function ask(address, body) {
  const posting = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address, body === undefined ? {} : posting).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({ detail: "Open the link that raysgl printed." }));
  throw new ([400, 404, 422].includes(response.status) ? Refusal : Error)(detail);
}

/**
 * `send` gets all waiting items at once, in order. Each has a `key`, by which a server knows one that comes twice.
 * `onchange` is called when `items` or `problem` change, and `onrefusal` with an item that is given up.
 */
export class Outbox {
  items = [];
  problem = "";
  onchange = () => {};
  onrefusal = () => {};
  #prefix;
  #send;
  #sending = null;
  #count = 0;
  #tab = Math.random().toString(36).slice(2);

  constructor(name, send) {
    this.#prefix = `raysgl outbox ${name} `;
    this.#send = send;
    const names = storing(() => Object.keys(localStorage)) ?? [];
    const own = names.filter((one) => one.startsWith(this.#prefix)).sort();
    this.items = own.map((one) => JSON.parse(localStorage.getItem(one))).filter(Boolean);
    addEventListener("beforeunload", (event) => this.items.some((item) => item.isUnkept) && event.preventDefault());
  }

  add(values) {
    const item = { ...values, key: `${Date.now()} ${String(this.#count++).padStart(8, "0")} ${this.#tab}` };
    item.isUnkept = !storing(() => [localStorage.setItem(this.#prefix + item.key, JSON.stringify(item))]);
    this.items.push(item);
    this.onchange();
    this.flush();
    return item;
  }

  /** Resolves when nothing waits. */
  flush() {
    this.#sending ??= this.#sendAll().finally(() => {
      this.#sending = null;
      return this.items.length && this.flush();
    });
    return this.#sending;
  }

  async #sendAll() {
    let [retry, isSuspect] = [FIRST_RETRY_MS, false];
    while (this.items.length) {
      const batch = this.items.slice(0, isSuspect ? 1 : undefined); // one by one, to find the refused one
      try {
        await this.#send(batch);
        this.#remove(batch);
        retry = FIRST_RETRY_MS;
      } catch (error) {
        if (!(error instanceof Refusal)) {
          this.problem = error.message;
          this.onchange();
          await new Promise((resolve) => setTimeout(resolve, retry));
          retry = Math.min(2 * retry, LAST_RETRY_MS);
        } else if (batch.length > 1) isSuspect = true;
        else {
          this.#remove(batch);
          this.onrefusal(batch[0], error.message);
        }
      }
    }
  }

  #remove(batch) {
    for (const item of batch) storing(() => localStorage.removeItem(this.#prefix + item.key));
    this.items = this.items.filter((item) => !batch.includes(item));
    this.problem = "";
    this.onchange();
  }
}

/** A browser may have no storage, or a full one. */
function storing(work) {
  try {
    return work();
  } catch {
    return null;
  }
}

export function savingLabel({ items, problem }) {
  if (!items.length) return "";
  return problem ? `${items.length} not saved yet. ${problem}` : "Saving…";
}
