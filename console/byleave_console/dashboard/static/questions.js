// The questions that wait. A card answers only the question that it shows, by that question's id.

import { get, post, sleep } from "./api.js";
import { diffView } from "./diff.js";
import { ago, button, changeList, count, facts, fill, h, later, toast } from "./dom.js";

// A card that has just come or moved takes no answer yet, so a click that was meant for another misses it.
const SETTLE_MS = 600;
const SAID = { once: "Allowed once.", session: "Allowed for the session.", always: "Allowed always.", no: "Refused." };

const changes = new EventTarget();
export let waiting = [];

/** Call `listen` now, and at each change while `element` is on the page. */
export function onQuestions(element, listen) {
  const heard = () => (element.isConnected ? listen(waiting) : changes.removeEventListener("change", heard));
  changes.addEventListener("change", heard);
  listen(waiting);
}

/** The server holds each request until something changes, so a hidden tab hears at once too. */
export async function follow(onLink) {
  for (let seen = null; ;) {
    try {
      ({ version: seen, questions: waiting } = await get("questions", { seen }));
      onLink(null);
    } catch (error) {
      [seen, waiting] = [null, []];
      onLink(error);
    }
    changes.dispatchEvent(new Event("change"));
    if (seen === null) await sleep(2000);
  }
}

export function questionList() {
  const list = h(".stack");
  const cards = new Map();
  onQuestions(list, (heads) => {
    const ids = new Set(heads.map((head) => head.id));
    const gone = [...cards].filter(([id]) => !ids.has(id));
    const passFocus = gone.some(([, card]) => card.wasAnswered && card.contains(document.activeElement));
    for (const [id, card] of gone) {
      cards.delete(id);
      card.end();
    }
    if (gone.length) cards.forEach((card) => card.settle());
    for (const head of heads.filter(({ id }) => !cards.has(id))) {
      cards.set(head.id, list.appendChild(questionCard(head)));
    }
    if (passFocus) list.firstChild?.focus();
  });
  return list;
}

/** With `reviewed`, the person has just read the task's diff, so it is folded and they choose no files here. */
export function questionCard(head, reviewed = false) {
  const keys = {};
  let timer;
  const isTyping = () => card.querySelector("input[type=text]:focus, input[type=search]:focus");
  const body = later(async () => parts(await get(`questions/${head.id}`)));
  const card = h("article.card.question", { tabindex: 0, "aria-label": head.title, onkeydown(event) {
    if (!(isTyping() || event.repeat || event.ctrlKey || event.metaKey || event.altKey) && keys[event.key]?.isConnected) keys[event.key].click();
  } }, h("header", h("div", h("h2", head.title), h("p.muted", `In ${head.place}`)), ago(head.since)), body);

  card.settle = () => {
    const set = (state) => Object.values(keys).forEach((each) => (each.ariaDisabled = state));
    set("true");
    clearTimeout(timer);
    timer = setTimeout(set, SETTLE_MS, null);
  };
  // It stays while the person types in it. Or the rest of their words would be keys, which answer another question.
  card.end = () => {
    if (card.wasAnswered || !isTyping()) return card.remove();
    card.querySelectorAll("footer button").forEach((each) => (each.disabled = true));
    fill(card.querySelector("header p"), "This question has ended: it was cancelled, or answered elsewhere.");
    card.addEventListener("focusout", () => setTimeout(() => {
      card.remove();
      document.querySelectorAll(".question").forEach((each) => each.settle());
    }));
  };
  // When a card grows or shrinks, its buttons and those below it move.
  new ResizeObserver(() => {
    for (let each = card; each; each = each.nextSibling) each.settle?.();
  }).observe(card);

  async function parts(question) {
    let only = null;
    const boxes = Object.entries(question.wider).map(([kind, text]) =>
      h("label", h("input", { type: "checkbox", value: kind, onchange: markOnce }), h("span", text)));
    const wider = () => boxes.map((box) => box.firstChild).filter((input) => input.checked).map((input) => input.value);
    const message = h("input", { type: "text", maxlength: 4000, placeholder: "A message, sent with No",
      "aria-label": "A message, sent with No", onkeydown: (event) => event.key === "Enter" && keys.n.click() });

    function markOnce() {
      keys.y.disabled = wider().length > 0;
    }

    function choice(key, selector, label, name, more = () => ({})) {
      keys[key] = button(selector, [h("span", label), h("kbd", { "aria-hidden": "true" }, key)], async () => {
        card.wasAnswered = true;
        await post(`questions/${head.id}/answer`, { choice: name, ...more() }).catch((error) => {
          card.wasAnswered = false;
          throw error;
        });
        if (!reviewed) toast(question.task && name === "once" ? "Agreed. The session now applies it." : SAID[name]);
      }, { "aria-keyshortcuts": key });
      return keys[key];
    }

    function onChoose(places) {
      only = places;
      keys.y.disabled = places?.length === 0;
      fill(keys.y.firstChild, places ? `Apply ${count(places.length, "file")}, and no commit` : "Apply");
    }

    const folded = (label, draw) => {
      const inside = h(".stack");
      return h("details", { ontoggle: () => inside.firstChild || fill(inside, draw()) }, h("summary", label), inside);
    };
    const yes = question.task
      ? choice("y", ".primary", "Apply", "once", () => ({ only }))
      : [choice("y", ".primary", "Once", "once"),
        choice("s", "", "For the session", "session", () => ({ wider: wider() })),
        choice("a", "", "Always", "always", () => ({ wider: wider() }))];
    const no = choice("n", ".danger", "No", "no", () => ({ message: message.value }));
    const diff = question.diff && !reviewed && diffView(question.diff, question.task ? { onChoose } : {});
    await diff?.loaded;
    card.settle();
    return [
      h(".body",
        question.subject && !reviewed && h("pre.subject", question.subject),
        diff && h(".bounded", diff),
        changeList(question.changes),
        question.each_change.length > 0 && folded("These, file by file", () => changeList(question.each_change)),
        reviewed && question.diff && folded("The diff, as it merges with your folder", () => diffView(question.diff)),
        facts(question.lines),
        question.folded_changes.length > 0 && folded(`What those lines stand for (${count(question.folded_changes.length, "file")})`,
          () => [question.folded_diff && diffView(question.folded_diff), changeList(question.folded_changes)]),
        facts(question.grounds),
        boxes.length > 0 && h("fieldset", h("legend", "Wider, with “For the session” or “Always”"), boxes,
          h("p.muted", question.wider_limit))),
      h("footer", yes, h(".refusal", !reviewed && message, no)),
    ];
  }
  return card;
}
