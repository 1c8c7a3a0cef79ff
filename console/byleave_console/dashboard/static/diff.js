// A diff: its files as a tree, and their lines, unified or side by side, fetched a page at a time.

import { get } from "./api.js";
import { button, count, fill, h, number, paged, pill, problem } from "./dom.js";

const LETTERS = { added: "A", deleted: "D", modified: "M", moved: "R" };
const TONES = { "+": "add", "-": "del", " ": "same" };
const OPEN_UP_TO = 60;
const ORDER = new Intl.Collator(undefined, { numeric: true });
const narrow = matchMedia("(max-width: 760px)");

const tally = ({ added, removed }) =>
  h("span.tally", added > 0 && h("span.plus", `+${number(added)}`), removed > 0 && h("span.minus", `−${number(removed)}`));

/**
 * With `onChoose`, files have boxes, and it gets the places of the ticked ones, or null for all.
 * `unticked` is a set of paths that is kept up to date, so that a choice can outlast this view.
 */
export function diffView(diff, { onChoose, unticked = new Set(), protectedPaths = [], eager = false } = {}) {
  const { files } = diff;
  const guarded = new Set(protectedPaths);
  const lines = h(".lines");
  const sum = (name) => files.reduce((total, file) => total + file[name], 0);
  let start = 0;
  let turn = 0;
  let watcher;

  async function show(file, focus) {
    start = file;
    await load(++turn, [file, 0], true);
    if (focus) {
      lines.querySelector(".file")?.focus({ preventScroll: true });
      view.scrollIntoView({ block: "start" });
    }
  }

  async function load(mine, [file, line], anew) {
    watcher?.disconnect();
    const page = await get(`diffs/${diff.id}`, { file, line }).catch((error) => ({ error }));
    if (mine !== turn) return;
    lines.querySelector(".more")?.remove();
    if (anew) fill(lines, file > 0 && button(".quiet.earlier", `Show from the start (${count(file, "file")} before this)`, () => show(0, true)));
    if (page.error) return lines.append(problem(page.error));
    const split = sideBySide() && !narrow.matches;
    for (const part of page.parts) {
      const found = files[part.file];
      if (part.line === 0) lines.append(h("section.file", { tabindex: -1 }, fileHead(found, guarded.has(found.path))));
      markChangedParts(part.rows);
      lines.lastChild.append(split && found.kind === "modified" ? splitRows(part.rows) : unifiedRows(part.rows));
    }
    if (!page.next) return;
    const more = button(".more", `Show more (${count(files.length - page.next[0], "file")} left)`, () => load(mine, page.next));
    lines.append(more);
    if (eager) {
      watcher = new IntersectionObserver(([entry]) => entry.isIntersecting && more.click(), { rootMargin: "400px" });
      watcher.observe(more);
    }
  }

  const sideBySide = () => localStorage.getItem("layout") === "split";
  const layouts = [["unified", "Unified"], ["split", "Side by side"]].map(([name, label]) =>
    button("", label, () => {
      localStorage.setItem("layout", name);
      markLayout();
      return show(start);
    }));
  const markLayout = () => layouts.forEach((each, place) => (each.ariaPressed = String(sideBySide() === Boolean(place))));
  markLayout();

  const named = files.filter((file) => file.path).length;
  const tree = (named > 1 || onChoose) && treeView(files, guarded, (place) => show(place, true), onChoose, unticked);
  const view = h(".diff",
    h(".bar", h("strong", count(named, "file")), tally({ added: sum("added"), removed: sum("removed") }),
      h(".segments", { role: "group", "aria-label": "Layout" }, layouts)),
    h(tree ? ".panes.two" : ".panes", tree, lines));
  view.loaded = show(0);
  return view;
}

function fileHead(file, isProtected) {
  return file.path && h("header",
    h("code", file.from && h("span.muted", `${file.from} → `), file.path),
    file.kind !== "modified" && pill(file.kind, { added: "good", deleted: "bad" }[file.kind]),
    isProtected && pill("protected", "warn"), tally(file));
}

/** Where as many lines are added as removed, mark what lies between each pair's common start and end. */
function markChangedParts(rows) {
  for (const found of rows.map(([mark]) => mark).join("").matchAll(/(-+)(\+*)/g)) {
    const size = found[1].length;
    for (let at = 0; size === found[2].length && at < size; at++) {
      const pair = [rows[found.index + at], rows[found.index + size + at]];
      const [one, other] = pair.map((row) => row[3].map(([, text]) => text).join("").match(/\w+|[^]/gu) ?? []);
      const most = Math.min(one.length, other.length);
      let [start, end] = [0, 0];
      while (start < most && one[start] === other[start]) start++;
      while (start + end < most && one.at(-1 - end) === other.at(-1 - end)) end++;
      const length = (words) => words.slice(0, words.length - end).join("").length;
      const from = one.slice(0, start).join("").length;
      [one, other].forEach((words, side) => start + end > 0 && (pair[side][3] = emphasised(pair[side][3], from, length(words))));
    }
  }
}

function emphasised(pieces, from, to) {
  let offset = 0;
  return pieces.flatMap(([name, text]) => {
    const [start, end] = [Math.max(0, from - offset), Math.max(0, to - offset)];
    offset += text.length;
    return [[name, text.slice(0, start)], [`${name}.changed`, text.slice(start, end)], [name, text.slice(end)]].filter(([, part]) => part);
  });
}

const code = (pieces) => pieces.map(([name, text]) => (name ? h(`span.t-${name}`, text) : text));
const remark = ([mark, , , pieces]) => h(mark === "@" ? ".hunk" : ".remark", code(pieces));
const place = (value, tone) => h(`span.no.${tone}`, value || "");
const text = ([mark, , , pieces]) => h(`span.text.${TONES[mark]}`, { "data-mark": mark }, code(pieces));

function unifiedRows(rows) {
  return h(".rows", rows.map((row) => {
    const tone = TONES[row[0]];
    return tone ? [place(row[1], tone), place(row[2], tone), text(row)] : remark(row);
  }));
}

function splitRows(rows) {
  const made = [];
  const side = (row, column) => (row ? [place(row[column], TONES[row[0]]), text(row)] : [h("span.void"), h("span.void")]);
  let removed = [];
  let added = [];
  function flush() {
    for (let at = 0; at < Math.max(removed.length, added.length); at++) made.push(side(removed[at], 1), side(added[at], 2));
    [removed, added] = [[], []];
  }
  for (const row of rows) {
    if (row[0] === "-" || row[0] === "+") {
      (row[0] === "-" ? removed : added).push(row);
    } else {
      flush();
      made.push(row[0] === " " ? [side(row, 1), side(row, 2)] : remark(row));
    }
  }
  flush();
  return h(".rows.split", made);
}

function folders(files, places) {
  const folder = () => ({ folders: new Map(), files: [], all: [] });
  const root = folder();
  for (const at of places) {
    let here = root;
    here.all.push(at);
    for (const name of files[at].path.split("/").slice(0, -1)) {
      if (!here.folders.has(name)) here.folders.set(name, folder());
      here = here.folders.get(name);
      here.all.push(at);
    }
    here.files.push(at);
  }
  return root;
}

function treeView(files, guarded, open, onChoose, unticked) {
  const every = [...files.keys()].filter((at) => files[at].path);
  const isTicked = (at) => !unticked.has(files[at].path);
  const report = () => onChoose?.(every.every(isTicked) ? null : every.filter(isTicked));
  const list = h(".entries");

  function mark(input) {
    const ticked = input.places.filter(isTicked).length;
    input.checked = ticked === input.places.length;
    input.indeterminate = ticked > 0 && !input.checked;
  }

  function box(places, label) {
    if (!onChoose) return null;
    const input = h("input", { type: "checkbox", "aria-label": `Apply ${label}`, onchange() {
      for (const at of places) input.checked ? unticked.delete(files[at].path) : unticked.add(files[at].path);
      tree.querySelectorAll("input[type=checkbox]").forEach(mark);
      report();
    } });
    input.places = places;
    mark(input);
    return input;
  }

  function fileEntry(at) {
    const { path, kind } = files[at];
    return h(".entry", box([at], path), button(".name", [
      h(`span.letter.${kind}`, { title: kind }, LETTERS[kind]), h("span.label", path.split("/").at(-1)),
      guarded.has(path) && pill("protected", "warn"),
    ], () => open(at), { title: path }));
  }

  function folderEntry([name, folder], isOpen, isAlone) {
    while (folder.folders.size === 1 && !folder.files.length) {
      const [[inner, only]] = folder.folders;
      [name, folder] = [`${name}/${inner}`, only];
    }
    const inside = h(".entries");
    const set = (wanted) => {
      toggle.ariaExpanded = String(wanted);
      fill(inside);
      if (wanted) entries(inside, folder, isOpen);
    };
    const toggle = button(".name.folder", [h("span.label", `${name}/`), h("span.muted", number(folder.all.length))],
      () => set(toggle.ariaExpanded !== "true"), { title: name });
    set(isOpen || isAlone);
    return h("div", h(".entry", box(folder.all, `${name}/`), toggle), inside);
  }

  function entries(element, folder, isOpen) {
    const all = [...[...folder.folders].sort(([a], [b]) => ORDER.compare(a, b)),
      ...folder.files.sort((a, b) => ORDER.compare(files[a].path, files[b].path))];
    paged(element, all, (each) => (Array.isArray(each) ? folderEntry(each, isOpen, folder.folders.size === 1) : fileEntry(each)));
  }

  function draw(wanted) {
    const places = every.filter((at) => files[at].path.toLowerCase().includes(wanted.toLowerCase()));
    fill(list, places.length === 0 ? h("p.muted", "No file has that in its path.")
      : onChoose && h("label.entry", box(places, "all listed files"), wanted ? "All that match" : "All files"));
    entries(list, folders(files, places), places.length <= OPEN_UP_TO);
  }

  const filter = every.length > 8 &&
    h("input", { type: "search", placeholder: "Filter files", "aria-label": "Filter files", oninput: () => draw(filter.value) });
  const tree = h(".tree", { role: "group", "aria-label": "Files" }, filter, list);
  draw("");
  report();
  return tree;
}
