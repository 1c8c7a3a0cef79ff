// The first page: what waits for an answer, and what runs.

import { get, poll, post } from "./api.js";
import { callRow } from "./calls.js";
import { ago, button, confirm, count, empty, h, heading, later, number, pill, problem, redraw, toast } from "./dom.js";
import { onQuestions, questionList } from "./questions.js";

export function livePage() {
  const quiet = h("p.calm", "No question is waiting. When an agent needs your permission, it asks here.");
  onQuestions(quiet, (heads) => (quiet.hidden = heads.length > 0));
  return [heading("Live", "Questions and sessions of all your workspaces."), quiet, questionList(), later(sessionList)];
}

async function sessionList() {
  const list = h(".stack");
  const title = h("h2.section");
  const cards = new Map();
  const none = empty("live", "No session is running",
    h("p", "Start an agent in a project’s folder, and its calls appear here."), h("code", "byleave --task fix-login"));

  async function update() {
    const { sessions } = await get("sessions");
    title.textContent = count(sessions.length, "session");
    [title.hidden, none.hidden] = [sessions.length === 0, sessions.length > 0];
    for (const [key, card] of cards) {
      if (sessions.some((session) => session.key === key)) continue;
      card.remove();
      cards.delete(key);
    }
    for (const session of sessions) {
      if (!cards.has(session.key)) cards.set(session.key, list.appendChild(h("article.card.session")));
      redraw(cards.get(session.key), session, sessionParts);
    }
  }
  await update();
  poll(list, 1000, update);
  return [title, list, none];
}

function sessionParts(session) {
  const { place, totals, task } = session;
  const stop = (what) => post(`sessions/${session.key}/stop`, what);
  const end = () => confirm(`Stop ${session.id} in ${place.name}?`,
    "This ends the session and all its processes. What it has changed stays.", "Stop the session", () => stop());
  const stat = (value, label, tone = "") => h(`.stat.${tone}`, h("strong", value), h("span.muted", label));
  const counted = (value, noun, tone) => stat(number(value), value === 1 ? noun : `${noun}s`, value ? tone : "");
  const item = (kind, text, action) => h(".item", h("span.muted", kind), text, action);
  const link = (href, label) => h("a.button.quiet", { href, "data-key": label }, label);
  return [
    h("header",
      h("div", h("h3", h("span.dot"), place.name, task && pill(`task ${task}`, "accent")),
        h("p.muted", `${session.id} · ${session.front} · ${session.preset} · started `, ago(session.started), ` · ${place.path}`)),
      h(".actions",
        task && link(`#/tasks/${place.key}/${encodeURIComponent(task)}`, "Review"),
        link(`#/history/${place.key}?session=${session.id}`, "History"),
        link(`#/settings/${place.key}?session=${session.key}`, "Policy"),
        button(".danger", "Stop", end, { "data-key": "stop" }))),
    session.problem && problem(session.problem),
    h(".stats",
      counted(totals.calls, "call"), counted(totals.denials, "denial", "warn"), counted(totals.connections, "connection"),
      totals.refused_connections > 0 && counted(totals.refused_connections, "refused connection", "warn"),
      totals.tokens > 0 && counted(totals.tokens, "token"),
      totals.cost_usd > 0 && stat(`$${totals.cost_usd.toFixed(totals.cost_usd < 0.1 ? 4 : 2)}`, "spent")),
    session.jobs.map((job) => item(`job ${job.id}`, h("code", job.command),
      button(".quiet", "Stop job", () => stop({ job: job.id }).then(() => toast(`Ended ${job.id}.`)), { "data-key": job.id }))),
    session.ports.map(({ port, on_host }) => item(`port ${port}`,
      h("a", { href: `http://127.0.0.1:${on_host}/`, target: "_blank", rel: "noopener noreferrer" }, `127.0.0.1:${on_host}`))),
    session.grants.map((grant) => item("granted", h("span", grant.text),
      button(".quiet", "Revoke", () => stop({ grant: grant.key }).then(() => toast("Revoked.")), { "data-key": grant.key }))),
    h(".calls", session.calls.map((call) => callRow(place.key, call, true))),
  ];
}
