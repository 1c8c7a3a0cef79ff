// Pages that are about one workspace, and the choice of it.

import { get } from "./api.js";
import { empty, h, problem } from "./dom.js";

/** The workspace that the address names, else the last chosen, else the latest used; and a control to change it. */
export async function chooseWorkspace(page, key) {
  const { workspaces, problems } = await get("workspaces");
  const find = (wanted) => workspaces.find((each) => each.key === wanted);
  const workspace = find(key) ?? find(sessionStorage.getItem("workspace")) ?? workspaces[0];
  if (workspace) sessionStorage.setItem("workspace", workspace.key);
  const chooser = workspace && h("select", { "aria-label": "Workspace", onchange() {
    location.hash = `/${page}/${chooser.value}`;
  } }, workspaces.map((each) => h("option", { value: each.key, selected: each === workspace }, `${each.name} (${each.path})`)));
  return { workspace, chooser, problems: problems.map(problem) };
}

export const nothingRecorded = (name) => empty(name, "Nothing is recorded yet",
  h("p", "A workspace appears here after its first session."), h("code", "byleave run -- make test"));
