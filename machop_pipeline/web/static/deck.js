// One pair at a time, from the queue or the audit. The next pairs are already in the browser.
import { fill, h, warn } from "./dom.js";
import { ANSWERS, answerOf, recordsOf, toggleExplanation } from "./pair.js";
import { call, coalesced, isStuck, outbox, save, session } from "./server.js";

const AHEAD = 8;
const TOO_SOON_MS = 120; // nobody has read the pair yet, so this is a bounce of the last answer

export function deck(origin) {
  const stage = h("div");
  const why = h("div.why");
  const last = h("p.last");
  const answered = [];
  let current = null;
  let ahead = [];
  let dealt = false;
  let open = true;
  let answeredAt = -Infinity;
  let passed = new Set(); // answered since the last deal was asked for

  const refresh = coalesced(async () => {
    passed = new Set(outbox.map(({ key }) => key));
    const keep = [...passed, ...(current ? [current.key] : [])];
    try {
      const { cards } = await deal(open ? keep : [], open ? AHEAD : 0);
      ahead = cards.filter(({ key }) => !passed.has(key) && key !== current?.key);
      warn("deal", null);
    } catch (error) {
      return warn("deal", error.status && `No new pairs. ${error.message}`);
    }
    dealt = true;
    if (!current) show(ahead.shift());
  });

  const deal = (keep, count) => call("deal", { client: session.client, origin, keep, count });

  function show(card) {
    current = card;
    fill(why);
    fill(stage, card ? recordsOf(card) : h("p.empty", emptyText()));
    stage.dataset.key = card?.key ?? "";
    for (const button of buttons) button.disabled = !card;
    undoButton.disabled = !answered.length;
    const previous = answered.at(-1);
    const said = previous && answerOf(previous.label);
    fill(last, previous && ["Last: ", h(`b.${said.style}`, said.name), ` for ${previous.card.ids.join(" and ")}`]);
    scrollTo(0, 0);
  }

  function emptyText() {
    if (!dealt || outbox.length || ahead.length) return "Fetching pairs…";
    if (!session.state.has_model) return "There is no model yet. The Pipeline box says why.";
    return "No pair is waiting. If there are more, they arrive with the next run.";
  }

  function answer(label, event) {
    if (!current || isStuck() || event.detail > 1 || event.timeStamp - answeredAt < TOO_SOON_MS) return;
    answeredAt = event.timeStamp;
    answered.push({ card: current, label });
    passed.add(current.key);
    save(current, label);
    show(ahead.shift());
  }

  function undo(event) {
    if (!answered.length || isStuck() || event.detail > 1) return;
    const { card, label } = answered.pop();
    save(card, null, label);
    if (current) ahead.unshift(current);
    show(card);
  }

  const explain = () => current && origin === "queue" && toggleExplanation(current, why);
  const button = (style, name, key, onclick) => h(`button.${style}`, { onclick }, name, h("kbd", key.toUpperCase()));
  const buttons = ANSWERS.map(({ label, name, style, keys }) => button(style, name, keys[0], (event) => answer(label, event)));
  const undoButton = button("plain", "Undo", "z", undo);
  const whyButton = origin === "queue" && button("plain", "Why?", "e", explain);
  const question = session.state.relation === "same" ? "Are these the same?" : "Do these belong together?";
  const purpose = origin === "queue"
    ? "These pairs teach the model most."
    : "A random sample that measures quality and never trains. Answer every pair, the easy ones too.";
  const legend = session.state.relation === "same"
    ? [h("mark", "Marked"), " words are in one record only."]
    : [h("b", "Bold"), " words are in both."];
  show(null);

  return {
    element: h("div",
      h("div.title", h("h1", question), h("p.note", purpose, " ", legend)),
      h("section.card.stage", stage, why),
      h("div.answers", buttons, last, whyButton, undoButton)),
    refresh,
    close() {
      open = false;
      refresh();
    },
    onKey(event) {
      const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
      const chosen = ANSWERS.find(({ keys }) => keys.includes(key));
      const act = chosen ? () => answer(chosen.label, event) : { z: undo, Backspace: undo, e: explain }[key];
      if (!act) return;
      event.preventDefault();
      if (!event.repeat) act(event);
    },
  };
}
