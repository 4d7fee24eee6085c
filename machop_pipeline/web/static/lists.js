// The views that list pairs, each with buttons that set or change its label.
import { choices, count, fill, h, number, searchBox } from "./dom.js";
import { labelRow } from "./row.js";
import { call, session } from "./server.js";

const title = (name, note) => h("div.title", h("h1", name), h("p.note", note));

function pairList(name, emptyText, parameters = () => ({}), onPage = () => {}) {
  const element = h("div.list");
  let asked = 0;
  async function load(start = 0) {
    const turn = ++asked;
    try {
      const page = await call(name, { ...parameters(), start });
      if (turn !== asked) return;
      const shown = start + page.cards.length;
      const more = h("button.plain.more", `Show more of ${number(page.total)}`);
      more.onclick = () => load(shown).then(() => more.remove());
      const kept = start ? [...element.querySelectorAll(".card")] : [];
      fill(element, kept, page.cards.map(labelRow), shown < page.total && more, !page.total && h("p.empty", emptyText));
      onPage(page);
    } catch (error) {
      if (turn === asked) fill(element, h("p.empty.problem", error.message));
    }
  }
  return { element, load: () => load() };
}

function view(list, ...above) {
  list.load();
  return { element: h("div", above, list.element) };
}

export const disputed = () => view(
  pairList("disputed", "The model disputes none of the labels."),
  title("Labels that the model disputes", "Each was scored by a model trained without it. Wrong labels gather at the top."));

export const negatives = () => view(
  pairList("negatives", "This task samples no negatives."),
  title("Sampled negatives", "Random pairs that train as non-matches. Label any that is a match, and the label takes its place."));

export function missed() {
  const summary = h("section.blockers");
  const figure = ([found, alone]) => h("td", number(found), h("small", ` ${number(alone)} alone`));
  const list = pairList("missed", "Blocking found every labelled match.", undefined, ({ note, blockers }) =>
    fill(summary,
      h("table",
        h("thead", h("tr", ["Blocker", "Candidates", "Predicted matches", "Labelled matches"].map((name) => h("th", name)))),
        blockers.map((blocker) => h("tr", h("td", h("b", blocker.name)), [blocker.candidates, blocker.accepted, blocker.labelled].map(figure)))),
      h("p.note", note)));
  return view(list,
    title("What each blocker finds", "“Alone” counts the pairs that no other blocker finds."), summary,
    title("Matches that blocking missed", "Their labels put them in the results, but others like them are lost. Raise blocking.k or add a rule."));
}

export function earlier() {
  const query = searchBox("Filter by id or words", () => list.load());
  const show = choices([["all", "All labels"], ["match", "Matches"], ["no_match", "Non-matches"], ["unsure", "Unsure"], ["gone", "Record gone"]], () => list.load());
  const list = pairList("earlier", "There is no such label.", () => ({ query: query.value, show: show.value }));
  return view(list, title("Every label, newest first", "A change adds to the history, and erases nothing."), h("div.tools", query, show));
}

export function search() {
  const { names, single } = session.state;
  const found = h("div.found");
  const partners = h("div");
  const query = searchBox("Find a record by id or words", find);
  const side = choices([["left", `in ${names[0]}`], ["right", `in ${names[1]}`]], find);
  let asked = 0;

  async function find() {
    const turn = ++asked;
    const where = side.value;
    try {
      const { total, records } = await call("records", { side: where, query: query.value });
      if (turn !== asked) return;
      fill(found,
        h("p.note", count(total, "record"), query.value.trim() ? " found, best first" : " with no match"),
        records.map(({ id, text }) => h("button", { onclick: (event) => choose(where, id, event.currentTarget) }, h("b", id), " ", text)));
    } catch (error) {
      fill(found, h("p.problem", error.message));
    }
  }

  function choose(where, id, button) {
    for (const other of found.children) other.ariaPressed = other === button;
    const words = searchBox(`Search ${names[where === "left" ? 1 : 0]} for its partner`, () => list.load());
    const list = pairList("partners", "Nothing found. Try other words, or parts of words.", () => ({ side: where, id, query: words.value }));
    fill(partners, title(`Partners for ${id}`, "Its candidates, until you search. A search reaches every record."), h("div.tools", words), list.element);
    words.focus();
    list.load();
  }

  find();
  return {
    element: h("div",
      title("Find a record's partner", "Pick a record, then look for its match. A match that you add is in the results, whatever blocking found."),
      h("div.tools", query, !single && side), found, partners),
  };
}
