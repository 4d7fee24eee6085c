// Two records side by side, and the explanation of their score.
import { fill, h } from "./dom.js";
import { call, session } from "./server.js";

const LONG_TEXT = 300;

export const ANSWERS = [
  { label: 1, name: "Match", style: "match", keys: ["y", "1", "ArrowRight"] },
  { label: 0, name: "No match", style: "no-match", keys: ["n", "0", "ArrowLeft"] },
  { label: -1, name: "Unsure", style: "unsure", keys: ["u"] },
];
export const answerOf = (label) => ANSWERS.find((answer) => answer.label === label);

export function recordsOf(card) {
  if (!card.fields) {
    const { left_id, right_id } = card.pair;
    return h("p.empty", `Labelled as ${left_id} and ${right_id}. One of the records is gone, changed or dropped. The label is kept, and counts again if the record returns.`);
  }
  const heads = card.ids.map((id, side) => h("div.head", h("b", id), h("span", session.state.names[side])));
  return h(session.state.relation === "same" ? "div.records" : "div.records.prose", heads, rowsOf(card.fields).map((fields) =>
    ["left", "right"].map((side) => h("div.cell", fields.map((field) => valueOf(field, side))))));
}

// A field of both collections has its own row. Those of only one share a row, and leave no gaps.
function rowsOf(fields) {
  const rows = [];
  const oneSided = (field) => !field.left || !field.right;
  for (const field of fields) {
    if (oneSided(field) && rows.length && oneSided(rows.at(-1)[0])) rows.at(-1).push(field);
    else rows.push([field]);
  }
  return rows;
}

function valueOf(field, side) {
  const spans = field[side];
  if (!spans) return null;
  const long = [field.left, field.right].some((value) => (value ?? []).reduce((sum, [text]) => sum + text.length, 0) > LONG_TEXT);
  const parts = spans.map(([text, differs]) => (differs ? h("mark", text) : text));
  const value = h("div.value", { dir: "auto" }, parts.length ? parts : h("span.blank", "empty"));
  return h(long ? "div.field.prose" : "div.field", h("div.name", field.name), value);
}

export async function toggleExplanation(card, place) {
  if (place.firstChild) return fill(place);
  const waiting = h("p.note", "Working it out…");
  fill(place, waiting);
  let shown;
  try {
    // The server's template has escaped every value.
    const { html } = await call("explain", { pair: card.pair });
    shown = [...new DOMParser().parseFromString(html, "text/html").getElementById("explanation").children];
  } catch (error) {
    shown = h("p.problem", error.message);
  }
  if (!waiting.isConnected) return;
  fill(place, shown);
  place.scrollIntoView({ block: "nearest" });
}
