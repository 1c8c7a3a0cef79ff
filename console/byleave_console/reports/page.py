"""A report as one HTML page that loads nothing and can be read without its script.

Recorded text is escaped, and the page's content policy lets only our own style and script take effect.
"""

import base64
import hashlib
import json
from collections.abc import Iterable
from importlib import resources

from byleave._diff_cut import cut_diff
from byleave_console.reports.markup import escape
from byleave_console.reports.summary import Summary, earlier_failures
from byleave_console.reports.timeline import Entry
from byleave_console.reports.wording import Body, denial_title, left_out, outcome, records, shorten, stamp

# A browser copes with some thousands of entries. Those that matter have room of their own.
ROOM = {"routine": 3000, "changed": 2000, "trouble": 2000}
MAX_ITEMS = 100
MAX_TEXT = 1 << 16

_DIFF_CLASSES = {"+": "add", "-": "cut", "@": "hunk"}
_VIEWS = {
    "": "Everything",
    "call": "Calls",
    "denied": "Denials",
    "failed": "Failures",
    "changed": "Changes",
    "asked": "Asks",
}


class Page:
    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._room = dict(ROOM)
        self._tools: set[str] = set()

    def entry(self, entry: Entry) -> str:
        tags = {
            "denied": entry.denials,
            "failed": entry.status in ("failed", "timeout", "invalid"),
            "changed": entry.is_call and "changes" in entry.result,
            "asked": entry.answers,
        }
        sort = "trouble" if tags["denied"] or tags["failed"] else "changed" if tags["changed"] else "routine"
        self._room[sort] -= 1
        if self._room[sort] < 0:
            return ""
        if entry.is_call:
            self._tools.add(entry.tool)
        workspace = str(self._summary.sessions.get(entry.session, {}).get("workspace"))
        return _entry(entry, " ".join(tag for tag, holds in tags.items() if holds), workspace)

    def around(self) -> tuple[str, str]:
        summary, style, script = self._summary, asset("page.css"), asset("page.js")
        policy = f"default-src 'none'; style-src '{digest(style)}'; script-src '{digest(script)}'"
        bad = summary.troubles()
        changes = [f"<li>{_change(kind, path)}</li>" for path, kind in summary.changes.items()]
        before = (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}; base-uri \'none\'">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Byleave: {summary.verdict().lower()}</title><style>{style}</style></head><body>",
            f'<header><p>Byleave report</p><h1 class="{"bad" if bad else "good"}">{summary.verdict()}</h1>',
            f"{fact_list(summary.facts())}</header><main>",
            _section("Denials", [_denial(denial) for denial in summary.worst_denials()]),
            _section("Checks", [_check(check) for check in summary.checks.values()]),
            _section("Changes", changes),
            f'<h2>Timeline</h2>{self._filters()}{self._left_out()}<div id="timeline">\n',
        )
        return "\n".join(before), f"</div></main><script>{script}</script></body></html>\n"

    def _filters(self) -> str:
        views = "".join(f'<option value="{tag}">{label}</option>' for tag, label in _VIEWS.items())
        tools = "".join(
            f'<option value="{tool}">{tool}</option>' for tool in map(escape, sorted(self._tools))
        )
        return (
            '<div id="filters" hidden>'
            '<input id="search" type="search" placeholder="Search" aria-label="Search">'
            f'<select id="view" aria-label="Show">{views}</select>'
            f'<select id="tool" aria-label="Tool"><option value="">Any tool</option>{tools}</select>'
            '<output id="count"></output></div>'
        )

    def _left_out(self) -> str:
        words = {"routine": "routine entries", "changed": "changing calls", "trouble": "denials and failures"}
        over = ", ".join(f"{-room:,} {words[sort]}" for sort, room in self._room.items() if room < 0)
        return f'<p class="dim">Later ones are left out: {over}. The JSON report has all.</p>' if over else ""


def asset(name: str) -> str:
    return resources.files("byleave_console.reports").joinpath(name).read_text(encoding="utf-8")


def digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def fact_list(facts: Iterable[tuple[str, object]]) -> str:
    rows = (f"<dt>{escape(name)}</dt><dd>{escape(shorten(str(value), 4000))}</dd>" for name, value in facts)
    return f"<dl>{''.join(rows)}</dl>"


def _list(items: list[str]) -> str:
    more = '<li class="dim">More are in the JSON report.</li>' if len(items) > MAX_ITEMS else ""
    return f"<ul>{''.join(items[:MAX_ITEMS])}{more}</ul>" if items else ""


def _section(title: str, items: list[str]) -> str:
    return f"<h2>{title}</h2>{_list(items)}" if items else ""


def _badge(status: str, text: str) -> str:
    tone = {"ok": "good", "denied": "bad", "": "dim"}.get(status, "warn")
    return f'<span class="badge {tone}">{escape(text)}</span>'


def _link(call: object) -> str:
    return f' <a href="#{escape(call)}">{escape(call)}</a>' if call else ""


def _change(kind: object, path: object) -> str:
    return f"{_badge('', str(kind))} <code>{escape(path)}</code>"


def _check(check: Body) -> str:
    badge = _badge("ok", "passed") if check.get("passed") else _badge("denied", "failed")
    what = f"{escape(check.get('name'))}: <code>{escape(check.get('command'))}</code>"
    return f"<li>{badge} {what}{_link(check['call'])}{left_out(check, escape)}{earlier_failures(check)}</li>"


def _denial(denial: Body) -> str:
    hard = denial.get("observed", True) and not denial.get("expected")
    what = escape(shorten(f"{denial.get('nature')} {denial.get('resource')}", 1000))
    times = f", {escape(denial['count'])} times" if denial.get("count", 1) != 1 else ""
    fix = f"<p>To allow it: <code>{escape(denial['fix'])}</code></p>" if denial.get("fix") else ""
    return (
        f'<li class="denial">{_badge("denied" if hard else "soft", denial_title(denial))} <code>{what}</code>'
        f"{_link(denial.get('first_call'))}{times}<p>{escape(denial.get('reason'))} "
        f'<span class="dim">{escape(denial.get("rule"))}</span></p>{fix}</li>'
    )


def _entry(entry: Entry, tags: str, workspace: str) -> str:
    anchor = f' id="{escape(entry.call)}"' if entry.kind == "call" else ""
    badge = _badge(entry.status, outcome(entry.result)) if entry.is_call else ""
    if entry.denials and entry.status != "denied":
        badge = _badge("denied", "denial") + badge
    when = stamp(entry.time)
    tool = escape(entry.tool)
    lead = "job of " if entry.kind == "job" else ""
    return (
        f'<details{anchor} class="{"call" if entry.is_call else "event"} {tags}" data-tool="{tool}"><summary>'
        f'<span class="dim"><time datetime="{when}" title="{when}">{when[11:19]}</time> '
        f"{escape(entry.call or entry.session)}</span> "
        f'<span class="what">{lead}<b>{tool}</b> <code>{escape(entry.title)}</code></span> '
        f'<span class="end">{badge}</span></summary>'
        f"<div>{_call(entry, workspace) if entry.is_call else fact_list(entry.body.items())}</div>"
        "</details>\n"
    )


def _call(entry: Entry, workspace: str) -> str:
    body, result = entry.body, entry.result
    facts: list[tuple[str, object]] = [("Session", entry.session), ("Decision", body.get("decision"))]
    facts += [("Ruling", _ruling(each, workspace)) for each in records(body, "rulings")[:MAX_ITEMS]]
    if isinstance(authority := body.get("authority"), dict):
        for nature, given in authority.items():
            if given and isinstance(given, list):
                names = ("the workspace" if each == "." else str(each) for each in given)
                facts.append((f"May {nature}".replace("network", "reach"), ", ".join(names)))
    facts += [("Answer", " ".join(map(str, answer.values()))) for answer in entry.answers]
    facts += [("Connection", _ruling(each, workspace)) for each in entry.connections]
    facts += [("Note", note) for note in notes] if isinstance(notes := result.get("notes"), list) else []
    facts += [("Took", f"{entry.seconds * 1000:,.1f} ms")] if result else []
    changes = [f"<li>{_change(c.get('kind'), c.get('path'))}</li>" for c in records(result, "changes")]
    blocks = {
        "Diff": coloured_diff(cut_diff(str(result.get("diff", "")), size=MAX_TEXT)),
        "Output": "" if entry.status == "denied" else escape(result.get("output", "")),
        "Arguments": escape(shorten(json.dumps(body.get("args"), indent=1, ensure_ascii=False), MAX_TEXT)),
    }
    texts = "".join(f"<h3>{title}</h3><pre>\n{text}</pre>" for title, text in blocks.items() if text)
    return _list([_denial(each) for each in entry.denials]) + fact_list(facts) + _list(changes) + texts


def _ruling(ruling: Body, workspace: str) -> str:
    rule = f" ({ruling['rule']})" if "rule" in ruling else ""
    nature, resource = ruling.get("nature", "network"), str(ruling.get("resource"))
    name = resource.removeprefix(f"{workspace}/") if nature in ("read", "write") else resource
    return f"{ruling.get('verdict')}: {nature} {name}{rule}"


def coloured_diff(diff: str) -> str:
    return "\n".join(
        f'<span class="{_DIFF_CLASSES[line[0]]}">{line}</span>' if line[:1] in _DIFF_CLASSES else line
        for line in escape(diff).split("\n")
    )
