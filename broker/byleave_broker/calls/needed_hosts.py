"""The hosts that a command plainly needs, so that one question can name them. Loaded only for a question."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from byleave_broker.base.errors import ByleaveError, UsageError
from byleave_broker.sandbox.git.settings import read_settings
from byleave_broker.settings.package_indexes import hosts_of, indexes_of
from byleave_policies.hosts import normalise_target
from byleave_policies.judge import analyse
from byleave_policies.model import Place, Request
from byleave_policies.policy import Policy
from byleave_policies.shell.downloads import Source, sources

MAX_HOSTS = 8
"""Any others are asked about when the job connects."""

_GIT_PORTS = {"http": 80, "https": 443, "ssh": 22, "git": 9418}
_SCP_LIKE = re.compile(r"(?:[^/@]*@)?([^/:]+):(?!/|:)").match


def needed_hosts(policy: Policy, request: Request) -> tuple[str, ...]:
    if request.script is None and request.argv is None:
        return ()
    found: dict[str, None] = {}
    try:
        commands = analyse(request, policy).commands
    except ByleaveError:
        return ()
    wanted = dict.fromkeys((each, c.cwd == policy.place.workspace) for c in commands for each in sources(c))
    for source, at_top in list(wanted)[:MAX_HOSTS]:
        with suppress(UsageError, ValueError):  # The job will meet the same fault, and can tell of it.
            for host in _hosts(source, policy.place, at_top):
                found |= dict.fromkeys(normalise_target(host))
    return tuple(found)[:MAX_HOSTS]


def _hosts(source: Source, place: Place, at_top: bool) -> Iterator[str]:
    if source.kind == "index":
        yield from hosts_of(indexes_of(source.name, place.home, os.environ))
    elif source.kind == "url":
        yield from hosts_of([source.name])
    elif at_top or ":" in source.name:  # Another folder may be a repository with remotes of its own.
        url = _git_url(source, read_settings(place).effective)
        if (parts := urlsplit(url)).scheme in _GIT_PORTS and parts.hostname:
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
            yield f"{host}:{parts.port or _GIT_PORTS[parts.scheme]}"
        elif found := _SCP_LIKE(url):
            yield f"{found[1]}:22"


def _git_url(source: Source, settings: dict[str, str]) -> str:
    """With no remote named, git goes by the branch. That is plain only if all the candidates agree."""
    pushes, name = source.kind == "push", source.name
    if not name:
        keys = r"branch\..+\.(push)?remote|remote\.pushdefault" if pushes else r"branch\..+\.remote"
        names = {value for key, value in settings.items() if re.fullmatch(keys, key)} or {"origin"}
        name = names.pop() if len(names) == 1 else ""
    url = (pushes and settings.get(f"remote.{name}.pushurl")) or settings.get(f"remote.{name}.url", name)
    for key in ("pushinsteadof", "insteadof") if pushes else ("insteadof",):
        rewrites = [
            (len(start), found[1])
            for setting, start in settings.items()
            if (found := re.fullmatch(rf"url\.(.+)\.{key}", setting)) and url.startswith(start)
        ]
        if rewrites:
            length, base = max(rewrites)
            return base + url[length:]
    return url
