// The frame: pages, keys, the theme, and what shows on every page.

import { button, count, dialog, empty, facts, fill, h, icon } from "./dom.js";
import { denialsPage, historyPage } from "./history.js";
import { livePage } from "./live.js";
import { follow, onQuestions, waiting } from "./questions.js";
import { settingsPage } from "./settings.js";
import { tasksPage } from "./tasks.js";

const PAGES = [
  ["live", "Live", livePage], ["tasks", "Tasks", tasksPage], ["history", "History", historyPage],
  ["denials", "Denials", denialsPage], ["settings", "Settings", settingsPage],
];
const KEYS = [
  ["1 to 5", "go to a page"], ["q", "go to the next waiting question"],
  ["y, s, a, n", "answer the question that has the focus: once, for the session, always, no"],
  ["j, k", "go to the next or previous call, task or file"], ["/", "search or filter"], ["Esc", "close a dialog"],
];

const [main, banner, offline] = ["main", "#waiting", "#offline"].map((each) => document.querySelector(each));
const badge = h("span.badge");
const links = PAGES.map(([name, label], at) => h("a", { href: `#/${name}` }, icon(name), h("span", label), at === 0 && badge));
let current = 0;
let isLocked = false;

function show() {
  if (isLocked) return;
  const [path, query] = location.hash.slice(2).split("?");
  const [name, ...parts] = path.split("/").map(decodeURIComponent);
  current = Math.max(0, PAGES.findIndex(([each]) => each === name));
  links.forEach((link, at) => (link.ariaCurrent = at === current ? "page" : null));
  document.querySelectorAll("dialog").forEach((each) => each.close());
  fill(main, PAGES[current][2]({ parts, query: new URLSearchParams(query) }));
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  markWaiting();
}

function go(at) {
  history.pushState(null, "", links[at].href);
  show();
}

function markWaiting() {
  badge.textContent = waiting.length || "";
  banner.hidden = current === 0 || waiting.length === 0;
  banner.textContent = `${count(waiting.length, "question")} waiting for you. Answer →`;
  document.title = `${waiting.length ? `(${waiting.length}) ` : ""}${PAGES[current][1]} · Byleave`;
}

function onLink(error) {
  offline.hidden = !error || error.status === 401;
  offline.textContent = error?.message ?? "";
  if (error?.status !== 401 || isLocked) return;
  isLocked = true;
  fill(main, empty("denials", "This tab has no valid token",
    h("p", "Open the whole address that this command printed. Each start makes a new one."), h("code", "byleave dashboard")));
}

function step(selector, by) {
  const all = [...(document.querySelector("dialog[open]") ?? main).querySelectorAll(selector)];
  const at = all.findIndex((each) => each.contains(document.activeElement));
  all.at(at < 0 ? 0 : (at + by) % all.length)?.focus();
}

const help = () => dialog("Keys", h(".body", facts(KEYS.map(([key, text]) => [h("kbd", key), text])))).classList.add("small");

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox]), select")) return;
  const rows = ".call, .task, .file";
  const always = { j: () => step(rows, 1), k: () => step(rows, -1) };
  const onPage = {
    ...Object.fromEntries(PAGES.map((_, at) => [at + 1, () => go(at)])),
    q() {
      if (current !== 0) go(0);
      step(".question", 1);
    },
    "/": () => main.querySelector("input[type=search]")?.focus(),
    "?": help,
  };
  const act = always[event.key] ?? (!document.querySelector("dialog[open]") && onPage[event.key]);
  if (!act) return;
  event.preventDefault();
  act();
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem("theme") || system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", (document.documentElement.dataset.theme = next === system ? "" : next));
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
fill(document.querySelector("nav"), links);
fill(document.querySelector("#tools"),
  button(".quiet", icon("theme"), switchTheme, { "aria-label": "Switch between light and dark", title: "Light or dark" }),
  button(".quiet.keys", icon("keys"), help, { "aria-label": "Keys", title: "Keys (?)" }));
addEventListener("hashchange", show);
addEventListener("keydown", onKey);
onQuestions(main, markWaiting);
show();
follow(onLink);
