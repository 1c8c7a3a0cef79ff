"""Where a command will plainly connect. It only shapes a question: each connection is still decided."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from byleave_policies.shell import options
from byleave_policies.shell.model import Command, Word

_MANAGERS = {
    "pip": r"(python[0-9.]* -m )?pip[0-9.]* (install|download|wheel)|poetry (install|add|update|lock)",
    "uv": r"uv (sync|add|lock|pip (install|sync|compile)|tool install)",
    "npm": r"(npm|pnpm|bun) (install|i|ci|add|update)",
    "cargo": r"cargo (fetch|add|install|update)",
}
_MAIN_INDEX = ("-i", "--index-url", "--default-index", "--registry")
_INDEX = (*_MAIN_INDEX, "--extra-index-url", "--index")
_GIT_VALUED = ("-o", "-b", "-j", "-s", "-X", "--depth", "--branch", "--origin", "--push-option", "--filter")
_TAKES_OTHER_URLS = ("-H", "-d", "-e", "-F", "--header", "--data", "--data-raw", "--json", "--referer")


class Source(NamedTuple):
    kind: Literal["url", "index", "fetch", "push"]
    name: str
    """A URL, a package manager, or what git was given: a remote's name, a URL or nothing."""


def sources(command: Command) -> Iterator[Source]:
    words = command.words
    texts = [words[0].text.rpartition("/")[2], *(word.text for word in words[1:])]
    if command.doubt or {"--offline", "--no-index", "--help"} & set(texts):
        return
    if texts[0] in ("curl", "wget"):
        operands = options.split(words[1:], _TAKES_OTHER_URLS).operands
        yield from (Source("url", word.text) for word in operands if word.kind != "unknown")
    elif texts[0] == "git" and texts[1:2] in (["push"], ["pull"], ["fetch"], ["clone"], ["ls-remote"]):
        given = [*options.split(words[2:], _GIT_VALUED).operands, Word("")][0]
        yield Source("push" if texts[1] == "push" else "fetch", given.text)
    for manager, pattern in _MANAGERS.items():
        if re.match(rf"(?:{pattern})( |$)", " ".join(texts[:5])):
            named = [
                (flag, url)
                for flag, url in options.split(words[1:], _INDEX).options
                if url and flag in _INDEX
            ]
            yield from (Source("url", url.text) for _, url in named)
            if not any(flag in _MAIN_INDEX for flag, _ in named):
                yield Source("index", manager)
