"""The person's own `Bash(...)` denies and asks. Claude Code tests them on the rewritten command, where
they no longer match, so they are tested here on the first one."""

import json
import os
from pathlib import Path

from byleave_broker.api.errors import ByleaveError
from byleave_broker.api.policy import Resolver
from byleave_policies import presets
from byleave_policies.grants import Grants
from byleave_policies.imports import claude
from byleave_policies.imports.imported import ImportedRules
from byleave_policies.judge import judge
from byleave_policies.load.document import parse
from byleave_policies.model import Request, Verdict
from byleave_policies.policy import Policy

_NAME = "Claude Code's settings"


def their_verdict(request: Request, resolver: Resolver) -> tuple[Verdict, str]:
    draft = ImportedRules("dev")
    for path in _files(resolver.place.workspace):
        claude.read(json.dumps({"permissions": _bash_rules(path)}), str(path), draft)
    if draft.lines:
        documents = [*presets.documents("dev"), parse(draft.text(_NAME), _NAME, "user")]
        for ruling in sorted(
            judge(Policy(resolver.place, documents), request, Grants(), resolver).rulings,
            key=lambda each: each.verdict != "deny",
        ):
            if any(reason.rule.startswith(_NAME) for reason in ruling.reasons):
                return ruling.verdict, f"A {ruling.verdict} rule in {_NAME} covers `{ruling.facet.resource}`."
    if draft.left_out:
        return "ask", f"Byleave cannot test one of your rules: {draft.left_out[0]}"
    return "allow", ""


def _files(workspace: str) -> list[Path]:
    project = Path(os.environ.get("CLAUDE_PROJECT_DIR") or workspace, ".claude")
    own = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()
    managed = Path("/etc/claude-code/managed-settings.json")
    paths = [managed, project / "settings.local.json", project / "settings.json", own / "settings.json"]
    return [path for path in paths if path.is_file()]


def _bash_rules(path: Path) -> dict[str, list[str]]:
    try:
        rules = json.loads(path.read_text("utf-8-sig").strip() or "{}").get("permissions", {})
        return {
            kind: [each for each in rules.get(kind, ()) if each.startswith("Bash")]
            for kind in ("deny", "ask")
        }
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise ByleaveError(f"Cannot read the rules in {path}: {error}") from None
