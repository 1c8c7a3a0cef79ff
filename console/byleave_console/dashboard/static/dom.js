// Builds elements. A string only ever becomes a text node: the content policy refuses all parsing of markup.

const ICONS = {
  live: "M3 12h4l3-8 4 16 3-8h4",
  tasks: "M6 3v12M6 15a3 3 0 1 0 0 6 3 3 0 0 0 0-6M18 3a3 3 0 1 0 0 6 3 3 0 0 0 0-6M18 9a9 9 0 0 1-9 9",
  history: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7v5l3 2",
  denials: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M5.7 5.7l12.6 12.6",
  settings: "M4 7h9M19 7h1M4 17h1M11 17h9M16 4a3 3 0 1 0 0 6 3 3 0 0 0 0-6M8 14a3 3 0 1 0 0 6 3 3 0 0 0 0-6",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5",
  keys: "M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14h8",
  done: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M8 12l3 3 5-6",
};

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, classes, children) {
  if (classes.length) element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** `h("a.big", {href}, "text")`. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));

export const fill = (element, ...children) => element.replaceChildren(...present(children));

/** Draw `data` again only if it differs, and keep the focus on the control with the same `data-key`. */
export function redraw(element, data, draw) {
  const text = JSON.stringify(data);
  if (element.drawn === text) return;
  element.drawn = text;
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  fill(element, draw(data));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const pill = (text, tone = "") => h(`span.pill.${tone}`, text);
export const facts = (rows) =>
  rows.length > 0 &&
  h("dl.facts", rows.map(([label, text, strong]) => [h("dt", label), h(strong ? "dd.strong" : "dd", text)]));

/** A time as "3 min ago", kept current. */
export function ago(seconds) {
  const date = new Date(seconds * 1000);
  return h("time", { "data-at": seconds, title: date.toLocaleString() }, since(seconds));
}

function since(seconds) {
  const minutes = Math.floor((Date.now() / 1000 - seconds) / 60);
  if (minutes < 60) return minutes < 1 ? "just now" : `${minutes} min ago`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

setInterval(() => {
  for (const time of document.querySelectorAll("time[data-at]")) time.textContent = since(time.dataset.at);
}, 20000);

export const empty = (name, title, ...rest) => h(".empty", icon(name), h("h3", title), rest);
export const problem = (error) => h(".banner.bad", { role: "alert" }, error.message ?? error);
export const heading = (title, about, ...actions) =>
  h(".heading", h("div", h("h1", title), about && h("p.muted", about)), h(".actions", actions));

/** An element that shows a spinner, and then what `load` gives, or why it failed. */
export function later(load, saying = "Loading") {
  const element = h(".later", h("p.loading", saying));
  element.loaded = load().then((made) => fill(element, made), (error) => fill(element, problem(error)));
  return element;
}

export function toast(text, tone = "good") {
  const element = h(`.toast.${tone}`, text);
  document.querySelector("#toasts").append(element);
  setTimeout(() => element.remove(), tone === "bad" ? 10000 : 4000);
}

/** A button that is busy until `act` ends, and says so if that fails. */
export function button(selector, label, act, attributes = {}) {
  async function onclick() {
    if (element.ariaBusy || element.ariaDisabled) return;
    element.ariaBusy = "true";
    try {
      await act();
    } catch (error) {
      const dialog = element.closest("dialog");
      dialog?.querySelector(":scope > .banner")?.remove();
      dialog ? dialog.firstChild.after(problem(error)) : toast(error.message, "bad");
    }
    element.ariaBusy = null;
  }
  const element = h(`button${selector}`, { type: "button", onclick, ...attributes }, label);
  return element;
}

export function dialog(title, ...children) {
  const close = button(".quiet", "Close", () => element.close());
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() },
    h("header", h("h2", title), close), children);
  document.body.append(element);
  element.showModal();
  return element;
}

export function confirm(title, text, label, act) {
  const element = dialog(title, h(".body", text), h("footer", button(".danger.solid", label, async () => {
    await act();
    element.close();
  })));
  element.classList.add("small");
}

/** `items` in `element`, some at a time. */
export function paged(element, items, draw, size = 200, from = 0) {
  const drawn = items.slice(from, from + size).map(draw);
  element.append(...drawn);
  const left = items.length - from - size;
  if (left > 0) {
    const more = button(".quiet.more", `Show more (${number(left)} left)`, () => {
      const last = more.previousSibling;
      more.remove();
      paged(element, items, draw, size, from + size);
      last.nextSibling.querySelector("button, summary, input")?.focus();
    });
    element.append(more);
  }
  return element;
}

export const changeList = (changes) =>
  changes.length > 0 &&
  paged(h(".changes"), changes, ([kind, path]) => h("div", h("span.muted", kind), h("code", path)));
