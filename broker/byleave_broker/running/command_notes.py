"""Notes on how a command ended, from what the broker knows.

What must be guessed from its output is left to `guess_denials`.
"""

import re

from byleave_broker.calls.call import Call, Command
from byleave_broker.running import cut_short
from byleave_broker.sandbox.rules import RulesInForce
from byleave_broker.secrets import stand_ins
from byleave_executor.protocol import GENERATED, Exit

WALLS = re.compile(r"(?P<masked>permission denied|EACCES)|no such file or directory|ENOENT", re.I)
MAX_STAND_INS = 3
NOT_CONNECTED = re.compile(r"connection refused|ECONNREFUSED|(?:failed to|could ?n.t|can.?t) connect", re.I)
_WITHHELD = re.compile(r"byleave: The content of denied files is withheld|\[Byleave withheld this content")
_WITHHELD_NOTE = (
    "Git withheld the content of files that policy denies, in every revision. A diff shows them as "
    "binary, and a search or a copy leaves them out. `[secrets] reveal` in the policy shows a secret."
)


def add_notes(call: Call, rules: RulesInForce, command: Command, ended: Exit | None, text: str) -> None:
    if ended is None or ended.limit or ended.leftovers or (ended.code and rules.policy.limits.file_mb):
        cut_short.add_notes(call, rules.policy, command, ended, text)
    read = ended.stand_ins if ended else ()
    for path in read[:MAX_STAND_INS]:
        call.notes.append(stand_ins.note_on(rules.policy, path))
    if read[MAX_STAND_INS:]:
        call.notes.append(f"{len(read) - MAX_STAND_INS} more files of secrets were read as stand-ins.")
    for tool, why in rules.view.carried.problems:
        if re.search(tool, command.text):
            call.notes.append(why)
    if text and _WITHHELD.search(text):
        call.notes.append(_WITHHELD_NOTE)
    if f"lock config file {GENERATED}/gitconfig" in text:
        call.notes.append("Git's global settings are read-only in the sandbox. Use `git -c NAME=VALUE`.")
    if above := rules.policy.fallbacks.get("above"):
        for ruling in call.decision.rulings:
            if above.why in ruling.reasons:
                path = ruling.facet.resource
                call.notes.append(f"Of {path}, a command sees at most the path to the workspace.")


def may_have_been_refused(call: Call, ended: Exit | None, text: str) -> bool:
    """If not, there is nothing to guess."""
    return bool((ended and ended.code) or call.denials or WALLS.search(text) or NOT_CONNECTED.search(text))
