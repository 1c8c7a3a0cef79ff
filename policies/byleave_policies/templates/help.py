"""Recognises `--help` and `--version` of the tools that are known to do nothing else with them."""

import re
from collections.abc import Sequence
from functools import partial

from byleave_policies.templates.tables import entries_for

_WITH_SUBCOMMANDS = partial(
    re.fullmatch,
    r"git|gh|glab|hg|jj|pip3?|uv|poetry|pdm|hatch|pipx|conda|mamba|ruff|pre-commit|npm|deno|cargo|rustup|go|gem"
    r"|bundle|composer|dotnet|docker|podman|kubectl|helm|terraform|tofu|apt|apt-get|apt-cache|brew",
)
_OTHERS = partial(
    re.fullmatch,
    r"python[0-9.]*|npx|uvx|bun|tox|nox|ty|coverage|sphinx-build|twine|vite|webpack|esbuild|biome|playwright|rustc"
    r"|rustfmt|javac|kotlinc|perl|php|lua|swift|zig|g?cc|[gc]\+\+|clang(\+\+|-format|-tidy)?|ld|gdb|ninja|meson"
    r"|bazel|just|curl|wget|rsync|zip|patch|cp|mv|rm|ln|mkdir|touch|chmod|tee|zsh|shellcheck|sqlite3|psql|mysql"
    r"|redis-cli|pandoc|ffmpeg|protoc|act|aws|gcloud|az",
)
_SUBCOMMAND = partial(re.fullmatch, r"[a-z][a-z-]*")
_HANDS_ON = partial(re.fullmatch, r"run.*|r|exec|x|dlx|tool|task|test|t|start|create|init|explore|foreach")
"""After these, a further word names another program, which would get the flag."""


def asks_for_help(texts: Sequence[str]) -> bool:
    if len(texts) < 2 or texts[-1] not in ("--help", "--version"):
        return False
    program, *subcommands, flag = texts
    if not subcommands:
        return bool(_WITH_SUBCOMMANDS(program) or _OTHERS(program) or any(entries_for(program)))
    plain = len(subcommands) <= 2 and all(map(_SUBCOMMAND, subcommands))
    own = plain and not any(map(_HANDS_ON, subcommands[:-1]))
    return bool(own and flag == "--help" and _WITH_SUBCOMMANDS(program))
