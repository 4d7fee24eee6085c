// The calls to the server, and the labels on their way there.
import { byId, count, warn } from "./dom.js";

const RETRY_MS = 2000;
const TIMEOUT_MS = 120_000;

export const session = { task: null, client: crypto.randomUUID(), state: null };
export const events = new EventTarget();
export const outbox = [];

export async function call(name, body = {}) {
  const reply = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(name === "project" ? {} : { task: session.task, ...body }),
    signal: AbortSignal.timeout(TIMEOUT_MS),
    keepalive: name === "deal" || name === "label",
  }).catch(() => {
    throw new Error("Machop does not answer. Is 'machop ui' still running?");
  });
  const answer = await reply.json();
  if (!reply.ok) throw Object.assign(new Error(answer.error), { status: reply.status });
  return answer;
}

// Resolves to true once the label is on disk, and to false if the server refuses it for good.
export function save(card, label, replacing = null) {
  const { pair, origin, chance } = card;
  const body = { pair, label, origin, chance, replacing, author: byId("author").value };
  return new Promise((done) => {
    outbox.push({ key: card.key, body, done });
    showSaving();
    if (outbox.length === 1) send();
  });
}

// One at a time, so that an undo never overtakes its label.
async function send() {
  const { body, done } = outbox[0];
  let stored = true;
  try {
    await call("label", body);
  } catch (error) {
    if (![400, 409].includes(error.status)) {
      const waiting = count(outbox.length, "label");
      warn("saving", `${waiting} not saved. ${error.message} Keep this tab open: it keeps trying.`);
      return setTimeout(send, RETRY_MS);
    }
    warn("refused", `That was not saved. ${error.message}`, true);
    stored = false;
  }
  warn("saving", null);
  outbox.shift();
  showSaving(stored);
  done(stored);
  if (outbox.length) send();
  else events.dispatchEvent(new Event("saved"));
}

export const isStuck = () => Boolean(byId("alert-saving"));

function showSaving(stored) {
  const state = outbox.length ? "saving" : stored ? "saved" : "refused";
  const text = { saving: `Saving ${outbox.length}…`, saved: "✓ Saved", refused: "Not saved" };
  Object.assign(byId("saved"), { className: state, textContent: text[state] });
}

// Runs `work`, and once more afterwards if it was asked for in the meantime.
export function coalesced(work) {
  let busy = false;
  let again = false;
  return async function run() {
    again = busy;
    if (busy) return;
    busy = true;
    await work().finally(() => (busy = false));
    if (again) await run();
  };
}

addEventListener("beforeunload", (event) => outbox.length && event.preventDefault());
