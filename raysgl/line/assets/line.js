// What the page knows of the line. A mark is shown at once, and waits in the outbox until it is saved.

import { toast } from "dom";
import { ask, Outbox } from "outbox";

const token = new URLSearchParams(location.search).get("token");

export const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;
export const pictureOf = (verdict, side) => address(`verdicts/${verdict.id}/picture`, { side });

export const line = {
  state: null,
  isConnected: true,
  held: null, // the verdict that stays on the screen while new ones come
  step: 1, // minutes in a bar of the history
  saves: 0, // a state that was asked for before the last of these is stale
};

export const redraw = () => dispatchEvent(new Event("line"));

export const outbox = new Outbox(document.body.dataset.line, async (marks) => {
  const saved = await ask(address("api/marks"), marks);
  line.saves++;
  for (const verdict of saved) {
    const shown = [line.held, line.state?.last, ...(line.state?.rejects ?? [])];
    for (const one of shown.filter((other) => other?.id === verdict.id)) Object.assign(one, verdict);
    if (verdict.note) toast(verdict.note);
  }
});
outbox.onchange = redraw;
outbox.onrefusal = (_, why) => toast(why);

export function markOf(verdict) {
  const saved = { mark: verdict.mark, x: verdict.mark_x, y: verdict.mark_y };
  return outbox.items.findLast((item) => item.id === verdict.id) ?? saved;
}

export async function refresh() {
  const saves = line.saves;
  const state = await ask(address("api/state", { step: line.step })).catch(() => null);
  line.isConnected = Boolean(state);
  if (state && saves === line.saves) line.state = state;
  redraw();
}
