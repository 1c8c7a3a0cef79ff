// A workspace's calls, or only those that met a denial, newest first and a page at a time.

import { get, poll } from "./api.js";
import { callRow, denialBox } from "./calls.js";
import { button, empty, fill, h, heading, later, problem, redraw } from "./dom.js";
import { chooseWorkspace, nothingRecorded } from "./workspace.js";

export const historyPage = (route) => callsPage("history", route, "History", "Every call, with its decision, output and changes.");
export const denialsPage = (route) => callsPage("denials", route, "Denials", "What was refused, and the rule that would allow it.");

function callsPage(page, { parts, query }, title, about) {
  return later(async () => {
    const { workspace, chooser, problems } = await chooseWorkspace(page, parts[0]);
    const head = [heading(title, about, chooser), problems];
    if (!workspace) return [head, nothingRecorded(page)];
    const results = h("div");
    const session = query.get("session");
    const show = () => fill(results, callList(workspace.key, { search: input.value, session, denied: page === "denials" }));
    let timer;
    const input = h("input", { type: "search", maxlength: 200, placeholder: "Search commands, paths, output and diffs",
      "aria-label": "Search", oninput() {
        clearTimeout(timer);
        timer = setTimeout(show, 200);
      } });
    show();
    const all = session && h("a.button", { href: `#/${page}/${workspace.key}`, title: "Show every session" }, `Session ${session} ×`);
    return [head, h(".search", input, all), results];
  });
}

function callList(workspace, filter) {
  const list = h("div", h("p.loading", "Loading"));
  const starts = [null];
  let live = new Set();
  let turn = 0;

  async function show() {
    const mine = ++turn;
    let page = { calls: [], next: starts.at(-1) };
    // A search gives up after a while, and goes on from there.
    do page = await get(`workspaces/${workspace}/calls`, { ...filter, before: page.next });
    while (!page.calls.length && page.next && list.isConnected);
    if (page.calls.some((call) => call.is_open)) {
      const { sessions } = await get("sessions");
      live = new Set(sessions.filter((each) => each.place.key === workspace).map((each) => each.id));
    }
    if (mine === turn) redraw(list, [page, starts.length, [...live]], draw);
  }

  function draw([{ calls, next }]) {
    const go = (change) => async () => {
      change();
      await show();
      scrollTo(0, 0);
    };
    const row = (call) => callRow(workspace, call, live.has(call.session));
    return [
      calls.length === 0 ? nothing()
        : filter.denied ? h(".stack", calls.map((call) => h(".card.calls", row(call), call.denials.map(denialBox))))
          : h(".card.calls", calls.map(row)),
      (next || starts.length > 1) && h(".pager",
        button("", "Newer", go(() => starts.pop()), { disabled: starts.length === 1, "data-key": "newer" }),
        h("span.muted", `Page ${starts.length}`),
        button("", "Older", go(() => starts.push(next)), { disabled: !next, "data-key": "older" })),
    ];
  }

  function nothing() {
    if (starts.length > 1) return empty("history", "There is nothing older");
    if (filter.search) return empty("history", "Nothing matches", h("p", "Letter case does not matter. Try fewer words."));
    return filter.denied ? empty("done", "Nothing was denied") : empty("history", "No call was made yet");
  }

  show().catch((error) => fill(list, problem(error)));
  poll(list, 3000, async () => starts.length === 1 && !filter.search && show());
  return list;
}
