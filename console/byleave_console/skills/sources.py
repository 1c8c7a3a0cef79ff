"""Gets a skill's files from a folder, from a git URL or from those that come with Byleave."""

import json
import os
import shlex
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from byleave_broker.api.agents import read_regular, remove_tree
from byleave_broker.api.errors import ByleaveError, UsageError
from byleave_broker.api.workspace import Options, workspace_state
from byleave_console.session_options import run_session

if TYPE_CHECKING:
    from byleave_broker.api.sessions import Session

SHIPPED = Path(__file__).with_name("shipped")
MOST_FILES = 500
MOST_BYTES = 16 << 20
Files = dict[str, bytes]
"""By their paths in the skill's folder."""

_FETCH = """set -eo pipefail
git clone --quiet --bare --depth 1 {branch} -- {url} "$TMPDIR/skill"
git -C "$TMPDIR/skill" archive {tree} | tar -x --exclude='.*' -C skill"""
_POLICY = 'version = 1\nextends = "ci"\n[allow]\nnetwork = [{host}]\n'


def shipped() -> list[str]:
    return sorted(each.name for each in SHIPPED.iterdir())


def fetch(source: str, subfolder: str, ref: str | None) -> tuple[str, Files]:
    """The name of the skill's folder, and its files."""
    subfolder = os.path.normpath(subfolder).strip("/")
    if "://" in source or (source.startswith("git@") and not os.path.isdir(source)):
        named = source.rstrip("/").removesuffix(".git") if subfolder == "." else subfolder
        return os.path.basename(named), _from_git(source, subfolder, ref)
    if ref:
        raise UsageError("--ref is for a git URL.")
    folder = os.path.realpath(os.path.join(SHIPPED / source if source in shipped() else source, subfolder))
    if not os.path.isdir(folder):
        raise UsageError(f"{source} is not a folder or git URL. Byleave comes with: {', '.join(shipped())}.")
    return os.path.basename(folder), _read(folder)


def _from_git(url: str, subfolder: str, ref: str | None) -> Files:
    """Git runs in a sandbox that has an empty workspace, and is allowed that one host."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"https": 443, "http": 80}.get(parts.scheme)
    except ValueError as error:
        raise UsageError(f"That is not a URL: {error}.") from None
    is_safe = parts.scheme == "https" or (
        parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1")
    )
    if not (is_safe and parts.hostname) or parts.username:
        raise UsageError("Give an https:// URL with no user or password. Or clone it, and name the folder.")
    tree = "HEAD" if subfolder == "." else f"HEAD:{subfolder}"
    branch = shlex.quote(f"--branch={ref}") if ref else ""
    script = _FETCH.format(url=shlex.quote(url), branch=branch, tree=shlex.quote(tree))

    async def clone(session: "Session") -> int:
        result = await session.call("bash", {"command": script})
        if result.status != "ok":
            raise ByleaveError(f"Cannot fetch {url}: {result.for_model()}")
        return 0

    with tempfile.TemporaryDirectory(prefix="byleave-skill-") as top:
        (fetched := (workspace := Path(top, "work").resolve()) / "skill").mkdir(parents=True)
        policy = Path(top, "policy.toml")
        policy.write_text(_POLICY.format(host=json.dumps(f"{parts.hostname}:{port}")))
        try:
            options = Options(str(workspace), str(policy), headless=True, denials_ok=True, front="skill")
            if run_session(options, clone):
                raise ByleaveError("The fetch was stopped.")
        finally:
            remove_tree(str(workspace_state(str(workspace))))
        return _read(str(fetched))


def _read(folder: str) -> Files:
    """Hidden files are left out. A symlink could bring in a file of the person's, so it is refused."""
    if not os.path.lexists(f"{folder}/SKILL.md"):
        raise UsageError("It has no SKILL.md. If the skill is in a folder of it, name that with --path.")
    files: Files = {}
    waiting, room, count = [""], MOST_BYTES, 0
    while waiting:
        for name in sorted(os.listdir(os.path.join(folder, within := waiting.pop()))):
            if name.startswith("."):
                continue
            path, count = os.path.join(folder, within, name), count + 1
            if count > MOST_FILES or os.lstat(path).st_size > room:
                raise UsageError(f"A skill can have at most {MOST_FILES} files and {MOST_BYTES >> 20} MiB.")
            if os.path.isdir(path) and not os.path.islink(path):
                waiting.append(f"{within}{name}/")
            elif (data := read_regular(path, room)) is None:
                raise UsageError(f"{within}{name} is not an ordinary, readable file. Nothing was installed.")
            else:
                files[f"{within}{name}"], room = data, room - len(data)
    return files
