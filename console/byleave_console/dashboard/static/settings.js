// The policy in force, the MCP servers and the config. Nothing here can be changed.

import { get } from "./api.js";
import { facts, fill, h, heading, later, problem } from "./dom.js";
import { chooseWorkspace } from "./workspace.js";

const card = (title, about, ...inside) =>
  h("section.card", h("header", h("div", h("h2", title), h("p.muted", about))), h(".body", inside));

export function settingsPage({ parts, query }) {
  return later(async () => {
    const { workspace, chooser, problems } = await chooseWorkspace("settings", parts[0]);
    return [
      heading("Settings", "The settings in effect. Secrets are masked, and nothing can be changed here.", chooser), problems,
      h(".stack", workspace && policyCard(workspace, query.get("session")), later(configCards)),
    ];
  });
}

function policyCard(workspace, session) {
  const about = session ? "As this live session applies it, with the file and line of each rule."
    : `What a session in ${workspace.name} gets without --policy, with the file and line of each rule.`;
  const path = session ? `sessions/${session}/policy` : `workspaces/${workspace.key}/policy`;
  const shown = h("div");
  const line = (text) => h(text.startsWith("#") ? "span.t-c" : text.startsWith("[") ? "span.t-k" : "span", `${text}\n`);
  const show = () => fill(shown, later(async () => {
    const { policy, warnings } = await get(path, { all: all.checked });
    return [warnings && problem(warnings),
      policy && h("pre.output.wide", { tabindex: 0, "aria-label": "Policy" }, policy.trimEnd().split("\n").map(line))];
  }));
  const all = h("input", { type: "checkbox", onchange: show });
  show();
  return card("Policy", about, shown, h("label.option", all, "Show the preset’s own rules too"));
}

async function configCards() {
  const { file, config, servers } = await get("settings");
  const listed = Object.entries(servers).map(([name, rows]) => h("div", h("h3", name), facts(rows)));
  return h(".cards",
    card("MCP servers", "Their tools are offered to agents, under your policy.",
      listed.length ? listed : h("p.muted", "None is configured. Each is an ", h("code", "[mcp.NAME]"), " table in the config.")),
    card("Config", file, facts(config) || h("p.muted", "Nothing is set. ", h("code", "byleave config setup"), " chooses a model.")));
}
