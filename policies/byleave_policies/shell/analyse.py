"""What a script or an argument vector would run, where, and on which paths.

The input is hostile. If the analysis is not opaque, bash runs no command but those listed, and what a listed
`source .venv/bin/activate` holds. If it is, the commands are those that could be read, for denies and asks.
Time is linear, and nothing is raised.
"""

import posixpath
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from byleave_policies.shell import builtins, guesses, operands, reasons, wrappers
from byleave_policies.shell.folders import UNKNOWN, Folders, Outcome, union
from byleave_policies.shell.git_files import git_files
from byleave_policies.shell.model import Analysis, Command, PathUse, Word
from byleave_policies.shell.names import absolute, program_name
from byleave_policies.shell.variables import is_harmless, is_own
from byleave_policies.shell.words import spell
from byleave_policies.templates.audit import audit, group_of

if TYPE_CHECKING:  # Most argument vectors hold no script, so the grammar loads at the first one.
    from byleave_policies.shell.scanner import Simple, Token

_MOST_TOKENS = 1000
_DEEPEST = 16
_REREADS = 4
"""Wrappers and nested scripts make us read text again. This many times the input's size is the most."""
_LONGEST_FOLDER = 1024
_LONGEST_VALUE = 256


def analyse_script(script: str, cwd: str, home: str) -> Analysis:
    """Analyses `bash -c SCRIPT`."""
    reader = _Reader(cwd, home, len(script))
    reader.script(script, _Context((cwd,)))
    return reader.analysis()


def analyse_argv(
    argv: Sequence[str],
    cwd: str,
    env: tuple[tuple[str, str], ...],
    home: str,
    pipe: Sequence[Sequence[str]] = (),
) -> Analysis:
    """Analyses a program and those of its `pipe`, started with no shell and with `env` added."""
    reader = _Reader(cwd, home, sum(len(text) + 1 for text in chain(argv, *pipe)))
    variables = tuple((name, Word(f"{name}={value}")) for name, value in env)
    for stage in (argv, *pipe):
        reader.command([Word(text) for text in stage], _Context((cwd,), variables))
    return reader.analysis()


class _Context(Struct, frozen=True):
    """What a command inherits from the script and the wrappers around it."""

    folders: Folders
    variables: tuple[tuple[str, Word], ...] = ()
    input: tuple[str, ...] = ()
    depth: int = 0
    guessed: bool = False
    """The command may not be what runs, so it is listed only for denies and asks."""

    def deeper(self, *, guessed: bool = False) -> "_Context":
        return replace(self, depth=self.depth + 1, guessed=self.guessed or guessed)


class _Reader:
    def __init__(self, start: str, home: str, size: int) -> None:
        self._start, self._home = start, home
        self._guesses: list[Command] = []
        self._values: dict[str, str] = {}
        self._printed: Sequence[str] = ()
        """What the last command may have put into a pipe."""
        self._commands: list[Command] = []
        self._wrappers: list[Command] = []
        self._paths: list[PathUse] = []
        self._opaque = ""
        self._tokens_left = _MOST_TOKENS
        self._text_left = _REREADS * size + 65536

    def analysis(self) -> Analysis:
        paths = tuple(dict.fromkeys(self._paths))
        return Analysis(
            tuple(map(self._classified, self._commands)), paths, self._opaque, tuple(self._wrappers)
        )

    def _classified(self, command: Command) -> Command:
        words, files = command.words, tuple(git_files(command.words))
        if self._opaque or command.doubt:
            return replace(command, git_files=files)
        if builtins.activates(words[0].text, words[1:]):
            return replace(command, activates=(absolute(words[1].text, command.cwd) or "").rsplit("/", 3)[0])
        audited = audit(command)
        return replace(
            command, git_files=files, audited=audited, group=None if audited else group_of(command)
        )

    def _refuse(self, reason: str, context: _Context) -> None:
        if not context.guessed:
            self._opaque = self._opaque or reason

    def _affords(self, size: int, context: _Context) -> bool:
        """Charges for text that is read again. The script's own commands are always read."""
        if context.depth:
            self._text_left -= size + sum(len(word.text) for _, word in context.variables)
            if self._text_left < 0 or context.depth > _DEEPEST:
                self._opaque = self._opaque or reasons.TOO_LARGE
                return False
        return True

    def script(self, text: str, context: _Context) -> None:
        from byleave_policies.shell.scanner import Scanner

        if not self._affords(len(text), context):
            return
        scan = Scanner(text, self._home)
        self._refuse(scan.opaque, context)
        self._follow(scan.tokens, context, readable=not scan.opaque)
        for inner in scan.inner:
            self.script(inner, context.deeper())

    def _follow(self, tokens: "list[Token]", context: _Context, *, readable: bool) -> None:
        from byleave_policies.shell import flow, grammar

        self._tokens_left -= 0 if context.guessed else len(tokens)
        if self._tokens_left < 0:
            self._refuse(reasons.TOO_LARGE, context)
        elif readable and not context.guessed and (tree := grammar.parse(tokens)):
            flow.Flow(
                tree,
                run=lambda simple, here: self._simple(simple, here, context),
                loop=lambda head, here: self._loop(head, here, context),
            ).follow(tree.root, context.folders)
            return
        self._refuse(reasons.SYNTAX, context)
        self._skim(tokens, context)

    def _skim(self, tokens: "list[Token]", context: _Context) -> None:
        """Reads an opaque script's commands in order, as if each succeeded."""
        here, previous = context.folders, ""
        for token in tokens:
            if isinstance(token, str):
                previous = token
                continue
            if previous == "for" or token.words[:1] == [Word("[[")]:
                self._substitutions(token, here, context)
            else:
                here = self._simple(token, here, context).succeeded or here
            previous = ""

    def _substitutions(self, simple: "Simple", here: Folders, context: _Context) -> None:
        for tokens in simple.substitutions:
            self._follow(tokens, replace(context, folders=here or UNKNOWN), readable=not self._opaque)

    def _loop(self, head: "Simple", here: Folders, context: _Context) -> None:
        self._substitutions(head, here, context)
        if head.redirects or head.words[1:2] != [Word("in")]:
            self._refuse(reasons.SYNTAX, context)
        elif not is_own(name := head.words[0].text):
            self._refuse(reasons.ASSIGNMENT.format(name), context)
        if head.words:
            self._paths += operands.named_paths(head.words, here[0] if here else None)

    def _simple(self, simple: "Simple", here: Folders, outer: _Context) -> Outcome:
        self._substitutions(simple, here, outer)
        context = _Context(
            here or UNKNOWN,
            outer.variables + tuple(simple.variables),
            tuple(simple.input),
            outer.depth,
            outer.guessed,
        )
        for operator, target in simple.redirects:
            self._redirect(operator, target, context)
        name = simple.words[0].text if simple.words else ""
        if simple.words and name not in builtins.STEERING:
            self.command(simple.words, context)
            return Outcome(here, here)
        for setting in (*(setting for _, setting in simple.variables), *simple.words[1:]):
            variable, _, value = setting.text.partition("=")
            if setting.kind != "unknown" and len(value) <= _LONGEST_VALUE:
                self._values[variable] = value
        for variable, setting in simple.variables:
            if not (
                is_own(variable) or is_harmless(variable, setting) or (name, variable) == ("read", "IFS")
            ):
                self._refuse(reasons.ASSIGNMENT.format(variable), context)
        if simple.words:
            self._refuse(builtins.objection(name, simple.words[1:]), context)
            self._list_wrapper(simple.words, context)
        if name == "cd":
            return Outcome(self._cd(simple.words[1:], context) if here else (), here)
        exits = name == "exit" and not simple.redirects and len(simple.words) <= 2
        return Outcome((), ()) if exits else Outcome(here, here)

    def _cd(self, arguments: list[Word], context: _Context) -> Folders:
        target = arguments[0] if arguments else Word(self._home)
        if len(arguments) > 1 or target.text.startswith("-"):
            return UNKNOWN
        moved = self._enter(target, context.folders, logical=True)
        self._paths += [PathUse("read", folder, True) for folder in moved[:1] if folder]
        return moved

    def _enter(self, target: Word, here: Folders, *, logical: bool = False) -> Folders:
        """The folders after a move. Bash's `cd` takes `..` off the name; programs leave it to the kernel."""
        moved: Folders = ()
        for folder in here:
            path = absolute(target.text, folder) if target.kind == "literal" else None
            if path is None or len(path) > _LONGEST_FOLDER or "\0" in path:
                return UNKNOWN
            moved = union(moved, (posixpath.normpath(path) if logical else path,))
        return moved

    def _redirect(self, operator: str, target: Word, context: _Context) -> None:
        folder = context.folders[0]
        if operator.startswith("<<"):
            return
        if operator in ("<&", ">&") and target.text in set("0123456789-"):
            return
        path = absolute(target.text, folder)
        if path and path.startswith(("/dev/tcp/", "/dev/udp/")):
            self._refuse(reasons.NETWORK_REDIRECT, context)
            return
        if operator in ("<&", ">&") or target.kind != "literal" or path is None:
            self._refuse(reasons.REDIRECT, context)
        for each in context.folders:
            uses = operands.uses([("read" if operator in ("<", "<&") else "write", target)], each)
            self._paths += [replace(use, redirect=True) for use in uses]

    def command(self, words: Sequence[Word], context: _Context) -> None:
        """Lists a command, or what it wraps."""
        if not words:
            self._refuse(reasons.SYNTAX, context)
            return
        if context.depth and not self._affords(sum(len(word.text) + 1 for word in words), context):
            return
        program = words[0].text
        if words[0].kind != "literal" or "[" in program[1:] or program.startswith("%"):
            self._refuse(reasons.PROGRAM.format(program[:80]), context)
        elif "/" in program:
            words = [Word(program := program_name(program), tilde=words[0].tilde), *words[1:]]
        if "/" in program:
            self._list(words, context)
        else:
            self._named(program, words, context)

    def _named(self, name: str, words: Sequence[Word], context: _Context) -> None:
        arguments = words[1:]
        steers = name in builtins.STEERING
        self._refuse(reasons.BUILTIN.format(name) if steers else builtins.objection(name, arguments), context)
        if inner := wrappers.unwrap(name, arguments):
            self._list_wrapper(words, context)
            self._inner(inner, context)
            if inner.opaque == reasons.WRAPPER.format(
                name
            ):  # An option that we do not know may take a value.
                self._wrappers += self._guess(guesses.among(arguments), context)
        elif name in wrappers.SHELLS and (found := wrappers.shell_script(name, arguments)):
            self._list_wrapper(words, context)
            self._shell(name, *found, context)
        elif name == "find":
            self._find(words, context)
        elif name == "git":
            self._git(words, context)
        else:
            self._list(words, context)
            self._evaluated(name, arguments, context)

    def _inner(self, inner: wrappers.Inner, context: _Context) -> None:
        self._refuse(inner.opaque, context)
        folders = self._enter(inner.folder, context.folders) if inner.folder else context.folders
        variables = context.variables + tuple(inner.variables)
        self.command(
            inner.words, _Context(folders, variables, context.input, context.depth + 1, context.guessed)
        )

    def _shell(self, name: str, script: Word | None, plain: bool, context: _Context) -> None:
        if not plain:
            self._refuse(reasons.SHELL.format(name), context)
        if script is None:
            for text in context.input or self._printed:
                self.script(text, context.deeper())
        else:
            self.script(guesses.as_script(script), context.deeper())

    def _find(self, words: Sequence[Word], context: _Context) -> None:
        kept, actions = wrappers.split_find(words)
        self._list(kept, context)
        if actions:
            self._list_wrapper(words, context)
        for action in actions:
            self._inner(action, context)

    def _git(self, words: Sequence[Word], context: _Context) -> None:
        kept, folders, doubtful = wrappers.split_git(words)
        if len(kept) < len(words):
            self._list_wrapper(words, context)
        for folder in folders:
            context = replace(context, folders=self._enter(folder, context.folders))
        if folders and (entered := context.folders[0]):
            self._paths.append(PathUse("read", entered, True))
        doubt = reasons.GIT_OPTION.format(spell(doubtful[:2])) if doubtful else ""
        self._list(kept, context, doubt, words if doubtful or context.folders == UNKNOWN else kept)
        if doubtful:
            self._wrappers += self._guess(guesses.git_aliases(doubtful, kept[1:]), context)

    def _evaluated(self, name: str, arguments: Sequence[Word], context: _Context) -> None:
        """Reads the text that a builtin takes for a script."""
        if name in ("eval", "trap"):
            self.script(" ".join(map(guesses.as_script, arguments)), context.deeper())
        elif name == "alias":
            self.script("\n".join(word.text.partition("=")[2] for word in arguments), context.deeper())

    def _guess(self, found: Iterable[guesses.Guess], context: _Context) -> list[Command]:
        """The commands in some guesses. Within a guess they join it, and none is returned."""
        first, paths = len(self._guesses), len(self._paths)
        for guess in found:
            if isinstance(guess, str):
                self.script(guess, context.deeper(guessed=True))
            else:
                self.command(guess, context.deeper(guessed=True))
            if self._text_left < 0:
                break
        del self._paths[paths:]
        if context.guessed:
            return []
        commands, self._guesses[first:] = self._guesses[first:], []
        return commands

    def _list_wrapper(self, words: Sequence[Word], context: _Context) -> None:
        listed = self._guesses if context.guessed else self._wrappers
        listed.append(Command(tuple(words), context.folders[0], spell(words)))

    def _list(
        self, words: Sequence[Word], context: _Context, doubt: str = "", shown: Sequence[Word] = ()
    ) -> None:
        here = context.folders[0]
        others = [Command(tuple(each), here, "") for each in guesses.respellings(words, here, self._start)]
        others += self._guess(
            chain(guesses.started(words), guesses.filled_in(words, self._values, here)), context
        )
        if context.guessed:
            self._guesses += [Command(tuple(words), here, spell(words)), *others]
            return
        prints = words[0].text in ("echo", "printf")
        self._printed = [word.text.replace("\\n", "\n") for word in words[1:]] if prints else context.input
        text = spell(shown or words)
        if context.variables:
            text = f"{spell(setting for _, setting in context.variables)} {text}"
            unlisted = (name for name, setting in context.variables if not is_harmless(name, setting))
            doubt = doubt or next((reasons.VARIABLE.format(name) for name in unlisted), "")
        # What is fed to `python -` is the program, so an exact grant has to name it.
        text += "".join(f" <<< {spell([Word(body)])}" for body in context.input)
        self._commands += [
            Command(tuple(words), folder, text, doubt, tuple(others), is_fed=bool(context.input))
            for folder in context.folders
        ]
        self._paths += operands.named_paths(words, here)
