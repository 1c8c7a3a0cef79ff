"""Follows a script's control flow, to learn the folders in which each command may run."""

from collections.abc import Callable, Sequence

from byleave_policies.shell.folders import UNKNOWN, Folders, Outcome, union
from byleave_policies.shell.grammar import Shape, Tree
from byleave_policies.shell.scanner import Simple

_PUNCTUATION = frozenset(
    {";", "&", "(", ")", "{", "}", "!", "for", "while", "until", "do", "done", "|", "|&"}
)


class Flow:
    """Calls `run` once for each simple command, and `loop` for the head of each `for`."""

    def __init__(
        self, tree: Tree, run: Callable[[Simple, Folders], Outcome], loop: Callable[[Simple, Folders], None]
    ) -> None:
        self._tree = tree
        self._run = run
        self._loop = loop

    def follow(self, shape: Shape, here: Folders) -> Outcome:
        if shape.kind == "program":
            return self._sequence(shape.parts, here)
        token = self._tree.tokens[shape.start]
        if shape.kind == "command" and isinstance(token, Simple):
            return self._run(token, here)
        if shape.kind == "list":
            return self._list(shape, here)
        if shape.kind == "negated_command":
            inner = self._sequence(shape.parts, here)
            return Outcome(inner.failed, inner.succeeded)
        if shape.kind == "pipeline":
            for part in shape.parts:
                self._sequence([part], here)
            return Outcome(here, here)
        if redirects := self._tree.redirected.get(shape.start):
            self._run(redirects, here)
            outcome = self._compound(shape, here)
            return Outcome(outcome.succeeded, union(outcome.failed, here))
        return self._compound(shape, here)

    def _compound(self, shape: Shape, here: Folders) -> Outcome:
        if shape.kind == "if_statement":
            return self._if(shape, here)
        if shape.kind == "compound_statement":
            return self._sequence(shape.parts, here)
        if shape.kind == "for_statement" and isinstance(head := self._tree.tokens[shape.start + 1], Simple):
            self._loop(head, here)
        if shape.kind != "subshell" and self._moves(shape):
            here = UNKNOWN
        self._sequence(shape.parts, here)
        return Outcome(here, here)

    def _sequence(self, parts: Sequence[Shape], here: Folders) -> Outcome:
        outcome = Outcome(here, here)
        for part in parts:
            if part.kind == "&":
                outcome = Outcome(here, here)
            elif part.kind not in _PUNCTUATION:
                here = outcome.either
                outcome = self.follow(part, here)
        return outcome

    def _list(self, shape: Shape, here: Folders) -> Outcome:
        left, operator, right = shape.parts
        first = self.follow(left, here)
        if operator.kind == "&&":
            second = self.follow(right, first.succeeded)
            return Outcome(second.succeeded, union(second.failed, first.failed))
        second = self.follow(right, first.failed)
        return Outcome(union(first.succeeded, second.succeeded), second.failed)

    def _if(self, shape: Shape, here: Folders) -> Outcome:
        after: Folders = ()
        untaken, clause = here, list[Shape]()
        for part in shape.parts[1:]:
            if part.kind == "then":
                here, untaken = self._sequence(clause, untaken)
            elif part.kind in ("elif", "else", "fi"):
                after = union(after, self._sequence(clause, here).either)
                if part.kind == "else":
                    here, untaken = untaken, ()
            else:
                clause.append(part)
                continue
            clause = []
        after = union(after, untaken)
        return Outcome(after, after)

    def _moves(self, shape: Shape) -> bool:
        """Whether a loop holds a `cd` that would carry over to its next turn."""
        token = self._tree.tokens[shape.start]
        if shape.kind == "command" and isinstance(token, Simple):
            return bool(token.words) and token.words[0].text == "cd"
        return shape.kind != "subshell" and any(self._moves(part) for part in shape.parts)
