"""A search as one HTML page that loads nothing and has no script."""

from byleave._diff_cut import cut_diff
from byleave_console.reports.markup import escape
from byleave_console.reports.page import MAX_TEXT, asset, coloured_diff, digest, fact_list
from byleave_console.search.attempt import number
from byleave_console.search.files import Store
from byleave_console.search.record import MEANINGS, Candidate, Search

_TONES = {"improved": "good", "overfit": "warn", "failed": "bad"}
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM, _NO_SCORE, _HEIGHT = 760, 84, 740, 16, 236, 268, 316
_STYLE = """
svg { width: 100%; font-size: 12px; }
svg text { fill: var(--dim); }
svg a { color: inherit; }
.grid { stroke: var(--line); }
.descent { stroke: var(--dim); opacity: 0.45; }
.descent.kept { stroke: var(--good); stroke-width: 2.5; opacity: 1; }
circle { fill: var(--paper); stroke: currentColor; stroke-width: 2; }
.good circle { fill: currentColor; }
summary { grid-template-columns: 0.5rem 9.5rem minmax(0, 1fr) auto; }
@media (max-width: 40rem) {
  summary { grid-template-columns: 0.5rem minmax(0, 1fr) auto; }
  svg { font-size: 18px; }
}
"""


def verdict(search: Search) -> str:
    first, best, tried = search.candidates[0], search.candidates[search.best], len(search.candidates) - 1
    if not search.best:
        return f"No candidate beat the baseline of {number(first.score)}, of {tried} tried."
    return (
        f"Candidate {best.id} is the best of {tried}: the score went from {number(first.score)} to "
        f"{number(best.score)}, and the holdout from {number(first.holdout)} to {number(best.holdout)}."
    )


def page(search: Search, store: Store) -> str:
    style = asset("page.css") + _STYLE
    facts = [
        ("Goal", search.goal),
        ("Status", search.status),
        ("Score", f"{search.score_command} ({'lower' if search.minimise else 'higher'} is better)"),
        ("Holdout", search.holdout_command),
        ("May edit", ", ".join(search.edit)),
        ("Spent", f"{search.tokens:,} tokens" + (f", ${search.cost_usd:,.2f}" if search.cost_usd else "")),
    ]
    seen = {each.status for each in search.candidates}
    legend = (
        f"<li>{_badge(status)} {meaning}</li>" for status, meaning in MEANINGS.items() if status in seen
    )
    result = f"<h2>The result</h2>{_diff(store.diff(0, search.best))}" if search.best else ""
    tried = (
        _candidate(each, (store.folder / f"{each.id}.diff").read_text("utf-8")) for each in search.candidates
    )
    policy = f"default-src 'none'; style-src '{digest(style)}'; base-uri 'none'"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Byleave search: {escape(search.task)}</title><style>{style}</style></head><body>"
        f"<header><p>Byleave search</p><h1>{escape(search.task)}</h1></header><main>"
        f'<p class="{"good" if search.best else "warn"}">{verdict(search)}</p>{fact_list(facts)}'
        f"<h2>Scores</h2>{_plot(search)}<ul>{''.join(legend)}</ul>{result}"
        f"<h2>The ideas tried</h2>{''.join(tried)}</main></body></html>\n"
    )


def _plot(search: Search) -> str:
    """Scores by attempt, with a line from each candidate to its parent."""
    candidates = search.candidates
    scores = [each.score for each in candidates if each.score is not None]
    low, high, last = min(scores), max(scores), max(1, len(candidates) - 1)

    def height(score: float | None) -> float:
        if score is None:
            return _NO_SCORE
        part = (score / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.5  # No overflow.
        return round(_BOTTOM - part * (_BOTTOM - _TOP), 1)

    at = [(round(_LEFT + 16 + (_RIGHT - _LEFT - 16) * e.id / last, 1), height(e.score)) for e in candidates]
    ticks = {height(each): f"{each:.4g}" for each in (low * (1 - n / 4) + high * (n / 4) for n in range(5))}
    parts = [
        f'<path class="grid" d="M{_LEFT} {y}H{_WIDTH}"/>'
        f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{label}</text>'
        for y, label in (ticks | {_NO_SCORE: "no score"}).items()
    ]
    parts += (
        f'<text x="{at[each][0]}" y="{_HEIGHT - 22}" text-anchor="middle">{each}</text>'
        for each in range(0, len(candidates), -(-last // 20))
    )
    parts.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 4}" text-anchor="middle">attempt</text>')
    for each in candidates:
        if each.parent is not None:
            kind = "descent kept" if each.status == "improved" else "descent"
            parts.append('<path class="{}" d="M{} {}L{} {}"/>'.format(kind, *at[each.parent], *at[each.id]))
    parts += (
        f'<g class="{_TONES.get(each.status, "dim")}"><a href="#c{each.id}"><circle cx="{x}" cy="{y}" r="5">'
        f"<title>{each.id}: {each.status}, {number(each.score)}. {escape(each.idea)}</title></circle></a></g>"
        for each, (x, y) in zip(candidates, at, strict=True)
    )
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" aria-label="Scores by attempt">{"".join(parts)}</svg>'


def _candidate(candidate: Candidate, diff: str) -> str:
    facts = {
        "Holdout": "" if candidate.holdout is None else number(candidate.holdout),
        "Not kept": ", ".join(candidate.discarded),
        "Session": candidate.session,
    }
    blocks = {"Why it has no score": candidate.problem, "Why the holdout failed": candidate.holdout_problem}
    body = fact_list((name, value) for name, value in facts.items() if value)
    body += "".join(f"<h3>{title}</h3><pre>\n{escape(text)}</pre>" for title, text in blocks.items() if text)
    if diff:
        body += f"<h3>Changes from candidate {candidate.parent}</h3>{_diff(diff)}"
    return (
        f"<details><summary><span>{candidate.id} {_badge(candidate.status)}</span> "
        f'<span class="what">{escape(candidate.idea or MEANINGS[candidate.status])}</span> '
        f'<span>{number(candidate.score)}</span></summary><div id="c{candidate.id}">{body}</div></details>\n'
    )


def _badge(status: str) -> str:
    return f'<span class="badge {_TONES.get(status, "dim")}">{status}</span>'


def _diff(diff: str) -> str:
    return f"<pre>\n{coloured_diff(cut_diff(diff, size=MAX_TEXT))}</pre>"
