"""The `prefix_rule` calls of a Codex rules file. The file is parsed, never run."""

import ast
import itertools
import math

from byleave_policies.errors import PolicyError
from byleave_policies.imports.imported import ImportedRules
from byleave_policies.load.writing import Line
from byleave_policies.model import Verdict
from byleave_policies.shell.model import Word
from byleave_policies.shell.words import spell

MAX_ALTERNATIVES = 256

_VERDICTS: dict[object, Verdict] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}
_PARAMETERS = ("pattern", "decision", "justification", "match", "not_match")


def read(text: str, name: str, imported: ImportedRules) -> None:
    """Raises PolicyError."""
    try:
        statements = ast.parse(text).body
    except SyntaxError as error:
        raise PolicyError(f"{name}:{error.lineno or 1}: This is not a rules file: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError):
        raise PolicyError(f"{name} is not a rules file, or is nested too deeply.") from None
    before = len(imported.lines)
    for statement in statements:
        try:
            for line in _lines(_arguments(statement)):
                imported.add(line)
        except ValueError as error:
            imported.left_out.append(f"{name}:{statement.lineno}: {error}")
    if any(line.verdict == "allow" for line in imported.lines[before:]):
        imported.changed.append(
            f"{name}: Codex runs an allowed command unconfined. Here it stays in the sandbox."
        )


def _arguments(statement: ast.stmt) -> dict[str | None, object]:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), [] | [_] as first, keywords)):
            nodes = {keyword.arg: keyword.value for keyword in keywords}
            if first:
                nodes["pattern"] = first[0]
        case _:
            raise ValueError("Only plain calls of prefix_rule carry over.")
    if unknown := [key for key in nodes if key not in _PARAMETERS]:
        raise ValueError(f"prefix_rule has no parameter {unknown[0]}.")
    try:
        return {key: ast.literal_eval(node) for key, node in nodes.items()}
    except (ValueError, TypeError):
        raise ValueError("Its arguments are not written out.") from None


def _lines(given: dict[str | None, object]) -> list[Line]:
    pattern, decision = given.get("pattern"), str(given.get("decision", "allow"))
    choices = (
        [each if isinstance(each, list) else [each] for each in pattern] if isinstance(pattern, list) else []
    )
    if not choices or not all(each and all(isinstance(word, str) for word in each) for each in choices):
        raise ValueError("Its pattern is not a list of words and lists of words.")
    if decision not in _VERDICTS:
        raise ValueError(f"The decision {decision} is not allow, prompt or forbidden.")
    if math.prod(map(len, choices)) > MAX_ALTERNATIVES:
        raise ValueError(f"Its pattern has more than {MAX_ALTERNATIVES} alternatives.")
    details = (("reason", str(given["justification"])),) if given.get("justification") else ()
    return [
        Line(_VERDICTS[decision], "execute", f"{spell(map(Word, words))} *", details)
        for words in itertools.product(*choices)
    ]
