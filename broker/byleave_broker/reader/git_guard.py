"""Prepares git's files and its guard for cells, but for what depends on a profile.

The guard, `byleave_executor.git_shim`, stands in for git. It prevents accidents and is no boundary.
"""

import json
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import byleave_executor
from byleave_broker.sandbox.git.config_text import as_config
from byleave_broker.sandbox.git.history import denied_in_history
from byleave_broker.sandbox.git.patterns import covering
from byleave_broker.settings.findings import GitGuard
from byleave_executor.protocol import GENERATED
from byleave_policies.model import Authority
from byleave_policies.policy import Policy

CODE = os.path.dirname(os.path.realpath(byleave_executor.__file__))
_ORIGIN = "byleave-origin-v1"
"""What the guard leaves in the git folder of a clone or worktree, so that rules follow the copy."""
_CLEAN = "clean-history-v1"
"""What the guard keeps in the cache: a state of the repository in which there is nothing to withhold."""

_SUBMODULE = "160000"
"""Its mode in git's lists."""

_KNOWN_HOSTS = f"GlobalKnownHostsFile={GENERATED}/known_hosts /etc/ssh/ssh_known_hosts"

_OURS = (
    ("core.excludesfile", f"{GENERATED}/gitignore"),
    # With no terminal, the message that git proposes stands, so that `rebase --continue` goes on.
    ("core.editor", "[ -t 0 ] || exit 0; ${VISUAL:-${EDITOR:-vi}}"),
    ("core.sshcommand", f"ssh -F none -o '{_KNOWN_HOSTS}'"),
    # What goes on in the background is ended with the job, and would leave its locks.
    ("gc.autodetach", "false"),
    ("maintenance.autodetach", "false"),
    # A worktree that the cell does not show looks deleted.
    ("gc.worktreepruneexpire", "never"),
    # In a cell, what another user's repository makes git run is confined like the rest.
    ("safe.directory", "*"),
)

_PLAIN_OPTIONS = """
    -[0-9] -[0-9][0-9] -[0-9][0-9][0-9] -n -n[0-9]* -[EFPgiqsz] --abbrev* --after* --all --all-match
    --ancestry-path* --author* --before* --boundary --branches* --cherry* --color --color=* --committer*
    --date* --decorate* --diff-filter=* --exclude=* --extended-regexp --first-parent --fixed-strings --follow
    --format=* --full-history --graph --grep* --invert-grep --left-* --max-* --merges --min-* --name-only
    --name-status --no-* --not --numstat --oneline --parents --pretty* --quiet --raw --regexp-ignore-case
    --relative-date --remotes* --reverse --right-only --shortstat --show-signature --simplify-* --since*
    --skip* --source --stat* --summary --tags* --topo-order --until* --walk-reflogs
""".split()  # noqa: SIM905
"""Shell patterns for the options with which `git log` shows no file's content, and so needs no guard."""

_NEVER_GUARDED = (
    "|-v|--version|version|help|rev-parse|rev-list|ls-tree|config|remote|fetch|push|tag|init|for-each-ref"
    "|show-ref|symbolic-ref|merge-base|ls-remote|upload-pack|receive-pack|check-ignore"
)
_GUARDED_FOR_MASKS = "status|add|commit|ls-files|describe"
# The package is named by its own folder, since a cell may not be able to list the one above.
_START = (
    "import sys; sys.modules['byleave_executor'] = top = type(sys)('top'); top.__path__ = [sys.argv.pop(1)]; "
    "import byleave_executor.git_shim.main as g; g.main()"
)
# For a repository that is read-only. `git status` would try to save its index, and be refused.
# To compare a file, LFS's filter stores it, so that goes to scratch space.
_READ_ONLY = """export GIT_OPTIONAL_LOCKS="${GIT_OPTIONAL_LOCKS-0}"
case " $* " in *" status "* | *" diff"* | *" blame "* | *" describe "* | *" ls-files "*)
    GIT_CONFIG_PARAMETERS="$GIT_CONFIG_PARAMETERS${GIT_CONFIG_PARAMETERS:+ }'lfs.storage=${TMPDIR:-/tmp}/lfs'"
    export GIT_CONFIG_PARAMETERS
esac"""


def prepare_guard(policy: Policy, program: str, carried: Iterable[tuple[str, str]], ignored: str) -> GitGuard:
    """`carried` are the user's settings, and `ignored` is their global ignore file."""
    place, twin, stand_in = policy.place, _twin(program), f"{GENERATED}/bin/git"
    git = twin or program
    commons = {
        each.workspace: each.git[0] if each.git else f"{each.workspace}/.git"
        for each in (place, *place.added)
    }
    words = {"git": git, "start": _START, "python": os.path.realpath(sys.executable)}
    words |= {"folder": GENERATED, "code": CODE, "workspace": place.workspace}
    denied = denied_in_history(policy, Authority())
    with open(f"{CODE}/git_shim/git.sh.in", encoding="utf-8") as file:
        script = file.read()
    return GitGuard(
        paths=(stand_in, program) if twin else (stand_in,),
        script=script,
        words={
            "unguarded": _NEVER_GUARDED,
            "for_masks": _GUARDED_FOR_MASKS,
            "plain": "|".join(_PLAIN_OPTIONS),
            "origin": _ORIGIN,
            "clean": _CLEAN,
            "read_only": _READ_ONLY,
            **{name: shlex.quote(word) for name, word in words.items()},
        },
        facts={
            "git": git,
            "workspace": place.workspace,
            "real_workspace": place.workspace.split("/"),
            "commons": list(commons.items()),
            "stand_in": stand_in,
            "config": f"{GENERATED}/gitconfig",
            "plain_options": _PLAIN_OPTIONS,
        },
        protected=json.dumps(list(_protected(policy))),
        denied=json.dumps(denied),
        config=as_config([*carried, *_OURS]),
        ignored=f"{ignored}\n",
        files={
            f"{GENERATED}/gitignore": f"{ignored}\n",
            f"{GENERATED}/git-needles": _needles(denied, place.workspace),
            # What the system's own includes may belong to nobody in a cell, and ssh would refuse to start.
            "/etc/ssh/ssh_config": f"{_KNOWN_HOSTS}\n",
        },
    )


def _needles(denied: list[dict[str, Any]], workspace: str) -> str:
    """Lines of text. If git's raw list of changes holds none of them, no rule covers a changed path."""
    needles = {needle for rule in denied for needle, _ in rule["globs"]}
    if any(needle in workspace.lower() for needle in needles):
        return "\n"  # Git's paths lack the workspace's own, so any of them may be covered.
    return "".join(f"{each}\n" for each in sorted({'"', _SUBMODULE, *filter(str.isascii, needles)}))


def _protected(policy: Policy) -> Iterator[tuple[list[str], list[str]]]:
    """For each rule against a new file, the expressions for what it covers and for its exceptions."""
    for rule, _ in policy.paths.rules:
        if rule.origin != "built-in" and rule.verdict != "allow" and not rule.secret:
            covered = covering([rule.match], policy.place, rule.files_only)
            yield covered, covering(rule.exceptions, policy.place, rule.files_only)


def _twin(program: str) -> str:
    """Git's second copy of itself. Where there is one, the guard also answers to git's full path."""
    prefix = os.path.dirname(os.path.dirname(program))
    paths = (f"{prefix}/{folder}/git-core/git" for folder in ("lib", "libexec") if prefix == "/usr")
    return next((path for path in paths if os.path.isfile(path) and os.path.realpath(path) == path), "")
