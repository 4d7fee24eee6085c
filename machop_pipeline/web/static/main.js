// Chooses the task and the view, and keeps up with the pipeline.
import { deck } from "./deck.js";
import { byId, fill, h, warn } from "./dom.js";
import { disputed, earlier, missed, negatives, search } from "./lists.js";
import { showPanel } from "./panel.js";
import { call, coalesced, events, session } from "./server.js";

const POLL_MS = 2000;
const VIEWS = { label: () => deck("queue"), audit: () => deck("audit"), search, disputed, missed, negatives, earlier };
let view = null;

function openView() {
  const name = Object.hasOwn(VIEWS, location.hash.slice(1)) ? location.hash.slice(1) : "label";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  view?.close?.();
  view = session.state?.version ? VIEWS[name]() : null;
  const notYet = "There are no pairs yet. Materialize this task in Dagster, or use 'machop run'. They appear here by themselves.";
  fill(byId("view"), view?.element ?? h("p.empty", session.state ? notYet : "Loading…"));
  view?.refresh?.();
}

const poll = coalesced(async () => {
  try {
    session.state = await call("state");
  } catch (error) {
    return warn("state", error.message);
  }
  warn("state", null);
  showPanel(session.state);
  if (view) view.refresh?.();
  else openView();
});

async function start() {
  const { tasks, dagster, user } = await call("project");
  if (!tasks.length) throw new Error("The project has no task. Add one with 'machop init'.");
  const asked = new URLSearchParams(location.search).get("task");
  session.task = tasks.includes(asked) ? asked : tasks[0];
  document.title = `${session.task} · Machop`;
  fill(byId("task"), tasks.map((name) => h("option", { selected: name === session.task }, name)));
  byId("task").onchange = ({ target }) => {
    location.search = new URLSearchParams({ task: target.value });
    target.value = session.task; // if unsaved labels hold the page back
  };
  byId("author").value = localStorage.getItem("author") || user;
  byId("author").onchange = ({ target }) => {
    localStorage.setItem("author", target.value);
    target.blur();
  };
  const group = session.task.replaceAll("-", "_");
  Object.assign(byId("dagster"), { hidden: !dagster, href: `${dagster}/asset-groups/${group}` });
  openView();
  poll();
  setInterval(poll, POLL_MS);
}

addEventListener("hashchange", openView);
addEventListener("pagehide", () => view?.close?.());
addEventListener("pageshow", (event) => event.persisted && openView());
addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, select");
  const shortcut = event.altKey || ((event.ctrlKey || event.metaKey) && event.key !== "z");
  if (event.repeat && event.target.matches("button") && event.key === "Enter") event.preventDefault();
  if (!typing && !shortcut) view?.onKey?.(event);
});
addEventListener("error", ({ message }) => warn("page", `The page has failed: ${message}`, true));
addEventListener("unhandledrejection", ({ reason }) => warn("page", reason.message, true));
events.addEventListener("saved", () => {
  view?.refresh?.();
  poll();
});
start();
