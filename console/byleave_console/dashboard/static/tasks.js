// The tasks of all workspaces, and the review of one.

import { get, post } from "./api.js";
import { offerUndo } from "./calls.js";
import { diffView } from "./diff.js";
import { ago, button, confirm, count, dialog, empty, facts, fill, h, heading, later, pill, problem, toast } from "./dom.js";
import { onQuestions, questionCard } from "./questions.js";
import { searchCard } from "./search.js";

export const tasksPage = ({ parts }) => (parts[1] ? taskPage(...parts) : later(allTasks));

async function allTasks() {
  const { workspaces, problems } = await get("workspaces");
  const holding = workspaces.filter((each) => each.tasks.length > 0);
  let queue = Promise.resolve();
  return [
    heading("Tasks", "Private copies in which agents work. Review one, then apply it."),
    problems.map(problem),
    holding.length === 0 && empty("tasks", "There is no task",
      h("p", "In a task an agent works unasked, and you review the result once."), h("code", "byleave --task fix-login")),
    holding.map((workspace) => [
      h("h2.section", workspace.name, h("span.muted", workspace.path)),
      h(".card.calls", workspace.tasks.map((name) => {
        const state = h("span.marks", h("span.muted", "Comparing…"));
        // One at a time, since each compares a whole folder.
        queue = queue.then(() => get(`workspaces/${workspace.key}/tasks/${encodeURIComponent(name)}`))
          .then((task) => fill(state, taskState(task)), (error) => fill(state, error.message));
        return h("a.task", { href: `#/tasks/${workspace.key}/${encodeURIComponent(name)}` }, h("strong", name), state);
      })),
    ]),
  ];
}

function taskState(task) {
  if (task.error) return pill("damaged", "bad");
  return [
    task.live.length > 0 && pill("in use", "busy"),
    task.unapplied.length ? task.unapplied.map((text) => pill(text, "accent")) : pill("nothing to apply"),
    h("span.muted", `${(task.bytes / 1e6).toFixed(1)} MB`), ago(task.created),
  ];
}

function taskPage(workspace, name) {
  const path = `workspaces/${workspace}/tasks/${encodeURIComponent(name)}`;
  const outcome = h(".stack");
  const shown = h(".review");
  const place = h("span");
  const unticked = new Set();
  let review = null;
  let only = null;

  function onChoose(places) {
    only = places;
    apply.disabled = !review || places?.length === 0 || !(review.diff || review.commits.length);
    fill(apply, places ? `Apply ${count(places.length, "file")}…` : "Apply all…");
  }

  function load() {
    review = null;
    onChoose(null);
    const part = later(async () => {
      const found = await get(`${path}/review`);
      if (!part.isConnected) return null;
      review = found;
      onChoose(null);
      return reviewParts(found, { onChoose, unticked });
    }, "Comparing the task with where it began");
    fill(shown, part);
  }

  async function applyIt() {
    fill(outcome);
    const { pid } = await post(`reviews/${review.review}/apply`, { only });
    const result = await confirmApply(pid, name);
    if (result.refused) return toast("Nothing was applied.");
    const undone = () => {
      fill(outcome);
      load();
    };
    const undo = result.status === "ok" && button("", "Undo…", () => offerUndo(workspace, result.id, null, undone));
    fill(outcome, h(`.banner.${undo ? "good" : "bad"}`, { role: "alert" }, h("pre", result.output), undo));
    scrollTo(0, 0);
    load();
  }

  async function sync() {
    const { count: changed, rows } = await post(`${path}/sync`);
    const tone = rows.some(([kind]) => kind === "conflict" || kind === "not synced") ? "warn" : "good";
    fill(outcome, h(`.banner.${tone}`, { role: "alert" }, h("div", `Synced: ${count(changed, "file")} changed in the task.`, facts(rows))));
    load();
  }

  async function drop() {
    const task = await get(path);
    const lost = task.error ?? task.unapplied.join(", ");
    confirm(`Drop ${name} for good?`, lost ? `It holds work that was not applied: ${lost}` : "It holds nothing that was not applied.",
      "Drop the task", async () => {
        await post(`${path}/drop`, { unapplied: task.unapplied ?? null });
        toast(`Dropped ${name}.`);
        location.hash = "/tasks";
      });
  }

  const apply = button(".primary", "", applyIt);
  load();
  get("workspaces").then(({ workspaces }) => fill(place, workspaces.find((each) => each.key === workspace)?.path), () => {});
  return [
    heading(name, [h("a", { href: "#/tasks" }, "Tasks"), " of ", place],
      button(".quiet", "Refresh", load), button("", "Sync", sync, { title: "Bring your later edits and commits into the task" }),
      button(".danger", "Drop…", drop), apply),
    outcome, searchCard(path), shown,
  ];
}

function reviewParts({ commits, notes, diff, protected: protectedPaths }, choice) {
  const card = (title, ...inside) => h("section.card", h(".body", h("h3", title), inside));
  const check = ([, text]) => {
    const tone = /^passed:/.test(text) ? "good" : /^(failed|timed out)/.test(text) ? "bad" : "warn";
    return h("p.line", h(`span.dot.${tone}`), h("span", text));
  };
  const commit = ({ repository, id, subject }) => [id.slice(0, 7), repository ? `${repository}: ${subject}` : subject];
  const others = notes.filter(([kind]) => kind !== "checks");
  return [
    h(".cards",
      card("Checks", notes.filter(([kind]) => kind === "checks").map(check)),
      card("Commits", commits.length ? h(".bounded.short", facts(commits.map(commit))) : h("p.muted", "None.")),
      others.length > 0 && card("Worth knowing", facts(others))),
    diff ? diffView(diff, { ...choice, protectedPaths, eager: true })
      : empty("done", "No file differs", h("p", "The task’s files are as they were when it began, or was last applied.")),
  ];
}

/** Show the question that the process `pid` puts, if it puts one, and give how it ended. */
async function confirmApply(pid, name) {
  const inside = h("div", h("p.loading", "Merging with your folder. Nothing has changed yet"));
  const element = dialog(`Apply ${name}`, inside);
  const listening = document.body.appendChild(h("span", { hidden: true }));
  let asked = null;
  // Closing the dialog is a no, also before the question has come.
  const refuse = () => asked && post(`questions/${asked.id}/answer`, { choice: "no" }).catch(() => {});
  element.addEventListener("close", refuse);
  onQuestions(listening, (heads) => {
    const head = heads.find((each) => each.pid === pid);
    if (asked && !head) fill(inside, h("p.loading", "Finishing"));
    if (asked || !head) return;
    asked = head;
    if (!element.open) return refuse();
    fill(inside, questionCard(head, true));
    inside.firstChild.focus();
  });
  try {
    let result = {};
    while (!result.status) result = await get(`applies/${pid}`);
    return { ...result, refused: asked && result.status === "denied" };
  } finally {
    listening.remove();
    element.removeEventListener("close", refuse);
    element.close();
  }
}
