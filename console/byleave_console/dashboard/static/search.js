// The candidates of `byleave task search`, as a plot and a table.

import { get, poll } from "./api.js";
import { count, h, number, pill, problem, fill, redraw, svg } from "./dom.js";

const TONES = { improved: "good", overfit: "warn", failed: "bad", trying: "busy", baseline: "accent" };
const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [230, 56, 16, 14, 28];
const short = (value) => (value === null ? "–" : String(Number(value.toPrecision(5))));

export function searchCard(path) {
  const element = h("div");
  let isRunning = false;
  async function update() {
    const found = await get(`${path}/search`);
    isRunning = found.search?.status === "running";
    redraw(element, found, ({ search, meanings }) => search && parts(search, meanings));
  }
  update().catch((error) => error.status === 409 && fill(element, problem(error)));
  poll(element, 2000, async () => isRunning && update());
  return element;
}

function parts(search, meanings) {
  const cost = search.cost_usd ? ` · $${search.cost_usd.toFixed(2)}` : "";
  const about = `${search.minimise ? "Lower" : "Higher"} is better · ${search.candidates.length - 1} of ${count(search.attempts, "attempt")}`;
  const row = (each) => h("tr",
    h("td", each.id, each.id === search.best && h("span.star", { title: "The task holds this one" }, " ★")),
    h("td", each.parent ?? "–"), h("td", short(each.score)), h("td", short(each.holdout)),
    h("td", { title: meanings[each.status] }, pill(each.status, TONES[each.status])),
    h("td.idea", each.idea, each.problem && h("p.muted", each.problem)));
  return h("section.card.searched",
    h("header", h("div", h("h3", "Search", pill(search.status, { running: "busy", won: "good" }[search.status])),
      h("p", search.goal), h("p.muted", `${about} · ${number(search.tokens)} tokens${cost}`))),
    h(".body.halves", h("div", plot(search, meanings),
      h("p.muted", "Dots are scores, and rings the holdout’s. Thin lines lead from a candidate’s parent, and the thick one follows the best.")),
    h(".bounded.short", { tabindex: 0, "aria-label": "Candidates" }, h("table",
      h("thead", h("tr", ["#", "From", "Score", "Holdout", "Result", "Idea"].map((name) => h("th", name)))),
      h("tbody", search.candidates.map(row))))));
}

function plot({ candidates, minimise }, meanings) {
  const values = candidates.flatMap((each) => [each.score, each.holdout]).filter((value) => value !== null);
  if (values.length === 0) return h("p.muted", "Nothing is scored yet.");
  const width = Math.min(560, innerWidth - 60);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const last = Math.max(1, candidates.length - 1);
  const x = (id) => LEFT + 10 + (id / last) * (width - LEFT - RIGHT - 10);
  const y = (value) => TOP + (most === least ? 0.5 : (most - value) / (most - least)) * (HEIGHT - TOP - BOTTOM - 14);
  const scored = candidates.filter((each) => each.score !== null);
  const best = scored.filter((each) => ["baseline", "improved"].includes(each.status));
  const steps = best.map((each, at) => (at ? `H${x(each.id)}V${y(each.score)}` : `M${x(each.id)} ${y(each.score)}`));
  const levels = most === least ? [most] : [0, 1, 2, 3].map((step) => least + ((most - least) * step) / 3);
  const label = `Scores of ${count(candidates.length, "candidate")}. ${minimise ? "Lower" : "Higher"} is better.`;
  const says = (each) => svg("title", `${each.id}: ${short(each.score)}, ${meanings[each.status]}. ${each.idea}`);
  return svg("svg.plot", { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label },
    levels.map((value) => [svg("path.grid", { d: `M${LEFT} ${y(value)}H${width}` }),
      svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, String(Number(value.toPrecision(4))))]),
    candidates.filter(({ id }) => id % Math.ceil(last / 12) === 0)
      .map(({ id }) => svg("text", { x: x(id), y: HEIGHT - 4, "text-anchor": "middle" }, String(id))),
    scored.filter((each) => candidates[each.parent]?.score != null).map((each) =>
      svg("path.parent", { d: `M${x(each.parent)} ${y(candidates[each.parent].score)}L${x(each.id)} ${y(each.score)}` })),
    steps.length > 0 && svg("path.best", { d: `${steps.join("")}H${x(last)}` }),
    candidates.map((each) => [
      each.holdout !== null && svg("circle.holdout", { cx: x(each.id), cy: y(each.holdout), r: 4 }),
      each.score === null
        ? svg(`text.none.${TONES[each.status] ?? ""}`, { x: x(each.id), y: HEIGHT - 20, "text-anchor": "middle" }, each.status === "trying" ? "…" : "×", says(each))
        : svg(`circle.score.${TONES[each.status] ?? ""}`, { cx: x(each.id), cy: y(each.score), r: 5 }, says(each)),
    ]));
}
