"""The variables that a command starts with: an allow-list, which policy can extend."""

import fnmatch
import os
import re

from byleave_broker.settings import toolchains
from byleave_executor.protocol import GENERATED, REPORT
from byleave_policies.globs import WILD
from byleave_policies.policy import Policy

_PASSED = (
    *("PATH", "USER", "LOGNAME", "TERM", "COLORTERM", "NO_COLOR", "TZ", "LANG", "LANGUAGE", "LC_*", "CI"),
    *("VIRTUAL_ENV", "CONDA_DEFAULT_ENV", "PYENV_VERSION", "RUSTUP_TOOLCHAIN", "NVM_BIN", "NODE_ENV"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "PKG_CONFIG_PATH", "LD_LIBRARY_PATH", "PYTHONPATH"),
    *("GOFLAGS", "SOURCE_DATE_EPOCH", "PYTHONDONTWRITEBYTECODE", "EDITOR", "VISUAL", "GOTOOLCHAIN"),
    *("CPPFLAGS", "CPATH", "LIBRARY_PATH", "CMAKE_PREFIX_PATH", "MAKEFLAGS", "RUSTFLAGS", "UV_PYTHON"),
    *("LOCALE_ARCHIVE", "NIX_CC*", "NIX_BINTOOLS*", "NIX_CFLAGS_COMPILE", "NIX_LDFLAGS"),
)

# Tools that keep their downloads outside ~/.cache, which is the one folder of the home that lasts.
_CACHES = {
    "npm_config_cache": "npm",
    "CARGO_HOME": "cargo",
    "GOPATH": "go",
    "CONDA_PKGS_DIRS": "conda",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "NUGET_PACKAGES": "nuget",
    "GRADLE_USER_HOME": "gradle",
}

SHELL_START_TEXT = f"""BASH_ENV=$BYLEAVE_BASH_ENV
unset BYLEAVE_BASH_ENV
if [ "$BASH_ENV" ]; then . "$BASH_ENV"; else unset BASH_ENV; fi
trap '{{ set +exv; command -p env -0 >&{REPORT} && printf "\\0" >&{REPORT}; }} 2>/dev/null' EXIT
"""
"""What a bash reads first, if its folder and variables are to be kept."""


def cell_environment(
    policy: Policy, carried: dict[str, str], certificates: dict[str, str], *, has_git: bool
) -> tuple[dict[str, str], tuple[str, ...]]:
    """With the names of the keys that the policy passes, whose values only the broker has."""
    home = policy.place.home
    passed = (*_PASSED, *policy.environment.passed)
    given = {name: value for name, value in os.environ.items() if any(_fits(name, each) for each in passed)}
    firm = carried if policy.uses_package_indexes else {}  # Then not even `pass` gives an index's login.
    env = {
        "PATH": os.defpath,
        "HOME": home,
        "TMPDIR": "/tmp",
        "XDG_RUNTIME_DIR": "/tmp",  # Else pnpm locks in the host's /tmp, where there are no mounts.
        "SHELL": "/bin/bash",
        "BYLEAVE_CELL": "1",
        "MAVEN_OPTS": f"-Dmaven.repo.local={home}/.cache/maven",
        "UV_LINK_MODE": "copy",  # The cache and the workspace are separate mounts.
        # Else even `npm test` or `pip list` would ask for a host, to look for a newer version of itself.
        "npm_config_update_notifier": "false",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        **{name: f"{home}/.cache/{folder}" for name, folder in _CACHES.items()},
        **carried,
        **toolchains.installed_pythons(),
        **{name: os.environ[name] for name in toolchains.ROOT_VARIABLES if name in os.environ},
        **given,
        **firm,
        **policy.environment.set,
        **certificates,
        "GIT_CONFIG_GLOBAL": f"{GENERATED}/gitconfig",
        "BYLEAVE_CELL_HOME": home,
    }
    if origin := policy.place.origin:  # An activated environment is the task's own.
        moved = re.compile(f"(?<![^:]){re.escape(origin.workspace)}(?![^/:])")
        env = {name: moved.sub(lambda _: policy.place.workspace, value) for name, value in env.items()}
    if has_git:
        env["PATH"] = f"{GENERATED}/bin:{env['PATH']}"
    keys = (name for name in given if name.endswith("_API_KEY"))
    return env, tuple(name for name in keys if name not in firm and name not in policy.environment.set)


def _fits(name: str, pattern: str) -> bool:
    """Most patterns are plain names, which fnmatch would compile all the same."""
    return fnmatch.fnmatchcase(name, pattern) if WILD(pattern) else name == pattern
