"""Tells the guard that stands in for git in a cell of a profile's masks and seals."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from byleave_broker.base import git_folders
from byleave_broker.base.paths import inside, inside_any, shown
from byleave_broker.sandbox.git import history, signing
from byleave_broker.sandbox.profile import Profile
from byleave_broker.settings.findings import GitGuard
from byleave_executor.protocol import GENERATED
from byleave_policies.model import Authority
from byleave_policies.policy import Policy


def with_git(profile: Profile, authority: Authority, policy: Policy, guard: GitGuard | None) -> Profile:
    """Add to a command's profile all that its git needs."""
    if guard is None:
        return profile
    place, project, commons = policy.place, policy.place.project, dict(guard.facts["commons"])
    masks = [path for path in profile.deny_read if inside_any(path, project)]
    visible = sorted({*project, *profile.read, *profile.write} - {"/tmp", place.home})
    facts = guard.facts | {"masks": masks, "seals": profile.deny_write, "granted": authority.write}
    linking = (each for each in commons.values() if os.path.isdir(f"{each}/worktrees"))
    facts |= {
        "shown": visible,
        "worktrees": [t for each in linking for t in git_folders.live_worktrees(each)],
    }
    # On a stage, a new protected file is asked about afterwards.
    protected = "[]" if authority.workspace == "stage" else guard.protected
    lifts = authority.reveal or authority.read  # It takes milliseconds, and most commands lift nothing.
    denied = json.dumps(history.denied_in_history(policy, authority)) if lifts else guard.denied
    facts["rules"] = hashlib.sha256(f"[{denied}, {json.dumps(masks)}]".encode()).hexdigest()
    as_json = f'{{"protected": {protected}, "denied": {denied}, {json.dumps(facts)[1:]}'
    words = guard.words | {
        "rules": facts["rules"],
        "no_masks": "true" if all("/.git/" in path.removeprefix(project[0]) for path in masks) else "false",
        "shown": "".join(f"| *::{shlex.quote(folder)}/* " for folder in visible),
        "masks": shlex.join(masks),
        "read_only": "" if inside_any(commons[place.workspace], profile.write) else guard.words["read_only"],
        "keeps": "true" if profile.scratch_use == "keep" else "false",
    }
    files = guard.files | dict.fromkeys(guard.paths, guard.script.format_map(words))
    files |= {f"{GENERATED}/git.json": as_json, f"{GENERATED}/gitconfig": guard.config}
    files |= _ignoring(guard, place.folders, masks)
    files |= signing.known_hosts(profile) if profile.sockets else {}
    return replace(profile, files=(*profile.files, *files.items()))


def _ignoring(guard: GitGuard, tops: tuple[str, ...], masks: list[str]) -> Iterator[tuple[str, str]]:
    """The files that the guard switches to in the workspace's own repository, or an added folder's."""
    for number, top in enumerate(tops):
        ignored = f"{GENERATED}/gitignore-masks{number}"
        names = (shown(path, top) for path in masks if inside(path, top) and "\n" not in path)
        lines = ("/" + re.sub(r"([^\w/])", r"\\\1", name) + "\n" for name in names)
        yield ignored, guard.ignored + "".join(lines)
        yield f"{GENERATED}/gitconfig-masks{number}", f'{guard.config}[core]\n\texcludesfile = "{ignored}"\n'
