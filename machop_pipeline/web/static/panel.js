// The tally, the estimate of quality, and the pipeline's state.
import { byId, count, fill, h, number } from "./dom.js";

const HEALTH = {
  current: "The results are up to date.",
  behind: "A rerun starts when you pause.",
  running: "Rerunning. Carry on labelling.",
};
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function bar(from, to) {
  const part = h("i");
  Object.assign(part.style, { left: percent(from), width: percent(Math.min(to, 1) - from) });
  return h("div.meter", part);
}

export function showPanel({ health, version, tally, gone, progress, audit }) {
  const idle = !version && health.state === "behind" && "This task has not run yet.";
  Object.assign(byId("health"), { className: health.state, textContent: health.problem || idle || HEALTH[health.state] });
  if (!version) return;

  fill(byId("tally"), [["match", "match", tally.match], ["no-match", "no match", tally.no_match], ["unsure", "unsure", tally.unsure]]
    .map(([style, name, value]) => h("div", h(`b.${style}`, number(value)), name)));
  byId("progress").classList.toggle("settled", Boolean(progress?.settled));
  fill(byId("progress"),
    progress?.message ?? "After a few dozen labels, this says whether more still help.",
    gone > 0 && h("a", { href: "#earlier" }, ` A record is gone for ${count(gone, "label")}.`));

  const { labels, least, target, estimate } = audit;
  const figure = (name, { value, low, high }) =>
    h("div.figure", h("span", name), h("b", percent(value)), bar(low, high), h("small", `${percent(low)} to ${percent(high)}`));
  fill(byId("quality"),
    estimate && [figure("Precision", estimate.precision), figure("Recall", estimate.recall)],
    h("p.note", estimate ? "95% intervals, among the candidates." : `Precision and recall appear after ${least} audit labels.`),
    h("p.note", h("a", { href: "#audit" }, "Audit"), `: ${number(labels)} of ${target}`),
    bar(0, labels / target));
}
