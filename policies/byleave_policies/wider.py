"""The wider scopes that answer an ask besides its own: a folder, all edits, local git, a program.

Only the ask of a preset's fallback has any. So none of them reaches past a deny, a protected path or an
ask rule.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from byleave_policies.model import ALL_EDITS, LOCAL_GIT, Facet, Resolve, Ruling, Scope
from byleave_policies.path_rules import inside
from byleave_policies.policy import Policy
from byleave_policies.shell.model import Command, Word
from byleave_policies.shell.words import spell

_TEXT = Word("<text>", "unknown")
"""Stands for any text. A command's own `<text>` would be spelt with quotes."""
_TEXT_FLAGS = {
    r"git (commit|tag|stash|merge|notes)|(hg|jj) (commit|describe)": r"-[aqsn]*m|--message",
    r"gh (pr|issue|release)": r"-[tb]|--title|--body|--notes",
    r"((uv|poetry) run )?(\S*/)?python[0-9.]* -c": r"-c",
    r"(node|ruby|perl) (-[ep]|--eval)": r"-[ep]|--eval",
}
"""By a command's first words, the flags whose value is a message or a program's text."""


def with_path_scopes(policy: Policy, ruling: Ruling, by_local_git: bool) -> Ruling:
    """`by_local_git` says that the path is among what local git has changed on a stage."""
    facet = ruling.facet
    if ruling.verdict != "ask" or facet.nature not in ("read", "write") or not policy.is_fallback(ruling):
        return ruling
    scopes = [LOCAL_GIT] if by_local_git and policy.in_project(facet.resource) else []
    if facet.nature == "read" or not _is_gits(policy, facet.resource):
        scopes.append(Scope(facet.nature, "path", policy.name_of(facet.resource), "folder"))
        if any(inside(facet.resource, folder) for folder in policy.place.folders):
            scopes.append(ALL_EDITS)
    return replace(ruling, wider=tuple(scopes))


def _is_gits(policy: Policy, path: str) -> bool:
    name = policy.name_of(path)
    git = (folder for each in (policy.place, *policy.place.added) for folder in each.git)
    return ".git/" in f"{name}/" or any(inside(path, folder) for folder in git)


def are_edits(policy: Policy, written: Sequence[Facet]) -> bool:
    """Whether these are ordinary files of the workspace or scratch space: not git's, nor all at once."""
    within = tuple(f"{folder}/" for folder in policy.place.folders)
    return all(
        facet.scratch or (facet.resource.startswith(within) and not _is_gits(policy, facet.resource))
        for facet in written
    )


def is_local_git(policy: Policy, command: Command, resolve: Resolve) -> bool:
    if not (command.group == "git" and command.cwd and policy.in_project(command.cwd)):
        return False
    # Given the name of a file, `git checkout` discards the changes to it.
    names = [word.text for word in command.words[2:]] if command.words[1].text == "checkout" else []
    return "-b" in names or all(n == "-" or resolve("read", f"{command.cwd}/{n}").absent for n in names)


def with_any_text(command: Command) -> str:
    """The command with `<text>` for its messages and its input. Empty if it has neither."""
    words = list(_without_text(command.words))
    if not command.is_fed and _TEXT not in words:
        return ""
    return spell(words) + f" <<< {_TEXT.text}" * command.is_fed


def _without_text(words: Sequence[Word]) -> Iterator[Word]:
    head = " ".join(word.text for word in words[:4])
    flags = next((flags for start, flags in _TEXT_FLAGS.items() if re.match(rf"(?:{start}) ", head)), None)
    rest = iter(words)
    for word in rest:
        flag, equals, _ = word.text.partition("=")
        if flags is None or not re.fullmatch(flags, flag if flag.startswith("--") else word.text):
            yield word
            flags = None if word.text == "--" else flags
        elif (text := word if equals else next(rest, None)) and text.kind == "literal":
            yield from (Word(flag), _TEXT)
        else:
            yield from (word, text) if text and not equals else (word,)
