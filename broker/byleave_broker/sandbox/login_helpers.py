"""Asks the person's git and gh for the logins that they keep in a helper or a keyring, with no prompt."""

import os
import re
from collections.abc import Iterator

from byleave_broker.sandbox.git.settings import ask_program, find_program, read_settings
from byleave_broker.settings.logins import Helpers, Logins, find_logins
from byleave_policies.policy import Policy
from byleave_policies.requests import parts

_QUIET = {"GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}


def logins_of(policy: Policy) -> Logins:
    def git_urls() -> Iterator[str]:
        for key, _ in read_settings(policy.place).own:
            if found := re.fullmatch(r"credential\.(https?://[^*\s]+)\.\w+", key):
                yield found[1]
        for rule in policy.rules:
            if rule.nature == "push" and rule.verdict != "deny" and rule.trusted:
                host = parts(rule.match).host.removesuffix(":443")
                yield from () if "*" in host else (f"https://{host}",)

    def git(url: str) -> tuple[str, str]:
        said = ask_program("git", "credential", "fill", env=_QUIET, given=f"url={url}\n\n")
        fields = dict(line.partition("=")[::2] for line in said.split("\n"))
        return fields.get("username", ""), fields.get("password", "")

    def gh(host: str) -> str:
        program = find_program("gh", policy.place)
        return ask_program(program, "auth", "token", "--hostname", host).strip() if program else ""

    return find_logins(policy, os.environ, Helpers(git_urls, git, gh))
