// One call: its row in a list, its denials, all that was recorded of it, and taking it back.

import { get, post } from "./api.js";
import { diffView } from "./diff.js";
import { ago, button, changeList, count, dialog, facts, fill, h, later, pill, problem, toast } from "./dom.js";

const TONES = { ok: "good", failed: "bad", denied: "bad", timeout: "warn", invalid: "warn" };
const VERBS = { added: "restore", modified: "revert", deleted: "remove" };

const status = (call, isLive) =>
  call.is_open && isLive ? pill("in progress", "busy") : pill(call.outcome, TONES[call.status]);

export function callRow(workspace, call, isLive) {
  return button(".call", [
    h("span.id", call.id), h("span.tool", call.tool), h("code.title", call.title),
    h("span.marks",
      call.problem && pill("damaged record", "bad"),
      call.hosts.map((host) => pill(host)),
      call.changes > 0 && pill(count(call.changes, "change")),
      call.denial_count > 0 && call.status !== "denied" && pill(count(call.denial_count, "denial"), "warn"),
      status(call, isLive)),
    ago(call.time),
  ], () => openCall(workspace, call, isLive), { "data-key": `${workspace}/${call.id}` });
}

export function denialBox(denial) {
  const copy = () => navigator.clipboard.writeText(denial.fix).then(() => toast("Copied."));
  return h(".denial",
    h("p", h("strong", `${denial.title ?? "denied"}: ${denial.nature} `), h("code", denial.resource)),
    h("p.muted", `${denial.reason} (${denial.rule})`),
    denial.fix && h(".fix", h("span.muted", "To allow it"), h("code", denial.fix), button(".quiet", "Copy", copy)));
}

function openCall(workspace, brief, isLive) {
  const element = dialog(`${brief.tool} (${brief.id})`, later(async () => {
    const call = await get(`workspaces/${workspace}/calls/${brief.seq}`);
    const undo = () => {
      element.close();
      offerUndo(workspace, call.id, call.task);
    };
    return [
      h(".body",
        call.problem && problem(`The ledger is damaged: ${call.problem}.`),
        h("p.line", status(call, isLive), h("span.muted", `${new Date(call.time * 1000).toLocaleString()} · ${call.seconds.toFixed(3)} s`)),
        facts(call.arguments.map(([name, text]) => [name, h("pre", text)])),
        call.denials.map(denialBox),
        facts(call.rows),
        call.output && h("pre.output", { tabindex: 0, "aria-label": "Output" }, call.output),
        changeList(call.changed),
        call.diff && diffView(call.diff)),
      call.changes > 0 && h("footer", button("", "Undo this call…", undo)),
    ];
  }));
}

export function offerUndo(workspace, call, task, onUndone, hasChanged = false) {
  const send = (more) => post(`workspaces/${workspace}/undo`, { call, task, ...more });
  const element = dialog(`Undo ${call}`, later(async () => {
    const plan = await send();
    const edited = new Set(plan.later_edits);
    const changes = plan.changes.filter(({ path }) => !edited.has(path)).map(({ kind, path }) => [VERBS[kind], path]);
    async function undo() {
      if (JSON.stringify(await send()) !== JSON.stringify(plan)) {
        element.close();
        return offerUndo(workspace, call, task, onUndone, true);
      }
      const { redo } = await send({ really: true, keep_edits: edited.size > 0 });
      onUndone?.();
      const back = () => {
        element.close();
        offerUndo(workspace, redo, task, onUndone);
      };
      fill(element.lastChild, h(".body", h(".banner.good", redo ? "Undone." : "Nothing was changed.")),
        redo && h("footer", button("", "Take this back…", back)));
      element.querySelector("button").focus();
    }
    const label = edited.size ? "Undo, and keep the later edits" : "Undo";
    return [
      h(".body", hasChanged && h(".banner.warn", { role: "alert" }, "Files changed meanwhile, so nothing was undone. This is what an undo would do now."),
        h("pre.subject", plan.command), changeList(changes),
        facts([
          ...plan.git.map((step) => ["git", step]),
          ...plan.later_edits.map((path) => ["edited", `${path} has changed since the call, and stays as it is`]),
          ...plan.cannot_restore.map(({ what, why }) => ["cannot", `${what}: ${why}`]),
          ...plan.notes.map((note) => ["note", note]),
        ]),
        plan.diff && diffView(plan.diff)),
      h("footer", button(".primary", label, undo, { disabled: !changes.length && !plan.git.length })),
    ];
  }, "Working out what an undo would do"));
}
