// A pair in a list, with its label and who gave it.
import { byId, fill, h } from "./dom.js";
import { ANSWERS, answerOf, recordsOf, toggleExplanation } from "./pair.js";
import { save } from "./server.js";

const when = (time) => new Date(time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const said = ({ label, author, time }) => `${answerOf(label)?.name ?? "Withdrawn"} by ${author}, ${when(time)}`;

export function labelRow(card) {
  const why = h("div.why");
  const bar = h("div.bar");
  const trail = card.trail ?? (card.label === null ? [] : [{ ...card }]);

  async function give(label) {
    for (const button of bar.querySelectorAll("button")) button.disabled = true;
    if (label !== card.label && (await save(card, label))) {
      card.label = label;
      trail.push({ label, author: byId("author").value || "you", time: Date.now() / 1000 });
    }
    draw();
  }

  function draw() {
    const button = (style, name, label) =>
      h(`button.${style}`, { ariaPressed: label !== null && label === card.label, onclick: (event) => event.detail > 1 || give(label) }, name);
    fill(bar,
      ANSWERS.map(({ style, name, label }) => button(style, name, label)),
      card.label !== null && button("plain", "Withdraw", null),
      h("div.trail", trail.toReversed().map((entry) => h("div", said(entry)))),
      card.label !== null && h("span.chip", { title: "Where the label came from" }, card.origin),
      card.candidate === false && h("span.chip", "not a candidate"),
      card.score != null && h("span.chip", `score ${card.score.toFixed(2)}`),
      card.fields && h("button.plain", { onclick: () => toggleExplanation(card, why) }, "Why?"));
  }

  draw();
  return h("section.card", recordsOf(card), why, bar);
}
