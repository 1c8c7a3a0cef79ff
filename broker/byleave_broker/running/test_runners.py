"""Knows test runners by their commands and their summaries."""

import os
import re
from collections.abc import Iterator

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PASSED = re.compile(
    r"""\b(\d{1,9})\ (?:tests?\ )?pass(?:ed|ing)\b  # pytest, cargo, jest, vitest, mocha
    | ^\W{1,2}\ ?pass\ (\d{1,9})$  # node --test, TAP
    | \ 0\ tests\ failed\ out\ of\ (\d{1,9})  # ctest
    | \b(\d{1,9})\ (?:examples?|tests?),\ 0\ failures$  # rspec, mix
    | ^OK\ \((\d{1,9})\ tests?  # PHPUnit, JUnit
    | ^\[\ \ PASSED\ \ \]\ (\d{1,9})  # GoogleTest
    """,
    re.M | re.X,
)
_UNITTEST = re.compile(r"^Ran (\d{1,9}) tests? in \S+\s+OK(?: \(skipped=(\d{1,9}))?", re.M)
_MAVEN = re.compile(r"Tests run: (\d{1,9}), Failures: 0, Errors: 0, Skipped: (\d{1,9})$", re.M)
_GO_PACKAGE = re.compile(r"^ok +\t\S+\t(?!.*\[no tests to run\])", re.M)
_OTHER_SUMMARY = re.compile(
    r"""\b\d{1,9}\ (?:tests?\ )?(?:pass(?:ed|ing)|fail(?:ed|ing)|skipped|deselected)\b
    | \b[Nn]o\ test(?:s|\ files)\b | ^Ran\ \d{1,9}\ tests?\b | \bTests\ run: | ^1\.\.\d
    | [.sxXFE]\ {1,400}\[100%\]$  # pytest -qq
    | ^(?:ok|FAIL)\ *\t  # Go
    """,
    re.M | re.X,
)

_RUNNER = re.compile(
    r"py\.?test|unittest|nose2|tox|nox|jest|vitest|mocha|ava|rspec|phpunit|ctest|bats|prove"
    r"|(.*[_-])?(run)?tests?([_-].*)?\.(sh|py|[cm]?js)|(.*[_-]|run)tests?"
)
_LAUNCHER = re.compile(
    r"python[\d.]*|uvx?|poetry|pipenv|pdm|hatch|coverage|npx|bunx|bundle|(ba)?sh|env|time(out)?|nice|run|exec"
    r"|do|then|-.*|\d.*|\w+=.*"
)
_BUILDER = re.compile(
    r"g?make|just|task|rake|ninja|meson|bazel|npm|pnpm|yarn|bun|deno|node|cargo|go|mvnw?|gradlew?|dotnet|mix"
    r"|swift|playwright|manage\.py"
)
_TARGET = re.compile(r"(--)?(tests?([:_-].*)?|t|nextest|verify|jest|vitest|mocha)")
_VIEWER = re.compile(r"cat|head|tail|grep|rg|sed|awk|echo|printf|git|ls|cd|find|diff|sort|wc")


def runs_tests(command: str, output: str) -> bool:
    """A guess, which is good for choosing when to say something and for nothing else."""
    commands = list(_commands(command))
    if any(map(_starts_runner, commands)):
        return True
    if all(_VIEWER.fullmatch(words[0]) for words in commands):
        return False
    return bool(tests_passed(output) or _OTHER_SUMMARY.search(_plain(output)))


def _commands(script: str) -> Iterator[list[str]]:
    """Roughly, the words of each command from its program on, without what launches that."""
    for part in re.split(r"[;&|()\n]", script):
        words = [word.strip("'\"")[-200:] for word in part.split()]
        for index, word in enumerate(words):
            if not _LAUNCHER.fullmatch(word) and not _LAUNCHER.fullmatch(program := os.path.basename(word)):
                yield [program, *words[index + 1 :]]
                break


def _starts_runner(words: list[str]) -> bool:
    program, *rest = words
    if _BUILDER.fullmatch(program):
        is_check = "check" in rest and program in ("make", "gmake", "gradle", "gradlew")
        installs = not {"add", "install", "i", "remove"}.isdisjoint(rest[:1])
        return not installs and (is_check or any(map(_TARGET.fullmatch, rest)))
    return bool(_RUNNER.fullmatch(program))


def _plain(output: str) -> str:
    return _COLOUR.sub("", output).replace("\r\n", "\n")


def tests_passed(output: str) -> int:
    """How many tests a runner's summary reports as passed. Go's counts packages."""
    text = _plain(output)
    ran = [*_UNITTEST.findall(text), *_MAVEN.findall(text)]
    return (
        sum(int("".join(groups)) for groups in _PASSED.findall(text))
        + sum(max(0, int(total) - int(skipped or 0)) for total, skipped in ran)
        + len(_GO_PACKAGE.findall(text))
    )
